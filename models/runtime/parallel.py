"""Running kernels on several cores.

Numba's own pools either spin between frames, which starves the window, or abort when two threads call them.
"""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from queue import SimpleQueue
from typing import Generic, TypeVar

import cv2

R = TypeVar("R")


_on_one_core = ContextVar("on_one_core", default=False)


def cores_available() -> int:
    """Returns how many cores to use, within this process's affinity and container limits."""
    return 1 if _on_one_core.get() else _machine_cores()


@contextmanager
def on_one_core() -> Iterator[None]:
    """Keeps the kernels that this thread prepares and runs to one core, as a fair benchmark needs."""
    token = _on_one_core.set(True)
    try:
        yield
    finally:
        _on_one_core.reset(token)


@cache
def _machine_cores() -> int:
    return min(cv2.getNumberOfCPUs(), 16)


class _SharedJob(Generic[R]):
    """A job that runs once, on whichever thread comes to it first.

    It stands in for a Future, whose condition variables cost a tenth of a small frame's time.
    """

    def __init__(self, job: Callable[[], R]) -> None:
        self._waiting, self._running = [job], threading.Lock()
        self._running.acquire()
        self._results: list[R] = []
        self._error: BaseException | None = None

    def run(self) -> None:
        """Runs the job, unless another thread has taken it."""
        try:
            job = self._waiting.pop()
        except IndexError:
            return
        try:
            self._results.append(job())
        except BaseException as error:
            self._error = error
        self._running.release()

    def wait(self) -> None:
        """Returns when the job has ended."""
        self._running.acquire()

    def result(self) -> R:
        """Hands over what the job returned, or raises what it raised."""
        if self._error:
            raise self._error
        return self._results.pop()


def run_together(jobs: Sequence[Callable[[], R]]) -> list[R]:
    """Runs the first job here and the rest on other threads. They overlap only if they release the GIL."""
    if len(jobs) == 1 or cores_available() == 1:
        return [job() for job in jobs]
    others, queue = [_SharedJob(job) for job in jobs[1:]], _queue(os.getpid())
    for other in others:
        queue.put(other.run)
    try:
        first = jobs[0]()
    finally:
        # On a busy machine it is quicker to do a job than to wait for a thread to wake.
        for other in others:
            other.run()
        for other in others:
            other.wait()
    return [first, *(other.result() for other in others)]


@cache
def _queue(process: int) -> SimpleQueue[Callable[[], None]]:
    """Starts a process's threads, and returns their queue. Threads do not survive a fork."""
    queue = SimpleQueue[Callable[[], None]]()

    def serve() -> None:
        while True:
            queue.get()()

    for index in range(cores_available() - 1):
        threading.Thread(target=serve, name=f"uncomb-kernel_{index}", daemon=True).start()
    return queue
