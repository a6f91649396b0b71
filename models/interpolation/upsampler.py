"""From blocks of the grid to the sensor's pixels, on the CPU."""

from typing import NamedTuple

import numpy as np

from uncomb.models.arrays import Floats, Image, Indices, Mask
from uncomb.models.interpolation.grid import BLOCK, POINTS, Grid
from uncomb.models.runtime import simd
from uncomb.models.runtime.aligned import aligned_zeros
from uncomb.models.runtime.jit import kernel

_LANES = 16
_KEPT_ROWS = 2 * BLOCK


class UpsamplingTables(NamedTuple):
    """What the `upsample` kernel needs to know of a grid and a mask."""

    runs: Indices
    first_rows: Indices
    down: Floats
    """For each row of pixels, the first of its four rows of points, and their weights."""
    first_columns: Indices
    across: Floats
    """Each 16 pixels of a row are a small matrix times the points that they span."""
    groups: Indices
    """(rows of blocks, 2): the range of those sixteens that each reaches."""
    block_rows: Indices
    """For each row of pixels, the row of blocks that it lies in."""
    block_starts: Indices
    """For each column of blocks and one more, the first column of pixels that lies in it."""


class Upsampler:
    """`Grid.enlarge` with scaling, clipping and masking in the same pass, which takes half the time."""

    def __init__(self, grid: Grid, mask: Mask) -> None:
        height, width = mask.shape
        first, weights = _cubic(np.arange(-(-width // _LANES) * _LANES), grid, axis=0)
        first = first.reshape(-1, _LANES)
        first_columns = first[:, 0].copy()
        taps = (first - first[:, :1])[..., None] + np.arange(4)
        across = np.zeros((len(first), taps.max() + 1, _LANES), np.float32)
        group, lane = np.indices(first.shape)[..., None]
        across[group, taps, lane] = weights.reshape(taps.shape)
        reach = np.c_[first_columns, first_columns + taps.max()] // BLOCK
        groups = np.c_[
            np.searchsorted(reach[:, 1], grid.runs[:, 0]), np.searchsorted(reach[:, 0], grid.runs[:, 1])
        ].astype(np.int32)
        starts = np.searchsorted(blocks_of(width, grid, axis=0), np.arange(grid.columns + 1)).astype(np.int32)
        self._upsampling = UpsamplingTables(
            mask_runs(mask),
            *_cubic(np.arange(height), grid, axis=1),
            first_columns,
            across,
            groups,
            blocks_of(height, grid, axis=1),
            starts,
        )

    def upsample(self, blocks: Floats, scale: float, ceiling: float, plane: Image) -> None:
        """Writes the blocks into `plane`, which is (height, width), contiguous and zero outside the mask."""
        upsample(self._upsampling, blocks, float(scale), rounding(plane), float(ceiling), plane)

    def pixel_rows(self, first: int, last: int) -> tuple[int, int]:
        """Returns the start and stop of the rows of pixels that start in these rows of blocks."""
        top, bottom = np.searchsorted(self._upsampling.first_rows // BLOCK, [first, last]).tolist()
        return top, bottom

    def upsampling(self, first: int, last: int, origin: int = 0) -> UpsamplingTables:
        """Returns the tables for the pixels that start in these rows of blocks. They may read one more.

        `origin` is the row of the grid at which the blocks to be upsampled begin.
        """
        whole = self._upsampling
        return whole._replace(
            runs=whole.runs[slice(*np.searchsorted(whole.runs[:, 0], self.pixel_rows(first, last)))],
            first_rows=whole.first_rows - np.int32(origin * BLOCK),
            groups=whole.groups[origin:],
            block_rows=whole.block_rows - np.int32(origin),
        )


def mask_runs(mask: Mask) -> Indices:
    """Returns each horizontal run of a mask as y, first x and last x + 1, in an array of (runs, 3)."""
    edges = np.argwhere(np.diff(np.pad(mask, ((0, 0), (1, 1))), axis=1))
    return np.ascontiguousarray(np.c_[edges[::2], edges[1::2, 1]], np.int32)


def rounding(plane: Image) -> float:
    """Returns what to add before a value is stored in this plane."""
    return 0.0 if plane.dtype.kind == "f" else 0.5


def blocks_of(pixels: int, grid: Grid, axis: int) -> Indices:
    """Returns the index of the block that each of a frame's pixels lies in, along one axis."""
    count = grid.active.shape[1 - axis]
    blocks = (2 * (np.arange(pixels) - grid.corner[axis]) + 1) * count // (2 * grid.size_px[axis])
    return np.asarray(np.clip(blocks, 0, count - 1), np.int32)


def _cubic(pixels: Image, grid: Grid, axis: int) -> tuple[Indices, Floats]:
    """The first of each pixel's four points, and their weights, as in OpenCV and torch."""
    position = (pixels - grid.corner[axis] + 0.5) / grid.step_px[axis] - 0.5
    position = np.clip(position, 1, grid.shape[1 - axis] - 3)
    first = np.floor(position) - 1
    d = np.abs(position[:, None] - first[:, None] - np.arange(4))
    weights = np.where(d <= 1, (1.25 * d - 2.25) * d * d + 1, -0.75 * (((d - 5) * d + 8) * d - 4))
    return first.astype(np.int32), weights.astype(np.float32)


@kernel
def _widen(
    blocks: Floats, row: int, groups: Indices, first_columns: Indices, across: Floats, rows: Floats
) -> None:
    """Enlarges one row of blocks along x, into its four of the kept `rows`."""
    taps, width, last = across.shape[1], rows.shape[1], blocks.shape[1] * BLOCK - 1
    for group in range(groups[row, 0], groups[row, 1]):
        a = b = c = d = simd.zeros(_LANES)
        for tap in range(taps):
            x = min(first_columns[group] + tap, last)
            at = (row * blocks.shape[1] + (x >> 2)) * POINTS + (x & 3)
            weights = simd.load(across, (group * taps + tap) * _LANES, _LANES)
            a = simd.fma(weights, simd.load_scalar(blocks, at), a)
            b = simd.fma(weights, simd.load_scalar(blocks, at + BLOCK), b)
            c = simd.fma(weights, simd.load_scalar(blocks, at + 2 * BLOCK), c)
            d = simd.fma(weights, simd.load_scalar(blocks, at + 3 * BLOCK), d)
        at = (row & 1) * BLOCK * width + group * _LANES
        for sums in (a, b, c, d):
            simd.store(rows, at, sums)
            at += width


@kernel
def _widen_ranges(ranges: Floats, row: int, starts: Indices, gain: float, top: float, limits: Floats) -> None:
    """Writes the least and the greatest value of each pixel in a row of blocks into the two `limits`."""
    columns, width = ranges.shape[1], limits.shape[1]
    for column in range(columns):
        at = 2 * (row * columns + column)
        low = simd.fma(simd.zeros(_LANES), 0, min(simd.load_scalar(ranges, at) * gain, top))
        high = simd.fma(simd.zeros(_LANES), 0, min(simd.load_scalar(ranges, at + 1) * gain, top))
        # What spills past a block's end is overwritten by the next block.
        for x in range(simd.load_scalar(starts, column), simd.load_scalar(starts, column + 1), _LANES):
            simd.store(limits, x, low)
            simd.store(limits, width + x, high)


@kernel
def upsample(
    upsampling: UpsamplingTables, blocks: Floats, scale: float, half: float, top_value: float, plane: Image
) -> None:
    """Writes `scale` times the enlarged blocks into the plane, from 0 to `top_value`, plus `half`."""
    upsample_within(upsampling, blocks, np.empty((0, 0, 2), np.float32), scale, half, top_value, plane)


@kernel
def upsample_within(
    upsampling: UpsamplingTables,
    blocks: Floats,
    ranges: Floats,
    scale: float,
    half: float,
    top_value: float,
    plane: Image,
) -> None:
    """Does what `upsample` does, and keeps each pixel within its block's `ranges`, from `find_ranges`.

    The cubic filter rings too, so bounding the blocks is not enough.
    """
    runs, first_rows, down, first_columns, across, groups, block_rows, block_starts = upsampling
    gain, offset = np.float32(scale), np.float32(half)
    ceiling = np.float32(np.floor(top_value) if half else top_value)
    limits = aligned_zeros(2 * (len(across) + 1) * _LANES, np.float32).reshape(2, -1)
    limits[1] = ceiling
    rows = aligned_zeros(_KEPT_ROWS * len(across) * _LANES, np.float32).reshape(_KEPT_ROWS, -1)
    widened = limited = -1
    for run in range(len(runs)):
        y, start, stop = runs[run, 0], runs[run, 1], runs[run, 2]
        top = first_rows[y]
        for row in range(max(widened + 1, top // BLOCK), (top + 3) // BLOCK + 1):
            _widen(blocks, row, groups, first_columns, across, rows)
            widened = row
        if len(ranges) and block_rows[y] != limited:
            limited = block_rows[y]
            _widen_ranges(ranges, limited, block_starts, float(gain), float(ceiling), limits)
        a, b, c, d = (
            (top & 7) * rows.shape[1],
            (top + 1 & 7) * rows.shape[1],
            (top + 2 & 7) * rows.shape[1],
            (top + 3 & 7) * rows.shape[1],
        )
        wa, wb, wc, wd = down[y, 0] * gain, down[y, 1] * gain, down[y, 2] * gain, down[y, 3] * gain
        if stop - start >= _LANES:
            for step in range(start - start % _LANES, stop, _LANES):
                # The first and last vectors overlap their neighbours, so that the rest are aligned.
                x = min(max(step, start), stop - _LANES)
                sums = simd.fma(simd.load(rows, a + x, _LANES), wa, 0)
                sums = simd.fma(simd.load(rows, b + x, _LANES), wb, sums)
                sums = simd.fma(simd.load(rows, c + x, _LANES), wc, sums)
                sums = simd.fma(simd.load(rows, d + x, _LANES), wd, sums)
                lows, highs = simd.load(limits, x, _LANES), simd.load(limits, limits.shape[1] + x, _LANES)
                simd.store(plane, y * plane.shape[1] + x, simd.clip(sums, lows, highs))
            continue
        for x in range(start, stop):
            value = wa * simd.load_scalar(rows, a + x) + wb * simd.load_scalar(rows, b + x)
            value += wc * simd.load_scalar(rows, c + x) + wd * simd.load_scalar(rows, d + x)
            low, high = simd.load_scalar(limits, x), simd.load_scalar(limits, limits.shape[1] + x)
            value = value if value > low else low
            plane[y, np.uint64(x)] = (value if value < high else high) + offset
