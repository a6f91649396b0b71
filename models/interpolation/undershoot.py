"""Bounding the dark ring that sharpening leaves around a bright point, without adding light.

A picture is raised to a floor just under the dimmest core nearby. Raising alone, like clipping at zero, would
add the ring's missing light to the point's flux. So that light is taken from whatever stands above the floor
in the neighbourhood, in proportion to its height.
"""

from typing import TYPE_CHECKING

import numpy as np

from uncomb.models.arrays import Floats, Indices
from uncomb.models.interpolation.grid import POINTS
from uncomb.models.runtime import simd
from uncomb.models.runtime.jit import kernel

if TYPE_CHECKING:
    from torch import Tensor

FLOOR_SHARE = 0.8
"""The floor over the dimmest core nearby. Real detail between the cores is seldom darker than this."""
RANGE_CORES = 12
"""The cores nearest to a block that set its floor: every core that lies within a pitch of its points."""
UNDERSHOOT_REACH = 2
"""The rows of blocks that `limit_blocks` reads above and below a block."""
BACKGROUND_REACH = 2
"""How many blocks away an even background counts as a block's own."""
TYPICAL_STRIDE = 61
"""The frame's median is taken from every so many cores."""
_DARK_RATIO = 1.5
"""A core counts as dark detail once its surroundings are this many times as bright, which noise is not."""
_DEEPENING = 0.3
"""Crosstalk and blur fill in a narrow dark feature by up to this share of its depth."""
_TINY = 1e-20


