"""Whether the camera still sees the cores as sharply as it did in the flat."""

from uncomb.models.bundle.sampler import LocatedFrame
from uncomb.models.restoration.restored import PictureWarning, WarningKind

_LEAST_SHARPNESS = 0.75
"""As a share of the flat's. A blur passes it before costing 1 dB, and real focused frames are over 0.9."""
_MOST_SHARPNESS = 1.6
"""A flat that was this much blurrier has the wrong gains, and makes a grainy picture."""

_SHARPER = PictureWarning(
    WarningKind.DEFOCUSED,
    detail="The cores were blurrier in the calibration, so the picture is grainy: take a new flat.",
)
_BLURRIER = PictureWarning(
    WarningKind.DEFOCUSED,
    detail="The cores are blurrier than in the calibration: focus the camera on the bundle's end again.",
)


def check_focus(located: LocatedFrame) -> PictureWarning | None:
    """Returns a warning if the cores' focus has changed, and None if not or if the frame is too dim."""
    if located.sharpness is None or _LEAST_SHARPNESS <= located.sharpness <= _MOST_SHARPNESS:
        return None
    return _BLURRIER if located.sharpness < _LEAST_SHARPNESS else _SHARPER
