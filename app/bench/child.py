"""Runs a job in a process of its own, so that its start and memory are its own and a crash is a result."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

import psutil

from uncomb.app.bench.harness import Measurement
from uncomb.app.bench.stopwatch import REPORT_FILE, ChildJob, main
from uncomb.models.errors import UncombError

PEAK = "Peak"
CRASHED = "Crashed, or had to be killed"
_SAMPLE_S = 0.01
_SAMPLES_A_LISTING = 50
"""Listing a process's children reads every process on the machine, so it is done only now and then."""


def is_offscreen() -> bool:
    """Whether the window runs without a display, in which case nothing is copied to a screen."""
    has_display = sys.platform != "linux" or os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")
    return not has_display or os.environ.get("QT_QPA_PLATFORM") == "offscreen"


def run_child(
    job: ChildJob,
    limit_s: float = 300,
    environment: Mapping[str, str] | None = None,
    wrapper: Sequence[str] = (),
    may_crash: bool = False,
) -> dict[str, Measurement]:
    """Runs a job in a scratch folder, which is also Uncomb's home, and returns its measurements by name.

    Args:
        job: What to run. `PEAK` is added to its figures: the most memory that it and its children held.
        limit_s: When to kill it, on top of ten times the seconds that it samples for.
        environment: Variables to add or replace.
        wrapper: A command that runs the child's command, which follows it.
        may_crash: Whether a failure is the figure `CRASHED`, and not an error. Its messages are then shown.
    """
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        report, output = Path(scratch, REPORT_FILE), Path(scratch, "output.txt")
        report.touch()
        variables = {**os.environ, "UNCOMB_HOME": scratch, **(environment or {})}
        variables |= {"QT_QPA_PLATFORM": "offscreen"} if is_offscreen() else {}
        python = sys.executable, "-X", "faulthandler", "-c", f"from {main.__module__} import main; main()"
        command = [*wrapper, *python, json.dumps(asdict(job), default=str), str(time.time())]
        with output.open("wb") as file:
            errors = None if may_crash else file
            child = subprocess.Popen(
                command, cwd=scratch, env=variables, stdin=subprocess.DEVNULL, stdout=file, stderr=errors
            )
            peak_bytes = _watch(child, limit_s + 10 * (job.seconds or 0))
        if child.returncode and not may_crash:
            # The cause comes before faulthandler's dump, which ends with a list of modules.
            said, fatal, dump = output.read_text("utf-8", "replace").partition("Fatal Python error")
            last_words = [*said.strip().splitlines()[-1:], *(fatal + dump).splitlines()[:1]]
            raise UncombError(" ".join(["The benchmark did not finish.", *last_words]))
        figures = [Measurement(**json.loads(line)) for line in report.read_bytes().splitlines()]
    if job.step and not figures:
        raise UncombError(f"The benchmark ended without reaching {job.step}.")
    figures.append(Measurement(PEAK, peak_bytes / 1e6, "MB"))
    figures += [Measurement(CRASHED, int(child.returncode != 0), at_most=0)] if may_crash else []
    return {each.name: each for each in figures}


def _watch(child: subprocess.Popen[bytes], limit_s: float) -> int:
    """Waits for the child, ends whatever is left of its family, and returns their peak resident bytes."""
    peak_bytes, family = 0, [psutil.Process(child.pid)]
    try:
        for sample in range(round(limit_s / _SAMPLE_S)):
            if child.poll() is not None:
                break
            if sample % _SAMPLES_A_LISTING == 5:
                with suppress(psutil.Error):
                    family[1:] = family[0].children(recursive=True)
            peak_bytes = max(peak_bytes, sum(map(_resident_bytes, family)))
            time.sleep(_SAMPLE_S)
    finally:
        for process in family:
            with suppress(psutil.Error):
                process.kill()
        child.wait()
    return peak_bytes


def _resident_bytes(process: psutil.Process) -> int:
    try:
        return process.memory_info().rss
    except psutil.Error:
        return 0
