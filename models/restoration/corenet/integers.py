"""CoreNet's weights as 16-bit integers, which the CPU multiplies twice as fast as floats.

The network scales with its input. So each frame is scaled to one range, and the same units serve all.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from uncomb.models.arrays import Floats, Image, Shorts
from uncomb.models.restoration.corenet.shape import FILTER_SHAPES
from uncomb.models.runtime.aligned import aligned
from uncomb.models.runtime.simd import HAS_AVX512

LARGEST = 16383
"""The most that a feature may be. Inputs span as much, so a difference of two differences fits 16 bits."""
INPUT_UNIT = 6 / LARGEST
"""For cores from -1 to 1. Each feature's unit likewise leaves room for six times the deviation that white
noise of that size would give it, which covers neighbouring cores at opposite ends of the range."""
MOST_NOISE = 1 / 3
"""The largest deviation of noise, for cores from -1 to 1."""
TERMS = 9
"""The products for a tile of 2 x 2 blocks, where plain filtering takes 16."""
_TAPS_IN_TERMS = np.kron(*[[[1, 0], [1, 1], [0, 1]]] * 2)
"""(terms, 2 x 2 taps): along each axis, the first tap, both taps' sum and the second tap."""


class QuantisedLayer(NamedTuple):
    """features = sums * scales + noise * biases, in the next layer's units or at last in the input's."""

    filters: Shorts
    """(terms, outputs / lanes, inputs / 2, lanes, 2), flat."""
    scales: Floats
    biases: Floats


def lanes_for(outputs: int) -> int:
    """Returns how many of a layer's outputs are summed at once.

    AVX-512 has the registers for 32, and needs that many sums under way to keep its multipliers busy.
    """
    return min(outputs, 32 if HAS_AVX512 else 16)


def to_layers(tensors: Mapping[str, Image]) -> tuple[QuantisedLayer, ...]:
    """Quantises a CoreNet's tensors, and chooses each feature's unit."""
    layers: list[QuantisedLayer] = []
    units = np.full(FILTER_SHAPES[0][1], INPUT_UNIT)
    for index in range(len(FILTER_SHAPES)):
        weights = tensors[f"filters.{index}"] * units[:, None, None]
        weights = weights.reshape(len(weights), -1)
        if index == 0:
            weights -= weights.mean(axis=1, keepdims=True)
        biases = tensors.get(f"biases.{index}", np.zeros(len(weights)))
        # A rectified input has half the power.
        deviations = np.linalg.norm(weights, axis=1) * (0.5**0.5 if index else 1)
        units = deviations + np.maximum(biases, 1e-12) * MOST_NOISE / LARGEST
        if index == len(FILTER_SHAPES) - 1:
            units = np.ones(len(weights))
        layers.append(quantise(weights, biases, units))
    return tuple(layers)


def quantise(weights: Image, biases: Image, units: Image) -> QuantisedLayer:
    """Turns a layer of 2 x 2 filters into integers, for inputs from 0 to `LARGEST`.

    Args:
        weights: (outputs, inputs x 2 x 2), already multiplied by the inputs' units.
        biases: (outputs,).
        units: (outputs,): what one count of each output stands for.
    """
    # However large the inputs, no result overflows 32 bits, and no term's weight 16.
    heaviest = np.abs(_in_terms(weights)).max(axis=(1, 2))
    steps = np.maximum(np.abs(weights).sum(axis=1) / 130_000, heaviest / 32_000) + 1e-30
    # Rounding the running total keeps a sum of zero exact, so an even field stays even.
    whole = np.diff(np.rint(np.cumsum(weights / steps[:, None], axis=1)), prepend=0)
    filters = _in_terms(whole).reshape(-1, lanes_for(len(weights)), weights.shape[1] // 8, 2, TERMS)
    return QuantisedLayer(
        aligned(filters.transpose(4, 0, 2, 1, 3), np.int16).ravel(),
        aligned(steps / units, np.float32),
        aligned(biases / units, np.float32),
    )


def _in_terms(weights: Image) -> Image:
    """Turns filters of (outputs, inputs x 2 x 2) into the weights of (outputs, inputs, terms)."""
    return np.asarray(weights.reshape(len(weights), -1, 4) @ _TAPS_IN_TERMS.T)
