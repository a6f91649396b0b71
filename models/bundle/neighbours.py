"""Comparing cores with their neighbours, between which a scene and uneven light mostly cancel."""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.spatial import cKDTree

from uncomb.models.arrays import Doubles, Floats, Image, Indices

_REACH, _SQUARE_REACH = 1.38, 1.2
"""In pitches: between the first ring of neighbours and the second, in a hexagonal and a square packing."""
_SQUARE_ORDER = 0.4
"""The fourfold order of the links above which a packing is square. A hexagonal one has none."""
_JUDGED_LINKS = 2000
_CHANCE_DEVIATIONS = 4
"""Chance exceeds this once in 30,000 frames."""


def neighbour_pairs(centres: Doubles, pitch_px: float) -> Indices:
    """Returns the indices of adjacent cores as (pairs, 2), given `centres` as (cores, 2) in pixels."""
    pairs = cKDTree(centres, balanced_tree=False).query_pairs(_REACH * pitch_px, output_type="ndarray")
    if packing_symmetry(centres, pairs) == 4:
        pairs = pairs[np.abs(links_between(centres, pairs)) < _SQUARE_REACH * pitch_px]
    return np.asarray(pairs)


def neighbour_means(pairs: Indices, cores: int) -> sparse.csr_array:
    """Returns the (cores, cores) matrix that gives each core the mean value of its neighbours."""
    rows, columns = pairs.ravel(), pairs[:, ::-1].ravel()
    weights = (1 / np.bincount(rows)[rows]).astype(np.float32)
    return sparse.csr_array((weights, (rows, columns)), shape=(cores, cores))


def links_between(centres: Doubles, pairs: Indices) -> NDArray[np.complex128]:
    """Returns the step from each pair's first core to its second, as x + iy."""
    points = centres[:, 0] + 1j * centres[:, 1]
    return np.asarray(points[pairs[:, 1]] - points[pairs[:, 0]])


def packing_symmetry(centres: Doubles, pairs: Indices) -> int:
    """Returns 4 if the pairs of neighbours form a square lattice, and otherwise 6."""
    links = links_between(centres, pairs[:: len(pairs) // _JUDGED_LINKS + 1])
    # The longer links may be a square's diagonals, which would cancel its sides.
    sides = links[np.abs(links) <= np.median(np.abs(links))] if len(links) else links
    order = {fold: abs(np.exp(1j * fold * np.angle(sides)).sum()) for fold in (4, 6)}
    return 4 if order[4] > max(_SQUARE_ORDER * len(sides), order[6]) else 6


def contrast(pairs: Floats) -> Floats:
    """Returns the Michelson contrast, from -1 to 1, of each row of (pairs, 2) positive values."""
    return np.asarray((pairs[:, 0] - pairs[:, 1]) / (pairs[:, 0] + pairs[:, 1]))


def is_proven(evidence: Image, least: float) -> bool:
    """Returns whether the evidence sums to `least`, and to more than a scene's detail would by chance."""
    return bool(evidence.sum() > max(least, _CHANCE_DEVIATIONS * float(np.linalg.norm(evidence))))
