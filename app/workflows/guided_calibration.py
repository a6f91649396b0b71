"""Calibrating a running rig step by step: a dark, then a flat. Every step blocks."""

from dataclasses import dataclass
from pathlib import Path

from uncomb.app.storage.images import open_sequence, read_mean
from uncomb.app.workflows.rig import Rig
from uncomb.drivers.camera import CameraSettings
from uncomb.models.arrays import Image
from uncomb.models.bundle.bundle import Bundle
from uncomb.models.bundle.sampler import CoreSampler
from uncomb.models.errors import CalibrationError, FrameMismatchError

_LIGHT_TIMEOUT_S = 10
_BRIGHTEST_DARK = 0.15
"""Of the white level, for a dark's mean."""


@dataclass(frozen=True, eq=False)
class Reference:
    """An averaged dark or flat."""

    image: Image
    white_level: int | None
    settings: CameraSettings | None = None
    """The camera's settings, or None if the image came from a file."""


def take_dark(rig: Rig) -> Reference:
    """Switches the light off and averages frames. It stays off: only the user switches it on."""
    rig.light.off().result(_LIGHT_TIMEOUT_S)
    dark = _take(rig)
    if dark.image.mean() > _BRIGHTEST_DARK * rig.fb.wait_ready().white_level:
        raise CalibrationError("The dark is not dark: switch the light off and shield the tip from the room.")
    return dark


def take_flat(rig: Rig) -> Reference:
    """Averages frames of whatever is in view, which `Rig.sample_removed` clears on the simulated rig."""
    with rig.light.in_use():
        return _take(rig)


def read_reference(path: Path) -> Reference:
    return Reference(*read_mean(open_sequence(path)))


def calibrate(rig: Rig, flat: Reference, dark: Reference | None) -> Bundle:
    """Gives the rig a new calibration. After a CalibrationError, the rig keeps the one that it had."""
    if dark and dark.settings and flat.settings and dark.settings != flat.settings:
        raise CalibrationError("The camera's settings have changed since the dark: take the dark again.")
    white_level = flat.white_level or rig.fb.wait_ready().white_level
    return _adopt(rig, Bundle.from_flat(flat.image, dark.image if dark else None, white_level))


def load_calibration(rig: Rig, path: Path) -> Bundle:
    return _adopt(rig, Bundle.load(path))


def _take(rig: Rig) -> Reference:
    image, info = rig.fb.average(), rig.fb.wait_ready()
    return Reference(image, info.white_level, info.settings)


def _adopt(rig: Rig, bundle: Bundle) -> Bundle:
    """Gives the rig the calibration, unless it does not fit what the camera sees."""
    try:
        CoreSampler(bundle).locate(rig.fb.fresh_frame().image)
    except FrameMismatchError as error:
        raise CalibrationError(f"It does not fit what the camera sees. {error}") from error
    rig.use_bundle(bundle)
    return bundle
