"""Making a guessed pose exact, and testing whether the two patterns are really one probe's.

Cores that coincide prove nothing, since any two regular lattices do. The test is on their flaws: how far
each core strays from the middle of its neighbours, and how much brighter it is. Each pattern's flaws are
measured without the other, so for two probes, or for one at a wrong symmetry, their products are as often
negative as positive. Summed over tiles that share few neighbours, and divided by the root of the sum of their
squares, they then exceed t with a chance below exp(-t^2 / 2), whatever the scene (Hoeffding's bound).
"""

from dataclasses import dataclass

import numpy as np

from uncomb.models.arrays import Doubles, Image
from uncomb.models.bundle.recognition.pattern import CorePattern, Points
from uncomb.models.bundle.recognition.proposals import PoseGuess

PROVEN = 7.5
"""Chance exceeds this once in 10^12 poses, and a bundle of 100,000 cores has under 10^6 of them."""

_TILE_PITCHES = 2
_NEAR, _PAIRED = 0.25, 0.45
"""In pitches: a spot on its core, as a quarter are by chance, and the limit of that core's own cell."""
_LEAST_NEAR = 0.55
_GROWTH = (20, 80, 400, 2500)
"""The spots around the anchor that each round fits. The last round's error is small at the next one's rim."""
_FITTED, _TESTED = 2500, 6000
_LEAST_SHOWN = 0.35
"""Of the flat's flaws. Noise in the flat and blur in the frame lower it from 1; other cores give 0."""
_REGULAR_ORDER = 0.3
_CLEAR_GAINS, _LEAST_GAIN_NOISE = 3, 0.01
"""Gains this many times their noise belong to the probe, so a frame of it must show them."""


@dataclass(frozen=True)
class Agreement:
    """How one kind of flaw compares between two patterns."""

    score: float
    """The self-normalised sum, which `PROVEN` applies to."""
    shown: float
    """The slope of the frame's flaws against the flat's."""
    error: float
    """The standard error of that slope."""

    @property
    def proven(self) -> bool:
        return self.score > PROVEN and self.shown > _LEAST_SHOWN

    @property
    def refuted(self) -> bool:
        return self.shown + 3 * self.error < _LEAST_SHOWN


def refine(known: CorePattern, seen: CorePattern, guess: PoseGuess) -> PoseGuess | None:
    """Fits ever more spots around the anchor. Returns None as soon as too few of them fall on cores."""
    points = seen.points[seen.surrounded]
    points = points[np.argsort(np.abs(points - guess.anchor))]
    factor, offset = guess.factor, guess.offset
    for index, count in enumerate((*_GROWTH, len(points), len(points))):
        fitted = points[: count : -(-min(count, len(points)) // _FITTED)]
        distances, cores = known.nearest(factor * fitted + offset)
        paired = distances < _PAIRED
        # Spots with no core within a pitch lie where the flat was cropped.
        too_few = index and (distances < _NEAR).sum() < _LEAST_NEAR * np.isfinite(distances).sum()
        if too_few or paired.sum() < _GROWTH[0] // 4:
            return None
        weights = 1 / (1 + (distances[paired] / _NEAR) ** 4)
        factor, offset = _similarity(fitted[paired], known.points[cores[paired]], weights)
    return PoseGuess(factor, offset, guess.anchor)


def compare(known: CorePattern, seen: CorePattern, fit: PoseGuess) -> tuple[Agreement, Agreement]:
    """Returns how the strays and the gains agree, where the fit lays surrounded spots on such cores."""
    spots = np.flatnonzero(seen.surrounded)
    spots = spots[:: -(-len(spots) // _TESTED)]
    distances, cores = known.nearest(fit.factor * seen.points[spots] + fit.offset)
    spots, cores = spots[distances < _PAIRED], cores[distances < _PAIRED]
    spots, cores = spots[known.surrounded[cores]], cores[known.surrounded[cores]]
    corners = known.centres[cores] // (_TILE_PITCHES * known.pitch_px)
    tiles = np.unique(corners @ [1, 1j], return_inverse=True)[1]
    return (
        _agreement(known.strays[cores], fit.factor * seen.strays[spots], tiles),
        _agreement(known.gains[cores], seen.gains[spots], tiles),
    )


def is_same_probe(known: CorePattern, seen: CorePattern, fit: PoseGuess) -> bool:
    """Returns whether the flaws prove that `seen` shows the cores of `known`, as the fit lays them."""
    strays, gains = compare(known, seen, fit)
    if abs(known.order) < _REGULAR_ORDER:
        # Gains may change with the coupling, but no two irregular packings are alike.
        return strays.proven
    # The pixel grid misplaces the spots of two equal lattices alike, so gains have the last word.
    noise = max(known.gain_noise, _LEAST_GAIN_NOISE)
    has_gains = known.gains[known.surrounded].std() > _CLEAR_GAINS * noise
    return gains.proven or (strays.proven and not (has_gains and gains.refuted))


def _agreement(known: Image, seen: Image, tiles: Image) -> Agreement:
    if not (known.any() and seen.any()):
        return Agreement(0, 0, np.inf)
    sums, whole = np.bincount(tiles, (known.conj() * seen).real), float(np.vdot(known, known).real)
    # Limiting each pattern's flaws keeps a few large ones from setting the spread.
    known, seen = (each / np.hypot(np.abs(each), np.abs(each).mean() / 2) for each in (known, seen))
    limited = np.bincount(tiles, (known.conj() * seen).real)
    score = float(limited.sum() / (np.linalg.norm(limited) + 1e-30))
    return Agreement(score, float(sums.sum()) / whole, float(np.linalg.norm(sums)) / whole)


def _similarity(sources: Points, targets: Points, weights: Doubles) -> tuple[complex, complex]:
    source, target = np.average(sources, weights=weights), np.average(targets, weights=weights)
    weighted = weights * (sources - source)
    factor = np.vdot(weighted, targets - target) / np.vdot(weighted, sources - source)
    return complex(factor), complex(target - factor * source)
