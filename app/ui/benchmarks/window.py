"""The real window, in a process of its own on two cores: its start, its pace, its stalls and its memory."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil

from uncomb.app.storage.images import write_tiff
from uncomb.models import Bundle, load_restorer
from uncomb.models.benchmark.measurement import BenchOptions, Measurement
from uncomb.models.errors import UncombError
from uncomb.models.optics.fibre import Fibre, FibreSpec
from uncomb.models.optics.sensor import Sensor
from uncomb.models.optics.specimens import lens_tissue
from uncomb.models.restoration.methods import DEFAULT_METHOD

_FRAMES = 30
_LEVEL = 0.7
_PATIENCE_S = 300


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


def is_offscreen() -> bool:
    """Without a display, nothing is copied to a screen."""
    has_display = sys.platform != "linux" or os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")
    return not has_display or os.environ.get("QT_QPA_PLATFORM") == "offscreen"


def _record(folder: Path, count: int) -> None:
    """Moving lens tissue through the default simulated bundle, with its flat."""
    fibre, sensor, rng = Fibre.generate(FibreSpec(), 0), Sensor(), np.random.default_rng(0)
    tissue = lens_tissue(fibre.spec.shape, 0.77, rng)
    scenes = [np.ones_like(tissue), *(np.roll(tissue, 3 * step, axis=1) for step in range(count))]
    flat, *frames = (sensor.expose(fibre.render(fibre.collect(scene)), _LEVEL, rng) for scene in scenes)
    write_tiff(folder / "flat.tif", flat)
    write_tiff(folder / "frames.tif", frames, count=count)
    # Kernels compile once for each installation, which is no part of a start.
    load_restorer(DEFAULT_METHOD, Bundle.from_flat(flat))(frames[0])


def probe_window(probe: str, folder: Path, options: BenchOptions) -> dict[str, float]:
    """Runs a probe's module, with `folder` as its home and a recording to play, and returns its figures."""
    _record(folder / "recording", 2 if options.quick else _FRAMES)
    environment = os.environ | {"UNCOMB_HOME": str(folder)}
    if is_offscreen():
        environment["QT_QPA_PLATFORM"] = "offscreen"
    arguments = folder, 0.5 if options.quick else 10, time.time()
    command = [sys.executable, "-m", f"uncomb.app.ui.benchmarks.{probe}", *map(str, arguments)]
    peak_bytes, deadline_s = 0, time.monotonic() + _PATIENCE_S
    with subprocess.Popen(command, env=environment) as child:
        with suppress(psutil.NoSuchProcess):
            process = psutil.Process(child.pid)
            if hasattr(process, "cpu_affinity"):
                process.cpu_affinity(process.cpu_affinity()[:2])
            while child.poll() is None and time.monotonic() < deadline_s:
                # On Windows, an environment's python.exe starts the real one as its child.
                family = [process, *process.children()] if sys.platform == "win32" else [process]
                peak_bytes = max(peak_bytes, sum(each.memory_info().rss for each in family))
                time.sleep(0.1)
        child.kill()
    if not (result := folder / "figures.json").exists():
        raise UncombError("The window's benchmark did not finish: check that `uncomb` opens and shows video.")
    figures: dict[str, float] = json.loads(result.read_bytes())
    return figures | {"memory_mb": peak_bytes / 1e6}
