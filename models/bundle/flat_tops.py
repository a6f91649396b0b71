"""Hard-edged cores a few pixels wide, whose readings jump as their rims cross from pixel to pixel.

No smooth ripple follows such jumps. But the pixel on top of such a core is lit fully wherever the core lies,
so each frame shows how far its own readings are off: by the change in that pixel over the reading.
"""

import numpy as np

from uncomb.models.arrays import Doubles, Floats, Image

HARD_EDGED = 0.07
"""The deviation of `flat_grain` from which spots may have flat tops. Real, focused ones reach 0.05."""

_LEAST_SLOPE = 0.3
"""Of the readings against the tops in the flat: 1 for a flat top, and about 0 for a rounded one."""
_LARGEST_CHANGE = 0.4
_TESTED_PAIRS = 4000
"""Enough pairs of neighbours to show through a scene how far the readings have jumped."""
_MIDWAY_PX, _FEWEST_MIDWAY = 0.1, 30


def top_ratios(plane: Image, centres: Doubles, readings: Floats, black: float) -> Floats:
    """Returns the logarithm of each core's brightest pixel over its (cores,) reading, both above `black`."""
    height, width = plane.shape
    x, y = centres.T.astype(np.int32)
    corners = y.clip(0, height - 2) * width + x.clip(0, width - 2)
    tops = np.max([plane.take(corners + step) for step in (0, 1, width, width + 1)], axis=0) - np.float32(
        black
    )
    least = 1e-3 * max(float(readings.mean()), 1e-9)
    return np.asarray(np.log(np.maximum(tops, least) / np.maximum(readings, least)), np.float32)


def noise_on_tops(plane: Image, centres: Doubles) -> float:
    """Returns a bound on a pixel's noise, from cores that lie midway between two and so light both alike.

    After a drift, hard edges swamp the filter that measures the noise otherwise.
    """
    steps = []
    for axis, stride in enumerate((1, plane.shape[1])):
        first = centres - 0.5 * (np.arange(2) == axis)
        pixels = np.rint(first)
        x, y = pixels[(np.abs(first - pixels) < _MIDWAY_PX).all(axis=1)].T.astype(np.int64)
        pair = (plane.take(y * plane.shape[1] + x + step, mode="clip") for step in (0, stride))
        steps.append(np.abs(np.subtract(*pair, dtype=np.float32)))
    sizes = np.concatenate(steps)
    if len(sizes) < _FEWEST_MIDWAY:
        return np.inf
    # A few centres are misplaced. Without them, the mean step of normal noise is 1.05 deviations.
    return float(np.minimum(sizes, np.quantile(sizes, 0.85)).mean()) / 1.05


class FlatTops:
    """How the readings of a flat's cores depend on their `top_ratios`, beyond the ripple."""

    def __init__(self, ratios: Floats, readings: Floats, waves: Floats, pairs: Image) -> None:
        """Takes the flat's (cores,) ratios and readings, its (cores, 3) `pixel_waves`, and the neighbours."""
        steps, wave_steps, logs = (
            each[pairs[:, 0]] - each[pairs[:, 1]] for each in (ratios, waves, np.log(readings))
        )
        self._amplitudes = np.linalg.lstsq(wave_steps, steps, rcond=0.1)[0]
        self._in_flat, steps = ratios - waves @ self._amplitudes, steps - wave_steps @ self._amplitudes
        self._slope = min(-float(steps @ logs.clip(-0.5, 0.5)) / (float(steps @ steps) + 1e-12), 1)
        self._spread = float(steps.std())
        self._tested = pairs[:: len(pairs) // _TESTED_PAIRS + 1].T

    @property
    def matter(self) -> bool:
        return self._slope > _LEAST_SLOPE

    def factors(
        self, ratios: Floats, waves: Floats, readings: Floats, scales: Floats, pixel_noise: float
    ) -> Floats:
        """Returns (cores,): how much higher a frame's cores read than the flat's, for their light.

        `scales` is (cores,): the factors that take the gains and the ripple out of the readings.
        """
        change = ratios - waves @ self._amplitudes - self._in_flat
        # In a dim core, the top pixel's noise is larger than the jump that it would show.
        signal = np.square(self._spread * np.maximum(readings, 0))
        trust = signal / (signal + pixel_noise**2 + 1e-30)
        change -= change @ trust / (trust.sum() + 1e-30)
        jumps = -trust * change.clip(-_LARGEST_CHANGE, _LARGEST_CHANGE)
        return np.asarray(np.exp(self._slope_shown(jumps, readings * scales) * jumps), np.float32)

    def _slope_shown(self, jumps: Floats, values: Floats) -> float:
        """Returns the share of the jumps in the values. Unequal cores make the flat overstate it."""
        first, second = self._tested
        values = np.maximum(values[self._tested], 1e-6)
        steps = jumps[first] - jumps[second]
        weighted = steps * values.min(axis=0)
        shown = float(weighted @ np.log(values[0] / values[1])) / (float(weighted @ steps) + 1e-12)
        return min(max(shown, 0), self._slope)
