"""What stays with the probe while the tissue passes: dirt, a film, and errors in the cores' gains."""

import numpy as np

from uncomb.models.restoration.fusion.geometry import Geometry
from uncomb.models.restoration.fusion.operators import Removal
from uncomb.models.runtime.backend import TINY, Array, grey

_MEMORY = 0.93
"""How much of the evidence outlasts each move onto other tissue."""
_LEAST_TRANSMISSION = 0.3
"""A core that passes less has its loss counted as an offset, since dividing would only raise its noise."""
_DAMPING = 1.0001
_MARK = 0.2
"""A change of this share of the light is a mark. Real gains stray from their flat by a fifth of that."""


class FixedLayer:
    """Each core reads (1 + gain) * tissue + offset * level, where the level is the frame's mean.

    Both numbers are regressed on the tissue that other cores saw at the same places. They shrink to nothing
    unless a core's errors repeat from frame to frame, which neither noise nor a passing cell does.
    """

    def __init__(self, geometry: Geometry, channels: int, gain_variance: float) -> None:
        """`gain_variance` is the error that the calibration is known to leave in each gain."""
        self._geometry, self.gain_variance = geometry, gain_variance
        zeros = geometry.backend.array(np.zeros((channels, geometry.bundle.cores)))
        self._sums = geometry.backend.xp.stack([zeros] * 7)
        self.offsets, self.gains = zeros, zeros
        self.marks = zeros[0]
        """1 for each core that the layer changes grossly and beyond doubt, and otherwise 0."""

    def removal(self, level: Array) -> Removal:
        """Returns what takes the layer out of a frame of this (channels, 1) mean."""
        return Removal(self.offsets * level, 1 / (1 + self.gains))

    def learn(self, errors: Array, tissue: Array, level: Array, precision: Array) -> None:
        """Takes each core's value less the predicted `tissue`, and the inverse of that error's variance."""
        geometry, xp = self._geometry, self._geometry.backend.xp
        by_level, by_tissue = precision * level, precision * tissue
        pulls, trust = (by_level + by_tissue) * errors, (by_level + by_tissue) * (level + tissue)
        self._sums *= _MEMORY
        levels, mixed, tissues, level_pulls, tissue_pulls, repeats, pairs = self._sums
        # Products of one core's errors in different frames measure the layer's power with no bias from noise.
        repeats += pulls * (level_pulls + tissue_pulls)
        pairs += trust * (levels + 2 * mixed + tissues)
        levels += by_level * level
        mixed += by_level * tissue
        tissues += by_tissue * tissue
        level_pulls += by_level * errors
        tissue_pulls += by_tissue * errors

        repeats, pairs = repeats.sum(axis=0), pairs.sum(axis=0).clip(TINY, None)
        nearby = geometry.wide(geometry.total(xp.stack([repeats, pairs])))
        shared = geometry.at_cores(nearby[:1] / (nearby[1:] + TINY))[0]
        own = (repeats - 4 * xp.sqrt(pairs)) / pairs
        variance = 2 * xp.maximum(own, shared).clip(1e-8, 1)
        levels_seen = levels
        # Over even tissue the two numbers cannot be told apart, and rounding must not decide between them.
        levels = _DAMPING * levels + 1 / variance
        tissues = _DAMPING * tissues + 1 / (variance + self.gain_variance)
        gains = (levels * tissue_pulls - mixed * level_pulls) / (levels * tissues - mixed * mixed + TINY)
        self.gains = gains.clip(_LEAST_TRANSMISSION - 1, 1 / _LEAST_TRANSMISSION)
        self.offsets = (level_pulls - mixed * self.gains) / levels
        change = grey(self.offsets * levels_seen + self.gains * mixed) / (grey(levels_seen) + TINY)
        is_mark = (abs(change) > _MARK) & (change * change * grey(levels_seen) > 25)
        self.marks = is_mark * xp.ones_like(change)
