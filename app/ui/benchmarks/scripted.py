"""Runs a script of the window in a process of its own, so that a crash or a hang is a result."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from uncomb.app.workflows.benchmarks.watched import is_offscreen

FIGURES = "figures.json"


@dataclass(frozen=True)
class Ending:
    status: int | None
    """None if it had to be killed."""
    figures: dict[str, float]
    """The last that it wrote."""


def run_script(
    module: str,
    argument: float,
    limit_s: float,
    environment: Mapping[str, str] | None = None,
    wrapper: Callable[[Path], Sequence[str]] = lambda _: (),
) -> Ending:
    """The module gets a folder for its figures, and the argument. `wrapper(home)` goes before its command."""
    with tempfile.TemporaryDirectory() as temporary:
        home, figures = Path(temporary, "home"), Path(temporary, FIGURES)
        home.mkdir()
        settings = {**os.environ, **(environment or {}), "UNCOMB_HOME": str(home)}
        if is_offscreen():
            settings["QT_QPA_PLATFORM"] = "offscreen"
        python = sys.executable, "-X", "faulthandler", "-m", f"{__package__}.{module}"
        try:
            status = subprocess.call(
                [*wrapper(home), *python, temporary, str(argument)], env=settings, timeout=limit_s
            )
        except subprocess.TimeoutExpired:
            status = None
        return Ending(status, json.loads(figures.read_bytes()) if figures.exists() else {})
