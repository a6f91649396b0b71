"""A camera sensor: shot noise, read noise, a black level, clipping and quantisation."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from uncomb.models.arrays import Floats, Image
from uncomb.models.runtime.jit import kernel

_POOL = 1 << 20


@dataclass(frozen=True)
class Sensor:
    bits: int = 8
    full_well_e: float = 10_000
    read_noise_e: float = 6
    black: float = 0.016
    """The reading in darkness, as a share of full scale."""

    @property
    def white_level(self) -> int:
        return (1 << self.bits) - 1

    def expose(self, irradiance: Floats, level: float, rng: np.random.Generator) -> Image:
        """Returns a frame in which an irradiance of 1 adds `level` of full scale to the black level.

        Shot noise is Gaussian with Poisson's variance, which read noise makes a close match.
        """
        frame = np.empty(irradiance.shape, np.uint8 if self.bits <= 8 else np.uint16)
        rows = np.ascontiguousarray(irradiance, np.float32).reshape(len(irradiance), -1)
        count_per_e = self.white_level / self.full_well_e
        terms = (
            level * self.white_level,
            count_per_e,
            (self.read_noise_e * count_per_e) ** 2,
            self.black * self.white_level,
            self.white_level,
        )
        starts = rng.integers(0, _POOL - rows.shape[1], len(rows))
        _expose(rows, np.array(terms, np.float32), _normal_pool(), starts, frame.reshape(rows.shape))
        return frame


@cache
def _normal_pool() -> Floats:
    """Returns normal deviates, of which each row takes a random run, at a tenth of the cost of fresh ones."""
    return np.random.default_rng(0).standard_normal(_POOL, np.float32)


@kernel
def _expose(irradiance: Floats, terms: Floats, pool: Floats, starts: Image, frame: Image) -> None:
    scale, count_per_e, read_variance, black, white = terms[0], terms[1], terms[2], terms[3], terms[4]
    zero, half = np.float32(0), np.float32(0.5)
    for y in range(len(irradiance)):
        source, noise, target = irradiance[y], pool[starts[y] :], frame[y]
        for x in range(len(source)):
            signal = max(source[x] * scale, zero)
            reading = signal + black + noise[x] * np.sqrt(signal * count_per_e + read_variance)
            target[x] = np.int32(min(max(reading, zero), white) + half)
