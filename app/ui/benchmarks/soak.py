"""Half an hour of live view and recording in the real window, on the simulated rig, while things fail."""

import math
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

from uncomb.app.bench.harness import BenchOptions, Measurement
from uncomb.app.ui.benchmarks.scripted import run_script

_MINUTES = 30
_OVERRUN_S = 900
_OWN_DISK = 'mount -t tmpfs -o size=2g soak "$0" && exec "$@"'


def run(options: BenchOptions, minutes: float = _MINUTES) -> Iterator[Measurement]:
    seconds = 0 if options.quick else 60 * minutes
    ending = run_script("soak_probe", seconds, seconds + _OVERRUN_S, wrapper=_on_own_disk)

    def measured(key: str, name: str, unit: str = "", **target: float) -> Measurement:
        return Measurement(f"soak: {name}", ending.figures.get(key, math.nan), unit, **target)

    disk = "a real one of its own" if ending.figures.get("real_disk") else "injected"
    yield measured("minutes", "length", "min", at_least=seconds / 60)
    yield Measurement("soak: crashed, or had to be killed", ending.status != 0, "", at_most=0)
    yield measured("errors", "exceptions, logged or uncaught", at_most=0)
    yield measured("timeouts", "faults not shown, recoveries not made, actions not finished", at_most=0)
    yield measured("stall_ms", "longest GUI stall (over 10 s is a hang)", "ms", at_most=10_000)
    yield measured("camera_faults", "cameras unplugged, shown and recovered", at_least=2)
    yield measured("light_faults", "light failures, shown and recovered", at_least=1)
    yield measured("disk_faults", f"full disks ({disk}), shown and recovered", at_least=1)
    # At zero, it never saw such a label.
    yield measured("oldest_live_s", "oldest picture labelled current", "s", at_least=0.001, at_most=1.5)
    yield measured("captures", "captures that the window confirmed", at_least=1)
    yield measured("frames", "frames read back from them", "frames", at_least=1)
    yield measured("lost", "confirmed captures that are missing, short or damaged", at_most=0)
    yield measured("litter", "failed captures that left something unreadable", at_most=0)
    yield measured("memory_mb", "memory between rounds, at the end", "MB")
    if not options.quick:
        yield measured("stopped", "recordings that stopped with no fault to stop them", at_most=0)
        # The allocator keeps what it has freed, by tens of MB from one round to the next.
        yield measured("memory_mb_growth", "growth after warm-up, memory", "MB", at_most=60)
        yield measured(
            "objects_growth", "growth after warm-up, Python's allocations", "blocks", at_most=20_000
        )
        for key, name in (("threads", "threads"), ("files", "open files"), ("qt", "Qt objects")):
            yield measured(f"{key}_growth", f"growth after warm-up, {name}", at_most=0)
    yield measured("light_percent", "light at the end", "%", at_most=0)
    yield measured("threads_left", "threads left at the end", at_most=0)


def _on_own_disk(home: Path) -> list[str]:
    """Where Linux allows it, a small disk in memory that only this process sees, and that goes with it."""
    command = ["unshare", "--map-root-user", "--mount", "sh", "-c", _OWN_DISK, str(home)]
    works = shutil.which("unshare") and subprocess.call([*command, "true"], stderr=subprocess.DEVNULL) == 0
    return command if works else []
