"""A bundle arm's own optics: defocus with astigmatism that varies over the field, and veiling glare.

Neither is Gaussian, so a method that assumes Gaussians is tested on optics of another form.
"""

from functools import lru_cache
from itertools import product

import cv2
import numpy as np

from uncomb.models.arrays import Floats

_KNOTS = 5
"""The point spread function is worked out at this many points along each axis, and blended between them."""
_FIELD_CURVATURE, _ASTIGMATISM = 0.6, 0.25
"""At the rim, as shares of the defocus on the axis."""
_SUBSAMPLES = 8
_GLARE_CORE_PX, _GLARE_EXPONENT = 8.2, 1.5
"""A Moffat profile, which falls as the cube of the distance.

Half of its light lies within 14 px, as for a Gaussian with a sigma of 12 px.
"""
_GLARE_REACH_PX = 160
_GLARE_STEP = 4
"""Glare is smooth, so it is worked out on pixels this many times as wide."""


def defocus(image: Floats, blur_px: float) -> Floats:
    """Blurs each part of a (height, width) image by an elliptical disc, which grows toward the rim.

    `blur_px` is the discs' deviation along one axis, as a root mean square over the inscribed circle.
    """
    if not blur_px:
        return image
    blurred = np.zeros_like(image)
    for window, weights, disc in _knots(image.shape, blur_px):
        # A window's edge has no weight, so what lies past it matters little.
        blurred[window] += weights * cv2.filter2D(image[window], -1, disc, borderType=cv2.BORDER_REFLECT)
    return blurred


def veil(image: Floats, share: float) -> Floats:
    """Scatters `share`, from 0 to 1, of a (height, width) image's light into a wide halo."""
    if not share:
        return image
    height, width = image.shape
    coarse = cv2.resize(image, (width // _GLARE_STEP, height // _GLARE_STEP), interpolation=cv2.INTER_AREA)
    halo = cv2.resize(cv2.filter2D(coarse, -1, _halo(), borderType=cv2.BORDER_REFLECT), (width, height))
    return np.asarray(cv2.addWeighted(image, 1 - share, halo, share, 0), np.float32)


@lru_cache(maxsize=1)
def _halo() -> Floats:
    axis = np.arange(-_GLARE_REACH_PX, _GLARE_REACH_PX + 1, _GLARE_STEP)
    radii = np.hypot(*np.meshgrid(axis, axis))
    halo = (1 + (radii / _GLARE_CORE_PX) ** 2) ** -_GLARE_EXPONENT * (radii <= _GLARE_REACH_PX)
    return np.asarray(halo / halo.sum(), np.float32)


@lru_cache(maxsize=3)
def _knots(shape: tuple[int, int], blur_px: float) -> list[tuple[tuple[slice, slice], Floats, Floats]]:
    """Returns each knot's window of the image, its blending weights there, and its disc."""
    rows, columns = (_tents(size) for size in shape)
    places = np.linspace(-1, 1, _KNOTS)
    knots = list(product(range(_KNOTS), repeat=2))
    variances = np.array(
        [np.mean(np.square(_radii(places[j], places[i]))) / 4 for i, j in knots]  # A disc's is r ** 2 / 4.
    )
    y, x = np.meshgrid(*(np.linspace(-1, 1, size) for size in shape), indexing="ij", sparse=True)
    mean_variance = (rows.T @ variances.reshape(_KNOTS, _KNOTS) @ columns)[np.hypot(x, y) <= 1].mean()
    scale = blur_px / np.sqrt(mean_variance)
    result = []
    for i, j in knots:
        window = _support(rows[i]), _support(columns[j])
        weights = np.outer(rows[i][window[0]], columns[j][window[1]]).astype(np.float32)
        radial, tangential = _radii(places[j], places[i])
        disc = _disc(scale * radial, scale * tangential, np.arctan2(places[i], places[j]))
        result.append((window, weights, disc))
    return result


def _tents(size: int) -> Floats:
    """Returns (knots, size) weights that add up to 1 at each pixel."""
    pixels = np.linspace(0, _KNOTS - 1, size)
    return np.asarray(np.maximum(1 - np.abs(pixels - np.arange(_KNOTS)[:, None]), 0), np.float32)


def _support(weights: Floats) -> slice:
    inside = np.flatnonzero(weights)
    return slice(int(inside[0]), int(inside[-1]) + 1)


def _radii(x: float, y: float) -> tuple[float, float]:
    """Returns the disc's radii along and across the line to the axis, where the disc on the axis has 1."""
    height = min(x**2 + y**2, 1)
    mean = 1 + _FIELD_CURVATURE * height
    return mean + _ASTIGMATISM * height, mean - _ASTIGMATISM * height


def _disc(radial_px: float, tangential_px: float, angle: float) -> Floats:
    side = 2 * int(np.ceil(radial_px)) + 1
    axis = (np.arange(side * _SUBSAMPLES) + 0.5) / _SUBSAMPLES - side / 2
    points = (axis[None, :] + 1j * axis[:, None]) * np.exp(-1j * angle)
    # The floor keeps a disc that is smaller than the subsamples from vanishing.
    least = 1 / _SUBSAMPLES
    inside = np.hypot(points.real / max(radial_px, least), points.imag / max(tangential_px, least)) <= 1
    disc = inside.reshape(side, _SUBSAMPLES, side, _SUBSAMPLES).sum(axis=(1, 3))
    return np.asarray(disc / disc.sum(), np.float32)
