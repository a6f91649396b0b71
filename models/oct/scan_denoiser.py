"""Denoising a scan of any size and depth, by a network or a classical filter."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from uncomb.models.arrays import Floats, Image, drop_unused_channels, require_image
from uncomb.models.errors import ModelError, UncombError
from uncomb.models.oct.levels import MOST_NOISE, ScanRange, dim_range, estimate_noise
from uncomb.models.oct.methods import DEFAULT_METHOD, MOST_STRENGTH

_NO_NOISE = 1e-5
"""A level below one count in 16 bits is rounding."""


@dataclass(frozen=True)
class Denoiser:
    """A loaded method that denoises B-scans. Only one thread may use it at a time."""

    method: str
    device: str
    apply: Callable[[Floats, float], Floats]
    """Denoises a grey scan in 0..1, given the deviation of its noise."""
    adapts: bool = True
    """Whether it follows the noise level. DAE and sDAE know only the noise that they were trained on."""

    def __call__(self, scan: Image, strength: float = 1, white_level: float | None = None) -> Image:
        """Returns the denoised scan, as a new array of the same shape and type.

        Args:
            scan: (height, width) or (height, width, 3) of any numeric type, with depth running down.
            strength: From 0 to 4. It multiplies the noise level that is measured in the scan.
            white_level: The scan's full scale in its own counts, or None to judge it from the values.
        """
        require_image(scan, "scan", UncombError)
        self.check_strength(strength)
        scan = drop_unused_channels(scan)
        levels = ScanRange.of(scan, white_level)
        unit = levels.to_unit(scan)
        if unit.ndim == 2:
            return levels.from_unit(self._plane(unit, strength), scan)
        planes = [self._plane(np.ascontiguousarray(plane), strength) for plane in np.moveaxis(unit, 2, 0)]
        return levels.from_unit(np.dstack(planes), scan)

    def check_strength(self, strength: float) -> None:
        if not 0 <= strength <= MOST_STRENGTH:
            raise ModelError(f"The strength is {strength:g}: give one from 0 to {MOST_STRENGTH:g}.")
        if strength != 1 and not self.adapts:
            raise ModelError(f"{self.method} has one fixed strength: leave it at 1, or use {DEFAULT_METHOD}.")

    def _plane(self, plane: Floats, strength: float) -> Floats:
        used = dim_range(plane)
        if used is None:
            return self._filled_plane(plane, strength)
        # Only the change is scaled back, so that the few pixels outside the range keep their values.
        stretched = used.to_unit(plane).clip(0, 1)
        change = self._filled_plane(stretched, strength) - stretched
        return np.asarray(plane + change * (used.white - used.black), np.float32)

    def _filled_plane(self, plane: Floats, strength: float) -> Floats:
        if not self.adapts:
            return self.apply(plane, 0)
        noise = min(strength * estimate_noise(plane), MOST_NOISE)
        return self.apply(plane, noise) if noise > _NO_NOISE else plane
