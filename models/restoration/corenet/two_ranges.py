"""A second pass of the integer network, for dim tissue beside something hundreds of times as bright.

One pass errs by a ten-thousandth of the frame's range, which a deep camera's dim parts would show.
"""

import numpy as np

from uncomb.models.arrays import Floats
from uncomb.models.interpolation.grid import POINTS
from uncomb.models.restoration.corenet.kernels import REACH, CpuCoreNet, correct_rows
from uncomb.models.runtime import simd
from uncomb.models.runtime.jit import kernel

_DIM_SHARE = 1 / 32
"""Of the frame's range: what the second pass covers."""
_LEAST_COUNTS = 1024
"""Over a smaller range, one pass errs by much less than rounding to whole counts does."""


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
    network: CpuCoreNet,
    blocks: Floats,
    levels: tuple[float, float, float],
    noise: float,
    rows: tuple[int, int],
) -> Floats:
    """Returns blocks in which these rows are corrected. `levels` come from `ranges`."""
    (low, dim, high), (first, last) = levels, rows
    corrected, refined = network.corrected, network.refined
    correct_rows(network, blocks, low, high, noise, rows, corrected)
    if dim == high:
        return corrected
    correct_rows(network, blocks, low, dim, noise, rows, refined)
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
    for y in range(first, last):
        for x in range(width):
            at = (y * width + x) * POINTS
            if not near_bright[y, x]:
                simd.store(corrected, at, simd.load(refined, at, POINTS))
    return corrected
