"""Undoing a rig's blur in a fused picture, which holds detail finer than the cores' correction reaches."""

import cv2
import numpy as np

from uncomb.models.arrays import Doubles, Floats, Image
from uncomb.models.bundle.bundle import Bundle
from uncomb.models.interpolation.undershoot import FLOOR_SHARE, limit_undershoot
from uncomb.models.restoration.rig.at_cores import neighbour_boosts
from uncomb.models.restoration.rig.optics import RigOptics, field_terms, gaussian_mtf, nominal_mtf, ring_mtf
from uncomb.models.runtime.jit import kernel

_SIGMAS = (0.17, 0.3)
"""In pitches. The filter adds back two bands: the picture less the first blur, and that less the second."""
_FREQUENCIES = np.linspace(0.05, 1.2, 24)
_NOISE_FREQUENCY, _NOISE_POWER = 1.0, 4
"""A well-lit fused picture's error equals its signal at this frequency, and their ratio has this power."""
_KNOTS = 17
"""The filter is designed at this many places along each axis."""
_RIM_PITCHES = (0.8, 1.6)
"""The filter fades in over these distances from the rim, since the black beyond it is not the scene's."""


class FusedSharpener:
    """A Wiener filter for what is left of the measured blur, which varies over the field."""

    def __init__(self, optics: RigOptics, bundle: Bundle) -> None:
        """The optics must be for as many channels as the frames have."""
        (height, width), self._pitch_px = bundle.shape, bundle.pitch_px
        x, y = np.meshgrid(*((np.arange(_KNOTS) + 0.5) * side / _KNOTS - 0.5 for side in (width, height)))
        terms = field_terms(np.c_[x.ravel(), y.ravel()], bundle.centres)
        depth = cv2.distanceTransform(bundle.mask.astype(np.uint8), cv2.DIST_L2, 3) / bundle.pitch_px
        fade = np.clip((depth - _RIM_PITCHES[0]) / np.ptp(_RIM_PITCHES), 0, 1).astype(np.float32)
        self._gains = [
            [
                fade * cv2.resize(band.reshape(x.shape), (width, height))
                for band in _design(optics, channel, terms)
            ]
            for channel in range(len(optics.blur))
        ]
        self._nearby = np.ones((2 * round(bundle.pitch_px) + 1,) * 2, np.uint8)

    def __call__(self, picture: Image, strength: float, ceiling: float) -> Image:
        """Returns the sharpened picture, of the same type. `strength` runs from 0 to 1."""
        planes = [picture] if picture.ndim == 2 else cv2.split(picture)
        sharp = [self._sharpen(*each, strength) for each in zip(planes, self._gains, strict=True)]
        merged = sharp[0] if picture.ndim == 2 else cv2.merge(sharp)
        if picture.dtype.kind != "f":
            np.rint(np.minimum(merged, np.float32(ceiling), out=merged), out=merged)
        return np.asarray(merged, picture.dtype)

    def _sharpen(self, plane: Image, gains: list[Image], strength: float) -> Floats:
        image = np.asarray(plane, np.float32)
        fine, coarse = (self._blur(image, sigma) for sigma in _SIGMAS)
        floor = np.multiply(cv2.erode(image, self._nearby), FLOOR_SHARE, dtype=np.float32)
        sharp = _add_bands(image, fine, coarse, gains[0], gains[1], strength)
        return limit_undershoot(sharp, np.minimum(floor, image, out=floor), round(2 * self._pitch_px))

    def _blur(self, image: Floats, sigma: float) -> Image:
        side = 2 * int(np.ceil(2.6 * sigma * self._pitch_px)) + 1
        return cv2.GaussianBlur(image, (side, side), sigma * self._pitch_px)


def _design(optics: RigOptics, channel: int, terms: Doubles) -> Floats:
    """Returns (2, places): the bands' gains that leave the least squared error in a natural scene."""
    boosted = 1 + neighbour_boosts(optics, channel, terms)[:, None] * (1 - ring_mtf(_FREQUENCIES))
    passed = np.clip(
        optics.near_mtf(channel, terms, _FREQUENCIES) * boosted / nominal_mtf(_FREQUENCIES), 0, 1.5
    )
    fine, coarse = gaussian_mtf(_SIGMAS, _FREQUENCIES)
    bands, noise = np.stack([1 - fine, fine - coarse]), (_FREQUENCIES / _NOISE_FREQUENCY) ** _NOISE_POWER
    # Fusion already holds back where a nominal bundle's noise outweighs its signal.
    kept, power = 1 / (1 + noise), _FREQUENCIES**-2
    shown, wanted = kept**2 * (passed**2 + noise), kept * passed
    system = np.einsum("if,jf,pf->pij", bands, bands, power * shown)
    gains = np.linalg.solve(system, ((power * (wanted - shown)) @ bands.T)[..., None])
    return np.ascontiguousarray(gains[..., 0].T, np.float32)


@kernel
def _add_bands(
    image: Floats, fine: Image, coarse: Image, fine_gain: Image, coarse_gain: Image, strength: float
) -> Floats:
    sharp, share = np.empty_like(image), np.float32(strength)
    for y in range(image.shape[0]):
        for x in range(image.shape[1]):
            added = fine_gain[y, x] * (image[y, x] - fine[y, x]) + coarse_gain[y, x] * (
                fine[y, x] - coarse[y, x]
            )
            sharp[y, x] = image[y, x] + share * added
    return sharp
