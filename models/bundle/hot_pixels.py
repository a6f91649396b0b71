"""Single pixels that are brighter than any spot could make them, and how they are mended.

A relay lens leaves next to nothing in the far corner of an image's spectrum, while a hot pixel fills all of
it. A fourth difference along both axes therefore reads the pixel's excess, even on top of a core.
"""

from collections.abc import Callable

import cv2
import numpy as np

from uncomb.models.arrays import Floats, Image, Indices, Mask
from uncomb.models.bundle.honeycomb import COMPRESSED, blockiness
from uncomb.models.compression import is_compressed
from uncomb.models.levels import Levels
from uncomb.models.runtime.jit import kernel

LEAST_EXCESS = 0.1
"""Of the light around a pixel. Less changes a core's reading by under 2%."""

_DIFFERENCE = (np.array([1, -4, 6, -4, 1]) / 6).astype(np.float32)
_OUTLYING = 7.5
"""Times the mean size of the difference nearby, which noise and sharp spots set: 6 deviations."""
_MOST_UNEXPLAINED = 0.1
"""Of a pixel's excess: about what noise leaves around the faintest that is found."""
_LEAST_COUNTS = 6
"""Rounding and slight compression raise lone pixels by a few counts. These add about one to a reading."""
_STRIP_MARGINS = 8
"""A strip's height over the rows that it borrows on either side, which adds a quarter to the work."""
_AROUND = np.array([[1, 1, 1], [1, 0, 1], [1, 1, 1]], np.uint8)


def find_hot_pixels(plane: Image, pitch_px: float, least_excess: float = LEAST_EXCESS) -> Indices:
    """Returns the hot pixels of (height, width) as (pixels, 2) in (x, y).

    `least_excess` is the share of the light around a pixel by which a sharp spot may stand out too.
    """
    floor = _LEAST_COUNTS if plane.dtype.kind != "f" else 0.004 * float(plane.max())
    darkest, reach = float(plane[::7, ::7].min()), int(max(7, 1.5 * pitch_px))
    # Strip by strip, since fresh memory for a whole frame's steps would cost live video a frame.
    margin, strips = 2 * reach + len(_DIFFERENCE) // 2, []
    for top in range(0, len(plane), step := _STRIP_MARGINS * margin):
        first = max(top - margin, 0)
        strip = np.asarray(plane[first : top + step + margin], np.float32)
        found = _find_spikes(strip, reach, floor, darkest, least_excess) + np.array([0, first])
        strips.append(found[(found[:, 1] >= top) & (found[:, 1] < top + step)])
    pixels = np.concatenate(strips).astype(np.int32)
    # Compression spreads a hot pixel over its block, and leaves specks of its own.
    if not len(pixels) or is_compressed(plane, Levels.of(plane).white) or blockiness(plane) > COMPRESSED:
        return pixels[:0]
    # The top of a very sharp spot stands out too, but then so do the tops of many.
    grey, (x, y) = np.asarray(plane, np.float32), pixels.T
    excess = cv2.sepFilter2D(grey, -1, _DIFFERENCE, _DIFFERENCE)
    light = cv2.filter2D(grey, -1, _AROUND / 8) - darkest
    lit = light[::3] > 0.25 * np.quantile(light[::3, ::3], 0.999)
    if not lit.any():
        return pixels
    sharpest = np.quantile(excess[::3][lit] / light[::3][lit], 0.97)
    return np.asarray(pixels[excess[y, x] > 2.5 * sharpest * light[y, x]])


def _find_spikes(grey: Floats, reach: int, floor: float, darkest: float, least_excess: float) -> Image:
    """Returns (x, y) of the pixels that stand out alone, by over `floor`, from all within `reach` pixels."""
    excess = cv2.sepFilter2D(grey, -1, _DIFFERENCE, _DIFFERENCE)
    size, window = np.abs(excess), (2 * reach + 1,) * 2
    # The second pass keeps hot pixels from hiding each other.
    usual = cv2.blur(cv2.min(size, 3 * cv2.blur(size, window)), window)
    y, x = np.divmod(np.flatnonzero((excess > _OUTLYING * usual) & (excess > floor)), grey.shape[1])
    inside = (np.minimum(x, y) >= 2) & (x < grey.shape[1] - 2) & (y < grey.shape[0] - 2)
    x, y = x[inside], y[inside]
    down, across = np.argwhere(_AROUND).T - 1
    around = y[:, None] + down, x[:, None] + across
    light = grey[around].mean(axis=1) - darkest
    # A hot pixel's own response has lobes, which are lower than itself and stand on no bright pixel.
    hot = (excess[y, x] > size[around].max(axis=1)) & (
        excess[y, x] > least_excess * light + _OUTLYING / 2 * usual[y, x]
    )
    hot &= grey[y, x] - grey[around].min(axis=1) > 0.5 * excess[y, x]
    x, y = x[hot], y[hot]
    return np.column_stack([x, y])[_are_spikes(excess, x, y)]


def _are_spikes(excess: Image, x: Image, y: Image) -> Mask:
    """Returns where one pixel explains the difference all around it, as it does not in a block's ringing."""
    steps, taps = np.arange(-3, 4), np.pad(_DIFFERENCE, 1)
    rows = (y[:, None, None] + steps[:, None]).clip(0, excess.shape[0] - 1)
    columns = (x[:, None, None] + steps).clip(0, excess.shape[1] - 1)
    left = excess[rows, columns] / excess[y, x][:, None, None] - np.outer(taps, taps)
    return np.asarray(np.median(np.abs(left).reshape(len(x), steps.size**2), axis=1) < _MOST_UNEXPLAINED)


def near_bundle(pixels: Indices, mask: Mask, pitch_px: float) -> Indices:
    """Returns those of (pixels, 2) that the cores' windows may reach. The rest need no mending."""
    if not len(pixels):
        return pixels
    near = cv2.dilate(mask.astype(np.uint8), np.ones((2 * int(pitch_px) + 1,) * 2, np.uint8))
    return np.asarray(pixels[near[pixels[:, 1], pixels[:, 0]] > 0])


def mend_pixels(
    planes: Image, pixels: Indices, empty: Callable[[tuple[int, ...], np.dtype], Image] = np.empty
) -> Image:
    """Returns (channels, height, width) with (pixels, 2) interpolated, in a copy that `empty` allocates."""
    if not len(pixels):
        return planes
    mended = empty(planes.shape, planes.dtype).view()
    mended[:] = planes
    is_float = planes.dtype.kind == "f"
    limits = (-np.inf, np.inf) if is_float else (0.0, float(np.iinfo(planes.dtype).max))
    _mend(mended, pixels, _DIFFERENCE, *limits, 0.0 if is_float else 0.5)
    mended.flags.writeable = False
    return mended


@kernel
def _mend(
    planes: Image, pixels: Indices, taps: Floats, lowest: float, highest: float, rounding: float
) -> None:
    channels, height, width = planes.shape
    # The second pass settles hot pixels that lie within each other's reach.
    for _ in range(2):
        for index in range(len(pixels)):
            x, y = pixels[index, 0], pixels[index, 1]
            if min(x, y) < 2 or x >= width - 2 or y >= height - 2:
                continue
            for channel in range(channels):
                excess = 0.0
                for j in range(5):
                    for i in range(5):
                        excess += taps[j] * taps[i] * planes[channel, y + j - 2, x + i - 2]
                planes[channel, y, x] = min(max(planes[channel, y, x] - excess + rounding, lowest), highest)