@kernel
def limit_undershoot(image: Floats, floor: Floats, reach: int) -> Floats:
    """Returns the image raised to the floor, with its total light kept.

    Args:
        image: (height, width).
        floor: The least value of each point, of the same shape.
        reach: About how many points away the light may be taken from. Two pitches will do.
    """
    (height, width), side, zero = image.shape, max(2 * reach // 3, 1), np.float32(0)
    # A border of empty cells gives every cell eight neighbours.
    deficits, heights, shares = np.zeros((3, height // side + 3, width // side + 3), np.float32)
    for top in range(0, height, side):
        below, above = np.zeros(width, np.float32), np.zeros(width, np.float32)
        for y in range(top, min(top + side, height)):
            points, floors = image[y], floor[y]
            for x in range(width):
                rise = points[x] - floors[x]
                below[x] -= rise if rise < zero else zero
                above[x] += rise if rise > zero else zero
        for cell, left in enumerate(range(0, width, side)):
            for x in range(left, min(left + side, width)):
                deficits[top // side + 1, cell + 1] += below[x]
                heights[top // side + 1, cell + 1] += above[x]
    if not deficits.any():
        return image
    for y, x in np.argwhere(deficits):
        _spread_claim(deficits[y, x], heights, y, x, shares)
    limited = np.empty_like(image)
    for top in range(0, height, side):
        kept = np.repeat(np.maximum(np.float32(1) - shares[top // side + 1, 1:], zero), side)
        for y in range(top, min(top + side, height)):
            points, floors, row = image[y], floor[y], limited[y]
            for x in range(width):
                rise = points[x] - floors[x]
                row[x] = floors[x] + (rise if rise > zero else zero) * kept[x]
    return limited


def floors_in_torch(lows: "Tensor", highs: "Tensor", values: "Tensor") -> "Tensor":
    """Does what `find_floors` does, for (n, 1, rows, columns) extremes and (n, cores) values."""
    from torch.nn import functional

    sample = values[:, ::TYPICAL_STRIDE].sort(dim=1).values
    typical = sample[:, sample.shape[1] // 2].view(-1, 1, 1, 1)
    calmest = -functional.max_pool2d(-highs, 2 * BACKGROUND_REACH + 1, stride=1, padding=BACKGROUND_REACH)
    return (FLOOR_SHARE * lows - _DEEPENING * (calmest.minimum(typical) - _DARK_RATIO * lows).relu()).relu()


def typical_value(values: Floats) -> float:
    """Returns the median of a sample of one channel's core values."""
    sample = values[::TYPICAL_STRIDE]
    return float(np.partition(sample, len(sample) // 2)[len(sample) // 2])


def limit_undershoot_in_torch(blocks: "Tensor", floors: "Tensor", active: "Tensor") -> "Tensor":
    """Does what `limit_blocks` does, for (n, 16, rows, columns) blocks and (n, 1, rows, columns) floors."""
    from torch.nn import functional

    def around(amounts: "Tensor") -> "Tensor":
        return functional.avg_pool2d(amounts, 3, stride=1, padding=1, divisor_override=1)

    excess = (blocks - floors).relu()
    deficits, heights = (each.sum(1, keepdim=True) * active for each in ((floors - blocks).relu(), excess))
    claims = deficits / (around(heights).maximum(deficits) + _TINY)
    return floors + excess * (1 - around(claims).clamp(max=1))


@kernel
def find_ranges(values: Floats, blocks: Indices, cores: Indices, ranges: Floats) -> None:
    """Writes the least and the greatest of each listed block's nearest cores into (rows, columns, 2)."""
    flat, count = ranges.reshape(-1), cores.shape[1]
    for block in range(len(blocks)):
        low = high = simd.load_scalar(values, simd.load_scalar(cores, block * count))
        for rank in range(1, RANGE_CORES):
            value = simd.load_scalar(values, simd.load_scalar(cores, block * count + rank))
            low, high = low if low < value else value, high if high > value else value
        at = np.uint64(2 * blocks[block])
        flat[at] = max(low, np.float32(0))
        flat[at + np.uint64(1)] = max(high, np.float32(0))


@kernel
def find_floors(extremes: Floats, typical: float, first: int, last: int, ranges: Floats) -> None:
    """Writes the floors of these rows into `ranges`, with room for dark detail to deepen.

    A ring lies in a background, and a narrow dark feature does not. So the floor sinks where the dimmest core
    is far below both the `typical` value and the brightest core of every block around. `extremes` hold
    each block's least and greatest core, with the greatest infinite where there is no block.
    """
    # A vector holds eight blocks, each as its least and then its greatest value.
    height, line, margin = len(extremes), 2 * extremes.shape[1], 2 * BACKGROUND_REACH
    calmest = np.full(line + 2 * margin + 1, typical, np.float32)
    pattern = np.zeros(POINTS, np.float32)
    pattern[1::2] = np.inf
    least = simd.load(pattern, 0, POINTS)
    for y in range(max(first, 0), min(last, height)):
        for step in range(0, line, POINTS):
            at, down = min(step, line - POINTS), simd.fma(simd.zeros(POINTS), 0, typical)
            for row in range(max(y - BACKGROUND_REACH, 0), min(y + BACKGROUND_REACH + 1, height)):
                down = simd.clip(down, -np.inf, simd.load(extremes, row * line + at, POINTS))
            simd.store(calmest, margin + at, down)
        for step in range(0, line, POINTS):
            at = min(step, line - POINTS)
            background = simd.load(calmest, at + 1, POINTS)
            for shift in range(3, 2 * margin + 2, 2):
                background = simd.clip(background, -np.inf, simd.load(calmest, at + shift, POINTS))
            lows = simd.load(extremes, y * line + at, POINTS)
            depths = simd.clip(simd.fma(lows, -_DARK_RATIO, background), 0, np.inf)
            floors = simd.fma(depths, -_DEEPENING, simd.fma(lows, FLOOR_SHARE, 0))
            simd.store(ranges, y * line + at, simd.clip(floors, least, np.inf))


@kernel
def limit_blocks(blocks: Floats, ranges: Floats, runs: Indices, first: int, last: int, out: Floats) -> Floats:
    """Returns `blocks` if these rows keep to their floors, and otherwise `out` with the rows limited.

    Each block's deficit is made up by the 3 x 3 blocks around it. `runs` are the grid's.
    """
    height, width = blocks.shape[:2]
    is_short = np.zeros(height, np.bool_)
    for y in range(max(first - 1, 0), min(last + 1, height)):
        lacking = simd.zeros(POINTS)
        for at in range(y * width + runs[y, 0], y * width + runs[y, 1]):
            below = simd.fma(simd.load(blocks, at * POINTS, POINTS), -1, simd.load_scalar(ranges, 2 * at))
            lacking = simd.clip(below, lacking, np.inf)
        is_short[y] = simd.reduce_add(lacking) > 0
    if not is_short.any():
        return blocks

    shares = np.zeros((height, width), np.float32)
    heights = np.empty((height, width), np.float32)
    for y in range(height):
        if not is_short[y]:
            continue
        for x in range(runs[y, 0], runs[y, 1]):
            at = y * width + x
            below = simd.fma(simd.load(blocks, at * POINTS, POINTS), -1, simd.load_scalar(ranges, 2 * at))
            deficit = simd.reduce_add(simd.clip(below, 0, np.inf))
            if deficit > 0:
                _measure_heights(blocks, ranges, runs, y, x, heights)
                _spread_claim(deficit, heights, y, x, shares)
    for y in range(first, last):
        for at in range(y * width + runs[y, 0], y * width + runs[y, 1]):
            floor = simd.load_scalar(ranges, 2 * at)
            raised = simd.clip(simd.load(blocks, at * POINTS, POINTS), floor, np.inf)
            share = min(simd.load_scalar(shares, at), np.float32(1))
            simd.store(out, at * POINTS, simd.fma(simd.fma(raised, 1, -floor), -share, raised))
    return out


@kernel
def _measure_heights(blocks: Floats, ranges: Floats, runs: Indices, y: int, x: int, heights: Floats) -> None:
    """Writes how far the points of each of the 3 x 3 blocks around (x, y) stand above their floor, in all."""
    for row in range(y - 1, y + 2):
        for column in range(x - 1, x + 2):
            at = row * blocks.shape[1] + column
            above = simd.fma(simd.load(blocks, at * POINTS, POINTS), 1, -simd.load_scalar(ranges, 2 * at))
            is_active = runs[np.uint64(row), 0] <= column < runs[np.uint64(row), 1]
            total = simd.reduce_add(simd.clip(above, 0, np.inf))
            heights[np.uint64(row), np.uint64(column)] = total if is_active else 0


@kernel
def _spread_claim(deficit: float, heights: Floats, y: int, x: int, shares: Floats) -> None:
    """Adds the share of their height that the 3 x 3 blocks around (x, y) give up for its deficit."""
    available = np.float32(0)
    for row in range(y - 1, y + 2):
        for column in range(x - 1, x + 2):
            available += heights[np.uint64(row), np.uint64(column)]
    share = np.float32(deficit / max(float(available), deficit))
    for row in range(y - 1, y + 2):
        for column in range(x - 1, x + 2):
            shares[np.uint64(row), np.uint64(column)] += share
