"""Calibrating with a background, in which the bundle may have drifted since the flat."""

import numpy as np

from uncomb.models.arrays import Image
from uncomb.models.bundle.calibrated import CalibratedBundle
from uncomb.models.bundle.calibration import calibrate
from uncomb.models.bundle.pitch import find_pitch
from uncomb.models.bundle.sampler import CoreSampler
from uncomb.models.errors import CalibrationError, FrameMismatchError

_LARGEST_MOVE = 2
"""In pitches. Further off, the probe was plugged in again, and the flat holds another glow."""


def calibrate_with_background(
    flat: Image, dark: Image | None, white_level: float | None, bayer: str | None, background: Image
) -> CalibratedBundle:
    """Returns the calibration for the arguments of `Bundle.from_flat`."""
    bundle = CalibratedBundle(**calibrate(flat, dark, white_level, bayer, background))
    try:
        pose = CoreSampler(bundle).locate(np.asarray(background)).pose
    except FrameMismatchError:
        # A glow from the cladding alone shows no cores, and a drift hardly changes it.
        if not find_pitch(np.asarray(background)):
            return bundle
        raise _elsewhere() from None
    moved_px = np.abs(pose.apply(bundle.centres) - bundle.centres).max()
    if moved_px > _LARGEST_MOVE * bundle.pitch_px:
        raise _elsewhere()
    return (
        CalibratedBundle(**calibrate(flat, dark, white_level, bayer, background, pose))
        if moved_px
        else bundle
    )


def _elsewhere() -> CalibrationError:
    return CalibrationError(
        "The background's cores are not where the flat's are: take both again without touching the probe."
    )
