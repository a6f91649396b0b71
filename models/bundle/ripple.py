"""Spots that are sharp for their pixels read higher or lower with their place within a pixel.

Dividing by the flat cancels this ripple only until the bundle drifts. The flat's cores fall at every
place within a pixel, so it also shows how the ripple will change.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from uncomb.models.arrays import Doubles, Floats, Image, Indices
from uncomb.models.bundle.calibrated import CalibratedBundle
from uncomb.models.bundle.neighbours import contrast, is_proven
from uncomb.models.bundle.readout import CoreReader

_TESTED_PAIRS = 1000
"""Enough pairs of neighbours to show a change of ripple through any scene."""
_NEGLIGIBLE = 0.002
"""Of a reading: less than half a count of 8 bits."""


@dataclass(frozen=True)
class RippleChange:
    """What one drift does to the readings."""

    factors: Floats
    """(cores,): each reading after the drift, over the reading before it."""
    places: Indices
    """The places of the pairs of neighbours whose factors differ most."""
    flat_readings: Floats
    expected: Floats
    """Those pairs' contrast in an even field."""

    def shows_in(self, plane: Image, reader: CoreReader, black: float) -> bool:
        """Returns whether the frame shows this change. One that software has shifted does not."""
        values = np.maximum((reader.values(plane, self.places) - black) / self.flat_readings, 1e-6)
        values = values.reshape(-1, 2)
        weights = values.min(axis=1) * self.expected
        return not is_proven(weights * (self.expected - contrast(values)), 0.5 * weights @ self.expected)


class Ripple:
    """How a bundle's readings depend on each core's place within its pixel, as fitted to the flat."""

    def __init__(self, bundle: CalibratedBundle) -> None:
        self._bundle = bundle

    @cached_property
    def _readings(self) -> Floats:
        return np.asarray(self._bundle.lit_readings.mean(axis=0))

    @cached_property
    def _amplitudes(self) -> Doubles:
        pairs = self._bundle.pairs
        # Between neighbours, uneven light cancels.
        waves = np.diff(pixel_waves(self._bundle.centres)[pairs], axis=1)[:, 0]
        steps = np.clip(np.diff(np.log(self._readings)[pairs])[:, 0], -0.5, 0.5)
        # Strongest first: a lattice set square to the pixels cannot tell the harmonics apart.
        shown, rest = np.zeros(waves.shape[1], bool), steps
        for index, wave in enumerate(waves.T):
            weight = wave @ wave + 1
            amplitude = wave @ rest / weight
            # Each core is in six pairs, so they are not independent.
            error = np.sqrt(3.5 * (rest - amplitude * wave).var() / weight)
            if abs(amplitude) > max(3 * error, _NEGLIGIBLE):
                shown[index], rest = True, rest - amplitude * wave
        return np.asarray(np.linalg.lstsq(waves * shown, steps, rcond=0.1)[0] * shown)

    @property
    def deviation(self) -> float:
        """The ripple's deviation over the cores, as a share of a reading."""
        return float(np.linalg.norm(self._amplitudes))

    def factors(self, centres: Doubles) -> Floats:
        """Returns the ripple's factor on the readings of cores at (cores, 2), in pixels."""
        return np.asarray(np.exp(pixel_waves(centres) @ self._amplitudes), np.float32)

    def change(self, centres: Doubles, places: Indices) -> RippleChange | None:
        """Returns what moving the cores to `centres`, read at `places`, changes, or None with no ripple."""
        if not self._amplitudes.any():
            return None
        factors = self.factors(centres) / self.factors(self._bundle.centres)
        expected = contrast(factors[self._bundle.pairs])
        count = min(_TESTED_PAIRS, len(expected))
        chosen = np.argpartition(-np.abs(expected), count - 1)[:count]
        cores = self._bundle.pairs[chosen].ravel()
        return RippleChange(factors, places[cores], self._readings[cores], expected[chosen])


def pixel_waves(centres: Doubles) -> Floats:
    """Returns (cores, 3): the lowest harmonics of the pixel grid that a round spot can excite."""
    x, y = np.cos((2 * np.pi * centres).astype(np.float32)).T
    return np.stack([x + y, 2 * x * y, 2 * (x * x + y * y - 1)], axis=1)
