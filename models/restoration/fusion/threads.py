"""Two parts of a frame's work at once."""

from collections.abc import Callable
from typing import TypeVar, cast

from uncomb.models.runtime.parallel import run_together

A = TypeVar("A")
B = TypeVar("B")


def both(first: Callable[[], A], second: Callable[[], B]) -> tuple[A, B]:
    """`run_together` for two jobs whose results differ in type."""
    jobs: list[Callable[[], object]] = [first, second]
    return cast(tuple[A, B], tuple(run_together(jobs)))
