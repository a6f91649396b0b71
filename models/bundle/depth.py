"""Frames of another bit depth than their flat, to which its black level does not apply as it is."""

import numpy as np

from uncomb.models.arrays import Image
from uncomb.models.bundle.bundle import Bundle
from uncomb.models.errors import FrameMismatchError

_SAMPLE = np.s_[::13, ::37]
_FACTORS = (16, 64, 256)
"""Cameras have an even number of bits."""


def depth_factor(frame: Image, bundle: Bundle, white_level: float | None) -> int:
    """How many of the frame's counts make one of the flat's, as the sensor beside the bundle shows.

    Raises FrameMismatchError if the scales differ and that cannot be told, or `white_level` is the flat's.
    """
    black, peak = bundle.black, bundle.peak.max()
    if black < 2:
        return 1
    floats, one_byte = frame.dtype.kind == "f", frame.dtype == np.uint8
    if (floats and 0 < frame.max() <= 1) or (one_byte and peak > 255):
        raise _mismatch("smaller")
    if floats or one_byte:
        return 1
    sample = frame[_SAMPLE]
    if sample.max() <= max(4 * peak, bundle.white_level or 0) or sample.min() <= 6 * black:
        return 1
    # Where the bundle fills the frame, a bright scene raises the darkest pixel too.
    beside = sample[~bundle.mask[_SAMPLE]]
    shows_black = beside.size > 0.1 * sample.size
    eight_bits = bundle.white_level == 255 or (peak <= 255 and shows_black)
    stretched = peak <= 4095 and not ((sample & 15).any() and (sample % 257).any())
    if not (eight_bits or stretched):
        return 1
    if shows_black and sample.max() <= (white_level or bundle.white_level or np.inf):
        for factor in _FACTORS:
            if 0.7 < np.median(beside) / (black * factor) < 1.5:
                return factor
    raise _mismatch("larger")


def _mismatch(scale: str) -> FrameMismatchError:
    return FrameMismatchError(
        f"The frame's values are on a {scale} scale than the flat's, so its black level does not apply: "
        "give both in the same pixel format."
    )
