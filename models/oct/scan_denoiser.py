"""Denoising a scan of any size and depth, by a network or a classical filter."""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np

from uncomb.models.arrays import Floats, Image, drop_unused_channels, require_image
from uncomb.models.errors import ModelError, UncombError
from uncomb.models.oct.foci import restore_foci
from uncomb.models.oct.levels import ScanRange, dim_range, display_exponent
from uncomb.models.oct.methods import DEFAULT_METHOD, MOST_STRENGTH
from uncomb.models.oct.noise import MOST_NOISE, estimate_noise

DenoisePlane = Callable[[Floats, float], Floats]
"""Denoises a grey scan in 0..1 at a strength."""

_NO_NOISE = 1e-5
"""A level below one count in 16 bits is rounding."""
_SMOOTHING_SIGMA_PX, _SMOOTHING_RANGE = 2.5, 0.5
"""Each unit of strength above 1 smooths over steps of this share of the noise that was removed."""


@dataclass(frozen=True)
class Denoiser:
    """A loaded method that denoises B-scans. Only one thread may use it at a time."""

    method: str
    device: str
    apply: DenoisePlane
    adapts: bool = True
    """Whether it follows the noise. DAE and sDAE know only the noise that they were trained on."""

    def __call__(self, scan: Image, strength: float = 1, white_level: float | None = None) -> Image:
        """Returns the denoised scan, as a new array of the same shape and type.

        Args:
            scan: (height, width) or (height, width, 3) of any numeric type, with depth running down.
            strength: From 0, which changes nothing, to 4. At 1, the noise that it finds is removed.
            white_level: The scan's full scale in its own counts, or None to judge it from the values.
        """
        scan = usable_scan(scan)
        self.check_strength(strength)
        levels = ScanRange.of(scan, white_level)
        unit = levels.to_unit(scan)
        if unit.ndim == 2:
            return levels.from_unit(self.denoise_plane(unit, strength), scan)
        planes = [np.ascontiguousarray(plane) for plane in np.moveaxis(unit, 2, 0)]
        return levels.from_unit(np.dstack([self.denoise_plane(each, strength) for each in planes]), scan)

    def check_strength(self, strength: float) -> None:
        """Refuses a strength that this method does not have."""
        if not 0 <= strength <= MOST_STRENGTH:
            raise ModelError(f"The strength is {strength:g}: give one from 0 to {MOST_STRENGTH:g}.")
        if strength != 1 and not self.adapts:
            raise ModelError(f"{self.method} has one fixed strength: leave it at 1, or use {DEFAULT_METHOD}.")

    def denoise_plane(self, plane: Floats, strength: float) -> Floats:
        """Denoises a grey float32 scan in 0..1, without checking it or clipping the result."""
        used = dim_range(plane)
        if used is None:
            return self.apply(plane, strength)
        # Only the change is scaled back, so that the few pixels outside the range keep their values.
        stretched = used.to_unit(plane).clip(0, 1)
        change = self.apply(stretched, strength) - stretched
        return np.asarray(plane + change * (used.white - used.black), np.float32)


def usable_scan(scan: Image) -> Image:
    """Refuses an array that is no image, and returns grey that is stored as colour as grey."""
    require_image(scan, "scan", UncombError)
    return drop_unused_channels(scan)


def told_the_noise(denoise: Callable[[Floats, float], Floats]) -> DenoisePlane:
    """Wraps a function of a scan and its noise level. The strength multiplies the level that is measured."""

    def apply(scan: Floats, strength: float) -> Floats:
        noise = min(strength * estimate_noise(scan), MOST_NOISE)
        return denoise(scan, noise) if noise > _NO_NOISE else scan

    return apply


def finding_the_noise(denoise: Callable[[Floats], Floats]) -> DenoisePlane:
    """Wraps a function that needs no noise level.

    Below strength 1, a share of the noise is left in. Above it, a bilateral filter smooths the result. That
    only averages, so no strength can make a spot darker than what was there. A scan of linear power is
    denoised as its root, since the least error beside a bright layer would be a black spot.
    """

    def apply(scan: Floats, strength: float) -> Floats:
        if strength * estimate_noise(scan) <= _NO_NOISE:
            return scan
        exponent = display_exponent(scan)
        if exponent == 1:
            return as_displayed(scan, strength)
        linear = as_displayed(scan**exponent, strength).clip(0) ** (1 / exponent)
        # The mean of roots is below the root of the mean.
        return np.asarray(linear * (scan.mean() / linear.mean()), np.float32)

    def as_displayed(scan: Floats, strength: float) -> Floats:
        denoised = restore_foci(scan, denoise(scan))
        if strength < 1:
            return np.asarray(scan + strength * (denoised - scan), np.float32)
        steps = (strength - 1) * _SMOOTHING_RANGE * float(np.std(scan - denoised)) if strength > 1 else 0
        if steps > _NO_NOISE:
            return np.asarray(cv2.bilateralFilter(denoised, 0, steps, _SMOOTHING_SIGMA_PX), np.float32)
        return denoised

    return apply
