"""Names for the kinds of array that cross module borders, and what counts as an image."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from uncomb.models.errors import UncombError

Image = NDArray[Any]
"""(height, width) or (height, width, 3) in RGB order; uint8, uint16 or float."""
Floats = NDArray[np.float32]
Doubles = NDArray[np.float64]
Shorts = NDArray[np.int16]
Indices = NDArray[np.int32]
Mask = NDArray[np.bool_]

MAX_PIXELS = 100_000_000
_LARGEST_VALUE = 1e12
"""Sums of squares are taken in float32."""


def drop_unused_channels(image: Image) -> Image:
    """Drops alpha, and returns grey that was stored as RGB as one plane."""
    if image.ndim != 3:
        return image
    if image.shape[2] < 3:
        return image[..., 0]
    red, green, blue = image[..., 0], image[..., 1], image[..., 2]
    # A few rows settle it for nearly every colour image.
    for rows in (slice(None, None, 64), slice(None)):
        if not (np.array_equal(red[rows], green[rows]) and np.array_equal(red[rows], blue[rows])):
            return image[..., :3]
    return red


def require_image(image: Image, name: str, error: type[UncombError]) -> None:
    """Raises `error` unless the array is one finite mono or colour image of a size that we accept."""
    planar = image.ndim == 2 or (image.ndim == 3 and image.shape[2] <= 4)
    if image.dtype.kind not in "uif" or not planar or not image.size:
        raise error(
            f"The {name} is a {image.dtype} array of shape {image.shape}: "
            "pass one image of numbers, as (height, width) or (height, width, 3)."
        )
    if image.shape[0] * image.shape[1] > MAX_PIXELS:
        raise error(f"The {name} has over {MAX_PIXELS // 10**6} megapixels: crop it to the bundle.")
    if image.dtype.kind == "f" and not max(float(image.max()), -float(image.min())) < _LARGEST_VALUE:
        raise error(f"The {name} holds NaN, infinite or huge values: pass the camera's own pixels.")


class Scratch:
    """Like `np.zeros`, but hands back its last array if that fits: fresh memory is slow to touch."""

    def __init__(self) -> None:
        self._kept: Image = np.zeros(0)

    def __call__(self, shape: tuple[int, ...], kind: np.dtype) -> Image:
        if (self._kept.shape, self._kept.dtype) != (shape, kind):
            self._kept = np.zeros(shape, kind)
        return self._kept
