"""The fused picture on the sensor's pixels, blended with the single frame's and in its brightness."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import cv2
import numpy as np
from scipy import ndimage

from uncomb.models.arrays import Doubles, Floats, Image, Indices
from uncomb.models.bundle.bundle import Bundle
from uncomb.models.interpolation.grid import BLOCK, POINTS
from uncomb.models.interpolation.undershoot import (
    UNDERSHOOT_REACH,
    find_floors,
    find_ranges,
    limit_blocks,
    typical_value,
)
from uncomb.models.interpolation.upsampler import Upsampler, UpsamplingTables, rounding, upsample_within
from uncomb.models.restoration.fusion.geometry import Geometry
from uncomb.models.runtime import simd
from uncomb.models.runtime.backend import Array, Backend
from uncomb.models.runtime.jit import kernel
from uncomb.models.runtime.parallel import run_together

DEEPER = 0.9
"""Fusion sees between the newest frame's cores, so its floor for dark rings is this share of one frame's."""
_PATCH_PITCHES = 10
"""Brightness is compared in patches so large that no method's sharpness matters."""
_FINE_DOUBT = 0.01
"""A little of any fine texture is left in their means, and each method gives that a contrast of its own.

So the patches must vary by more than this share of the cores' variance before they set the gain.
"""
_EVEN_CONTRAST = 0.003
"""A field of less contrast shows no slope, and then the flat's own scale holds."""


class _Target(NamedTuple):
    """One channel of the single frame, ready for the fused picture."""

    plane: Image
    """A copy of its picture."""
    levels: tuple[float, float, float, float]
    """The gain and offset from core values to the plane, what rounds them, and the level where they stop."""
    ranges: Floats
    """Each block's least and greatest value, as from `find_floors`."""


Blend = Callable[[Array, Array], Image]
"""Takes the fused canvases in core values and a map of each one's share, and returns the picture's planes.

It is called once. Wherever the share is zero, a plane is the single frame's.
"""


class BrightnessPatches:
    """Fits the single frame's gain and offset, because a trained model may have learned the GT camera's."""

    def __init__(self, bundle: Bundle, backend: Backend) -> None:
        nearest = ndimage.distance_transform_edt(~bundle.mask, return_distances=False, return_indices=True)
        x, y = np.clip(np.rint(bundle.centres), 0, np.array(bundle.shape[::-1]) - 1).astype(int).T
        self.pixels = backend.array(np.ravel_multi_index(tuple(nearest[:, y, x]), bundle.shape))
        """The flat index of each core's pixel."""
        squares = bundle.centres // (_PATCH_PITCHES * bundle.pitch_px) @ [1, 1j]
        _, patches, sizes = np.unique(squares, return_inverse=True, return_counts=True)
        self.numbers, self.sizes = backend.array(patches), backend.array(sizes)

    def fit(self, sums: Array, peak: float) -> tuple[Array, Array]:
        """Returns one channel's gain and offset, from what `_patch_sums` gives. `peak` is the usual gain."""
        (shown, measured, _), count = sums, len(self.numbers)
        shown_mean, mean, mean_square = sums.sum(axis=1) / count
        variance, centred = (mean_square - mean**2).clip(0, None), measured / self.sizes - mean
        doubt = count * ((_EVEN_CONTRAST * mean) ** 2 + _FINE_DOUBT * variance + 1e-6)
        slope = ((centred * shown).sum() + doubt * peak) / ((centred * measured).sum() + doubt)
        gain = slope.clip(1e-3 * peak, None)
        return gain, shown_mean - gain * mean


