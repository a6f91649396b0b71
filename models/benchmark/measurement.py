"""What a benchmark reports. A suite is a function `run(options)` that yields Results, mostly Measurements."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, TypeVar

import numpy as np

from uncomb.models.arrays import Doubles
from uncomb.models.errors import UncombError

T = TypeVar("T")


@dataclass(frozen=True)
class BenchOptions:
    data: Path | None = None
    """A folder with bundle/ and histology/. Without it, what needs real images is left out."""
    quick: bool = False
    """A run of seconds, which shows that the benchmark works. Its figures are not for quoting."""
    routes: tuple[str, ...] = ()
    features: tuple[str, ...] = ()
    cases: tuple[str, ...] = ()
    """These three narrow a table down to some of its rows."""
    seconds: float = 1
    """How long each of the matrix's cells is sampled for."""


class Result(Protocol):
    """A dataclass, whose fields are its JSON."""

    @property
    def heading(self) -> str:
        """Printed once above the results that share it."""

    @property
    def line(self) -> str: ...

    @property
    def met(self) -> bool | None:
        """Whether it meets its targets; None if it has none."""


@dataclass(frozen=True)
class Measurement:
    name: str
    value: float
    unit: str
    at_least: float | None = None
    at_most: float | None = None

    @property
    def met(self) -> bool | None:
        if self.at_least is None and self.at_most is None:
            return None
        return (self.at_least is None or self.value >= self.at_least) and (
            self.at_most is None or self.value <= self.at_most
        )

    @property
    def verdict(self) -> str:
        bounds = {"at least": self.at_least, "at most": self.at_most}
        target = " and ".join(
            f"{words} {figure(bound)}" for words, bound in bounds.items() if bound is not None
        )
        return {True: f"met: {target}", False: f"MISSED: {target}", None: ""}[self.met]

    @property
    def heading(self) -> str:
        return ""

    @property
    def line(self) -> str:
        return f"{self.name:<76} {figure(self.value, 4):>9} {self.unit:<9} {self.verdict}"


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


def time_in_turns(
    jobs: Mapping[str, Callable[[], object]], repeats: int, turns: int = 5
) -> dict[str, Doubles]:
    """Each job's times in ms. Jobs take turns, so that a slow spell of the machine falls on all alike."""
    times: dict[str, list[float]] = {name: [] for name in jobs}
    for _ in range(turns):
        for name, job in jobs.items():
            job()
            for _ in range(max(1, repeats // turns)):
                start = time.perf_counter()
                job()
                times[name].append(1e3 * (time.perf_counter() - start))
    return {name: np.array(values) for name, values in times.items()}
