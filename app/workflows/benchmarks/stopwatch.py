"""Timing from inside a process that `watched.run_timed` has started in a scratch folder."""

import json
import os
import pkgutil
import sys
import time
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, NoReturn

CAMERA_HZ = 61
"""Just over the target of 60, so that meeting it is no matter of rounding."""
TIMING_FILE = "timing.json"
_MOST_STEPS = 5000


@dataclass(frozen=True)
class Order:
    """What a timed process is to do. It travels as the only argument."""

    job: list[str]
    """A function's name, then its arguments."""
    seconds: float | None
    """How long to go on for after the warm-up. None is to the job's end."""
    warm_up: int = 1
    """Steps that are not sampled."""
    step: str = ""
    """A method, as "module:Class.name", each return from which ends a step."""
    launched_s: float = 0


@dataclass
class Timing:
    start_s: float = 0
    """Until the first step's end."""
    steps_ms: list[float] = field(default_factory=list)
    elapsed_s: float = 0
    """Over those steps."""
    end_s: float = 0
    stall_ms: float | None = None
    peak_mb: float = 0


class Stopwatch:
    def __init__(self) -> None:
        self.order = order = Order(**json.loads(sys.argv[1]))
        self.timing = Timing()
        self._zero_s, self._laps, self._last_s = order.launched_s, 0, 0.0
        if order.step:
            self._lap_after(*order.step.rsplit(".", 1))

    def restart(self) -> None:
        """Forgets any steps so far, and counts the start from now."""
        self._zero_s, self._laps, self._last_s = time.time(), 0, 0.0
        self.timing.steps_ms, self.timing.elapsed_s = [], 0

    def lap(self, began_s: float | None = None, ended_s: float | None = None) -> None:
        """Ends a step, which began at the last lap unless told. When time is up, it ends the process."""
        timing, now_s = self.timing, ended_s or time.perf_counter()
        self._laps += 1
        if self._laps == 1:
            timing.start_s = time.time() - self._zero_s
        if self._laps > self.order.warm_up and (last_s := self._last_s or began_s):
            timing.steps_ms.append(1e3 * (now_s - (began_s or last_s)))
            timing.elapsed_s += now_s - last_s
            if self.order.seconds is not None and (
                timing.elapsed_s >= self.order.seconds or len(timing.steps_ms) == _MOST_STEPS
            ):
                self.finish()
        self._last_s = now_s

    def finish(self) -> NoReturn:
        """From any thread, and with no tidying up: all that the job writes is scratch."""
        self.timing.end_s = time.time() - self._zero_s
        Path(TIMING_FILE).write_text(json.dumps(asdict(self.timing)), encoding="utf-8")
        os._exit(0)

    def _lap_after(self, class_name: str, name: str) -> None:
        owner = pkgutil.resolve_name(class_name)
        method = getattr(owner, name)

        def timed(*arguments: Any, **options: Any) -> object:
            result = method(*arguments, **options)
            self.lap()
            return result

        setattr(owner, name, timed)
