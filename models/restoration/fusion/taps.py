"""Short filters that read a grid between its points."""

import numpy as np

from uncomb.models.arrays import Floats

PHASE_BITS = 6
PHASES = 1 << PHASE_BITS
"""A place is rounded to 1/64 of a point, so that its filter comes from a table."""
TAPS = 4


def design_taps(sigma: float, derivative: int = 0, count: int = TAPS, reach: float = 6) -> Floats:
    """Returns (phases, count): the closest that `count` points come to a Gaussian, or to its derivative.

    Args:
        sigma: The Gaussian's deviation in points. With 0, the filter interpolates.
        derivative: 0, 1 or 2.
        count: An even number of points, half of them on either side of the place.
        reach: How steeply the fit neglects high frequencies, of which a natural scene has little.
    """
    frequencies = np.linspace(0.002, 0.5, 100)
    offsets = np.arange(count) - (count // 2 - 1) - np.arange(PHASES)[:, None] / PHASES
    amplitude = np.exp(-reach * frequencies**2) / frequencies
    waves = amplitude[:, None] * np.exp(2j * np.pi * frequencies[:, None] * offsets[:, None])
    wanted = (
        amplitude * np.exp(-2 * (np.pi * sigma * frequencies) ** 2) * (2j * np.pi * frequencies) ** derivative
    )
    taps = np.linalg.pinv(np.concatenate([waves.real, waves.imag], axis=1)) @ np.r_[wanted.real, wanted.imag]
    taps = taps - taps.mean(axis=1, keepdims=True) if derivative else taps / taps.sum(axis=1, keepdims=True)
    return np.ascontiguousarray(taps, np.float32)
