"""The fused picture on the sensor's pixels, blended with the single frame's and in its brightness."""

from functools import partial
from typing import NamedTuple

import cv2
import numpy as np
from scipy import ndimage

from uncomb.models.arrays import Doubles, Floats, Image, Indices
from uncomb.models.bundle.bundle import Bundle
from uncomb.models.bundle.readout import to_planes
from uncomb.models.interpolation.grid import BLOCK, POINTS
from uncomb.models.interpolation.linear import Interpolator
from uncomb.models.interpolation.undershoot import (
    UNDERSHOOT_REACH,
    find_floors,
    find_ranges,
    limit_blocks,
    typical_value,
)
from uncomb.models.interpolation.upsampler import Upsampler, UpsamplingTables, rounding, upsample_within
from uncomb.models.runtime import simd
from uncomb.models.runtime.jit import kernel
from uncomb.models.runtime.parallel import run_together

_DEEPER = 0.9
"""Fusion sees between the newest frame's cores, so its floor for dark rings is this share of one frame's."""
_PATCH_PITCHES = 10
"""Brightness is compared in patches so large that no method's sharpness matters."""
_FINE_DOUBT = 0.01
"""A little of any fine texture is left in their means, and each method gives that a contrast of its own.

So the patches must vary by more than this share of the cores' variance before they set the gain.
"""
_EVEN_CONTRAST = 0.003
"""A field of less contrast shows no slope, and then the flat's own scale holds."""


class BlendTarget(NamedTuple):
    """One channel of the single frame, ready for the fused picture."""

    plane: Image
    """A copy of its picture."""
    levels: tuple[float, float, float, float]
    """The gain and offset from core values to the plane, what rounds them, and the level where they stop."""
    ranges: Floats
    """Each block's least and greatest value, as from `find_floors`."""


class Blender:
    """Works on the CPU, where the single frame's picture is."""

    def __init__(self, bundle: Bundle, interpolator: Interpolator) -> None:
        self._interpolator, grid = interpolator, interpolator.grid
        nearest = ndimage.distance_transform_edt(~bundle.mask, return_distances=False, return_indices=True)
        x, y = np.clip(np.rint(bundle.centres), 0, np.array(bundle.shape[::-1]) - 1).astype(int).T
        self._core_pixels = np.ravel_multi_index(tuple(nearest[:, y, x]), bundle.shape)
        squares = bundle.centres // (_PATCH_PITCHES * bundle.pitch_px) @ [1, 1j]
        _, patches, self._patch_sizes = np.unique(squares, return_inverse=True, return_counts=True)
        self._patches = patches.astype(np.int32)
        upsampler, rows = Upsampler(grid, bundle.mask), len(grid.runs)
        self._halves = [
            (upsampler.upsampling(first, last), first, min(last + 1, rows))
            for first, last in ((0, rows // 2), (rows // 2, rows))
        ]
        self._blocks, self._limited = interpolator.new_blocks(), interpolator.new_blocks()
        self._extremes = np.full((*grid.active.shape, 2), np.inf, np.float32)
        self._fused = np.zeros(bundle.shape, np.float32)

    def prepare(self, single: Image, values: Floats, peaks: Floats, ceiling: float) -> list[BlendTarget]:
        """Does what needs no fused picture, and so can be done while that is made.

        Args:
            single: The single frame's picture.
            values: Its (channels, cores) values, in the bundle's order.
            peaks: For each channel, the level at which the calibration would show a value of 1.
            ceiling: The level at which the picture stops.
        """
        interpolator, targets = self._interpolator, []
        for plane, own, peak in zip(to_planes(single), values, peaks.tolist(), strict=True):
            gain, offset = self._brightness(plane, own, peak, ceiling)
            floors, ranges = own * np.float32(_DEEPER), np.empty_like(self._extremes)
            find_ranges(floors, interpolator.blocks, interpolator.cores, self._extremes)
            find_floors(self._extremes, typical_value(floors), 0, len(ranges), ranges)
            targets.append(BlendTarget(plane.copy(), (gain, offset, rounding(plane), float(ceiling)), ranges))
        return targets

    def blend(self, target: BlendTarget, canvas: Floats, share: Floats) -> Image:
        """Returns the target's plane, which stays the single frame's wherever the share is zero.

        Args:
            target: One channel's, from `prepare`.
            canvas: The fused picture in core values, on the grid's points.
            share: A map of the fused picture's share.
        """
        grid, (plane, levels, ranges) = self._interpolator.grid, target
        rows = np.asarray(cv2.resize(share, (grid.size_px[0], len(share))), np.float32)
        placing = (*grid.corner, float(BLOCK * grid.step_px[1]))

        def blend_half(upsampling: UpsamplingTables, first: int, last: int) -> None:
            _to_blocks(canvas, first - UNDERSHOOT_REACH, last + UNDERSHOOT_REACH, self._blocks)
            blocks = limit_blocks(self._blocks, ranges, grid.runs, first, last, self._limited)
            upsample_within(upsampling, blocks, ranges, 1.0, 0.0, np.inf, self._fused)
            _blend(self._fused, rows, placing, levels, upsampling.runs, plane)

        run_together([partial(blend_half, *half) for half in self._halves])
        return plane

    def _brightness(self, single: Image, values: Floats, peak: float, ceiling: float) -> tuple[float, float]:
        """Fits a gain and an offset, because a trained model may have learned the GT camera's."""
        sizes, limits = self._patch_sizes, (float(ceiling), ceiling / peak)
        shown, measured, squares = _patch_sums(single, values, self._core_pixels, self._patches, limits)
        shown_mean, measured_mean = shown.sum() / len(values), measured.sum() / len(values)
        variance = max(squares.sum() / len(values) - measured_mean**2, 0)
        centred = measured / sizes - measured_mean
        doubt = len(values) * ((_EVEN_CONTRAST * measured_mean) ** 2 + _FINE_DOUBT * variance + 1e-6)
        slope = ((centred * shown).sum() + doubt * peak) / ((centred * measured).sum() + doubt)
        gain = max(float(slope), 1e-3 * peak)
        return gain, float(shown_mean - gain * measured_mean)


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
