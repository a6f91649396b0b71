"""The flat, the dark and the background as they are given, made alike or refused."""

import numpy as np

from uncomb.models.arrays import Image, drop_unused_channels, require_image
from uncomb.models.bundle.bayer import BayerPattern, demosaic, find_mosaic, mimics_mosaic, without_mosaic
from uncomb.models.bundle.cores import find_cores
from uncomb.models.bundle.pitch import find_pitch, to_grey
from uncomb.models.bundle.readout import CoreReader
from uncomb.models.errors import CalibrationError


def checked_frames(
    flat: Image, dark: Image | None, background: Image | None, bayer: BayerPattern
) -> tuple[Image, Image | None, Image | None]:
    """Returns the three with the same channels. Raises CalibrationError if they do not belong together."""
    flat = developed(flat, "flat", bayer)
    if background is not None:
        background = _like_flat(background, "background", flat, bayer)
    if dark is None:
        return flat, None, background
    dark = _like_flat(dark, "dark", flat, bayer)
    if _brightness(dark) > 0.5 * _brightness(flat) and find_pitch(dark):
        raise CalibrationError(
            "The dark shows lit cores: take it with the light off, and check its order with the flat."
        )
    if dark.mean() > 1.5 * flat.mean() + 1:
        raise CalibrationError(
            "The dark is brighter than the flat: take both with the same settings, the dark unlit."
        )
    return flat, dark, background


def developed(image: Image, name: str, bayer: BayerPattern = BayerPattern.NONE) -> Image:
    """Returns a lit frame as grey or RGB, with a raw mosaic's colours set apart.

    Raises CalibrationError, which calls the frame by `name`, for a mosaic of no or another pattern.
    """
    image = np.asarray(image)
    require_image(image, name, CalibrationError)
    image = drop_unused_channels(image)
    patterns = find_mosaic(image)
    if patterns and (not bayer or bayer.name not in patterns) and not _has_lattice_like_mosaic(image):
        raise CalibrationError(
            f"The {name} is a colour camera's raw Bayer mosaic saved as grey, with the pattern {patterns}: "
            "say which of the two with --bayer, or save the frames as RGB."
        )
    if bayer and image.ndim == 3:
        raise CalibrationError(f"The {name} is in colour already, and no raw mosaic: leave out --bayer.")
    return demosaic(image, bayer) if bayer else image


def _has_lattice_like_mosaic(image: Image) -> bool:
    grey = without_mosaic(to_grey(image))
    pitch_px = find_pitch(grey)
    if not pitch_px or not CoreReader(pitch_px).fits(grey.shape):
        return False
    centres = find_cores(grey, pitch_px).centres
    return bool(len(centres)) and mimics_mosaic(centres)


def _like_flat(image: Image, name: str, flat: Image, bayer: BayerPattern) -> Image:
    image = np.asarray(image)
    require_image(image, name, CalibrationError)
    image = drop_unused_channels(image)
    if image.shape[:2] != flat.shape[:2] or image.ndim > flat.ndim:
        raise CalibrationError(
            f"The {name}'s shape is {image.shape} but the flat's is {flat.shape}: "
            "take both with the same settings."
        )
    if image.ndim == flat.ndim:
        return image
    return demosaic(image, bayer) if bayer else np.dstack([image] * 3)


def _brightness(image: Image) -> float:
    low, high = np.quantile(image[::3, ::3], [0.01, 0.99])
    return float(high - low)
