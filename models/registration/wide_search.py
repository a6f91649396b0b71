"""The last resort for two pictures whose flow was not found: a search over shears, stretches and turns.

A scanning or rolling-shutter camera shears and stretches the tissue along its columns whenever the probe
changes speed. Tissue that also moves in depth correlates only weakly, so a match is judged by how far it
stands above chance, and not by its correlation.
"""

import math
from contextlib import suppress
from itertools import product

import cv2
import numpy as np
from scipy import fft

from uncomb.models.arrays import Doubles, Floats, Mask
from uncomb.models.registration.ambiguity import is_periodic
from uncomb.models.registration.filters import blur, enlargement, shrink, shrink_mask
from uncomb.models.registration.rigid import Pose
from uncomb.models.runtime.backend import TINY

_SHEARS, _STRETCHES = (-0.4, -0.2, 0, 0.2, 0.4), (0.71, 0.84, 1, 1.19, 1.41)
_TURNS_DEG = (-20, -10, 10, 20)
_LONGEST_SIDE = 110
"""A larger thumbnail is shrunk, since the shapes above are too far apart for finer detail."""
_SEARCH_BAND, _COARSE_BAND, _FINE_BAND = (0.5, 2.5), (1.0, 5.0), (0.5, 2.0)
"""The sigmas of band-pass filters. The search works at half the size of the other two."""
_POWER_SIGMA = 4.0
_CANDIDATES = 3
_FIT_STEPS = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 8, 1e-3)
_LEAST_OVERLAP = 0.35
_LEAST_SIGNIFICANCE = 8.0
"""In deviations of chance. Unrelated fields reach 7, or near 8 if sparse, and jumps over colon 8.5 to 12."""
_LEAST_MOVE = 2.0
"""In pixels. What matches with less motion may be a pattern that is fixed to the probe."""


