"""Which cores lie near each other."""

import numpy as np
from scipy.spatial import cKDTree

from uncomb.models.arrays import Doubles, Floats, Indices
from uncomb.models.restoration.fusion.cells import sum_by
from uncomb.models.runtime.jit import kernel
from uncomb.models.runtime.simd import load_scalar

_AROUND = 6
_PATCH = 8
"""A patch's side, in pitches."""


class Neighbours:
    def __init__(self, centres: Doubles, pitch_px: float) -> None:
        self.cores = len(centres)
        self._nearest = cKDTree(centres).query(centres, _AROUND + 1)[1][:, 1:].astype(np.int32, order="C")
        squares = centres // (_PATCH * pitch_px) @ [1, 1j]
        _, patches, self.patch_sizes = np.unique(squares, return_inverse=True, return_counts=True)
        self._patches = patches.astype(np.int32)

    def mean_around(self, values: Floats) -> Floats:
        """For each core, of the six nearest."""
        return _mean_around(values, self._nearest)

    def by_patch(self, values: Floats) -> Floats:
        """The sum in each square patch of the field."""
        return sum_by(self._patches, values, len(self.patch_sizes))


@kernel
def _mean_around(values: Floats, nearest: Indices) -> Floats:
    means = np.empty_like(values)
    for core in range(len(values)):
        total = np.float32(0)
        for at in range(_AROUND):
            total += load_scalar(values, load_scalar(nearest, _AROUND * core + at))
        means[core] = total * np.float32(1 / _AROUND)
    return means
