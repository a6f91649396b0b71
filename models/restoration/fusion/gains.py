"""Errors in the cores' gains, learned from the motion: they stay with a core while the tissue passes."""

import numpy as np

from uncomb.models.arrays import Floats
from uncomb.models.registration.filters import quantile
from uncomb.models.restoration.fusion.neighbours import Neighbours

_MEMORY = 0.97
_LARGEST_SPREAD = 0.08
_LEAST_ROUGHNESS = 0.3


class Gains:
    """Tissue that sticks to the probe also stays with its cores, and must not be divided away.

    So only two kinds of error are believed. One is a lone core's. The other is faint, about as large all over
    the field and partly different from core to core, as from a flat that was taken in other light.
    """

    def __init__(self, neighbours: Neighbours) -> None:
        self._neighbours = neighbours
        self._sums = np.zeros((6, neighbours.cores), np.float32)
        self.corrections = np.ones(neighbours.cores, np.float32)
        """To multiply the cores' values by."""
        self.variance = 0.0
        """Of the errors that are all over the field."""

    def learn(self, values: Floats, expected: Floats, precision: Floats) -> None:
        """From uncorrected values, what other cores saw at the same places, and how sure that is."""
        residuals, trust = values - expected, precision * expected
        added = trust * np.stack([expected, residuals, residuals - self._neighbours.mean_around(residuals)])
        self._sums *= _MEMORY
        totals, pairs = self._sums[:3], self._sums[3:]
        # Products of one core's errors in different frames: noise averages out of them and a gain does not.
        pairs += added * totals
        totals += added
        self.variance = self._common_variance(pairs)
        weight, error, limit = totals[0], totals[1], 4 * self.variance**0.5
        common = np.clip(error * self.variance / (weight * self.variance + 1), -limit, limit)
        own, repeated = error / (weight + 1), pairs[1] / (pairs[0] + 1)
        steady = (repeated * weight > 25) & (repeated > 0.4 * own * own)
        lone = steady & (repeated > 2 * self._neighbours.mean_around(own * own))
        self.corrections = 1 / np.clip(1 + np.where(lone, own, common), 0.3, 3)

    def _common_variance(self, pairs: Floats) -> float:
        weights, whole, rough = (self._neighbours.by_patch(each) for each in pairs)
        seen = weights > 0
        if not seen.any():
            return 0.0
        low, high = (quantile(whole[seen] / weights[seen], share) for share in (0.25, 0.75))
        variance, roughness = 2 * max(low, 0.0), quantile(rough[seen] / weights[seen], 0.5)
        return variance if high < _LARGEST_SPREAD**2 and roughness > _LEAST_ROUGHNESS * variance else 0.0
