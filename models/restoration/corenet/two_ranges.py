"""A second pass of the integer network, for dim tissue beside something hundreds of times as bright.

One pass errs by a ten-thousandth of the frame's range, which a deep camera's dim parts would show.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from uncomb.models.arrays import Floats, Image
from uncomb.models.interpolation.grid import POINTS, Grid
from uncomb.models.restoration.corenet.kernels import REACH, CpuCoreNet, correct_rows, prepare
from uncomb.models.runtime import simd
from uncomb.models.runtime.jit import kernel

_DIM_SHARE = 1 / 32
"""Of the frame's range: what the second pass covers."""
_LEAST_COUNTS = 1024
"""Over a smaller range, one pass errs by much less than rounding to whole counts does."""


class TwoRanges(NamedTuple):
    """Threads share these arrays, so each holds the numbers of one step only."""

    whole: CpuCoreNet
    dim: CpuCoreNet
    merged: Floats


def prepare_both(tensors: Mapping[str, Image], grid: Grid) -> TwoRanges:
    whole = prepare(tensors, grid)
    return TwoRanges(whole, prepare(tensors, grid), np.zeros_like(whole.corrected))


def ranges(values: Floats, counts: float) -> tuple[float, float, float]:
    """Returns the least value, the top of the second pass (or the greatest if none), and the greatest.

    `counts` is how many whole levels of the result a value of 1 spans.
    """
    low, high = float(values.min()), float(values.max())
    dim = (high - low) * _DIM_SHARE
    needed = (high - low) * counts > _LEAST_COUNTS and np.mean(values[::16] < low + dim / 4) > 0.1
    return low, low + dim if needed else high, high


@kernel
def correct(
    networks: TwoRanges,
    blocks: Floats,
    levels: tuple[float, float, float],
    noise: float,
    rows: tuple[int, int],
) -> Floats:
    """Blocks in which these rows are corrected. `levels` come from `ranges`."""
    (low, dim, high), (first, last) = levels, rows
    correct_rows(networks.whole, blocks, low, high, noise, first, last)
    if dim == high:
        return networks.whole.corrected
    correct_rows(networks.dim, blocks, low, dim, noise, first, last)
    height, width = blocks.shape[:2]
    middle, limit = np.float32((low + dim) / 2), np.float32(0.75 * (dim - low))
    near_bright = np.zeros((height, width), np.bool_)
    for y in range(max(first - REACH, 0), min(last + REACH, height)):
        for x in range(width):
            beyond = False
            for point in range(POINTS):
                beyond |= abs(blocks[y, x, point] - middle) > limit
            if beyond:
                near_bright[max(y - REACH, 0) : y + REACH + 1, max(x - REACH, 0) : x + REACH + 1] = True
    bright, fine, merged = networks.whole.corrected, networks.dim.corrected, networks.merged
    for y in range(first, last):
        for x in range(width):
            at = (y * width + x) * POINTS
            chosen = simd.load(bright, at, POINTS) if near_bright[y, x] else simd.load(fine, at, POINTS)
            simd.store(merged, at, chosen)
    return merged
