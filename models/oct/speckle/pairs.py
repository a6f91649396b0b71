"""Training examples from real volumes: a B-scan, with its aligned neighbours as the target.

Neighbours show the same tissue under other speckle, so the best prediction of them is the clean scan
(Noise2Noise, Lehtinen et al. 2018). Pixels count only where the neighbours agree with the scan.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from uncomb.models.arrays import Floats
from uncomb.models.oct.methods import DEFAULT_NEIGHBOURS
from uncomb.models.oct.neighbours import DenoisedScan, match_neighbour
from uncomb.models.oct.speckle.task import CROP_SHAPE, Example
from uncomb.models.oct.volume import choose_neighbours

NeighbourPair = NDArray[np.float16]
"""(3, height, width): a scan in 0..1, the mean of its aligned neighbours, and how far they agree with it."""

_MOST_SHARED_SPECKLE = 0.25
"""Scans whose speckle correlates more are repeats of one place, and would teach the network to keep it."""


def neighbour_pairs(scans: Sequence[Floats], denoise: Callable[[Floats], Floats]) -> list[NeighbourPair]:
    """Returns a pair for each of consecutive grey `scans` in 0..1 that has a neighbour to learn from."""
    denoised = [DenoisedScan.of(scan, denoise(scan)) for scan in scans]
    pairs = []
    for index, others in enumerate(choose_neighbours([0] * len(scans), DEFAULT_NEIGHBOURS)):
        scan = scans[index]
        total, weight = np.zeros_like(scan), np.zeros_like(scan)
        for other in others:
            if match := match_neighbour(denoised[index], denoised[other]):
                speckle = scan - denoised[index].image
                theirs = match.aligned(scans[other]) - match.aligned(denoised[other].image)
                if np.corrcoef(speckle.ravel(), theirs.ravel())[0, 1] < _MOST_SHARED_SPECKLE:
                    total += match.weights * match.aligned(scans[other])
                    weight += match.weights
        if weight.any():
            pair = np.stack([scan, total / np.maximum(weight, 1e-6), weight / DEFAULT_NEIGHBOURS])
            lacking = [(0, max(0, least - side)) for least, side in zip(CROP_SHAPE, scan.shape, strict=True)]
            pairs.append(np.pad(pair, [(0, 0), *lacking], "reflect").astype(np.float16))
    return pairs


@dataclass(frozen=True, eq=False)
class NeighbourExamples:
    """Draws crops of `pairs`, mirrored at random."""

    pairs: Sequence[NeighbourPair]

    def __call__(self, rng: np.random.Generator) -> Example:
        pair = self.pairs[int(rng.integers(len(self.pairs)))]
        height, width = CROP_SHAPE
        corners = rng.integers(np.subtract(pair.shape[1:], CROP_SHAPE) + 1, size=(2, 2))
        crops = [pair[:, top : top + height, left : left + width].astype(np.float32) for top, left in corners]
        # The brighter of two crops more often holds the retina.
        return max(crops, key=lambda crop: float(crop[0].mean()))[..., :: rng.choice((-1, 1))]
