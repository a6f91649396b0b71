"""Spotting a region that was captured before, even if the stage came back to it only roughly."""

import cv2
import numpy as np
from scipy import fft

from uncomb.models.arrays import Image
from uncomb.models.bundle.pitch import to_grey
from uncomb.models.registration.filters import blur

_SIDE = 64
_PADDED = (96, 96)
"""The FFT's size, which leaves room for a shift of half the field."""
_LEAST_OVERLAP_SCORE = 0.36
"""The score is near the share of the field that two regions have in common, and under 0.2 by chance."""


class RepeatFinder:
    def __init__(self) -> None:
        self._spectra: dict[int, Image] = {}

    def __contains__(self, number: int) -> bool:
        return number in self._spectra

    def remember(self, number: int, preview: Image) -> None:
        self._spectra[number] = _spectrum(preview).conj()

    def find(self, preview: Image, among: list[int]) -> int | None:
        """Returns the number of the region that overlaps this one most, if any does by about half or more."""
        spectrum = _spectrum(preview)
        scores = {
            number: float(fft.irfft2(self._spectra[number] * spectrum, _PADDED).max())
            for number in among
            if number in self._spectra
        }
        best = max(scores, key=scores.__getitem__, default=None)
        return best if best is not None and scores[best] > _LEAST_OVERLAP_SCORE else None


def _spectrum(preview: Image) -> Image:
    small = np.asarray(cv2.resize(to_grey(preview), (_SIDE, _SIDE), interpolation=cv2.INTER_AREA), np.float32)
    detail = blur(small, 0.6) - blur(small, 1.6)
    # Evening out the contrast keeps one dark speck or the field's rim from deciding the score.
    energy = blur(detail**2, 3)
    detail /= np.sqrt(energy + 0.05 * energy.mean() + 1e-9)
    return np.asarray(fft.rfft2(detail / max(float(np.linalg.norm(detail)), 1e-9), _PADDED))
