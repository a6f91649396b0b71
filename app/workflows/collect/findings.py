"""The names of the checks. This module imports nothing heavy, so that --help can list them."""

from dataclasses import dataclass
from enum import StrEnum


class Check(StrEnum):
    CLIPPING = "clipping"
    LOW_SIGNAL = "low-signal"
    EMPTY = "empty"
    DEFOCUS = "defocus"
    MOTION = "motion"
    BRIGHTNESS = "brightness"
    ALIGNMENT = "alignment"
    CALIBRATION = "calibration"
    REPEAT = "repeat"


@dataclass(frozen=True)
class Finding:
    check: Check
    message: str
    """The cause and the remedy."""
