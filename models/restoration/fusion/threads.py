"""Two parts of a frame's work at once."""

from collections.abc import Callable
from typing import TypeVar

from uncomb.models.parallel import run_together

A = TypeVar("A")
B = TypeVar("B")


def both(first: Callable[[], A], second: Callable[[], B]) -> tuple[A, B]:
    """`run_together` for two jobs that have results."""
    firsts: list[A] = []
    seconds: list[B] = []
    run_together([lambda: firsts.append(first()), lambda: seconds.append(second())])
    return firsts[0], seconds[0]
