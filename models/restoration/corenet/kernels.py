"""CoreNet on the CPU. These kernels skip what lies outside the bundle, and need no torch."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from uncomb.models.arrays import Floats, Image, Indices, Shorts
from uncomb.models.interpolation.grid import POINTS, SHORTEST_RUN, Grid
from uncomb.models.restoration.corenet.integers import (
    INPUT_UNIT,
    LARGEST,
    MOST_NOISE,
    QuantisedLayer,
    aligned,
    lanes_for,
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
    for at in range(max(first - REACH, 0) * row_size, min(last + REACH, len(runs)) * row_size, POINTS):
        centred = simd.fma(simd.load(blocks, at, POINTS), 1, -(low + high) / 2)
        simd.store(inputs[0], at, simd.clip(simd.fma(centred, scale, 0), -_LARGEST_INPUT, _LARGEST_INPUT))
    # Each layer looks one row further down or up than the next, in turn.
    for index in range(len(layers) - 1):
        later = len(layers) - 1 - index
        rows = max(first - (later + 1) // 2, 0), min(last + later // 2, len(runs))
        source, layer, out = inputs[index], layers[index], inputs[index + 1]
        if index == 0:
            _first_layer(source, layer, 0, runs, rows, noise / span, blocks, out)
        else:
            _hidden_layer(source, layer, -(index % 2), runs, rows, noise / span, blocks, out)
    _last_layer(inputs[-1], layers[-1], -1, runs, (first, last), span, blocks, network.corrected)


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

        Rows go in pairs, with three products for four (Winograd's method). From source rows p, q and r,
        filter rows u and l give (u + l) q + u (p - q) and (u + l) q + l (r - q).
        Six blocks go at once, since their sums just fill the registers of AVX2.
        """
        filters, columns = layer.filters, source.shape[1]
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
                for channel in range(0, width, lanes):
                    none, tap = simd.int_zeros(lanes), channel * 6 * depth
                    common = none, none, none, none, none, none
                    for term in range(2 + last - row):
                        a, b, c, d, e, f = common
                        corner = term * line + (column + offset) * depth
                        for pair in range(depth):
                            at = corner + 2 * pair
                            a = simd.madd_pairs(a, filters, tap, terms, at)
                            b = simd.madd_pairs(b, filters, tap, terms, at + depth)
                            c = simd.madd_pairs(c, filters, tap, terms, at + 2 * depth)
                            d = simd.madd_pairs(d, filters, tap, terms, at + 3 * depth)
                            e = simd.madd_pairs(e, filters, tap, terms, at + 4 * depth)
                            f = simd.madd_pairs(f, filters, tap, terms, at + 5 * depth)
                            tap += 2 * lanes
                        if term == 0:
                            common = a, b, c, d, e, f
                            continue
                        scales = simd.load(layer.scales, channel, lanes)
                        biases = simd.fma(simd.load(layer.biases, channel, lanes), factor, 0)
                        x, y = column, row + term - 1
                        low, high = simd.load_scalar(runs, 2 * y), simd.load_scalar(runs, 2 * y + 1)
                        for sums in (a, b, c, d, e, f):
                            at = (y * columns + x) * width + channel
                            result = simd.fma(simd.to_float(sums), scales, biases)
                            if low <= x < high and is_last:
                                simd.store(out, at, simd.fma(result, factor, simd.load(blocks, at, lanes)))
                            elif low <= x < high:
                                simd.store(out, at, simd.clip(result, 0, LARGEST))
                            x += 1

    return kernel(convolve)


_first_layer = _layer_kernel(WIDTHS[0], WIDTHS[1], is_last=False)
_hidden_layer = _layer_kernel(WIDTHS[1], WIDTHS[2], is_last=False)
_last_layer = _layer_kernel(WIDTHS[-2], WIDTHS[-1], is_last=True)
