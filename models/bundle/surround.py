"""The level of the sensor beside the bundle, which holds a frame's offset and its veiling glare."""

from dataclasses import dataclass

import cv2
import numpy as np

from uncomb.models.arrays import Floats, Image, Indices, Mask
from uncomb.models.runtime import simd
from uncomb.models.runtime.jit import kernel

_MOST_PATCHES = 96
"""Their mean is good to a fiftieth of a count on an 8-bit camera, and takes microseconds."""
_FEWEST_PATCHES = 8
_PATCH_PITCHES = 2
"""A patch's side, and its distance from the bundle, over which the glow of the cladding dies away."""
_LEAST_SIDE_PX = 10
_AGREEING_DEVIATIONS = 3
"""Patches this near the darker ones differ from them by noise alone."""


@dataclass(frozen=True, eq=False)
class PixelPatches:
    """Squares of pixels, spread evenly over a part of the sensor."""

    corners: Indices
    """(patches, 2): each one's top row and left column."""
    side_px: int

    @classmethod
    def beside(cls, mask: Mask, pitch_px: float) -> "PixelPatches | None":
        """Returns patches outside the bundle's outline, or None if too little of the sensor is free."""
        cover, side_px = _cover(mask, pitch_px)
        free = cv2.dilate(cover, np.ones((3, 3), np.uint8)) == 0
        return cls._among(free, side_px) if free.sum() >= _FEWEST_PATCHES else None

    @classmethod
    def inside(cls, mask: Mask, pitch_px: float) -> "PixelPatches":
        """Returns patches that lie wholly within the bundle's outline, or as nearly so as any can."""
        cover, side_px = _cover(mask, pitch_px)
        return cls._among(cover == cover.max(), side_px)

    @classmethod
    def _among(cls, cells: Mask, side_px: int) -> "PixelPatches":
        chosen = np.random.default_rng(0).permutation(np.argwhere(cells))[:_MOST_PATCHES]
        return cls(np.ascontiguousarray(chosen * side_px + side_px // 2, np.int32), side_px)

    def means(self, planes: Image) -> Floats:
        """Returns (channels, patches, 2): the upper and the lower half's mean, whose difference shows noise.

        `planes` is (channels, height, width), or (channels, 1, 1) for a plain level.
        """
        if planes.shape[1:] == (1, 1):
            return np.asarray(planes, np.float32)
        return _half_means(np.ascontiguousarray(planes), self.corners, self.side_px)


def _cover(mask: Mask, pitch_px: float) -> tuple[Image, int]:
    """Counts the bundle's pixels in each cell of a grid, and returns the cells' side too."""
    side_px = min(max(2 * round(_PATCH_PITCHES * pitch_px / 2), _LEAST_SIDE_PX), min(mask.shape) // 4 * 2)
    # The grid keeps off the frame's edges, which software that shifts a frame fills with zeros.
    rows, columns = (np.arange(side_px // 2, size - side_px // 2 + 1, side_px) for size in mask.shape)
    sums = cv2.integral(mask.astype(np.uint8))[np.ix_(rows, columns)]
    return np.diff(np.diff(sums, axis=0), axis=1).astype(np.float32), side_px


@kernel
def darker_level(means: Floats) -> Floats:
    """Returns (channels,): the mean of the patches that agree with the lower quartile.

    That passes over a glowing sheath or a caption, and unlike the quartile itself is not lowered by noise.
    """
    channels, count, _ = means.shape
    levels = np.empty(channels, np.float32)
    wholes, steps = np.empty(count, np.float32), np.empty(count, np.float32)
    for channel in range(channels):
        for patch in range(count):
            upper, lower = means[channel, patch, 0], means[channel, patch, 1]
            wholes[patch], steps[patch] = (upper + lower) / 2, abs(upper - lower)
        quartile = _ranked(wholes, count // 4)
        # The median step between two halves is 1.35 deviations of a whole patch's mean.
        reach = _AGREEING_DEVIATIONS * _ranked(steps, count // 2) / 1.35
        total = agreeing = 0.0
        for whole in wholes:
            if abs(whole - quartile) <= reach:
                total, agreeing = total + float(whole), agreeing + 1
        levels[channel] = total / agreeing
    return levels


@kernel
def darker_excess(means: Floats, dark_means: Floats, dark_scale: float) -> Floats:
    """Returns `darker_level` of the means less `dark_scale` times the dark's, which broadcast."""
    excess = np.empty_like(means)
    (channels, count, _), (dark_channels, dark_count, dark_halves) = means.shape, dark_means.shape
    for channel in range(channels):
        for patch in range(count):
            dark = dark_means[min(channel, dark_channels - 1), min(patch, dark_count - 1)]
            excess[channel, patch, 0] = means[channel, patch, 0] - dark_scale * dark[0]
            excess[channel, patch, 1] = means[channel, patch, 1] - dark_scale * dark[dark_halves - 1]
    return darker_level(excess)


@kernel
def _ranked(values: Floats, rank: int) -> float:
    """Finds the value of a rank by counting: numba takes seconds to compile a sort."""
    too_low, found = np.float32(-np.inf), np.float32(np.inf)
    for value in values:
        if not too_low < value < found:
            continue
        no_higher = 0
        for index in range(len(values)):
            no_higher += values[index] <= value
        if no_higher > rank:
            found = value
        else:
            too_low = value
    return float(found)


@kernel
def _half_means(planes: Image, corners: Indices, side: int) -> Floats:
    """Sums eight columns at a time, and the rest in twos, since the side is even."""
    (channels, height, width), in_eights = planes.shape, side // 8 * 8
    means = np.empty((channels, len(corners), 2), np.float32)
    for channel in range(channels):
        for patch in range(len(corners)):
            for half in range(2):
                top, left = channel * height + corners[patch, 0] + half * side // 2, corners[patch, 1]
                eights, twos = simd.zeros(8), simd.zeros(2)
                for y in range(top, top + side // 2):
                    for x in range(left, left + in_eights, 8):
                        eights = simd.fma(simd.load(planes, y * width + x, 8), 1, eights)
                    for x in range(left + in_eights, left + side, 2):
                        twos = simd.fma(simd.load(planes, y * width + x, 2), 1, twos)
                total = simd.reduce_add(eights) + simd.reduce_add(twos)
                means[channel, patch, half] = total / (side * side // 2)
    return means
