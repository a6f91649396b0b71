"""Errors in the cores' gains, learned from the motion: they stay with a core while the tissue passes."""

import numpy as np
from scipy import sparse

from uncomb.models.arrays import Floats, Indices

_MEMORY = 0.97


class Gains:
    """Tissue that sticks to the probe also stays with its cores, and must not be divided away.

    So only two kinds of error are believed: one that is as large all over the field, as from a flat taken
    in other light, and a lone core's.
    """

    def __init__(self, patches: Indices, neighbours: sparse.csr_array) -> None:
        self._patches, self._neighbours = patches, neighbours
        self._sums = np.zeros((4, len(patches)), np.float32)
        self.corrections = np.ones(len(patches), np.float32)
        """To multiply the cores' values by."""
        self.variance = 0.0
        """Of the errors that are all over the field."""

    def learn(self, values: Floats, expected: Floats, precision: Floats) -> None:
        """From uncorrected values, what other cores saw at the same places, and how sure that is."""
        weights = precision * expected * expected
        errors = precision * expected * (values - expected)
        error, weight, error_pairs, weight_pairs = self._sums
        self._sums *= _MEMORY
        # Products of one core's errors in different frames: noise averages out of them and a gain does not.
        error_pairs += errors * error
        weight_pairs += weights * weight
        error += errors
        weight += weights
        patch_errors, patch_weights = (
            np.bincount(self._patches, each) for each in (error_pairs, weight_pairs)
        )
        seen = patch_weights > 0
        if not seen.any():
            return
        self.variance = 2 * max(float(np.quantile(patch_errors[seen] / patch_weights[seen], 0.25)), 0)
        limit = 4 * self.variance**0.5
        common = np.clip(error * self.variance / (weight * self.variance + 1), -limit, limit)
        own = error / (weight + 1)
        repeated = error_pairs / (weight_pairs + 1)
        steady = (repeated * weight > 25) & (repeated > 0.4 * own * own)
        lone = steady & (repeated > 2 * (self._neighbours @ (own * own)))
        self.corrections = 1 / np.clip(1 + np.where(lone, own, common), 0.3, 3)
