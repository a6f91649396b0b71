"""Running one stage of a pipeline ahead of the next."""

from collections import deque
from collections.abc import Generator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import TypeVar

Item = TypeVar("Item")


def prefetch(items: Generator[Item, None, None], depth: int = 4) -> Generator[Item, None, None]:
    """Draws `items`, none of them None, on another thread and at most `depth` ahead. Close it when done."""
    with closing(items):
        worker = ThreadPoolExecutor(1, "prefetch")
        try:
            ahead = deque(worker.submit(next, items, None) for _ in range(depth))
            while (item := ahead.popleft().result()) is not None:
                ahead.append(worker.submit(next, items, None))
                yield item
        finally:
            worker.shutdown(cancel_futures=True)
