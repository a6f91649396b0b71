"""Line profiles and region statistics, on a picture's own values.

Points are (x, y) in pixels, with the first pixel's centre at (0, 0).
"""

import math
from dataclasses import dataclass

import numpy as np

from uncomb.models.arrays import Doubles, Image, Mask

Point = tuple[float, float]

_SAMPLES_PER_PX = 2  # A line seldom passes through the pixels' centres, and one sample could miss a peak.
_END_SHARE = 0.05
"""The share of a profile, at each end, whose median is taken for the background."""
_MOST_TILT = 0.5
"""How far the two ends may differ, over the peak's height. Beyond it the line crosses an edge."""
_LEAST_HEIGHT = 3.5
"""A peak's least height, over the median second difference of pixels: about five deviations of noise."""


@dataclass(frozen=True)
class Spacing:
    """The width and height of a pixel, in `unit`."""

    across: float = 1.0
    down: float = 1.0
    unit: str = "px"

    def distance(self, start: Point, end: Point) -> float:
        """Returns the distance between two points, in `unit`."""
        return math.hypot(self.across * (end[0] - start[0]), self.down * (end[1] - start[1]))


@dataclass(frozen=True)
class HalfMaximum:
    """Where a profile crosses half the height of its peak, or half the depth of its dip."""

    first: float
    last: float
    level: float
    is_dip: bool

    @property
    def width(self) -> float:
        """The full width at half maximum, in the unit of the profile's distances."""
        return self.last - self.first


@dataclass(frozen=True)
class RegionStatistics:
    """The statistics of a region's pixels. `sd` is the sample standard deviation."""

    pixels: int
    mean: float
    sd: float
    minimum: float
    maximum: float


def points_along(start: Point, end: Point) -> Doubles:
    """Returns (samples, 2) evenly spaced points from `start` to `end`, at most half a pixel apart."""
    return np.linspace(start, end, math.ceil(_SAMPLES_PER_PX * math.dist(start, end)) + 1)


def values_at(image: Image, points: Doubles) -> Doubles:
    """Returns an image's values at some points, by linear interpolation, as (samples, channels).

    Args:
        image: (height, width) or (height, width, channels), of any type.
        points: (samples, 2). One that lies beyond the outer pixels' centres takes the edge's value.
    """
    # Imported here, since the window's start must not wait for SciPy.
    from scipy.ndimage import map_coordinates

    planes = np.moveaxis(np.atleast_3d(image), 2, 0)
    places = points.T[::-1]
    return np.column_stack([map_coordinates(each, places, np.float64, 1, "nearest") for each in planes])


def half_maximum(distances: Doubles, values: Doubles) -> HalfMaximum | None:
    """Measures a profile's tallest peak or deepest dip, from the background at its two ends.

    It returns None for a profile that is only noise, has gaps, or does not come back to its background.

    Args:
        distances: (samples,), rising.
        values: (samples,), with NaN where nothing was measured.
    """
    if not np.isfinite(values).all():
        return None
    count = math.ceil(_END_SHARE * len(values))
    before, after = float(np.median(values[:count])), float(np.median(values[-count:]))
    background = (before + after) / 2
    top = int(np.argmax(abs(values - background)))
    height = float(values[top]) - background
    if np.isclose(values[top], background, atol=0) or abs(after - before) > _MOST_TILT * abs(height):
        return None
    bends = abs(np.diff(values[::_SAMPLES_PER_PX], 2))
    if bends.size and abs(height) < _LEAST_HEIGHT * np.median(bends):
        return None
    shares = (values - background) / height
    low = np.flatnonzero(shares < 0.5)
    if not (low.size and low[0] < top < low[-1]):
        return None
    left, right = low[low < top][-1], low[low > top][0]
    first, last = (
        float(np.interp(0.5, shares[pair], distances[pair]))
        for pair in ([left, left + 1], [right, right - 1])
    )
    return HalfMaximum(first, last, background + height / 2, height < 0)


def window_between(first: Point, second: Point) -> tuple[slice, slice]:
    """Returns the rows and columns of the rectangle whose opposite corner pixels hold these two points."""
    columns, rows = (
        slice(max(0, round(min(ends))), max(0, round(max(ends))) + 1)
        for ends in zip(first, second, strict=True)
    )
    return rows, columns


def region_statistics(values: Image, inside: Mask | None = None) -> RegionStatistics | None:
    """Returns a region's statistics, or None if it holds no measured pixel.

    Args:
        values: (height, width), with NaN where nothing was measured.
        inside: (height, width): the pixels to count. With None, all are counted.
    """
    counted = values[np.isfinite(values) if inside is None else np.isfinite(values) & inside]
    if not counted.size:
        return None
    mean, sd = counted.mean(dtype=np.float64), counted.std(dtype=np.float64, ddof=min(1, counted.size - 1))
    return RegionStatistics(counted.size, float(mean), float(sd), float(counted.min()), float(counted.max()))
