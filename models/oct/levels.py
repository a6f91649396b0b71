"""The range of a scan's values."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from uncomb.models.arrays import Floats, Image, require_image
from uncomb.models.errors import UncombError
from uncomb.models.levels import Levels

REMOVED_GAIN = 4
"""What a denoiser removes is amplified this much for viewing."""

_RANGE_SAMPLES = 4000
_PIXELS_PER_OUTLIER = 500
"""One pixel in this many, at each end of the range, may be hot or dead."""
_LEAST_SPAN, _USUAL_SPAN = 0.4, 0.7
"""The networks learned from scans that span about the second share of their range, and rarely the first."""
_LINEAR_MEAN, _DISPLAYED_MEAN = 0.04, 0.1
"""A scan's mean over its peak is under the first as linear power, and over the second as it is displayed."""
_DISPLAY_EXPONENT = 0.25
_CAMERA_TYPES = {np.dtype(np.uint8): cv2.CV_8U, np.dtype(np.uint16): cv2.CV_16U}


@dataclass(frozen=True)
class ScanRange:
    """The values of a scan that stand for black and for white."""

    black: float
    white: float

    @classmethod
    def of(cls, scan: Image, white_level: float | None = None) -> "ScanRange":
        """Returns the range of a scan of any numeric type, widened to hold all of its values.

        Floats with no `white_level` may be on any scale, such as decibels, so they span their own extremes.
        """
        lowest, peak = 0.0 if scan.dtype.kind == "u" else float(scan.min()), float(scan.max())
        fills_unit_range = lowest >= 0 and _LEAST_SPAN <= peak <= 1
        if white_level or scan.dtype.kind != "f" or fills_unit_range:
            return cls(min(0.0, lowest), max(Levels.of(scan, white_level).white, peak))
        return cls(lowest, peak if peak > lowest else lowest + max(1, abs(lowest)))

    def to_unit(self, scan: Image) -> Floats:
        """Returns a float32 copy of the scan, with black at 0 and white at 1."""
        unit = scan.astype(np.float32)
        if self.black:
            unit -= self.black
        if (span := self.white - self.black) != 1:
            unit /= span
        return unit

    def to_counts(self, unit: Floats) -> Floats:
        """Returns a scan in 0..1 on its own scale again, neither rounded nor clipped."""
        return unit * np.float32(self.white - self.black) + np.float32(self.black)

    def from_unit(self, unit: Floats, like: Image) -> Image:
        """Returns a scan in 0..1 in the counts and the type of `like`. It may overwrite `unit`, for speed."""
        span = self.white - self.black
        if (depth := _CAMERA_TYPES.get(like.dtype)) is not None:
            # One pass scales, rounds and stops at the type's limits.
            counts: Image = cv2.addWeighted(unit, span, unit, 0, self.black, dtype=depth)
            return cv2.threshold(counts, round(self.white), 0, cv2.THRESH_TRUNC, counts)[1]
        # In float32, the largest 32-bit integers would round up and wrap.
        values = unit.astype(np.float64) if like.itemsize >= 4 and like.dtype.kind != "f" else unit
        values.clip(0, 1, out=values)
        if self != ScanRange(0, 1):
            values *= span
            values += self.black
        if like.dtype.kind != "f":
            np.rint(values, out=values)
        return values.astype(like.dtype, copy=False)


def dim_range(scan: Floats) -> ScanRange | None:
    """Returns the part of 0..1 that a grey scan uses, or None if that is enough for the networks.

    It is too little for 12 bits in a file that says 16, above a pedestal, or under a few hot pixels.
    """
    stride = math.ceil(math.sqrt(scan.size / _RANGE_SAMPLES))
    sample = scan[::stride, ::stride]
    outliers = sample.size // _PIXELS_PER_OUTLIER
    # A part of the sample spans no more than the whole, and settles it for most scans.
    for part in (sample[::2, ::4], sample):
        values = np.sort(part, axis=None)
        low, high = float(values[outliers]), float(values[-1 - outliers])
        if high - low >= _LEAST_SPAN:
            return None
    return ScanRange(low, low + (high - low) / _USUAL_SPAN) if high > low else None


def display_exponent(scan: Floats) -> float:
    """Returns the power that shows a grey scan in 0..1 as a scanner would: from 1/4 if it is linear, to 1."""
    stride = math.ceil(math.sqrt(scan.size / _RANGE_SAMPLES))
    sample = scan[::stride, ::stride]
    # Padding, and a background that is clipped to black, say nothing about the scale.
    values = np.sort(sample[sample > 0])
    if not values.size:
        return 1
    mean = values.mean() / values[-1 - values.size // _PIXELS_PER_OUTLIER]
    return float(np.interp(mean, (_LINEAR_MEAN, _DISPLAYED_MEAN), (_DISPLAY_EXPONENT, 1)))


def as_grey(scan: Image, white_level: float | None = None) -> Floats:
    """Returns a grey or colour scan of any numeric type as grey float32 in 0..1."""
    require_image(scan, "scan", UncombError)
    unit = ScanRange.of(scan, white_level).to_unit(scan)
    return unit if unit.ndim == 2 else unit.mean(axis=2)


def removed(scan: Floats, denoised: Floats) -> Floats:
    """Returns what denoising took from a scan in 0..1, amplified for viewing. Mid grey is no change."""
    return np.clip(0.5 + REMOVED_GAIN * (scan - denoised), 0, 1)
