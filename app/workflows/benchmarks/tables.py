import math
from collections.abc import Mapping, Sequence
from typing import TypeVar

from uncomb.models.errors import UncombError

T = TypeVar("T")


def choose(kind: str, wanted: Sequence[str], choices: Mapping[str, T]) -> list[T]:
    """Those whose names contain any of the wanted words; all of them for none, or for "all"."""
    for word in wanted:
        if word != "all" and not any(word in name for name in choices):
            raise UncombError(f"There is no {kind} called {word}: choose from {', '.join(choices)}.")
    words = [""] if not wanted or "all" in wanted else wanted
    return [choice for name, choice in choices.items() if any(word in name for word in words)]


def figure(value: float | None, digits: int = 3) -> str:
    if value is None or math.isnan(value):
        return "-"
    return f"{value:,.0f}" if abs(value) >= 999.5 else f"{value:.{digits}g}"
