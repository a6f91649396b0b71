"""Averages over neighbouring cores, which need no picture."""

import numpy as np
from scipy import sparse

from uncomb.models.arrays import Doubles, Floats, Image
from uncomb.models.bundle.neighbours import links_between, neighbour_means, neighbour_pairs, packing_symmetry


class CoreGraph:
    """Links each core to those beside it."""

    def __init__(self, centres: Doubles, pitch_px: float) -> None:
        self.count = len(centres)
        self.pairs = neighbour_pairs(centres, pitch_px)
        self.links = links_between(centres, self.pairs) / pitch_px
        """(pairs,): the step from each pair's first core to its second, as x + iy in pitches."""
        self.symmetry = packing_symmetry(centres, self.pairs)
        self.degrees = np.bincount(self.pairs.ravel(), minlength=self.count)
        everyone = np.arange(self.count)
        rows, columns = np.r_[self.pairs.ravel(), everyone], np.r_[self.pairs[:, ::-1].ravel(), everyone]
        shares = (1 / (self.degrees[rows] + 1)).astype(np.float32)
        self._mean = sparse.csr_array((shares, (rows, columns)), shape=(self.count, self.count))

    def sum_of_links(self, values: Image) -> Doubles:
        """Returns for each core the sum of `values`, which are (pairs,), over its own links."""
        return np.asarray(np.bincount(self.pairs.ravel(), np.repeat(values, 2), self.count), np.float64)

    def smooth(self, values: Image, steps: int = 1) -> Floats:
        """Averages each core with its neighbours `steps` times: a sigma of 0.65 sqrt(steps) pitches."""
        smoothed = np.asarray(values, np.float32)
        for _ in range(steps):
            smoothed = self._mean @ smoothed
        return smoothed

    def mean_around(self, values: Image) -> Floats:
        """Returns the mean of each core's neighbours, given (cores,) or (cores, channels) values."""
        return np.asarray(neighbour_means(self.pairs, self.count) @ values, np.float32)
