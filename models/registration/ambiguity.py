"""Recognising a regular pattern, whose shift between two frames is known only to within its period."""

import numpy as np
from scipy import fft, ndimage

from uncomb.models.arrays import Floats, Mask
from uncomb.models.registration.filters import blur

_SHADING_SIGMA = 4.0
"""In a thumbnail's pixels. Coarser shading matches itself at any shift, and does not guide the search."""
_EQUAL_PEAK, _VALLEY = 0.85, 0.3
"""A peak above the first correlation rivals the true one, if a valley below the second parts the two.

A straight edge also matches itself when shifted, but along one unbroken ridge.
"""
_LEAST_SHARED = 0.6
"""The share of the pattern's power that must stay in view for a shift to count."""


def is_periodic(thumbnail: Floats, mask: Mask) -> bool:
    """Returns whether a (rows, columns) thumbnail matches itself at several separate shifts within `mask`."""
    inside = mask.astype(np.float32)
    shading = blur(thumbnail * inside, _SHADING_SIGMA) / (blur(inside, _SHADING_SIGMA) + 1e-6)
    detail = inside * (thumbnail - shading)
    power = float(np.square(detail).sum())
    if power <= 0:
        return False
    padded = [fft.next_fast_len(side * 3 // 2, real=True) for side in mask.shape]
    values, squares, field = fft.rfft2(np.stack([detail, detail * detail, inside]), padded)
    spectra = np.stack([values * values.conj(), squares * field.conj(), field * squares.conj()])
    products, own, other = fft.fftshift(fft.irfft2(spectra, padded), axes=(1, 2)) / power
    correlation = products / np.sqrt((own * other).clip(_LEAST_SHARED**2, None))
    hills, _ = ndimage.label(correlation > _VALLEY, np.ones((3, 3)))
    return len(np.unique(hills[correlation > _EQUAL_PEAK])) > 1
