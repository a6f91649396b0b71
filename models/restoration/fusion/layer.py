"""What stays with the probe while the tissue passes: dirt, a film, and errors in the cores' gains."""

from typing import NamedTuple

import numpy as np

from uncomb.models.restoration.fusion.geometry import Geometry
from uncomb.models.restoration.fusion.operators import Removal
from uncomb.models.runtime.backend import TINY, Array, grey

_MEMORY = 0.93
"""How much of the evidence outlasts each move onto other tissue."""
_LEAST_TRANSMISSION = 0.3
"""A core that passes less has its loss counted as an offset, since dividing would only raise its noise."""
_SHARED_DOUBT = 0.1
"""The layer around a core counts beyond what noise would give it: about two errors of a wide mean."""
_DAMPING = 1.0001
_MARK = 0.2
"""A change of this share of the light is a mark. Real gains stray from their flat by a fifth of that."""


class LayerEvidence(NamedTuple):
    """What one frame tells of the layer."""

    errors: Array
    """(channels, cores): each value less the predicted tissue."""
    tissue: Array
    """(channels, cores): that prediction."""
    level: Array
    """(channels, 1): the frame's mean."""
    precision: Array
    """(cores,): the inverse of each error's variance."""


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
        self.offsets, self.gains, self._scales = zeros, zeros, zeros + 1
        self.marks = zeros[0]
        """1 for each core that the layer changes grossly and beyond doubt, and otherwise 0."""

    def removal(self, level: Array) -> Removal:
        """Returns what takes the layer out of a frame of this (channels, 1) mean."""
        return Removal(self.offsets * level, self._scales)

    def learn(self, evidence: LayerEvidence) -> None:
        """Fits the gains and offsets anew, with one more frame's evidence."""
        geometry, backend = self._geometry, self._geometry.backend
        self._sums = backend.each(_add_evidence, *evidence, *self._sums)
        repeats, pairs = totals = self._sums[5:].sum(axis=1)
        nearby = geometry.wide(geometry.total(totals))
        doubt = _SHARED_DOUBT * nearby[1:].clip(0, None) ** 0.5
        shared = geometry.at_cores((nearby[:1] - doubt) / (nearby[1:] + TINY))[0]
        fits = backend.each(_fit, *self._sums[:5], repeats, pairs, shared, self.gain_variance)
        self.gains, self.offsets, self._scales = fits[0], fits[1], 1 / (1 + fits[0])
        (self.marks,) = backend.each(_is_mark, grey(fits[2]), grey(self._sums[0]))


def _add_evidence(
    error: Array, tissue: Array, level: Array, precision: Array, *sums: Array
) -> tuple[Array, ...]:
    """Returns the seven sums of a core's regression, after one more frame."""
    levels, mixed, tissues, level_pulls, tissue_pulls, repeats, pairs = sums
    by_level, by_tissue = precision * level, precision * tissue
    pulls, trust = (by_level + by_tissue) * error, (by_level + by_tissue) * (level + tissue)
    return (
        _MEMORY * levels + by_level * level,
        _MEMORY * mixed + by_level * tissue,
        _MEMORY * tissues + by_tissue * tissue,
        _MEMORY * level_pulls + by_level * error,
        _MEMORY * tissue_pulls + by_tissue * error,
        # Products of one core's errors in different frames measure the layer's power with no bias from noise.
        _MEMORY * (repeats + pulls * (level_pulls + tissue_pulls)),
        _MEMORY * (pairs + trust * (levels + 2 * mixed + tissues)),
    )


def _fit(*terms: Array) -> tuple[Array, Array, Array]:
    """Returns a core's gain and offset, and how much they change its light, times the evidence for that."""
    levels, mixed, tissues, level_pulls, tissue_pulls, repeats, pairs, shared, gain_variance = terms
    pairs = pairs.clip(TINY, None)
    own = (repeats - 4 * pairs**0.5) / pairs
    variance = 2 * own.clip(shared, None).clip(1e-8, 1)
    # Over even tissue the two numbers cannot be told apart, and rounding must not decide between them.
    held = _DAMPING * levels + 1 / variance
    tissues = _DAMPING * tissues + 1 / (variance + gain_variance)
    gain = (held * tissue_pulls - mixed * level_pulls) / (held * tissues - mixed * mixed + TINY)
    gain = gain.clip(_LEAST_TRANSMISSION - 1, 1 / _LEAST_TRANSMISSION)
    offset = (level_pulls - mixed * gain) / held
    return gain, offset, offset * levels + gain * mixed


def _is_mark(weighted_change: Array, levels: Array) -> tuple[Array]:
    change = weighted_change / (levels + TINY)
    return (1.0 * ((abs(change) > _MARK) & (change * change * levels > 25)),)
