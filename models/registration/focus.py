"""Focus measures. None depends on brightness, and noise is taken out of each."""

from functools import cache

import cv2
import numpy as np

from uncomb.models.arrays import Floats, Image, Mask
from uncomb.models.bundle.pitch import find_ring, to_grey
from uncomb.models.registration.filters import blur, erode, shrink, shrink_mask, slopes

_FINE, _COARSE = 0.8, 2.4
_WIDEST = 12.0  # The two blurs cannot tell wider edges apart.
_NOISE_KERNEL = np.array([1, -2, 1], np.float32)
_ROUNDING_VARIANCE = 1 / 12
_CORE_CROP = 256


def edge_width_px(image: Image, mask: Mask | None = None, step: int = 1) -> float | None:
    """Returns the width of the picture's edges: lower is sharper. None if it shows nothing but noise.

    Blurring takes more slope from a sharp edge than from a soft one. For lone edges the figure is their
    sigma; bars and fine texture read about half of theirs, so compare views of one kind of sample.
    It works on blocks of `step` pixels and reads up to twelve. For a filtered FB frame, pass the pitch.
    """
    grey = shrink(to_grey(image), step)
    whole = np.ones(grey.shape, np.bool_) if mask is None else shrink_mask(mask, step)
    inside = erode(whole, 7).view(np.uint8)
    if np.count_nonzero(inside[::3, ::3]) < 12:
        return None
    noise = _noise_variance(grey, inside.view(np.bool_))
    fine, coarse = (
        _slope_energy(grey, sigma, inside) - noise * _noise_gain(sigma) for sigma in (_FINE, _COARSE)
    )
    if image.dtype.kind != "f":
        noise = max(noise, _ROUNDING_VARIANCE / step**2)
    # The second term is what uneven light alone gives: a slope of the whole brightness over 2,000 px.
    if coarse <= 10 * noise * _noise_gain(_COARSE) + (step * cv2.mean(grey, inside)[0] / 2000) ** 2:
        return None
    # A straight edge's slope energy falls as one over its width.
    excess = max(fine / coarse, 1) ** 2 - 1
    return step * float(np.sqrt((_COARSE**2 - _FINE**2) / (excess + (_COARSE**2 - _FINE**2) / _WIDEST**2)))


def core_contrast(frame: Image) -> float:
    """Returns a raw frame's honeycomb contrast: higher is sharper, and 0 means that none shows.

    It needs no calibration, since the cores are focused before the flat is taken.
    """
    crop = _brightest_patch(frame)
    ring = find_ring(crop)
    if ring is None:
        return 0.0
    return ring.rms / float(np.sqrt(np.mean(blur(crop, 0.6 * ring.pitch_px) ** 2)))


def _brightest_patch(frame: Image) -> Floats:
    stride = 7
    light = to_grey(frame[::stride, ::stride])
    # Squared, so that the black level round the bundle has little pull.
    moments = cv2.moments(light * light)
    middle = stride * np.array([moments["m01"], moments["m10"]]) / max(moments["m00"], 1e-12)
    top, left = np.clip(middle - _CORE_CROP / 2, 0, np.maximum(np.array(frame.shape[:2]) - _CORE_CROP, 0))
    return to_grey(frame[int(top) : int(top) + _CORE_CROP, int(left) : int(left) + _CORE_CROP])


def _slope_energy(grey: Floats, sigma: float, inside: Image | None) -> float:
    total = sum(cv2.norm(slope, cv2.NORM_L2SQR, inside) for slope in slopes(blur(grey, sigma)))
    return total / (1 if inside is None else cv2.countNonZero(inside))


@cache
def _noise_gain(sigma: float) -> float:
    """Returns the slope energy of white noise of unit variance."""
    impulse = np.zeros((41, 41), np.float32)
    impulse[20, 20] = 1
    return _slope_energy(impulse, sigma, None)


def _noise_variance(grey: Floats, inside: Mask) -> float:
    """Estimates the noise's variance from the finest checkered pattern, of which a scene holds least."""
    finest = cv2.sepFilter2D(grey, cv2.CV_32F, _NOISE_KERNEL, _NOISE_KERNEL)[::3, ::3][inside[::3, ::3]] / 6
    # Shot noise varies over the picture, so this is a mean, capped to leave out sharp corners.
    squares = finest * finest
    return float(np.minimum(squares, 4 * np.percentile(squares, 90)).mean())
