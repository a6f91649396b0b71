"""Options that unrelated commands share."""

from pathlib import Path
from typing import Annotated

import typer

from uncomb.models.errors import UncombError

_DAY_S = 24 * 3600


def _within_a_day(seconds: float) -> float:
    if not 0 < seconds <= _DAY_S:
        raise UncombError(f"--seconds is {seconds:g}: give a time above 0 and up to {_DAY_S:,}.")
    return seconds


DeviceOption = Annotated[
    str, typer.Option(metavar="NAME", help="Where to compute: auto, cpu, cuda, cuda:N or mps.")
]
RigOption = Annotated[
    Path | None, typer.Option(metavar="RIG.toml", help="The rig file. Default: the simulated rig.")
]
SecondsOption = Annotated[
    float, typer.Option(metavar="S", callback=_within_a_day, help="How long, in seconds, up to a day.")
]
