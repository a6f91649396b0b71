"""How bright a picture is, and the levels to show it at."""

import math
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from uncomb.models.arrays import Doubles, Image, Mask
from uncomb.models.levels import Levels

BINS = 128
_SAMPLES = 12_000
"""Enough pixels that some dozens lie beyond each of `_QUANTILES`."""
_QUANTILES = np.array([0.004, 0.997])
"""The darkest and the brightest that count, so that a few hot pixels or specks do not set the contrast."""
_HEADROOM = 1.06
"""The shown white over the field's peak, which leaves the brightest detail visible."""
_SETTLE_S = 0.35
"""The time constant with which the contrast glides: quick to follow, but slow enough not to flicker."""
_DEAD_BAND = 0.06
"""The share of the shown range that a change must exceed, so that noise does not make the picture pulse."""
_DARKEST_WHITE = 0.08
"""The lowest shown white, as a share of the white level. It caps the gain, so that darkness stays dark."""
_HIGHEST_BLACK = 0.4
"""The highest shown black, as a share of the shown white, so that an even field's noise is not stretched."""


@dataclass(frozen=True, eq=False)
class FieldBrightness:
    """The brightness of the pixels in the field, as shares of the white level."""

    histogram: Doubles
    """The share of the pixels in each of BINS equal bins from 0 to 1."""
    low: float
    peak: float
    """The brightest value, leaving out the brightest few pixels."""


class FieldSampler:
    """Measures a fixed scatter of pixels. A regular grid would beat against the cores."""

    def __init__(self, shape: tuple[int, ...], mask: Mask | None = None) -> None:
        inside = np.arange(shape[0] * shape[1]) if mask is None else np.flatnonzero(mask)
        self._places: NDArray[np.intp] = np.sort(np.random.default_rng(0).choice(inside, _SAMPLES))
        self.pixels = len(inside)

    def measure(self, image: Image, white_level: int) -> FieldBrightness:
        values = image.reshape(image.shape[0] * image.shape[1], -1).take(self._places, axis=0).ravel()
        below = np.bincount(
            np.minimum(values, white_level, dtype=np.intp), minlength=white_level + 1
        ).cumsum()
        low, peak = below.searchsorted(_QUANTILES * values.size) / white_level
        edges = np.arange(1, BINS + 1) * white_level // BINS
        return FieldBrightness(np.diff(below[edges], prepend=0) / values.size, float(low), float(peak))


def measure_covered(mosaic: Image, white_level: int) -> FieldBrightness:
    """Measures a mosaic, leaving out the black where the probe has not been."""
    sparse = np.ascontiguousarray(mosaic[::4, ::4])
    covered = np.atleast_3d(sparse).max(axis=2) > 0
    return FieldSampler(sparse.shape, covered if covered.any() else None).measure(sparse, white_level)


class SteadyLevels:
    """Auto-contrast that holds still until the scene really changes, then glides."""

    def __init__(self) -> None:
        self._levels: tuple[float, float] | None = None
        self._time_s = 0.0
        self._gliding = False

    def follow(self, brightness: FieldBrightness, time_s: float) -> tuple[float, float]:
        """Returns the black and the white to show at `time_s`, as shares of the white level."""
        white = min(1.0, max(_HEADROOM * brightness.peak, _DARKEST_WHITE))
        black = min(brightness.low, _HIGHEST_BLACK * white)
        old_black, old_white = self._levels or (black, white)
        gap = max(abs(black - old_black), abs(white - old_white)) / (old_white - old_black)
        self._gliding = gap > (_DEAD_BAND / 4 if self._gliding else _DEAD_BAND)
        step = 1 - math.exp(-max(0, time_s - self._time_s) / _SETTLE_S) if self._gliding else 0
        self._levels = old_black + step * (black - old_black), old_white + step * (white - old_white)
        self._time_s = time_s
        return self._levels


def find_saturation(image: Image, white_level: int) -> tuple[Image | None, int]:
    """Returns a mask that is 255 where any channel has clipped, or None if none has, and their count."""
    clipped_from = math.ceil(Levels.of(image, white_level).clipped_from)
    if image.max() < clipped_from:
        return None, 0
    brightest = image if image.ndim == 2 else np.maximum.reduce(cv2.split(image))
    clipped = brightest >= clipped_from
    return clipped * np.uint8(255), int(np.count_nonzero(clipped))
