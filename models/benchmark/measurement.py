"""What a benchmark reports. A suite is a function `run(options) -> Iterator[Measurement]`."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from uncomb.models.arrays import Doubles


@dataclass(frozen=True)
class BenchOptions:
    data: Path | None = None
    """A folder with bundle/ and histology/. Without it, what needs real images is left out."""
    quick: bool = False
    """A run of seconds, which shows that the benchmark works. Its figures are not for quoting."""


@dataclass(frozen=True)
class Measurement:
    name: str
    value: float
    unit: str
    at_least: float | None = None
    at_most: float | None = None

    @property
    def met(self) -> bool | None:
        """Whether the value meets its target; None if it has none."""
        if self.at_least is None and self.at_most is None:
            return None
        return (self.at_least is None or self.value >= self.at_least) and (
            self.at_most is None or self.value <= self.at_most
        )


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
