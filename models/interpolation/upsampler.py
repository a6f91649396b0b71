"""From blocks of the grid to the sensor's pixels, on the CPU."""

from typing import NamedTuple

import numpy as np

from uncomb.models.arrays import Floats, Image, Indices, Mask
from uncomb.models.interpolation.grid import BLOCK, POINTS, Grid
from uncomb.models.runtime import simd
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
        self._upsampling = UpsamplingTables(
            mask_runs(mask), *_cubic(np.arange(height), grid, axis=1), first_columns, across, groups
        )

    def upsample(self, blocks: Floats, scale: float, ceiling: float, plane: Image) -> None:
        """Writes the blocks into `plane`, which is (height, width), contiguous and zero outside the mask."""
        upsample(self._upsampling, blocks, float(scale), rounding(plane), float(ceiling), plane)

    def upsampling(self, first: int, last: int) -> UpsamplingTables:
        """Returns the tables for the pixels that start in these rows of blocks. They may read one more."""
        runs = self._upsampling.runs
        starts = self._upsampling.first_rows[runs[:, 0]] // BLOCK
        return self._upsampling._replace(runs=runs[slice(*np.searchsorted(starts, [first, last]))])


def mask_runs(mask: Mask) -> Indices:
    """Returns each horizontal run of a mask as y, first x and last x + 1, in an array of (runs, 3)."""
    edges = np.argwhere(np.diff(np.pad(mask, ((0, 0), (1, 1))), axis=1))
    return np.ascontiguousarray(np.c_[edges[::2], edges[1::2, 1]], np.int32)


def rounding(plane: Image) -> float:
    """Returns what to add before a value is stored in this plane."""
    return 0.0 if plane.dtype.kind == "f" else 0.5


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
def upsample(
    upsampling: UpsamplingTables, blocks: Floats, scale: float, half: float, top_value: float, plane: Image
) -> None:
    runs, first_rows, down, first_columns, across, groups = upsampling
    gain, offset, ceiling, zero = np.float32(scale), np.float32(half), np.float32(top_value), np.float32(0)
    rows = np.zeros((_KEPT_ROWS, len(across) * _LANES), np.float32)
    widened = -1
    for run in range(len(runs)):
        y, start, stop = runs[run, 0], runs[run, 1], runs[run, 2]
        top = first_rows[y]
        for row in range(max(widened + 1, top // BLOCK), (top + 3) // BLOCK + 1):
            _widen(blocks, row, groups, first_columns, across, rows)
            widened = row
        a, b, c, d = (
            (top & 7) * rows.shape[1],
            (top + 1 & 7) * rows.shape[1],
            (top + 2 & 7) * rows.shape[1],
            (top + 3 & 7) * rows.shape[1],
        )
        wa, wb, wc, wd = down[y, 0] * gain, down[y, 1] * gain, down[y, 2] * gain, down[y, 3] * gain
        for x in range(start, stop):
            value = wa * simd.load_scalar(rows, a + x) + wb * simd.load_scalar(rows, b + x) + offset
            value += wc * simd.load_scalar(rows, c + x) + wd * simd.load_scalar(rows, d + x)
            value = value if value > zero else zero
            plane[y, np.uint64(x)] = value if value < ceiling else ceiling
