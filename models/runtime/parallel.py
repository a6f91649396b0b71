"""Running kernels on several cores.

Numba's own pools either spin between frames, which starves the window, or abort when two threads call them.
"""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

import cv2

R = TypeVar("R")


@cache
def cores_available() -> int:
    """Returns how many cores to use, within this process's affinity and container limits."""
    return min(cv2.getNumberOfCPUs(), 16)


def run_together(jobs: Sequence[Callable[[], R]]) -> list[R]:
    """Runs the first job here and the rest on other threads. They overlap only if they release the GIL."""
    others = [_pool(os.getpid()).submit(job) for job in jobs[1:]]
    try:
        first = jobs[0]()
    finally:
        # On a busy machine it is quicker to do a job than to wait for a thread to wake.
        rest = [
            job() if future.cancel() else future.result()
            for future, job in zip(others, jobs[1:], strict=True)
        ]
    return [first, *rest]


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """Returns the thread pool of a process. Each has its own, since threads do not survive a fork."""
    return ThreadPoolExecutor(max(1, cores_available() - 1), "uncomb-kernel")
