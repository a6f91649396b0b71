"""CoreNet on the CPU. These kernels skip what lies outside the bundle, and need no torch."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from uncomb.models.arrays import Floats, Image, Indices, Shorts
from uncomb.models.interpolation.grid import POINTS
from uncomb.models.restoration.corenet.integers import (
    INPUT_UNIT,
    LARGEST,
    MOST_NOISE,
    TERMS,
    QuantisedLayer,
    lanes_for,
)
from uncomb.models.restoration.corenet.shape import WIDTHS
from uncomb.models.runtime import simd
from uncomb.models.runtime.aligned import aligned, aligned_zeros
from uncomb.models.runtime.jit import kernel

REACH = 2
"""The rows of blocks that the network reads above and below a block."""
_LARGEST_INPUT = LARGEST // 2
"""Inputs have either sign, and span no more than features do."""
_BATCH = 6
"""The tiles that are multiplied at once. Their sums just fill the registers of AVX2."""


class CpuCoreNet(NamedTuple):
    """The same function as `network.CoreNet`, to about a ten-thousandth of the frame's range."""

    layers: tuple[QuantisedLayer, ...]
    runs: Indices
    inputs: tuple[Shorts, Shorts, Shorts]
    """The first layer's input, and two arrays that the later layers read and write in turn."""
    corrected: Floats
    refined: Floats
    """The result of a second pass."""


def prepare(layers: tuple[QuantisedLayer, ...], runs: Indices, columns: int) -> CpuCoreNet:
    """Returns what one thread needs to run the layers on some rows of a grid, whose `runs` are given."""

    def zeros(rows: int, width: int, kind: type[np.number]) -> Image:
        return aligned(np.zeros((rows, columns, width), kind), kind)

    # A tile that overhangs the last run reads a little further.
    first, odd, even = (zeros(len(runs) + 2, width, np.int16) for width in WIDTHS[:3])
    corrected, refined = (zeros(len(runs), POINTS, np.float32) for _ in range(2))
    return CpuCoreNet(layers, runs, (first, odd, even), corrected, refined)


@kernel
def correct_rows(
    network: CpuCoreNet,
    blocks: Floats,
    low: float,
    high: float,
    noise: float,
    rows: tuple[int, int],
    out: Floats,
) -> None:
    """Fills these rows of `out` from `blocks`, which were interpolated from values from `low` to `high`."""
    layers, runs, (inputs, odd, even), (first, last) = network.layers, network.runs, network.inputs, rows
    span = max((high - low) / 2, noise / MOST_NOISE, 1e-20)
    row_size, scale = blocks.shape[1] * POINTS, 1 / (span * INPUT_UNIT)
    for at in range(max(first - REACH, 0) * row_size, min(last + REACH, len(runs)) * row_size, POINTS):
        centred = simd.fma(simd.load(blocks, at, POINTS), 1, -(low + high) / 2)
        simd.store(inputs, at, simd.clip(simd.fma(centred, scale, 0), -_LARGEST_INPUT, _LARGEST_INPUT))
    # The layers take turns to look one row down and one row up.
    above, below = max(first - 1, 0), min(last + 1, len(runs))
    down, up = np.int64(0), np.int64(-1)
    _first_layer(inputs, layers[0], down, runs, (max(first - 2, 0), below), noise / span, blocks, odd)
    hidden_layer(odd, layers[1], up, runs, (above, below), noise / span, blocks, even)
    hidden_layer(even, layers[2], down, runs, (above, last), noise / span, blocks, odd)
    _last_layer(odd, layers[3], up, runs, rows, span, blocks, out)


