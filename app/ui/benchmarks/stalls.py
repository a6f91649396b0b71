"""How the window answers: at the very first start, at each first visit, and with nothing to do."""

import tempfile
import time
from collections.abc import Iterator

from uncomb.app.bench.harness import BenchOptions, Measurement
from uncomb.app.ui.benchmarks.scripted import run_script
from uncomb.models.errors import UncombError

_LIMIT_S = 600
_TARGETS = {"window": 2, "picture": 5}


def run(options: BenchOptions) -> Iterator[Measurement]:
    if not options.quick:
        with tempfile.TemporaryDirectory() as kernels:
            yield from _measure("first start", {"NUMBA_CACHE_DIR": kernels, "UNCOMB_BENCH_TOUR_S": "0"})
    yield from _measure("later start", {"UNCOMB_BENCH_TOUR_S": "0.2" if options.quick else "2"})


def _measure(start: str, environment: dict[str, str]) -> Iterator[Measurement]:
    ending = run_script("stalls_probe", time.time(), _LIMIT_S, environment)
    if not ending.figures:
        raise UncombError("The window's benchmark did not finish: check that `uncomb` opens and shows video.")
    for key, value in ending.figures.items():
        kind, _, what = key.partition(":")
        if kind == "time":
            yield Measurement(f"{start}: time to the {what}", value, "s", at_most=_TARGETS.get(what))
        elif kind == "stall":
            yield Measurement(f"{start}: longest GUI stall, {what}", value, "ms", at_most=50)
        else:
            yield Measurement(f"processor in use, {what}", value, "% of a core")
