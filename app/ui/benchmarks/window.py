"""The real window, in a process of its own: its start, its pace, its stalls and its memory."""

import json
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from uncomb.app.bench.harness import BenchOptions, Measurement
from uncomb.app.workflows.benchmarks.features import USUAL
from uncomb.app.workflows.benchmarks.inputs import Inputs
from uncomb.app.workflows.benchmarks.watched import is_offscreen, run_watched
from uncomb.models import load_restorer
from uncomb.models.restoration.registry import DEFAULT_METHOD

_VIEWS = 16


def run(options: BenchOptions) -> Iterator[Measurement]:
    with tempfile.TemporaryDirectory() as temporary:
        figures = probe_window("probe", Path(temporary), options)
    window = "window (offscreen)" if is_offscreen() else "window"

    def measured(key: str, name: str, unit: str, **target: float) -> Measurement:
        return Measurement(f"{window}: {name}", figures[key], unit, **target)

    yield measured("shown_s", "time to show", "s", at_most=2)
    yield measured("restored_s", "time to the first corenet frame, simulated rig", "s", at_most=5)
    yield measured("start_stall_ms", "longest GUI stall while starting", "ms", at_most=50)
    for mode in ("restored", "split"):
        view = f"corenet from replay, 800 x 800, {mode} view"
        yield measured(f"{mode}_rate", view, "frames/s", at_least=60)
        yield measured(f"{mode}_in_time", f"{view}, frames painted within 40 ms", "%", at_least=99)
        yield measured(f"{mode}_median_ms", f"{view}, median latency", "ms")
        yield measured(f"{mode}_p99_ms", f"{view}, 99th percentile latency", "ms", at_most=40)
    yield measured("fastest_rate", "corenet from replay, 800 x 800, highest rate", "frames/s")
    yield measured("live_stall_ms", "longest GUI stall while live and changing rig", "ms", at_most=50)
    yield measured("memory_mb", "peak memory", "MB", at_most=1000)


def probe_window(probe: str, folder: Path, options: BenchOptions) -> dict[str, float]:
    """Runs a probe's module, with `folder` as its home and a recording to play, and returns its figures."""
    inputs = Inputs(folder / "recording", USUAL[0], views=2 if options.quick else _VIEWS)
    inputs.path("flat.tif")
    inputs.path("loop.tif")
    # Kernels compile once for each installation, which is no part of a start.
    load_restorer(DEFAULT_METHOD, inputs.bundle)(inputs.frames[0])
    arguments, result = (folder, 0.5 if options.quick else 10, time.time()), folder / "figures.json"
    peak_mb = run_watched(f"uncomb.app.ui.benchmarks.{probe}", list(map(str, arguments)), result)
    figures: dict[str, float] = json.loads(result.read_bytes())
    return figures | {"memory_mb": peak_mb}
