"""CoreNet on the processor. These kernels skip what lies outside the bundle, and need no torch."""

from collections.abc import Mapping
from functools import partial
from itertools import pairwise

import numpy as np

from uncomb.models import lanes
from uncomb.models.arrays import Floats, Image, Indices
from uncomb.models.jit import kernel
from uncomb.models.parallel import cores_available, run_together
from uncomb.models.restoration.corenet.shape import BIAS_SHAPES, FILTER_SHAPES
from uncomb.models.restoration.grid import SHORTEST_RUN, Grid

_LANES = 16
_LEAST_BAND_ROWS = 24


class CpuCoreNet:
    """The same function as `network.CoreNet`, for one grid and one thread at a time."""

    def __init__(self, tensors: Mapping[str, Image], grid: Grid) -> None:
        self._runs = grid.runs
        filters = [tensors[f"filters.{index}"].astype(np.float32) for index in range(len(FILTER_SHAPES))]
        filters[0] -= filters[0].mean(axis=(1, 2, 3), keepdims=True)
        self._filters = tuple(_pack(weights) for weights in filters)
        self._biases = tuple(_aligned(tensors[f"biases.{index}"]) for index in range(len(BIAS_SHAPES)))
        self._features = tuple(_aligned(np.zeros((*grid.active.shape, len(weights)))) for weights in filters)
        work = np.cumsum(grid.active.sum(axis=1))
        bands = max(1, min(cores_available(), len(work) // _LEAST_BAND_ROWS))
        self._cuts = [0, *np.searchsorted(work, work[-1] * np.arange(1, bands) / bands).tolist(), len(work)]

    def __call__(self, blocks: Floats, noise: float) -> Floats:
        """The corrected blocks, which the next call overwrites."""
        band = partial(_run_band, blocks, noise, self._filters, self._biases, self._runs, self._features)
        run_together([partial(band, *rows) for rows in pairwise(self._cuts)])
        return self._features[-1]


def _aligned(array: Image) -> Floats:
    """A float32 copy that starts on a cache line, so that no vector straddles two."""
    store = np.empty(array.size + _LANES, np.float32)
    copy = store[-store.ctypes.data % 64 // 4 :][: array.size].reshape(array.shape)
    copy[:] = array
    return copy


def _pack(weights: Image) -> Floats:
    """From torch's (out, in, y, x) to (out / 16, y, x, in, 16), flat."""
    return _aligned(weights.reshape(-1, _LANES, *weights.shape[1:]).transpose(0, 3, 4, 2, 1)).ravel()


@kernel
def _run_band(
    blocks: Floats,
    noise: float,
    filters: tuple[Floats, ...],
    biases: tuple[Floats, ...],
    runs: Indices,
    features: tuple[Floats, ...],
    first: int,
    last: int,
) -> None:
    """Bands overlap by what later layers read, and there they write the very same numbers."""
    for layer in range(len(filters)):
        later = len(filters) - 1 - layer
        rows = max(first - (later + 1) // 2, 0), min(last + later // 2, len(runs))
        bias = biases[layer] * np.float32(noise) if later else biases[0][:0]
        source = features[layer - 1] if layer else blocks
        _convolve(source, filters[layer], bias, -(layer % 2), runs, rows, blocks, features[layer])


@kernel
def _convolve(
    source: Floats,
    filters: Floats,
    bias: Floats,
    offset: int,
    runs: Indices,
    rows: tuple[int, int],
    blocks: Floats,
    out: Floats,
) -> None:
    """out = relu(filtered + bias); or with an empty bias, out = filtered + blocks.

    Six blocks at once: their sums just fill the registers of AVX2.
    """
    columns, depth, width = source.shape[1], source.shape[2], out.shape[2]
    hidden = len(bias) > 0
    for row in range(*rows):
        for start in range(runs[row, 0], runs[row, 1], SHORTEST_RUN):
            block = row * columns + min(start, runs[row, 1] - SHORTEST_RUN)
            tap = 0
            for channel in range(0, width, _LANES):
                a = b = c = d = e = f = lanes.load(bias, channel, _LANES) if hidden else lanes.zeros(_LANES)
                for y in range(offset, offset + 2):
                    corner = (block + y * columns + offset) * depth
                    for at in range(corner, corner + 2 * depth):
                        weights = lanes.load(filters, tap, _LANES)
                        tap += _LANES
                        a = lanes.fma(weights, lanes.peek(source, at), a)
                        b = lanes.fma(weights, lanes.peek(source, at + depth), b)
                        c = lanes.fma(weights, lanes.peek(source, at + 2 * depth), c)
                        d = lanes.fma(weights, lanes.peek(source, at + 3 * depth), d)
                        e = lanes.fma(weights, lanes.peek(source, at + 4 * depth), e)
                        f = lanes.fma(weights, lanes.peek(source, at + 5 * depth), f)
                at = block * width + channel
                for sums in (a, b, c, d, e, f):
                    result = (
                        lanes.relu(sums) if hidden else lanes.fma(sums, 1, lanes.load(blocks, at, _LANES))
                    )
                    lanes.store(out, at, result)
                    at += width