@kernel
def _list_tiles(runs: Indices, rows: tuple[int, int]) -> Indices:
    """Returns (tiles, 2): the row and column at which each tile of 2 x 2 blocks starts, over these rows.

    The last is repeated to fill a whole batch.
    """
    (first, last), widest = rows, int(runs.max())
    tiles = np.empty(((last - first + 1) * (widest + 1) // 4 + _BATCH, 2), np.int32)
    count = 0
    for row in range(first, last, 2):
        left, right = widest, 0
        for y in range(row, min(row + 2, last)):
            if runs[y, 1]:
                left, right = min(left, runs[y, 0]), max(right, runs[y, 1])
        for column in range(left, right, 2):
            tiles[np.uint64(count), 0], tiles[np.uint64(count), 1] = row, column
            count += 1
    while count % _BATCH:
        tiles[count, 0], tiles[count, 1] = tiles[count - 1, 0], tiles[count - 1, 1]
        count += 1
    return tiles[:count]


def _layer_kernel(depth: int, width: int, is_last: bool) -> Callable[..., None]:
    """Compiles a layer with `depth` inputs and `width` outputs. Constant sizes let its loops unroll."""
    lanes = lanes_for(width)

    def convolve(
        source: Shorts,
        layer: QuantisedLayer,
        offset: int,
        runs: Indices,
        rows: tuple[int, int],
        factor: float,
        blocks: Floats,
        out: Image,
    ) -> None:
        """Writes relu(filtered + factor * biases), or for the last layer blocks + factor * filtered.

        It uses Winograd's method along both axes. From inputs p, q and r, taps u and v give the two
        results u (p - q) + (u + v) q and (u + v) q + v (r - q), which share a product.
        """
        filters, scales, biases = layer
        columns = source.shape[1]
        terms = aligned_zeros(_BATCH * TERMS * depth, np.int16)
        products = aligned_zeros(_BATCH * TERMS * width, np.int32)

        def row_terms(at: int) -> tuple[object, object, object]:
            shared = simd.load_ints(source, at + depth, depth)
            left, right = simd.load_ints(source, at, depth), simd.load_ints(source, at + 2 * depth, depth)
            return simd.subtract_ints(left, shared), shared, simd.subtract_ints(right, shared)

        def split(tile: int, y: int, x: int) -> None:
            """Writes the nine terms of the 3 x 3 inputs whose first is at (x, y)."""
            at, line = (y * columns + x) * depth, columns * depth
            middle = row_terms(at + line)
            upper, lower = row_terms(at), row_terms(at + 2 * line)
            for index in range(3):
                at = (tile * TERMS + index) * depth
                simd.store_ints(terms, at, simd.subtract_ints(upper[index], middle[index]))
                simd.store_ints(terms, at + 3 * depth, middle[index])
                simd.store_ints(terms, at + 6 * depth, simd.subtract_ints(lower[index], middle[index]))

        def multiply(term: int, channel: int) -> None:
            """Writes one term's products for all the batch's tiles."""
            a = b = c = d = e = f = simd.int_zeros(lanes)
            tap, step = (term * width + channel) * depth, TERMS * depth
            for at in range(term * depth, (term + 1) * depth, 2):
                a = simd.madd_pairs(a, filters, tap, terms, at)
                b = simd.madd_pairs(b, filters, tap, terms, at + step)
                c = simd.madd_pairs(c, filters, tap, terms, at + 2 * step)
                d = simd.madd_pairs(d, filters, tap, terms, at + 3 * step)
                e = simd.madd_pairs(e, filters, tap, terms, at + 4 * step)
                f = simd.madd_pairs(f, filters, tap, terms, at + 5 * step)
                tap += 2 * lanes
            at = term * width + channel
            for sums in (a, b, c, d, e, f):
                simd.store_ints(products, at, sums)
                at += TERMS * width

        def row_sums(at: int) -> tuple[object, object]:
            shared = simd.load_ints(products, at + width, lanes)
            left, right = simd.load_ints(products, at, lanes), simd.load_ints(products, at + 2 * width, lanes)
            return simd.add_ints(left, shared), simd.add_ints(right, shared)

        def merge(tile: int, top: int, left: int, channel: int) -> None:
            """Adds up a tile's products into the 2 x 2 results whose first is at (left, top)."""
            scale = simd.load(scales, channel, lanes)
            bias = simd.fma(simd.load(biases, channel, lanes), factor, 0)
            first = tile * TERMS * width + channel
            middle = row_sums(first + 3 * width)
            for down in range(2):
                y, outer = top + down, row_sums(first + 6 * width * down)
                start, stop = simd.load_scalar(runs, 2 * y), simd.load_scalar(runs, 2 * y + 1)
                for across in range(2):
                    sums = simd.add_ints(outer[across], middle[across])
                    result, x = simd.fma(simd.to_float(sums), scale, bias), left + across
                    at, is_wanted = (y * columns + x) * width + channel, y < rows[1] and start <= x < stop
                    if is_wanted and is_last:
                        simd.store(out, at, simd.fma(result, factor, simd.load(blocks, at, lanes)))
                    elif is_wanted:
                        simd.store(out, at, simd.clip(result, 0, LARGEST))

        tiles = _list_tiles(runs, rows)
        for first in range(0, len(tiles), _BATCH):
            for tile in range(_BATCH):
                at = np.uint64(first + tile)
                split(tile, tiles[at, 0] + offset, tiles[at, 1] + offset)
            for term in range(TERMS):
                for channel in range(0, width, lanes):
                    multiply(term, channel)
            for tile in range(_BATCH):
                at = np.uint64(first + tile)
                for channel in range(0, width, lanes):
                    merge(tile, tiles[at, 0], tiles[at, 1], channel)

    return kernel(convolve)


_first_layer = _layer_kernel(WIDTHS[0], WIDTHS[1], is_last=False)
hidden_layer = _layer_kernel(WIDTHS[1], WIDTHS[2], is_last=False)
_last_layer = _layer_kernel(WIDTHS[-2], WIDTHS[-1], is_last=True)
