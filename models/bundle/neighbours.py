"""Comparing cores with their neighbours, between which a scene and uneven light mostly cancel."""

import numpy as np
from scipy.spatial import cKDTree

from uncomb.models.arrays import Doubles, Floats, Image, Indices

_REACH = 1.38
"""In pitches: between the first ring of neighbours and the second."""


def neighbour_pairs(centres: Doubles, pitch_px: float) -> Indices:
    """(pairs, 2)"""
    return np.asarray(
        cKDTree(centres, balanced_tree=False).query_pairs(_REACH * pitch_px, output_type="ndarray")
    )


def contrast(pairs: Floats) -> Floats:
    """Of values (pairs, 2): from -1 to 1."""
    return np.asarray((pairs[:, 0] - pairs[:, 1]) / (pairs[:, 0] + pairs[:, 1]))


def is_proven(evidence: Image, least: float) -> bool:
    """Whether it adds up to `least`, and to more than a scene's own detail would by chance."""
    return bool(evidence.sum() > max(least, 4 * float(np.linalg.norm(evidence))))
