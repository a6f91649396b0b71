"""Comparing cores with their neighbours, between which a scene and uneven light mostly cancel."""

import numpy as np
from scipy.spatial import cKDTree

from uncomb.models.arrays import Doubles, Floats, Image, Indices

_REACH = 1.38
"""In pitches: between the first ring of neighbours and the second."""
_CHANCE_DEVIATIONS = 4
"""Chance exceeds this once in 30,000 frames."""


def neighbour_pairs(centres: Doubles, pitch_px: float) -> Indices:
    """Returns the indices of adjacent cores as (pairs, 2), given `centres` as (cores, 2) in pixels."""
    return np.asarray(
        cKDTree(centres, balanced_tree=False).query_pairs(_REACH * pitch_px, output_type="ndarray")
    )


def contrast(pairs: Floats) -> Floats:
    """Returns the Michelson contrast, from -1 to 1, of each row of (pairs, 2) positive values."""
    return np.asarray((pairs[:, 0] - pairs[:, 1]) / (pairs[:, 0] + pairs[:, 1]))


def is_proven(evidence: Image, least: float) -> bool:
    """Returns whether the evidence sums to `least`, and to more than a scene's detail would by chance."""
    return bool(evidence.sum() > max(least, _CHANCE_DEVIATIONS * float(np.linalg.norm(evidence))))
