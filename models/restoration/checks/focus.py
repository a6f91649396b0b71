"""Whether the camera still sees the cores as sharply as it did in the flat."""

from uncomb.models.bundle.sampler import LocatedFrame
from uncomb.models.restoration.restored import PictureWarning, WarningKind

_LEAST_SHARPNESS = 0.75
"""As a share of the flat's. A blur passes it before costing 1 dB, and real focused frames are over 0.9."""

_WARNING = PictureWarning(
    WarningKind.DEFOCUSED,
    detail="The cores are blurrier than in the calibration: focus the camera on the bundle's end again.",
)


def check_focus(located: LocatedFrame) -> PictureWarning | None:
    """Returns a warning if the cores' spots have spread, and None if not or if the frame is too dim."""
    return _WARNING if located.sharpness is not None and located.sharpness < _LEAST_SHARPNESS else None
