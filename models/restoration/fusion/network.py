"""The network of `prior` on the CPU, in 16-bit integers, through the layers that CoreNet runs in."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from uncomb.models.arrays import Floats, Indices, Shorts
from uncomb.models.interpolation.grid import BLOCK, POINTS, Grid
from uncomb.models.restoration.corenet.integers import LARGEST, QuantisedLayer, quantise
from uncomb.models.restoration.corenet.kernels import REACH, hidden_layer
from uncomb.models.runtime import simd
from uncomb.models.runtime.aligned import aligned
from uncomb.models.runtime.jit import kernel
from uncomb.models.runtime.parallel import run_together

WIDTH = 32
"""The number of channels in each layer."""
_UNIT = 1 / 64
"""Inputs may so reach 128 and features 256. The sharpest simulated edges give 85 and 61."""
_OUTPUT_UNIT, _OUTPUT_ZERO = 1 / 512, LARGEST // 2
"""Outputs reach 16 either way. They are stored from the middle of the range up, since a layer rectifies."""
_LARGEST_INPUT = LARGEST // 2


class _Band(NamedTuple):
    """One thread's rows of blocks, and its memory."""

    rows: tuple[int, int]
    inputs: Shorts
    odd: Shorts
    even: Shorts


class CpuPrior:
    """Gives what `gpu.run_network` does, to about a hundredth of the local detail."""

    def __init__(self, layers: Sequence[tuple[Floats, Floats]], grid: Grid) -> None:
        """Takes each layer's filters as (2, 2, inputs, outputs), and its biases."""
        quantised = []
        for index, (filters, biases) in enumerate(layers):
            unit, zero = (_OUTPUT_UNIT, _OUTPUT_ZERO) if index == len(layers) - 1 else (_UNIT, 0)
            weights = _UNIT * filters.transpose(3, 2, 0, 1).reshape(WIDTH, -1).astype(np.float64)
            quantised.append(quantise(weights, biases + zero * unit, np.full(WIDTH, unit)))
        self._layers, self._runs, (rows, columns) = tuple(quantised), grid.runs, grid.active.shape
        # A layer reads two rows beyond the last.
        zeros = np.zeros((rows + 2, columns, WIDTH), np.int16)
        self._bands = [
            _Band(band, *(aligned(zeros, np.int16) for _ in range(3)))
            for band in ((0, rows // 2), (rows // 2, rows))
        ]

    def __call__(self, inputs: Floats, features: Floats, scale: Floats, onto: Floats) -> Floats:
        """Adds the corrections `onto` canvases, and returns a map of logits for each channel's share.

        Args:
            inputs: Canvases, which enter divided by `scale`.
            features: 16 maps, which enter as they are.
            scale: A map. The corrections are multiplied by it.
            onto: Canvases, which change in place.
        """
        logits = np.zeros((len(inputs), *scale.shape), np.float32)
        run = partial(_run_band, self._layers, self._runs, inputs, features, scale, onto, logits)
        run_together([partial(run, band) for band in self._bands])
        return logits


@kernel
def _run_band(
    layers: tuple[QuantisedLayer, ...],
    runs: Indices,
    inputs: Floats,
    features: Floats,
    scale: Floats,
    onto: Floats,
    logits: Floats,
    band: _Band,
) -> None:
    (first, last), blocks, odd, even = band
    top, above, below = max(first - REACH, 0), max(first - 1, 0), min(last + 1, len(runs))
    read = top, min(last + REACH, len(runs))
    # The layers take turns to look one row down and one row up.
    down, up = np.int64(0), np.int64(-1)
    _put_features(features, runs, read, blocks)
    for channel in range(len(inputs)):
        _put_points(inputs[channel], scale, runs, read, blocks)
        hidden_layer(blocks, layers[0], down, runs, (top, below), 1.0, inputs, odd)
        hidden_layer(odd, layers[1], up, runs, (above, below), 1.0, inputs, even)
        hidden_layer(even, layers[2], down, runs, (above, last), 1.0, inputs, odd)
        hidden_layer(odd, layers[3], up, runs, (first, last), 1.0, inputs, even)
        _take_outputs(even, scale, runs, (first, last), onto[channel], logits[channel])


@kernel
def _put_features(features: Floats, runs: Indices, rows: tuple[int, int], blocks: Shorts) -> None:
    """Writes 16 maps into the last channels of the blocks."""
    (_, height, columns), line = features.shape, np.empty(features.shape[2] * POINTS, np.float32)
    for row in range(*rows):
        for column in range(runs[row, 0], runs[row, 1]):
            for index in range(POINTS):
                value = simd.load_scalar(features, (index * height + row) * columns + column)
                line[np.uint64(column * POINTS + index)] = value
        for column in range(runs[row, 0], runs[row, 1]):
            counts = simd.fma(simd.load(line, column * POINTS, POINTS), 1 / _UNIT, 0)
            at = (row * columns + column) * WIDTH + POINTS
            simd.store(blocks, at, simd.clip(counts, -_LARGEST_INPUT, _LARGEST_INPUT))


@kernel
def _put_points(canvas: Floats, scale: Floats, runs: Indices, rows: tuple[int, int], blocks: Shorts) -> None:
    """Writes a canvas over a map into the first channels of the blocks."""
    columns = scale.shape[1]
    for row in range(*rows):
        for column in range(runs[row, 0], runs[row, 1]):
            block = row * columns + column
            factor = np.float32(1 / _UNIT) / simd.load_scalar(scale, block)
            for line in range(BLOCK):
                points = simd.load(canvas, ((row * BLOCK + line) * columns + column) * BLOCK, BLOCK)
                counts = simd.clip(simd.fma(points, factor, 0), -_LARGEST_INPUT, _LARGEST_INPUT)
                simd.store(blocks, block * WIDTH + line * BLOCK, counts)


@kernel
def _take_outputs(
    blocks: Shorts, scale: Floats, runs: Indices, rows: tuple[int, int], canvas: Floats, logits: Floats
) -> None:
    """Adds the blocks' first 16 channels, times a map, to a canvas, and writes the next as the logits."""
    columns = scale.shape[1]
    for row in range(*rows):
        for column in range(runs[row, 0], runs[row, 1]):
            block = row * columns + column
            factor = np.float32(_OUTPUT_UNIT) * simd.load_scalar(scale, block)
            for line in range(BLOCK):
                at = ((row * BLOCK + line) * columns + column) * BLOCK
                counts = simd.fma(simd.load(blocks, block * WIDTH + line * BLOCK, BLOCK), 1, -_OUTPUT_ZERO)
                simd.store(canvas, at, simd.fma(counts, factor, simd.load(canvas, at, BLOCK)))
            logits[row, column] = _OUTPUT_UNIT * (
                simd.load_scalar(blocks, block * WIDTH + POINTS) - _OUTPUT_ZERO
            )
