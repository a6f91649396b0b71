"""The CPU's loops over a whole canvas, each in one pass. `gpu` has the same operations in torch.

Filters have five points, and give zero on the canvas's outermost points, which no picture depends on. A map's
value holds for all the points of its block.
"""

import numpy as np

from uncomb.models.arrays import Floats, Indices, Shorts
from uncomb.models.interpolation.grid import BLOCK, POINTS
from uncomb.models.interpolation.linear import WEIGHT_UNIT
from uncomb.models.runtime import simd
from uncomb.models.runtime.jit import kernel
from uncomb.models.runtime.simd import load_scalar


@kernel
def _laplacian_row(image: Floats, y: int, out: Floats) -> None:
    """Filters row y. An `image` of three rows is a ring, which holds row y in its row y % 3."""
    rows = len(image)
    above, row, below = image[(y - 1) % rows], image[y % rows], image[(y + 1) % rows]
    for x in range(len(out) - 2):
        out[x + 1] = above[x + 1] + below[x + 1] + row[x] + row[x + 2] - np.float32(4) * row[x + 1]
    out[0] = out[-1] = 0


@kernel
def _widen(values: Floats, out: Floats) -> None:
    """Repeats a map's row for each point."""
    for block in range(len(values)):
        simd.store(out, BLOCK * block, simd.fma(simd.zeros(BLOCK), 0, values[block]))


@kernel
def _dot(first: Floats, second: Floats) -> np.float32:
    """Stores nothing. A loop that does may go unvectorised at some addresses, and so sum in another order."""
    total = np.float32(0)
    for at in range(len(first)):
        total += first[at] * second[at]
    return total


@kernel
def laplacian(canvas: Floats, out: Floats) -> None:
    """Writes each point's four neighbours' sum, less four times its own value."""
    out[0] = out[-1] = 0
    for y in range(1, len(canvas) - 1):
        _laplacian_row(canvas, y, out[y])


@kernel
def penalty_gradient(canvas: Floats, stiffness: Floats, tension: np.float32, out: Floats) -> np.float32:
    """Writes L (stiffness L canvas - tension canvas) for the Laplacian L, and returns its dot the canvas."""
    (height, width), total = canvas.shape, np.float32(0)
    moments, factors = np.zeros((3, width), np.float32), np.empty(width, np.float32)
    out[0] = out[-2] = out[-1] = 0
    for y in range(1, height - 1):
        if y == 1 or y % BLOCK == 0:
            _widen(stiffness[y // BLOCK], factors)
        moment, row = moments[y % 3], canvas[y]
        _laplacian_row(canvas, y, moment)
        for x in range(width):
            moment[x] = factors[x] * moment[x] - tension * row[x]
        if y > 1:
            _laplacian_row(moments, y - 1, out[y - 1])
            total += _dot(canvas[y - 1], out[y - 1])
    return total


@kernel
def sharpen(canvas: Floats, scales: Floats, strength: np.float32, out: Floats) -> np.float32:
    """Writes scales (1 - strength L) scales canvas for the Laplacian L, and returns its dot the canvas."""
    (height, width), total = canvas.shape, np.float32(0)
    scaled, factors = np.empty((3, width), np.float32), np.empty((2, width), np.float32)
    out[0] = out[-1] = 0
    for y in range(height):
        row, line, factor = canvas[y], scaled[y % 3], factors[y // BLOCK % 2]
        if y % BLOCK == 0:
            _widen(scales[y // BLOCK], factor)
        for x in range(width):
            line[x] = factor[x] * row[x]
        if y > 1:
            row, line, factor = canvas[y - 1], scaled[(y - 1) % 3], factors[(y - 1) // BLOCK % 2]
            sharp = out[y - 1]
            _laplacian_row(scaled, y - 1, sharp)
            for x in range(width):
                sharp[x] = factor[x] * (line[x] - strength * sharp[x])
            total += _dot(row, sharp)
    return total


@kernel
def add_kriged(
    values: Floats, tables: tuple[Indices, Indices, Shorts], wanted: Indices, onto: Floats
) -> None:
    """Adds (channels, cores) values to canvases, through the `wanted` rows of an `Interpolator`'s tables."""
    (blocks, cores, weights), (channels, height, width) = tables, onto.shape
    points, count = np.empty(POINTS, np.float32), cores.shape[1]
    for index in wanted:
        row, column = divmod(np.uint32(blocks[index]), np.uint32(width // BLOCK))
        for channel in range(channels):
            even = odd = simd.zeros(POINTS)
            for at in range(index * count, (index + 1) * count, 2):
                first = load_scalar(values, channel * values.shape[1] + load_scalar(cores, at))
                second = load_scalar(values, channel * values.shape[1] + load_scalar(cores, at + 1))
                even = simd.fma(simd.load(weights, at * POINTS, POINTS), first, even)
                odd = simd.fma(simd.load(weights, (at + 1) * POINTS, POINTS), second, odd)
            simd.store(points, 0, simd.fma(even, 1, odd))
            for line in range(BLOCK):
                at = (channel * height + BLOCK * row + line) * width + BLOCK * column
                strip = simd.load(points, BLOCK * line, BLOCK)
                simd.store(onto, at, simd.fma(strip, 1 / WEIGHT_UNIT, simd.load(onto, at, BLOCK)))


@kernel
def block_means(values: Floats, blocks: Indices, cores: Indices, weights: Floats, out: Floats) -> None:
    """Writes the listed blocks of a flat map, each as its (blocks, k) cores' values times their weights."""
    for index in range(len(blocks)):
        even = odd = np.float32(0)
        for at in range(index * cores.shape[1], (index + 1) * cores.shape[1], 2):
            even += load_scalar(weights, at) * load_scalar(values, load_scalar(cores, at))
            odd += load_scalar(weights, at + 1) * load_scalar(values, load_scalar(cores, at + 1))
        out[blocks[index]] = even + odd
