"""CoreNet on the CPU. These kernels skip what lies outside the bundle, and need no torch."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from uncomb.models.arrays import Floats, Image, Indices, Shorts
from uncomb.models.interpolation.grid import POINTS, SHORTEST_RUN, Grid
from uncomb.models.restoration.corenet.integers import (
    INPUT_UNIT,
    LANES,
    LARGEST,
    MOST_NOISE,
    QuantisedLayer,
    aligned,
    to_layers,
)
from uncomb.models.restoration.corenet.shape import WIDTHS
from uncomb.models.runtime import simd
from uncomb.models.runtime.jit import kernel

REACH = 2
"""The rows of blocks that the network reads above and below a block."""
_LARGEST_INPUT = LARGEST // 2
"""So that the difference of two fits as well."""


class CpuCoreNet(NamedTuple):
    """The same function as `network.CoreNet`, to about a ten-thousandth of the frame's range."""

    layers: tuple[QuantisedLayer, ...]
    runs: Indices
    inputs: tuple[Shorts, ...]
    """Each layer's, for one frame at a time."""
    corrected: Floats


def prepare(tensors: Mapping[str, Image], grid: Grid) -> CpuCoreNet:
    inputs = tuple(aligned(np.zeros((*grid.active.shape, width)), np.int16) for width in WIDTHS[:-1])
    return CpuCoreNet(to_layers(tensors), grid.runs, inputs, aligned(inputs[0], np.float32))


@kernel
def correct_rows(
    network: CpuCoreNet, blocks: Floats, low: float, high: float, noise: float, first: int, last: int
) -> None:
    """Fills rows of `corrected` from `blocks`, which were interpolated from values between `low` and `high`.

    Threads may do neighbouring rows at once: where they overlap, they write the very same numbers.
    """
    layers, runs, inputs = network.layers, network.runs, network.inputs
    span = max((high - low) / 2, noise / MOST_NOISE, 1e-20)
    row_size, scale = blocks.shape[1] * POINTS, 1 / (span * INPUT_UNIT)
    for at in range(max(first - REACH, 0) * row_size, min(last + REACH, len(runs)) * row_size, LANES):
        centred = simd.fma(simd.load(blocks, at, LANES), 1, -(low + high) / 2)
        simd.store(inputs[0], at, simd.clip(simd.fma(centred, scale, 0), -_LARGEST_INPUT, _LARGEST_INPUT))
    for index in range(len(layers)):
        later = len(layers) - 1 - index
        rows = max(first - (later + 1) // 2, 0), min(last + later // 2, len(runs))
        out = inputs[index + 1] if later else inputs[0][:0]
        factor = noise / span if later else span
        _convolve(
            inputs[index], layers[index], -(index % 2), runs, rows, factor, out, blocks, network.corrected
        )


@kernel
def _convolve(
    source: Shorts,
    layer: QuantisedLayer,
    offset: int,
    runs: Indices,
    rows: tuple[int, int],
    factor: float,
    features: Shorts,
    blocks: Floats,
    corrected: Floats,
) -> None:
    """features = relu(filtered + factor * biases); with no features, corrected = blocks + factor * filtered.

    Rows go in pairs, with three products for four (Winograd's method). From source rows p, q and r,
    filter rows u and l give (u + l) q + u (p - q) and (u + l) q + l (r - q).
    Six blocks at once: their sums just fill the registers of AVX2.
    """
    filters, columns, depth, width = layer.filters, source.shape[1], source.shape[2], len(layer.scales)
    line = columns * depth
    terms = np.empty(3 * line, np.int16)
    for row in range(rows[0], rows[1], 2):
        last, left, right = min(row + 1, rows[1] - 1), columns, 0
        for y in (row, last):
            if runs[y, 1]:
                left, right = min(left, runs[y, 0]), max(right, runs[y, 1])
        # Beyond the grid's edge lies only what a row with no run would read.
        p, q, r = max(row + offset, 0), row + offset + 1, min(row + offset + 2, len(runs) - 1)
        for at in range((left + offset) * depth, (right + offset + 1) * depth):
            shared = simd.load_scalar(source, q * line + at)
            terms[np.uint64(at)] = shared
            terms[np.uint64(line + at)] = simd.load_scalar(source, p * line + at) - shared
            terms[np.uint64(2 * line + at)] = simd.load_scalar(source, r * line + at) - shared
        for start in range(left, right, SHORTEST_RUN):
            column = min(start, right - SHORTEST_RUN)
            for channel in range(0, width, LANES):
                none, tap = simd.int_zeros(LANES), channel * 6 * depth
                common = none, none, none, none, none, none
                scales = simd.load(layer.scales, channel, LANES)
                biases = simd.fma(simd.load(layer.biases, channel, LANES), factor, 0)
                for term in range(2 + last - row):
                    a, b, c, d, e, f = common
                    corner = term * line + (column + offset) * depth
                    for at in range(corner, corner + 2 * depth, 2):
                        a = simd.madd_pairs(a, filters, tap, terms, at)
                        b = simd.madd_pairs(b, filters, tap, terms, at + depth)
                        c = simd.madd_pairs(c, filters, tap, terms, at + 2 * depth)
                        d = simd.madd_pairs(d, filters, tap, terms, at + 3 * depth)
                        e = simd.madd_pairs(e, filters, tap, terms, at + 4 * depth)
                        f = simd.madd_pairs(f, filters, tap, terms, at + 5 * depth)
                        tap += 2 * LANES
                    if term == 0:
                        common = a, b, c, d, e, f
                        continue
                    x, y = column, row + term - 1
                    low, high = runs[y, 0], runs[y, 1]
                    for sums in (a, b, c, d, e, f):
                        at = (y * columns + x) * width + channel
                        result = simd.fma(simd.to_float(sums), scales, biases)
                        if low <= x < high and len(features):
                            simd.store(features, at, simd.clip(result, 0, LARGEST))
                        elif low <= x < high:
                            simd.store(corrected, at, simd.fma(result, factor, simd.load(blocks, at, LANES)))
                        x += 1
