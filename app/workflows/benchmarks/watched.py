"""Running a job in a process of its own, so that its start and its memory are its own too."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path

import psutil

from uncomb.app.workflows.benchmarks.stopwatch import TIMING_FILE, Order, Timing
from uncomb.models.errors import UncombError

JOBS = "uncomb.app.workflows.benchmarks.jobs"
_PATIENCE_S = 300
_SAMPLE_S = 0.01
_SAMPLES_A_CENSUS = 50


def is_offscreen() -> bool:
    """Without a display, nothing is copied to a screen."""
    has_display = sys.platform != "linux" or os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")
    return not has_display or os.environ.get("QT_QPA_PLATFORM") == "offscreen"


def run_timed(module: str, order: Order) -> Timing:
    """`module` works under a Stopwatch."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        order = replace(order, launched_s=time.time())
        result = Path(scratch, TIMING_FILE)
        peak_mb = run_watched(module, [json.dumps(asdict(order))], result, 10 * (order.seconds or 0))
        timing = replace(Timing(**json.loads(result.read_bytes())), peak_mb=peak_mb)
    if order.step and not timing.start_s:
        raise UncombError(f"The benchmark ended without reaching {order.step}.")
    return timing


def run_watched(module: str, arguments: Sequence[str], result: Path, extra_s: float = 0) -> float:
    """Runs a module that writes `result`, with that file's folder as its working folder and Uncomb's home.

    Returns the most resident memory, in MB, that it and its children held at once.
    """
    environment = os.environ | {"UNCOMB_HOME": str(result.parent)}
    if is_offscreen():
        environment["QT_QPA_PLATFORM"] = "offscreen"
    said = result.with_name("output.txt")
    command = [sys.executable, "-m", module, *arguments]
    with (
        said.open("wb") as output,
        psutil.Popen(
            command,
            cwd=result.parent,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
        ) as child,
    ):
        peak_bytes, family = 0, [psutil.Process(child.pid)]
        try:
            for sample in range(round((_PATIENCE_S + extra_s) / _SAMPLE_S)):
                if child.poll() is not None:
                    break
                # Listing the children reads every process on the machine.
                if sample % _SAMPLES_A_CENSUS == 5:
                    with suppress(psutil.Error):
                        family[1:] = child.children(recursive=True)
                peak_bytes = max(peak_bytes, sum(map(_resident_bytes, family)))
                time.sleep(_SAMPLE_S)
        finally:
            for process in family:
                with suppress(psutil.Error):
                    process.kill()
    if not result.exists():
        last_words = said.read_text(encoding="utf-8", errors="replace").strip().splitlines()[-1:]
        raise UncombError(" ".join(["The benchmark did not finish.", *last_words]))
    return peak_bytes / 1e6


def _resident_bytes(process: psutil.Process) -> int:
    try:
        return process.memory_info().rss
    except psutil.Error:
        return 0
