"""How strongly the bundle's own light shows in a frame, which changes with the light and the exposure.

Each core glows by its own amount, and no scene shares that pattern. A frame's glow is therefore the factor on
the calibrated one that leaves its cores most like their neighbours.
"""

import numpy as np

from uncomb.models.arrays import Floats, Mask
from uncomb.models.bundle.calibrated import CalibratedBundle
from uncomb.models.bundle.neighbours import neighbour_means

_SHARED_NEIGHBOURS = 1.5
"""Neighbours' residuals are not independent, which makes the error this much larger than it seems."""
_NOISE_DOUBT = 0.3
"""The share by which the flat's and the background's estimated variance may be wrong."""
_ODDS_OF_SAME = 2.0
"""Of a frame at the flat's own light and exposure, against one at any factor within about 1 of that."""
_DARKEST = 0.02
"""The share of the cores that noise alone may put below zero by more than it explains."""
_TINY = 1e-12


class GlowMeter:
    """Measures the glow of frames against that of one calibration, each frame by itself."""

    def __init__(self, bundle: CalibratedBundle) -> None:
        self._around = neighbour_means(bundle.pairs, bundle.cores)
        counts = np.maximum(np.diff(self._around.indptr), 1)
        self._shares = bundle.flat_readings / bundle.flat_readings.sum(axis=0)
        flat = bundle.flat_readings.sum(axis=0)
        glow = bundle.glow_readings.sum(axis=0) / flat
        self._glow_around = self._around @ glow
        self._pattern = glow - self._glow_around
        # Noise in the calibration passes for a pattern, which frames lack or share only through the gains.
        own, lit = (
            bundle.channels * (1 + 1 / counts) * (noise / flat) ** 2
            for noise in (bundle.glow_noise, bundle.flat_noise)
        )
        self._false_power = np.asarray((1 + glow) ** 2 * own + glow**2 * lit, np.float32)
        self._false_share = np.asarray((1 + glow) * own + glow * lit, np.float32)

    def measure(self, values: Floats, in_view: Mask | None) -> float:
        """Returns the factor on the glow, given (channels, cores) values that still hold it.

        `in_view` is (cores,): those that are on the sensor, or None for all.
        """
        # A grey calibration takes colour frames too.
        light = values.mean(axis=0) if len(self._shares) == 1 else (values * self._shares).sum(axis=0)
        around = self._around @ light
        detail, pattern = light - around, self._pattern
        usable = np.float32(1) if in_view is None else in_view & (self._around @ ~in_view == 0)
        # The weights favour cores that agree with the last factor, so the first must come from the frame.
        factor = float((usable * pattern) @ detail) / (float((usable * pattern) @ pattern) + _TINY)
        for _ in range(2):
            # Where the scene is dark or smooth, the pattern shows best.
            rough = self._around @ np.square(detail - factor * pattern)
            rough = self._around @ rough
            weights = usable / (rough + 0.2 * rough.mean() + _TINY)
            weighted = weights * pattern
            whole, false = float(weighted @ pattern), float(weights @ self._false_power)
            if whole < 1.5 * false + _TINY:
                return self._within_light(1.0, around, usable)
            shared = float(weights @ (self._false_share * around))
            factor = (float(weighted @ detail) - shared) / (whole - false)
        scatter = _SHARED_NEIGHBOURS * float(np.linalg.norm(weighted * (detail - factor * pattern)))
        error = np.hypot(scatter, _NOISE_DOUBT * (factor * false - shared)) / (whole - false) + _TINY
        same = _ODDS_OF_SAME / error * np.exp(-0.5 * min(abs(factor - 1) / error, 30) ** 2)
        factor = 1 + (factor - 1) / (1 + same) / (1 + error**2)
        return max(float(factor), 0.0) if error < 0.05 else self._within_light(float(factor), around, usable)

    def _within_light(self, factor: float, around: Floats, usable: Mask | np.float32) -> float:
        """Where the pattern says little, the glow can at least be no brighter than the darkest cores."""
        glowing = (self._glow_around > 0.3 * self._glow_around.mean()) & (usable > 0)
        most = (
            np.quantile(around[glowing] / self._glow_around[glowing], _DARKEST) if glowing.any() else factor
        )
        # Noise puts the darkest of equal cores a few percent below the rest.
        return max(min(factor, 1.03 * float(most)), 0.0)
