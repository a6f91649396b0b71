"""The inside of a child process: it runs one job, times its steps and reports to the parent."""

import json
import math
import os
import pkgutil
import sys
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from uncomb.app.bench.harness import LONGEST_STALL_MS, Durations, find_in_suites

REPORT_FILE = "measurements.jsonl"
TIMED = "timed"
"""The activity in the window whose longest stall belongs to the job's figures."""
_MOST_STEPS = 5000
_STEPS_FOR_A_PERCENTILE = 200
"""With fewer, a 99th percentile would rest on a single step."""


@dataclass(frozen=True)
class ChildJob:
    """What a child process is to do."""

    function: str
    """A function within `suites`, as "module:function", that takes a `Stopwatch` and the arguments."""
    arguments: Sequence[object] = ()
    seconds: float | None = None
    """How long to sample steps for after the warm-up, or None to run to the job's end."""
    warm_up: int = 1
    """The number of steps that are not sampled."""
    step: str = ""
    """The product's "module:Class.method" or "module.function", each return from which ends a step."""


class Stopwatch:
    """Times a job's steps, and ends the process once they have been sampled for long enough."""

    def __init__(self, job: ChildJob, launched_s: float) -> None:
        self.stalls_ms: dict[str, float] = defaultdict(float)
        """For each activity, the longest that the window went without answering."""
        self._job, self._report_file = job, Path(REPORT_FILE).absolute()
        self.restart(launched_s)
        if job.step:
            self._lap_after(*job.step.rsplit(".", 1))

    @property
    def age_s(self) -> float:
        """The time since the process was launched, or since the last `restart`."""
        return time.time() - self._zero_s

    def restart(self, zero_s: float | None = None) -> None:
        """Forgets any steps so far, and counts the start from now or from the given `time.time()`."""
        self._zero_s, self._start_s, self._last_s, self._sampled_s = zero_s or time.time(), 0.0, 0.0, 0.0
        self._laps, self._steps = 0, Durations()

    def report(self, name: str, value: float, unit: str = "", **targets: float | None) -> None:
        """Hands the parent a `Measurement`, which outlives a crash and replaces any of the same name."""
        with self._report_file.open("a", encoding="utf-8") as file:
            file.write(json.dumps({"name": name, "value": float(value), "unit": unit} | targets) + "\n")

    def lap(self, began_s: float | None = None, ended_s: float | None = None) -> None:
        """Ends a step. It ran from the last lap until now, unless `time.perf_counter()`s say otherwise."""
        now_s = ended_s or time.perf_counter()
        self._laps += 1
        self._start_s = self._start_s or self.age_s
        if self._laps > self._job.warm_up and (last_s := self._last_s or began_s):
            self._steps.append(1e3 * (now_s - (began_s or last_s)))
            self._sampled_s += now_s - last_s
            if self._job.seconds and (
                self._sampled_s >= self._job.seconds or len(self._steps) == _MOST_STEPS
            ):
                self.report_steps()
                # This may be any thread, and all that the job has written is scratch.
                os._exit(0)
        self._last_s = now_s

    def report_steps(self) -> None:
        """Reports the time to the first step, the time since, and the sampled steps' statistics."""
        if not self._laps:
            return
        steps = self._steps
        self.report("Start", self._start_s, "s")
        self.report("Work", self.age_s - self._start_s, "s")
        self.report("Steps", len(steps))
        self.report("Median", steps.median if steps else math.nan, "ms")
        self.report("99th pct.", steps.p99 if len(steps) >= _STEPS_FOR_A_PERCENTILE else math.nan, "ms")
        self.report("Slowest", max(steps, default=math.nan), "ms")
        self.report("Rate", len(steps) / self._sampled_s if steps else math.nan, "/s")
        if TIMED in self.stalls_ms:
            self.report("Stall", self.stalls_ms[TIMED], "ms", at_most=LONGEST_STALL_MS)

    def _lap_after(self, owner_name: str, name: str) -> None:
        owner = pkgutil.resolve_name(owner_name)
        method = getattr(owner, name)

        def timed(*arguments: Any, **options: Any) -> object:
            result = method(*arguments, **options)
            self.lap()
            return result

        setattr(owner, name, timed)


def main() -> None:
    """Runs the job that `run_child` put on the command line."""
    job = ChildJob(**json.loads(sys.argv[1]))
    watch = Stopwatch(job, float(sys.argv[2]))
    find_in_suites(job.function)(watch, *job.arguments)
    watch.report_steps()
