"""Rough guesses at how a frame's spots lie on a calibration's cores. None of them is proof."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import fft
from scipy.spatial import cKDTree

from uncomb.models.arrays import Doubles, Floats, Image
from uncomb.models.bundle.recognition.pattern import CorePattern, Points

_SOME_ORDER, _ONE_LATTICE = 0.3, 0.6
"""Orientational orders: above the first a packing has a direction, and above the second it is regular."""
_QUERIES = 200
"""A third of a clear frame's rings find their own core, and three that agree are enough."""
_VOTE_PITCHES = 4
"""One ring gives the angle to about a degree, which moves the far side of a bundle by half of this."""
_TRIED_VOTES = 12
_RASTER = 2.5
"""Points in a pitch, with which a correlation's peak lands well within the right core's cell."""
_RUNNER_UP = 0.75
"""Flaws that repeat, as in a bundle of equal blocks, give many peaks of a height and identify nothing."""
_REPEATED = 12
"""Deviations of the correlation, above which such peaks are no accident."""


@dataclass(frozen=True)
class PoseGuess:
    """The frame's point z lies at `factor` x z + `offset` in the calibration."""

    factor: complex
    offset: complex
    anchor: complex
    """The frame's point at which this is most nearly true."""


def propose(known: CorePattern, seen: CorePattern) -> Iterator[PoseGuess]:
    """Yields guesses at how the spots of `seen` lie on the cores of `known`, the likeliest first."""
    order = min(abs(known.order), abs(seen.order))
    if order > _SOME_ORDER:
        yield from _correlate_flaws(known, seen)
    if known.symmetry == 6 and order < _ONE_LATTICE:
        yield from _match_rings(known, seen)


def _match_rings(known: CorePattern, seen: CorePattern) -> Iterator[PoseGuess]:
    """Looks up the shapes of rings of neighbours, and lets the matches vote on a pose."""
    (cores, known_rings), (spots, rings) = known.rings, seen.rings
    # The rings that are brighter are better measured, and those that are less regular are rarer.
    shapes, _ = _describe(rings)
    irregular = np.linalg.norm(shapes - shapes.mean(axis=0), axis=1)
    merit = np.minimum(irregular, np.quantile(irregular, 0.7)) * np.sqrt(seen.light[spots])
    best = np.argsort(-merit)[: max(_QUERIES, len(spots) // 4)]
    chosen = np.random.default_rng(0).permutation(best)[:_QUERIES]
    # Any of a ring's six neighbours may be the one that came first in the flat.
    queries, sizes = _describe(np.concatenate([np.roll(rings[chosen], step, axis=1) for step in range(6)]))
    table, known_sizes = _describe(known_rings)
    matches = np.concatenate([(part @ table.T).argmax(axis=1) for part in np.array_split(queries, 24)])
    scale = np.abs(known.inner_links).mean() / np.abs(seen.inner_links).mean()
    turns = np.exp(1j * np.angle(known_sizes[matches] / sizes))
    anchors = np.tile(seen.points[spots[chosen]], 6)
    offsets = known.points[cores[matches]] - scale * turns * anchors
    middles = offsets + scale * turns * anchors.mean()
    rims = turns * scale * anchors.std()
    votes = np.c_[middles.real, middles.imag, rims.real, rims.imag] / known.pitch_px
    agreeing = cKDTree(votes).query_ball_point(votes, _VOTE_PITCHES, return_length=True)
    for index in np.argsort(-agreeing, kind="stable")[:_TRIED_VOTES]:
        yield PoseGuess(scale * turns[index], offsets[index], anchors[index])


def _describe(rings: Points) -> tuple[Floats, Points]:
    """Returns each ring's shape as a unit vector that ignores turn and scale, and those two as one number."""
    sizes = rings @ np.exp(-2j * np.pi * np.arange(6) / 6)
    shapes = (rings / sizes[:, None]).astype(np.complex64).view(np.float32)
    return shapes / np.linalg.norm(shapes, axis=1, keepdims=True), sizes


def _correlate_flaws(known: CorePattern, seen: CorePattern) -> Iterator[PoseGuess]:
    """A regular lattice fixes the pose but for its symmetries, and its flaws choose among those."""
    points, cores = seen.points[seen.surrounded], known.points[known.surrounded]
    middle, known_middle = points.mean(), cores.mean()
    factor = _basis(known) / _basis(seen)
    cell = known.pitch_px / _RASTER
    reach = max(np.abs(cores - known_middle).max(), np.abs(factor * (points - middle)).max())
    side = fft.next_fast_len(int(2 * reach / cell) + 8)
    frequencies = fft.fftfreq(side).astype(np.float32)
    # Smoothing makes a peak's height the same wherever it falls within a cell.
    smoothing = np.exp(-10 * (frequencies**2 + frequencies[:, None] ** 2))

    def spectrum(places: Points, flaws: Image) -> Image:
        raster = np.zeros((side, side), np.complex64)
        x, y = (np.rint(axis / cell).astype(int) % side for axis in (places.real, places.imag))
        raster[y, x] = flaws
        return np.asarray(fft.fft2(raster))

    factors = factor * np.exp(2j * np.pi * np.arange(known.symmetry) / known.symmetry)
    for known_flaws, flaws, turns in (
        (known.gains, seen.gains, np.ones(len(factors))),
        (known.strays, seen.strays, factors),
    ):
        target = smoothing * spectrum(cores - known_middle, known_flaws[known.surrounded])
        spectra = (
            spectrum(each * (points - middle), turn * flaws[seen.surrounded])
            for each, turn in zip(factors, turns, strict=True)
        )
        scores = np.stack([fft.ifft2(target * each.conj()).real for each in spectra])
        layer, shift, highest, runner_up = _peaks(scores)
        if runner_up < _RUNNER_UP * highest:
            offset = known_middle + cell * shift - factors[layer] * middle
            yield PoseGuess(factors[layer], offset, points[np.abs(points - middle).argmin()])
        elif runner_up > _REPEATED * scores.std():
            return


def _basis(pattern: CorePattern) -> complex:
    """Returns the mean step between neighbours along one of a regular lattice's axes."""
    sector, links = 2 * np.pi / pattern.symmetry, pattern.inner_links
    axes = np.rint((np.angle(links) - np.angle(pattern.order) / pattern.symmetry) / sector)
    return complex((links * np.exp(-1j * sector * axes)).mean())


def _peaks(scores: Doubles) -> tuple[int, complex, float, float]:
    """Returns the layer, shift and height of the top of (layers, side, side), and the next peak's height."""
    layer, y, x = (int(each) for each in np.unravel_index(scores.argmax(), scores.shape))
    highest, side, around = float(scores[layer, y, x]), scores.shape[1], np.arange(-2, 3)
    scores[layer][np.ix_((y + around) % side, (x + around) % side)] = 0
    shift = complex((x + side // 2) % side - side // 2, (y + side // 2) % side - side // 2)
    return layer, shift, highest, float(scores.max())
