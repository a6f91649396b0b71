"""The fused picture on the sensor's pixels, blended with the single frame's and in its brightness."""

from functools import partial

import cv2
import numpy as np
from scipy import ndimage

from uncomb.models.arrays import Floats, Image, Indices
from uncomb.models.bundle.bundle import Bundle
from uncomb.models.interpolation.grid import BLOCK
from uncomb.models.interpolation.linear import Interpolator
from uncomb.models.interpolation.undershoot import (
    BACKGROUND_REACH,
    UNDERSHOOT_REACH,
    find_floors,
    find_ranges,
    limit_blocks,
    typical_value,
)
from uncomb.models.interpolation.upsampler import Upsampler, UpsamplingTables, rounding, upsample_within
from uncomb.models.restoration.fusion import kernels
from uncomb.models.runtime.backend import Backend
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


class Blender:
    """Works on the CPU, where the single frame's picture is."""

    def __init__(self, bundle: Bundle, interpolator: Interpolator) -> None:
        self._interpolator, self._sum_by, grid = interpolator, Backend().sum_by, interpolator.grid
        nearest = ndimage.distance_transform_edt(~bundle.mask, return_distances=False, return_indices=True)
        x, y = np.clip(np.rint(bundle.centres), 0, np.array(bundle.shape[::-1]) - 1).astype(int).T
        self._core_pixels = np.ravel_multi_index(tuple(nearest[:, y, x]), bundle.shape)
        squares = bundle.centres // (_PATCH_PITCHES * bundle.pitch_px) @ [1, 1j]
        _, patches, self._patch_sizes = np.unique(squares, return_inverse=True, return_counts=True)
        self._patches = patches.astype(np.int32)
        upsampler, rows = Upsampler(grid, bundle.mask), len(grid.runs)
        reach = UNDERSHOOT_REACH + BACKGROUND_REACH
        self._halves = [
            (
                upsampler.upsampling(first, last),
                interpolator.tables(first - reach, last + 1 + reach)[:2],
                (first, min(last + 1, rows)),
            )
            for first, last in ((0, rows // 2), (rows // 2, rows))
        ]
        self._blocks, self._limited = interpolator.new_blocks(), interpolator.new_blocks()
        self._extremes, self._ranges = np.full((2, *grid.active.shape, 2), np.inf, np.float32)
        self._ranges[..., 0] = 0
        self._fused = np.zeros(bundle.shape, np.float32)

    def blend(
        self, single: Image, canvas: Floats, share: Floats, values: Floats, peak: float, ceiling: float
    ) -> Image:
        """Returns a new plane, which is the single frame's wherever the share is zero.

        Args:
            single: One channel of the single frame's picture.
            canvas: The fused picture in core values, on the grid's points.
            share: A map of the fused picture's share.
            values: That channel's (cores,) values, in the bundle's order.
            peak: The level at which the calibration would show a value of 1.
            ceiling: The level at which the picture stops.
        """
        gain, offset = self._brightness(single, values, peak, ceiling)
        grid, plane, ones = self._interpolator.grid, single.copy(), np.ones_like(share)
        kernels.to_blocks(canvas, ones, ones[None][:0], self._blocks)
        rows = np.asarray(cv2.resize(share, (grid.size_px[0], len(share))), np.float32)
        placing = (*grid.corner, float(BLOCK * grid.step_px[1]))
        levels, floors = (gain, offset, rounding(plane), float(ceiling)), values * np.float32(_DEEPER)
        typical = typical_value(floors)

        def blend_half(
            upsampling: UpsamplingTables, cores: tuple[Indices, Indices], span: tuple[int, int]
        ) -> None:
            find_ranges(floors, *cores, self._extremes)
            find_floors(
                self._extremes, typical, span[0] - UNDERSHOOT_REACH, span[1] + UNDERSHOOT_REACH, self._ranges
            )
            blocks = limit_blocks(self._blocks, self._ranges, grid.runs, *span, self._limited)
            upsample_within(upsampling, blocks, self._ranges, 1.0, 0.0, np.inf, self._fused)
            _blend(self._fused, rows, placing, levels, upsampling.runs, plane)

        run_together([partial(blend_half, *half) for half in self._halves])
        return plane

    def _brightness(self, single: Image, values: Floats, peak: float, ceiling: float) -> tuple[float, float]:
        """Fits a gain and an offset, because a trained model may have learned the GT camera's."""
        shown, sizes = single.ravel().take(self._core_pixels).astype(np.float32), self._patch_sizes
        clipped = np.where(shown < ceiling, values, np.minimum(values, np.float32(ceiling / peak)))
        shown, measured = self._sum_by(self._patches, np.stack([shown, clipped]), len(sizes)) / sizes
        shown_mean, measured_mean = (np.sum(each * sizes) / len(values) for each in (shown, measured))
        weighted = sizes * (measured - measured_mean)
        doubt = len(values) * ((_EVEN_CONTRAST * measured_mean) ** 2 + _FINE_DOUBT * clipped.var() + 1e-6)
        slope = (np.sum(weighted * shown) + doubt * peak) / (np.sum(weighted * measured) + doubt)
        gain = max(float(slope), 1e-3 * peak)
        return gain, float(shown_mean - gain * measured_mean)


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
