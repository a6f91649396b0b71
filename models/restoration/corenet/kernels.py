"""CoreNet on the processor. These kernels skip what lies outside the bundle, and need no torch."""

from collections.abc import Mapping
from functools import partial

import numpy as np

from uncomb.models import lanes
from uncomb.models.arrays import Floats, Image, Indices, Mask
from uncomb.models.jit import kernel
from uncomb.models.parallel import cores_available, run_together

_LANES = 16
_TILE = 6
"""Blocks computed at once: their sums just fill the registers of AVX2."""
_LEAST_BAND_ROWS = 24


class CpuCoreNet:
    """The same function as `network.CoreNet`, for one bundle and one thread at a time."""

    def __init__(self, tensors: Mapping[str, Image], distances: Floats, active: Mask) -> None:
        self._spans = _spans(active)
        depth = sum(name.startswith("body.") for name in tensors) // 2
        filters = [tensors[f"body.{index}.weight"].astype(np.float32) for index in range(depth)]
        filters[0] -= filters[0].mean(axis=(1, 2, 3), keepdims=True)
        self._filters = tuple(_pack(weights) for weights in filters)
        self._biases = tuple(tensors[f"body.{index}.bias"].astype(np.float32) for index in range(depth))
        even = np.array([weights.shape[-1] == 2 for weights in filters])
        sizes = np.where(even, 2, 3)
        self._windows = np.c_[np.where(even & (np.cumsum(even) % 2 == 1), 0, -1), sizes].astype(np.int32)
        gates = np.split(
            (1 + _geometry(tensors, distances, self._spans)) * active[..., None], depth - 1, axis=2
        )
        self._gates = tuple(_aligned(gate) for gate in gates)
        self._features = tuple(_aligned(np.zeros((*active.shape, len(weights)))) for weights in filters)
        work = np.cumsum(self._spans[:, 1] - self._spans[:, 0])
        bands = max(1, min(cores_available(), len(active) // _LEAST_BAND_ROWS))
        self._cuts = [0, *np.searchsorted(work, work[-1] * np.arange(1, bands) / bands).tolist(), len(active)]

    def __call__(self, blocks: Floats, noise: float) -> Floats:
        """The corrected blocks, which the next call overwrites."""
        band = partial(
            _run_band,
            blocks,
            noise,
            self._filters,
            self._biases,
            self._gates,
            self._windows,
            self._spans,
            self._features,
        )
        run_together([partial(band, *rows) for rows in zip(self._cuts, self._cuts[1:], strict=False)])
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


def _spans(active: Mask) -> Indices:
    """Each row's first and last-but-one active column, at least a tile apart; (0, 0) for an empty row."""
    stop = np.maximum(active.shape[1] - active[:, ::-1].argmax(axis=1), 1 + _TILE)
    start = np.minimum(active.argmax(axis=1), stop - _TILE)
    return np.asarray(np.c_[start, stop] * active.any(axis=1)[:, None], np.int32)


def _geometry(tensors: Mapping[str, Image], distances: Floats, spans: Indices) -> Floats:
    features = distances - np.float32(0.4)
    for index in (0, 2, 4):
        weights, bias = tensors[f"geometry.{index}.weight"], tensors[f"geometry.{index}.bias"]
        size = weights.shape[-1]
        out = np.zeros((*features.shape[:2], len(weights)), np.float32)
        out += bias
        _convolve(
            features,
            _pack(weights),
            np.empty(0, np.float32),
            -(size // 2),
            size,
            spans,
            0,
            len(spans),
            out.copy(),
            out,
        )
        features = out if index == 4 else np.maximum(out, 0)
    return features


@kernel
def _run_band(
    blocks: Floats,
    noise: float,
    filters: tuple[Floats, ...],
    biases: tuple[Floats, ...],
    gates: tuple[Floats, ...],
    windows: Indices,
    spans: Indices,
    features: tuple[Floats, ...],
    first: int,
    last: int,
) -> None:
    """Bands overlap by what later layers read, and there they write the very same numbers."""
    for layer in range(len(filters)):
        above = -windows[layer + 1 :, 0].sum()
        below = (windows[layer + 1 :, 0] + windows[layer + 1 :, 1] - 1).sum()
        hidden = layer < len(gates)
        _convolve(
            features[layer - 1] if layer else blocks,
            filters[layer],
            biases[layer] * np.float32(noise) if hidden else biases[layer][:0],
            int(windows[layer, 0]),
            int(windows[layer, 1]),
            spans,
            max(first - above, 0),
            min(last + below, len(spans)),
            gates[layer] if hidden else blocks,
            features[layer],
        )


@kernel
def _convolve(
    source: Floats,
    filters: Floats,
    bias: Floats,
    offset: int,
    size: int,
    spans: Indices,
    first: int,
    last: int,
    other: Floats,
    out: Floats,
) -> None:
    """out = relu(filtered + bias) * other; or with an empty bias, out = filtered + other."""
    columns, depth, width = source.shape[1], source.shape[2], out.shape[2]
    hidden = len(bias) > 0
    for row in range(first, last):
        for start in range(spans[row, 0], spans[row, 1], _TILE):
            block = row * columns + min(start, spans[row, 1] - _TILE)
            tap = 0
            for channel in range(0, width, _LANES):
                a = b = c = d = e = f = lanes.load(bias, channel, _LANES) if hidden else lanes.zeros(_LANES)
                for y in range(offset, offset + size):
                    corner = (block + y * columns + offset) * depth
                    for at in range(corner, corner + size * depth):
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
                    extra = lanes.load(other, at, _LANES)
                    lanes.store(
                        out,
                        at,
                        lanes.fma(lanes.relu(sums), extra, 0) if hidden else lanes.fma(sums, 1, extra),
                    )
                    at += width
