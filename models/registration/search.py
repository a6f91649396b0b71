"""Guesses at a registration from nothing, by matching keypoints.

On a bar target most matches are wrong, and a ratio test would discard the right ones too. So every match is
kept and proposes a whole similarity, and those that many others agree with are returned for checking.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from uncomb.models.arrays import Doubles, Floats, Image, Mask
from uncomb.models.registration.filters import blur, enlargement, erode, shrink, shrink_mask
from uncomb.models.registration.geometry import square, transform

_NEIGHBOURS = 3
_MOST_MATCHES = 1200  # Voting takes time and memory by its square.
_GUESSES = 6
_FEWEST_VOTES = 3  # Any two points fit a similarity.
# SIFT's sizes and angles are rough, so matches agree within these shares of the factor and the distance.
_FACTOR_TOLERANCE, _DISTANCE_TOLERANCE, _INLIER_FACTOR_TOLERANCE = 0.25, 0.15, 0.4


@dataclass(frozen=True)
class Keypoints:
    """SIFT keypoints as complex numbers, so that a similarity is a product and a sum."""

    places: Image
    frames: Image
    """Each keypoint's size and direction."""
    descriptors: Floats
    step: int


@dataclass(frozen=True)
class Guess:
    matrix: Doubles
    """The 3 x 3 matrix from the source's pixels to the target's."""
    votes: int


def find_keypoints(image: Floats, mask: Mask | None, step: int, most: int) -> Keypoints:
    small = shrink(image, step)
    inside = np.ones(small.shape, np.bool_) if mask is None else erode(shrink_mask(mask, step), 2)
    # Taking out the local mean hides the rim and uneven light.
    coarse = 4
    background = blur(shrink(small, coarse), 6, shrink_mask(inside, coarse))
    detail = (small - cv2.resize(background, small.shape[::-1])) * inside
    spread = float(np.percentile(np.abs(detail[::2, ::2]), 99.7)) or 1.0
    picture = np.clip(128 + 127 / spread * detail, 0, 255).astype(np.uint8)
    sift = cv2.SIFT.create(most, 3, 0.02, 12, 1.6, True)
    points, descriptors = sift.detectAndCompute(picture, erode(inside, 2).view(np.uint8))
    places = transform(enlargement(step), np.array([point.pt for point in points]).reshape(-1, 2))
    frames = np.array([step * point.size * np.exp(1j * np.radians(point.angle)) for point in points])
    return Keypoints(places @ [1, 1j], frames, np.asarray(descriptors, np.float32), step)


def mirror_keypoints(points: Keypoints) -> Keypoints:
    """Returns the keypoints of the picture with y negated. A descriptor flips about its own axis."""
    cells = points.descriptors.reshape(-1, 4, 4, 8)[:, ::-1][..., -np.arange(8)]
    descriptors = np.ascontiguousarray(cells).reshape(-1, 128)
    return Keypoints(points.places.conj(), points.frames.conj(), descriptors, points.step)


def guess_similarities(source: Keypoints, target: Keypoints, scales: tuple[float, float]) -> list[Guess]:
    """Returns similarities, mirrored or not, within the range of `scales`, the best supported first."""
    if min(len(source.places), len(target.places)) < _NEIGHBOURS:
        return []
    flip = np.diag([1.0, -1, 1])
    mirrored = [
        Guess(each.matrix @ flip, each.votes) for each in _vote(mirror_keypoints(source), target, scales)
    ]
    return sorted(_vote(source, target, scales) + mirrored, key=lambda guess: -guess.votes)


def _vote(source: Keypoints, target: Keypoints, scales: tuple[float, float]) -> list[Guess]:
    # Descriptors have one length, so the largest product is the nearest.
    similarity = target.descriptors @ source.descriptors.T
    nearest = np.argpartition(similarity, -_NEIGHBOURS, axis=1)[:, -_NEIGHBOURS:].ravel()
    own = np.arange(len(target.places)).repeat(_NEIGHBOURS)
    ratios = target.frames[own] / source.frames[nearest]
    allowed = np.flatnonzero((abs(ratios) > scales[0] / 1.2) & (abs(ratios) < scales[1] * 1.2))
    kept = allowed[np.argsort(-similarity[own, nearest][allowed])[:_MOST_MATCHES]]
    starts, ends, factors = (
        values.astype(np.complex64)
        for values in (source.places[nearest[kept]], target.places[own[kept]], ratios[kept])
    )
    spans = (starts - starts[:, None]) * factors[:, None]
    lengths = abs(spans)
    agree = (
        (abs(factors - factors[:, None]) < _FACTOR_TOLERANCE * abs(factors))
        & (abs(ends - ends[:, None] - spans) < _DISTANCE_TOLERANCE * lengths + 2 * target.step)
        & (lengths > 2 * target.step)
    )
    guesses: list[Guess] = []
    for _ in range(2 * _GUESSES if len(kept) else 0):
        votes = agree.sum(axis=1)
        seed = int(votes.argmax())
        if votes[seed] < _FEWEST_VOTES - 1 or len(guesses) == _GUESSES:
            break
        members = np.append(np.flatnonzero(agree[seed]), seed)
        froms, tos = (places[members].view(np.float32).reshape(-1, 2) for places in (starts, ends))
        matrix, _ = cv2.estimateAffinePartial2D(froms, tos, ransacReprojThreshold=1.5 * target.step)
        spent = np.arange(len(kept)) == seed
        if matrix is not None:
            factor, shift = complex(*matrix[:, 0]), complex(*matrix[:, 2])
            fits = (np.abs(starts * factor + shift - ends) < 2.5 * target.step) & (
                np.abs(factors - factor) < _INLIER_FACTOR_TOLERANCE * abs(factor)
            )
            spent |= fits
            # One corner can hold several keypoints, which are one vote.
            count = len(np.unique(np.round(ends[fits] / (2 * target.step))))
            if count >= _FEWEST_VOTES:
                guesses.append(Guess(square(np.asarray(matrix, np.float64)), count))
        agree[spent] = False
        agree[:, spent] = False
    return guesses
