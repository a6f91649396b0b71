"""The options, results and timers that all suites share. It loads no heavy library, as children use it."""

import math
import pkgutil
import statistics
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import cycle, groupby
from pathlib import Path
from typing import Any, TypeVar

from uncomb.app.bench import SUITES
from uncomb.models.errors import UncombError

T = TypeVar("T")
CAMERA_HZ = 61
"""The replay camera's rate: just over the target of 60, so that meeting it is no matter of rounding."""
LONGEST_STALL_MS = 50
"""The longest that the window may go without answering, which is about where a user notices."""


@dataclass(frozen=True)
class BenchOptions:
    """What a suite is asked to measure."""

    data: Path | None = None
    """A folder with bundle/, histology/ and oct/. Without it, what needs real images is left out."""
    quick: bool = False
    """Whether to make a run of seconds, which shows that a suite works. Its figures are not for quoting."""
    routes: Sequence[str] = ()
    features: Sequence[str] = ()
    cases: Sequence[str] = ()
    """Routes, features and cases narrow a table down to the rows whose names contain these words."""
    seconds: float = 1
    """How long each of the matrix's cells is sampled for."""
    scratch: Path = Path()
    """An empty folder, which `run_suite` makes and removes."""


@dataclass(frozen=True)
class Measurement:
    """One figure with its targets. A value of NaN means that it could not be measured."""

    name: str
    value: float
    unit: str = ""
    at_least: float | None = None
    at_most: float | None = None
    row: str = ""
    """The label of its row, if it is part of a table. Its name then heads a column."""

    @property
    def met(self) -> bool | None:
        """Whether the value meets its targets, or None if it has none."""
        if self.at_least is None and self.at_most is None:
            return None
        is_enough = self.at_least is None or self.value >= self.at_least
        return bool(is_enough and (self.at_most is None or self.value <= self.at_most))

    @property
    def verdict(self) -> str:
        """The targets and whether they are met, in words."""
        bounds = {"at least": self.at_least, "at most": self.at_most}
        targets = [f"{words} {_figure(bound)}" for words, bound in bounds.items() if bound is not None]
        return f"{'met' if self.met else 'MISSED'}: {' and '.join(targets)}" if targets else ""

    @property
    def line(self) -> str:
        """The measurement as a line of a list."""
        return f"{self.name:<76} {_figure(self.value, 4):>9} {self.unit:<9} {self.verdict}".rstrip()


def find_in_suites(function: str) -> Any:
    """Imports a function that is given as "module:function" within `suites`."""
    return pkgutil.resolve_name(f"uncomb.app.bench.suites.{function}")


def run_suite(name: str, options: BenchOptions) -> Iterator[Measurement]:
    """Runs the suite that has this name in `SUITES`, and yields its measurements as they are made."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        yield from find_in_suites(SUITES[name])(replace(options, scratch=Path(scratch)))


def as_lines(measurements: Iterable[Measurement]) -> Iterator[str]:
    """Lays measurements out as they come: a line each, or side by side for those that share a `row`."""
    last_heading = ""
    for row, group in groupby(measurements, key=lambda each: each.row):
        if not row:
            yield from (each.line for each in group)
            continue
        heading, line, verdicts = " " * 56, f"{row:<56}", []
        for cell in group:
            title = f"  {cell.name} {cell.unit}".rstrip()
            heading, line = heading + title, line + f" {_figure(cell.value)}".rjust(len(title))
            verdicts += [f"{cell.name} {cell.verdict}"] if cell.verdict else []
        if not last_heading.startswith(heading):
            yield (last_heading := heading)
        yield f"{line}  {'; '.join(verdicts)}".rstrip()


def _figure(value: float, digits: int = 3) -> str:
    if math.isnan(value):
        return "-"
    return f"{value:,.0f}" if abs(value) >= 999.5 else f"{value:.{digits}g}"


def choose(kind: str, wanted: Sequence[str], names: Iterable[str]) -> list[str]:
    """Returns the names that contain any wanted word, or all for no word or "all". `kind` is for errors."""
    names = list(names)
    for word in wanted:
        if word != "all" and not any(word in name for name in names):
            raise UncombError(f"There is no {kind} called {word}: choose from {', '.join(names)}.")
    return [name for name in names if not wanted or "all" in wanted or any(word in name for word in wanted)]


class Durations(list[float]):
    """How long each repeat of a piece of work took, in milliseconds."""

    @contextmanager
    def timing(self) -> Iterator[None]:
        """Adds the time that the block takes, unless it raises."""
        began_s = time.perf_counter()
        yield
        self.append(1e3 * (time.perf_counter() - began_s))

    @property
    def median(self) -> float:
        return statistics.median(self)

    @property
    def p99(self) -> float:
        return statistics.quantiles(self, n=100, method="inclusive")[-1] if len(self) > 1 else self[0]


def time_in_turns(
    jobs: Mapping[str, Callable[[], object]], repeats: int, turns: int = 5
) -> dict[str, Durations]:
    """Times each job `repeats` times in all, over `turns` turns that each begin with an untimed call.

    Taking turns makes a slow spell of the machine fall on all jobs alike.
    """
    times = {name: Durations() for name in jobs}
    for _ in range(turns):
        for name, job in jobs.items():
            job()
            for _ in range(max(1, repeats // turns)):
                began_s = time.perf_counter()
                job()
                times[name].append(1e3 * (time.perf_counter() - began_s))
    return times


def time_frames(
    restorers: Mapping[str, Callable[[T], object]], frames: Sequence[T], repeats: int
) -> dict[str, Durations]:
    """Times each restorer on `repeats` frames. It cycles through `frames`, so that none stays cached."""

    def job(restore: Callable[[T], object], source: Iterator[T]) -> Callable[[], object]:
        return lambda: restore(next(source))

    jobs = {name: job(restore, cycle(frames)) for name, restore in restorers.items()}
    return time_in_turns(jobs, repeats, turns=max(5, repeats // 20))
