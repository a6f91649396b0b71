"""CoreNet's weights as 16-bit integers, which the CPU multiplies twice as fast as floats.

The network scales with its input. So each frame is scaled to one range, and the same units serve all.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from uncomb.models.arrays import Floats, Image, Shorts
from uncomb.models.restoration.corenet.shape import FILTER_SHAPES
from uncomb.models.runtime.simd import HAS_AVX512

LARGEST = 32767
INPUT_UNIT = 6 / LARGEST
"""For cores from -1 to 1. Each feature's unit likewise leaves room for six times the deviation that white
noise of that size would give it, which covers neighbouring cores at opposite ends of the range."""
MOST_NOISE = 1 / 3
"""On that scale."""


class QuantisedLayer(NamedTuple):
    """features = sums * scales + noise * biases, in the next layer's units or at last in the input's."""

    filters: Shorts
    """(outputs / lanes, 3, x, inputs / 2, lanes, 2), flat. The 3: both rows' sum, the upper, the lower."""
    scales: Floats
    biases: Floats


def lanes_for(outputs: int) -> int:
    """Returns how many of a layer's outputs are summed at once.

    AVX-512 has the registers for 32, and needs that many sums under way to keep its multipliers busy.
    """
    return min(outputs, 32 if HAS_AVX512 else 16)


def to_layers(tensors: Mapping[str, Image]) -> tuple[QuantisedLayer, ...]:
    layers: list[QuantisedLayer] = []
    units = np.full(FILTER_SHAPES[0][1], INPUT_UNIT)
    for index, shape in enumerate(FILTER_SHAPES):
        weights = tensors[f"filters.{index}"] * units[:, None, None]
        weights = weights.reshape(len(weights), -1)
        if index == 0:
            weights -= weights.mean(axis=1, keepdims=True)
        # However large the features, no sum overflows 32 bits.
        steps = np.maximum(np.abs(weights).sum(axis=1) / 65_000, np.abs(weights).max(axis=1) / 16_000) + 1e-30
        # Rounding the running total keeps a sum of zero exact, so an even field stays even.
        whole = np.diff(np.rint(np.cumsum(weights / steps[:, None], axis=1)), prepend=0)
        biases = tensors.get(f"biases.{index}", np.zeros(len(weights)))
        units = np.linalg.norm(weights, axis=1) + np.maximum(biases, 1e-12) * MOST_NOISE / LARGEST
        if index == len(FILTER_SHAPES) - 1:
            units = np.ones(len(weights))
        upper, lower = whole.reshape(-1, lanes_for(shape[0]), shape[1] // 2, 2, *shape[2:]).transpose(
            4, 0, 5, 2, 1, 3
        )
        filters = np.stack([upper + lower, upper, lower], axis=1)
        layers.append(
            QuantisedLayer(
                aligned(filters, np.int16).ravel(), *(aligned(a / units, np.float32) for a in (steps, biases))
            )
        )
    return tuple(layers)


def aligned(array: Image, kind: type[np.number]) -> Image:
    """Returns a copy that starts on a cache line, so that no vector straddles two."""
    store = np.empty(array.size + 64, kind)
    copy = store[-store.ctypes.data % 64 // store.itemsize :][: array.size].reshape(array.shape)
    copy[:] = array
    return copy
