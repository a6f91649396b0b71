"""Undoing a rig's blur in a fused picture, which holds detail finer than the cores' correction reaches."""

from functools import lru_cache

import cv2
import numpy as np

from uncomb.models.arrays import Doubles, Floats, Image
from uncomb.models.bundle.bundle import Bundle
from uncomb.models.interpolation.undershoot import FLOOR_SHARE, limit_undershoot
from uncomb.models.restoration.rig.at_cores import neighbour_boosts
from uncomb.models.restoration.rig.optics import RigOptics, field_terms, gaussian_mtf, nominal_mtf, ring_mtf
from uncomb.models.runtime.jit import kernel

_SIGMAS = (0.22, 0.3, 0.4)
"""In pitches. The filter weighs three bands, each the difference between a blur and the one before."""
_KERNEL_SIGMAS = 3
_LEAST_CHANGE = 0.5
"""In counts, as a root mean square. A smaller change is not worth rounding the picture a second time."""
_FREQUENCIES = np.linspace(0.05, 3, 60)
"""In cycles a pitch. They run far past the detail, since the noise of rounding does."""
_NOISE_SCALE, _LEAST_NOISINESS = 5.0, 0.003
"""A fused picture's noise over the scene's power, at a cycle a pitch, is the scale times its noisiness."""
_CUTOFF, _CUTOFF_NOISINESS = 1.0, 0.009
"""Fusion passes half of this frequency at this noisiness, and less in more noise. All four of these numbers
were fitted on validation slides at two light levels."""
_STEPS_AN_OCTAVE = 2
"""The filter is designed anew when the noisiness has changed by a step."""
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
        passed = [_left_of_blur(optics, channel, terms) for channel in range(len(optics.blur))]
        depth = cv2.distanceTransform(bundle.mask.astype(np.uint8), cv2.DIST_L2, 3) / bundle.pitch_px
        fade = np.clip((depth - _RIM_PITCHES[0]) / np.ptp(_RIM_PITCHES), 0, 1).astype(np.float32)

        @lru_cache(2)
        def gains(step: int) -> Floats:
            designs = (_design(each, 2 ** (step / _STEPS_AN_OCTAVE)) for each in passed)
            maps = [[cv2.resize(band.reshape(x.shape), (width, height)) for band in each] for each in designs]
            return np.asarray(np.array(maps) * fade, np.float32)

        self._gains, self._nearby = gains, np.ones((2 * round(bundle.pitch_px) + 1,) * 2, np.uint8)
        self._blurs, self._pixels = (
            np.empty((len(_SIGMAS), height, width), np.float32),
            int(bundle.mask.sum()),
        )

    def __call__(self, picture: Image, noisiness: float, strength: float, ceiling: float) -> Image:
        """Returns the sharpened picture, of the same type.

        Args:
            picture: (height, width) or (height, width, 3).
            noisiness: The variance of the fused samples' noise, over the power of the cores' detail.
            strength: The share of the filter to apply, from 0 to 1.
            ceiling: The value at which a picture of integers stops.
        """
        gains = self._gains(round(_STEPS_AN_OCTAVE * np.log2(noisiness + _LEAST_NOISINESS)))
        planes = [picture] if picture.ndim == 2 else cv2.split(picture)
        sharp = [self._sharpen(*each, strength) for each in zip(planes, gains, strict=True)]
        merged = sharp[0] if picture.ndim == 2 else cv2.merge(sharp)
        if picture.dtype.kind != "f":
            np.rint(np.minimum(merged, np.float32(ceiling), out=merged), out=merged)
        return np.asarray(merged, picture.dtype)

    def _sharpen(self, plane: Image, gains: Floats, strength: float) -> Floats:
        image = np.ascontiguousarray(plane, np.float32)
        for sigma, blurred in zip(_SIGMAS, self._blurs, strict=True):
            side = 2 * int(np.ceil(_KERNEL_SIGMAS * sigma * self._pitch_px)) + 1
            cv2.GaussianBlur(image, (side, side), sigma * self._pitch_px, blurred)
        sharp, change = _add_bands(image, self._blurs, gains, strength)
        if plane.dtype.kind != "f" and change < _LEAST_CHANGE**2 * self._pixels:
            return image
        floor = np.multiply(
            cv2.erode(plane if plane.itemsize <= 2 else image, self._nearby), FLOOR_SHARE, dtype=np.float32
        )
        return limit_undershoot(sharp, floor, round(2 * self._pitch_px))


def _left_of_blur(optics: RigOptics, channel: int, terms: Doubles) -> Doubles:
    """Returns (places, frequencies): what the corrected cores pass, over what a nominal bundle's do."""
    boosted = 1 + neighbour_boosts(optics, channel, terms)[:, None] * (1 - ring_mtf(_FREQUENCIES))
    passed = optics.near_mtf(channel, terms, _FREQUENCIES) * boosted / nominal_mtf(_FREQUENCIES)
    return np.asarray(np.clip(passed, 0, 1.5))


def _design(passed: Doubles, noisiness: float) -> Floats:
    """Returns (3, places): the bands' gains that leave the least squared error in a natural scene."""
    bands = -np.diff(gaussian_mtf([0, *_SIGMAS], _FREQUENCIES), axis=0)
    noise = _NOISE_SCALE * noisiness * _FREQUENCIES**2
    cutoff = _CUTOFF * (noisiness / _CUTOFF_NOISINESS) ** -0.125
    kept = 1 / (1 + (_FREQUENCIES / cutoff) ** 6)
    # Fusion is already at its best for a nominal bundle, so the filter is relative to that bundle's.
    shown = (passed * kept) ** 2 + noise
    wanted = passed * (kept**2 + noise)
    # A natural scene's power falls as the cube of the frequency, and a ring of frequencies grows with it.
    power = _FREQUENCIES**-2
    system = np.einsum("if,jf,pf->pij", bands, bands, power * shown)
    gains = np.linalg.solve(system, ((power * (wanted - shown)) @ bands.T)[..., None])
    return np.ascontiguousarray(gains[..., 0].T, np.float32)


@kernel
def _add_bands(image: Floats, blurs: Floats, gains: Floats, strength: float) -> tuple[Floats, float]:
    """Returns the image plus its bands times their gains, and the sum of the squares of what was added."""
    sharp, share, change = np.empty_like(image), np.float32(strength), 0.0
    for y in range(image.shape[0]):
        in_row = np.float32(0)
        for x in range(image.shape[1]):
            fine, middle, coarse = blurs[0, y, x], blurs[1, y, x], blurs[2, y, x]
            added = gains[0, y, x] * (image[y, x] - fine) + gains[1, y, x] * (fine - middle)
            added = share * (added + gains[2, y, x] * (middle - coarse))
            sharp[y, x] = image[y, x] + added
            in_row += added * added
        change += float(in_row)
    return sharp, change