class WideSearch:
    """Compares thumbnails of one size, on the CPU. It takes several times as long as `ThumbnailMatcher`."""

    def __init__(self, mask: Mask) -> None:
        """`mask` marks the thumbnail's pixels that lie inside the bundle."""
        left, top, width, height = cv2.boundingRect(mask.astype(np.uint8))
        self._box = np.s_[top : top + max(height, 4), left : left + max(width, 4)]
        self._step = max(1, math.ceil(max(width, height) / _LONGEST_SIDE))
        self._to_thumbnail = Pose(self._step, complex(left, top) + (self._step - 1) / 2 * (1 + 1j))
        self._inside = shrink_mask(mask[self._box], self._step)
        self._halved = halved = shrink_mask(self._inside, 2)
        shapes = [np.array([[1, shear], [0, stretch]]) for shear, stretch in product(_SHEARS, _STRETCHES)]
        shapes += [Pose(np.exp(1j * np.radians(turn))).matrix[:, :2] for turn in _TURNS_DEG]
        middle = (np.array(halved.shape[::-1]) - 1) / 2
        self._shapes = [np.c_[shape, middle - shape @ middle] for shape in shapes]
        self._padded = tuple(fft.next_fast_len(int(1.5 * side), real=True) for side in halved.shape)
        field = halved.astype(np.float32)
        overlaps = self._correlate(field, field) / (field.sum() + 1)
        self._fairness = (overlaps > _LEAST_OVERLAP) / np.sqrt(overlaps.clip(_LEAST_OVERLAP))

    def match(self, new: Floats, old: Floats) -> tuple[Pose, float] | None:
        """Returns the nearest rigid step from `new` to `old` and their correlation, or None if unrelated."""
        pair = [shrink(each[self._box], self._step) for each in (new, old)]
        if not self._halved.any() or any(_is_even(each[self._inside]) for each in pair):
            return None
        halves = [_band(shrink(each, 2), self._halved, _SEARCH_BAND) for each in pair]
        scores = self._correlate(*halves) * self._fairness
        coarse, fine = (
            [_band(each, self._inside, band) for each in pair] for band in (_COARSE_BAND, _FINE_BAND)
        )
        for shape in np.argsort(-scores.max(axis=(1, 2)))[:_CANDIDATES]:
            matrix = self._start(self._shapes[shape], scores[shape])
            # The fit raises when the pictures drift apart, which unrelated ones may.
            with suppress(cv2.error):
                for first, second in (coarse, fine):
                    _, matrix = cv2.findTransformECC(
                        first, second, matrix, cv2.MOTION_AFFINE, _FIT_STEPS, self._inside.view(np.uint8), 1
                    )
                if found := self._judge(fine[0], fine[1], matrix):
                    return None if is_periodic(pair[0], self._inside) else found
        return None

    def _correlate(self, new: Floats, old: Floats) -> Floats:
        """Returns (shapes, rows, columns): the sums of products at every shift, for each shape of `new`."""
        warped = np.stack([cv2.warpAffine(new, shape, new.shape[::-1]) for shape in self._shapes])
        spectra = fft.rfft2(old, self._padded) * fft.rfft2(warped, self._padded).conj()
        return np.asarray(fft.irfft2(spectra, self._padded))

    def _start(self, shape: Doubles, scores: Floats) -> cv2.typing.MatLike:
        """Returns the 2 x 3 matrix of a shape at its best shift, at the size of the fit."""
        sides, matrix = np.array(self._padded), np.vstack([shape, [0, 0, 1]])
        peak = np.array(np.unravel_index(scores.argmax(), scores.shape))
        matrix[:2, 2] += ((peak + sides // 2) % sides - sides // 2)[::-1]
        return np.asarray((enlargement(2) @ matrix @ np.linalg.inv(enlargement(2)))[:2], np.float32)

    def _judge(self, new: Floats, old: Floats, matrix: cv2.typing.MatLike) -> tuple[Pose, float] | None:
        """Returns what `match` does, for one 2 x 3 matrix from the pixels of `new` to those of `old`."""
        seen, covered = (
            cv2.warpAffine(each, matrix, new.shape[::-1], flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)
            for each in (old, self._inside.astype(np.float32))
        )
        shared = self._inside & (covered > 0.99)
        if shared.sum() < _LEAST_OVERLAP * self._inside.sum():
            return None
        correlation, significance = _above_chance(new * shared, np.asarray(seen * shared, np.float32))
        y, x = np.nonzero(shared)
        here, there = x + 1j * y, np.array([1, 1j]) @ matrix @ np.stack([x, y, np.ones_like(x)])
        if significance < _LEAST_SIGNIFICANCE or np.abs(there - here).mean() < _LEAST_MOVE:
            return None
        turn = np.exp(1j * np.angle((there * (here - here.mean()).conj()).sum()))
        step = Pose(complex(turn), complex(there.mean() - turn * here.mean()))
        return self._to_thumbnail @ step @ self._to_thumbnail.inverse, correlation


def _is_even(values: Floats) -> bool:
    """Returns whether values differ by no more than their rounding, which would match itself."""
    return bool(values.std() <= 1e-5 * abs(values.mean()))


def _band(picture: Floats, inside: Mask, sigmas: tuple[float, float]) -> Floats:
    """Returns one scale of detail at an even contrast, so that one bright object cannot make a match."""
    detail = (blur(picture, sigmas[0], inside) - blur(picture, sigmas[1], inside)) * inside
    power = blur(detail * detail, 2 * sigmas[1], inside)
    return np.asarray(detail / np.sqrt(power + 0.1 * power[inside].mean() + 1e-30), np.float32)


def _above_chance(first: Floats, second: Floats) -> tuple[float, float]:
    """Returns the correlation of two images, and by how many deviations it exceeds chance.

    Smooth or streaky images hold fewer independent values than pixels, which Bartlett's formula counts.
    Sparse ones count only with the area where both show something.
    """
    first_power, second_power = (blur(each * each, _POWER_SIGMA) for each in (first, second))
    area = float(first_power.sum() * second_power.sum() / ((first_power * second_power).sum() + TINY))
    correlation = float((first * second).sum() / np.sqrt((first**2).sum() * (second**2).sum() + TINY))
    area = min(area, float(np.count_nonzero(first)))
    own, other = (np.abs(fft.fft2(each)) ** 2 for each in (first, second))
    independent = area * float(own.mean() * other.mean() / ((own * other).mean() + TINY))
    return correlation, math.atanh(np.clip(correlation, 0, 0.999)) * math.sqrt(independent)