class Blender:
    """Works on the CPU. `gpu` has its twin."""

    def __init__(self, geometry: Geometry) -> None:
        self._interpolator = interpolator = geometry.interpolator
        bundle, grid = geometry.bundle, geometry.grid
        self._patches = BrightnessPatches(bundle, geometry.backend)
        upsampler, rows = Upsampler(grid, bundle.mask), len(grid.runs)
        self._halves = [
            (upsampler.upsampling(first, last), first, min(last + 1, rows))
            for first, last in ((0, rows // 2), (rows // 2, rows))
        ]
        self._blocks, self._limited = interpolator.new_blocks(), interpolator.new_blocks()
        self._extremes = np.full((*grid.active.shape, 2), np.inf, np.float32)
        self._fused = np.zeros(bundle.shape, np.float32)

    def prepare(self, planes: Image, values: Floats, peaks: Floats, ceiling: float) -> Blend:
        """Does what needs no fused picture, and so can be done while that is made. Returns the rest.

        Args:
            planes: The single frame's picture, as from `to_planes`.
            values: Its (channels, cores) values, in the bundle's order.
            peaks: For each channel, the level at which the calibration would show a value of 1.
            ceiling: The level at which the picture stops.
        """
        interpolator, patches, blended, targets = self._interpolator, self._patches, planes.copy(), []
        for plane, own, peak in zip(blended, values, peaks.tolist(), strict=True):
            sums = _patch_sums(plane, own, patches.pixels, patches.numbers, (float(ceiling), ceiling / peak))
            gain, offset = patches.fit(sums, peak)
            floors, ranges = own * np.float32(DEEPER), np.empty_like(self._extremes)
            find_ranges(floors, interpolator.blocks, interpolator.cores, self._extremes)
            find_floors(self._extremes, typical_value(floors), 0, len(ranges), ranges)
            targets.append(_Target(plane, (gain, offset, rounding(plane), float(ceiling)), ranges))

        def blend(canvases: Floats, shares: Floats) -> Image:
            for channel in zip(targets, canvases, shares, strict=True):
                self._blend(*channel)
            return blended

        return blend

    def _blend(self, target: _Target, canvas: Floats, share: Floats) -> None:
        grid, (plane, levels, ranges) = self._interpolator.grid, target
        rows = np.asarray(cv2.resize(share, (grid.size_px[0], len(share))), np.float32)
        placing = (*grid.corner, float(BLOCK * grid.step_px[1]))

        def blend_half(upsampling: UpsamplingTables, first: int, last: int) -> None:
            _to_blocks(canvas, first - UNDERSHOOT_REACH, last + UNDERSHOOT_REACH, self._blocks)
            blocks = limit_blocks(self._blocks, ranges, grid.runs, first, last, self._limited)
            upsample_within(upsampling, blocks, ranges, 1.0, 0.0, np.inf, self._fused)
            _blend(self._fused, rows, placing, levels, upsampling.runs, plane)

        run_together([partial(blend_half, *half) for half in self._halves])


@kernel
def _patch_sums(
    plane: Image, values: Floats, pixels: Indices, patches: Indices, limits: tuple[float, float]
) -> Doubles:
    """Returns (3, patches): the sums of the plane at the cores' pixels, of their values, and of the squares.

    Where the plane has reached the first of the `limits`, the value stops at the second.
    """
    sums = np.zeros((3, patches.max() + 1))
    for core in range(len(values)):
        shown, value = simd.load_scalar(plane, pixels[core]), values[core]
        measured, patch = value if shown < limits[0] else min(value, limits[1]), np.uint32(patches[core])
        sums[0, patch] += shown
        sums[1, patch] += measured
        sums[2, patch] += measured * measured
    return sums


@kernel
def _to_blocks(canvas: Floats, first: int, last: int, blocks: Floats) -> None:
    """Copies a canvas into those of these rows that the (rows, columns, 16) blocks have."""
    rows, columns, _ = blocks.shape
    for row in range(max(first, 0), min(last, rows)):
        for column in range(columns):
            for line in range(BLOCK):
                points = simd.load(canvas, ((row * BLOCK + line) * columns + column) * BLOCK, BLOCK)
                simd.store(blocks, (row * columns + column) * POINTS + line * BLOCK, points)


@kernel
def _blend(
    fused: Floats,
    shares: Floats,
    placing: tuple[int, int, float],
    levels: tuple[float, float, float, float],
    runs: Indices,
    plane: Image,
) -> None:
    """`shares` is a map that is widened to pixels. `placing` is the grid's corner and a block's height."""
    (left, top, block_px), zero = placing, np.float32(0)
    gain, offset, half, ceiling = (
        np.float32(levels[0]),
        np.float32(levels[1]),
        np.float32(levels[2]),
        np.float32(levels[3]),
    )
    for run in range(len(runs)):
        y, start, stop = runs[run, 0], runs[run, 1], runs[run, 2]
        place = min(max((y - top + 0.5) / block_px - 0.5, 0), len(shares) - 1.001)
        above, below = shares[int(place), start - left :], shares[int(place) + 1, start - left :]
        down, row, fused_row = np.float32(place - int(place)), plane[y, start:stop], fused[y, start:stop]
        for x in range(len(row)):
            share, single = above[x] + down * (below[x] - above[x]), np.float32(row[x])
            value = gain * fused_row[x] + offset
            value = (value if value < ceiling else ceiling) if value > zero else zero
            row[x] = single + share * (value - single) + half
