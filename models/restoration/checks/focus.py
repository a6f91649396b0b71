"""Whether the camera still sees the cores as sharply as it did in the flat."""

from uncomb.models.bundle.sampler import LocatedFrame
from uncomb.models.registration.core_focus import focus_has_changed
from uncomb.models.restoration.restored import PictureWarning, WarningKind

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
    if located.sharpness is None or not focus_has_changed(located.sharpness):
        return None
    return _BLURRIER if located.sharpness < 1 else _SHARPER
