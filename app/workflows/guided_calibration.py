"""Calibrating a running rig step by step: a dark, the bundle's glow, then a flat. Every step blocks."""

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
    """An averaged dark, glow or flat."""

    image: Image
    white_level: int | None
    settings: CameraSettings | None = None
    """The camera's settings, or None if the image came from a file."""
    light_percent: float | None = None
    """The light's level, or None if the image came from a file or the light is set by hand."""
    light_channel: str | None = None


def take_dark(rig: Rig) -> Reference:
    """Switches the light off and averages frames. It stays off: only the user switches it on."""
    rig.light.off().result(_LIGHT_TIMEOUT_S)
    dark = _take(rig)
    if dark.image.mean() > _BRIGHTEST_DARK * rig.fb.wait_ready().white_level:
        raise CalibrationError("The dark is not dark: switch the light off and shield the tip from the room.")
    return dark


def take_glow(rig: Rig) -> Reference:
    """Averages frames of the bundle's own fluorescence, with the light on and the tip in the dark."""
    if not (rig.light.status.on or rig.light.status.manual):
        raise CalibrationError("The glow needs the light on, at the level for the flat: switch it on.")
    with rig.sample_removed(capped=True), rig.light.in_use():
        return _take(rig)


def take_flat(rig: Rig) -> Reference:
    """Averages frames of whatever is in view, which `Rig.sample_removed` clears on the simulated rig."""
    with rig.light.in_use():
        return _take(rig)


def read_reference(path: Path) -> Reference:
    return Reference(*read_mean(open_sequence(path)))


def calibrate(rig: Rig, flat: Reference, dark: Reference | None, glow: Reference | None = None) -> Bundle:
    """Gives the rig a new calibration. After a CalibrationError, the rig keeps the one that it had."""
    if dark and dark.settings and flat.settings and dark.settings != flat.settings:
        raise CalibrationError("The camera's settings have changed since the dark: take the dark again.")
    are_taken = glow and glow.settings and flat.settings
    if glow and are_taken and _conditions(glow) != _conditions(flat):
        raise CalibrationError("The light or the camera has changed since the glow: take the glow again.")
    white_level = flat.white_level or rig.fb.wait_ready().stated_white_level
    dark_image, background = (each.image if each else None for each in (dark, glow))
    return _adopt(rig, Bundle.from_flat(flat.image, dark_image, white_level, background=background))


def load_calibration(rig: Rig, path: Path) -> Bundle:
    return _adopt(rig, Bundle.load(path))


def _take(rig: Rig) -> Reference:
    image, info = rig.fb.average(), rig.fb.wait_ready()
    light = rig.light.status
    percent = None if light.manual else light.percent
    return Reference(image, info.stated_white_level, info.settings, percent, light.channel)


def _conditions(reference: Reference) -> tuple[object, ...]:
    return reference.settings, reference.light_percent, reference.light_channel


def _adopt(rig: Rig, bundle: Bundle) -> Bundle:
    """Gives the rig the calibration, unless it does not fit what the camera sees."""
    try:
        CoreSampler(bundle).locate(rig.fb.fresh_frame().image)
    except FrameMismatchError as error:
        raise CalibrationError(f"It does not fit what the camera sees. {error}") from error
    rig.use_bundle(bundle)
    return bundle
