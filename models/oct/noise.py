"""Measuring a scan's noise: how strong it is, and whether it is speckle."""

import math

import cv2
import numpy as np

from uncomb.models.arrays import Floats
from uncomb.models.registration.filters import quantile

MOST_NOISE = 0.3
"""The highest level that the network for white noise learns."""

_NOISE_SAMPLES = 64_000
"""This many pixels give the noise level within about 1%."""
_RUN_PX = 32
"""The noise is measured along runs of a row that are short enough to stay within one layer."""
_CLIPPED_BRIGHTNESS, _LEAST_UNCLIPPED_SHARE = 0.75, 0.05
"""White clips the noise of runs above this brightness, so they count only if nearly all are that bright."""
_MEAN_STEP = 2 / math.sqrt(math.pi)
"""The mean size of the difference between two pixels of unit Gaussian noise."""
_TEXTURE_RUNS, _TEXTURE_RUN_PX = 1500, 16
"""This many short runs give a correlation within about 0.01."""
_MOST_CORRELATION, _CORRELATION_FADE = 0.02, 0.04
"""A scanner samples depth more finely than it resolves, so even shrunken speckle correlates more."""
_ADDED_NOISE, _OWN_CORRELATION = (0.05, 0.09), (0.07, 0.17)
"""Under added noise of these levels, a scan's own speckle may bring this much more correlation."""
_CLIPPED_BELOW, _CLIPPING_FADE = 1.7, 0.7
"""Added noise is clipped in a background under this many of its deviations. A scanner's own noise is not."""
_MOST_SKEW, _SKEW_FADE = (-0.15, 0.1), 0.1
"""Second differences are skewed upwards by logarithmic speckle, and downwards by linear speckle."""
_LEAST_EVENNESS, _LEAST_CLIPPED_EVENNESS, _MOST_EVENNESS, _EVENNESS_FADE = 0.9, 0.58, 1.15, 0.1
"""The noise in the dark over that in bright tissue. Where black clips the noise, that alone gives 0.58."""


def estimate_noise(scan: Floats) -> float:
    """Returns the deviation of the noise in a grey scan in 0..1, from steps between neighbours in a row.

    Layers run along the rows, so those steps hold little else. Only the brightest quarter of the scan counts,
    since black clips the noise elsewhere. Even padding and noisy white wedges count for nothing.
    """
    run = min(_RUN_PX, scan.shape[1])
    if run < 2:
        return 0.0
    rows = scan[:: math.ceil(scan.size / _NOISE_SAMPLES), : scan.shape[1] // run * run]
    runs = rows.reshape(-1, run)
    brightness = np.einsum("ij->i", runs) / run
    # A few pixels tell padding from noise, at a fraction of the cost of all of them.
    varied = (runs[:, 0] != runs[:, 1]) | (runs[:, -2] != runs[:, -1])
    if not varied.any():
        return 0.0
    unclipped = varied & (brightness < _CLIPPED_BRIGHTNESS)
    enough = np.count_nonzero(unclipped) > _LEAST_UNCLIPPED_SHARE * np.count_nonzero(varied)
    counted = unclipped if enough else varied
    bright = runs.compress(counted & (brightness >= quantile(brightness[counted], 0.75)), axis=0)
    # The median passes over runs that cross an edge.
    steps = np.einsum("ij->i", cv2.absdiff(bright[:, 1:], bright[:, :-1]))
    return quantile(steps, 0.5) / (run - 1) / _MEAN_STEP


def white_noise_share(scan: Floats) -> float:
    """Returns from 0 to 1 how far the noise of a grey scan in 0..1 is uncorrelated, symmetric and even.

    The paper's noise gives 1 and speckle 0. It passes gradually between them, so that scans which are alike
    are treated alike.
    """
    height, width = scan.shape
    across = width // _TEXTURE_RUN_PX
    if height < 2 or not across:
        return 0.0
    stride = math.ceil(height * across / _TEXTURE_RUNS)
    runs, below = (
        rows[::stride, : across * _TEXTURE_RUN_PX].reshape(-1, _TEXTURE_RUN_PX)
        for rows in (scan[:-1], scan[1:])
    )
    steps, steps_below = np.diff(runs), np.diff(below)
    power, brightness = np.square(steps).mean(axis=1), runs.mean(axis=1)
    counted = (power > 0) & (brightness < _CLIPPED_BRIGHTNESS)
    if not counted.any():
        return 0.0
    steps, steps_below, power, brightness = (
        each[counted] for each in (steps, steps_below, power, brightness)
    )
    down = np.mean(steps * steps_below) / power.mean()
    # Successive steps of white noise share a pixel, so they correlate by -1/2.
    along = 2 * np.mean(steps[:, 1:] * steps[:, :-1]) / power.mean() + 1
    bright, dark = brightness >= quantile(brightness, 0.8), brightness <= quantile(brightness, 0.5)
    bends = np.diff(steps[bright])
    skew = np.mean(np.square(bends) * bends) / max(float(np.mean(np.square(bends))) ** 1.5, 1e-30)
    evenness = math.sqrt(power[dark].mean() / power[bright].mean())
    # A step's deviation is that of the noise times the root of 2.
    level = math.sqrt(power[bright].mean() / 2)
    clipping = _fade(brightness[dark].mean() / level - _CLIPPED_BELOW, _CLIPPING_FADE)
    most_correlation = _MOST_CORRELATION + clipping * np.interp(level, _ADDED_NOISE, _OWN_CORRELATION)
    least_evenness = _LEAST_EVENNESS + clipping * (_LEAST_CLIPPED_EVENNESS - _LEAST_EVENNESS)
    return (
        _fade(max(abs(down), abs(along) / 2) - most_correlation, _CORRELATION_FADE)
        * _fade(max(_MOST_SKEW[0] - skew, skew - _MOST_SKEW[1]), _SKEW_FADE)
        * _fade(max(least_evenness - evenness, evenness - _MOST_EVENNESS), _EVENNESS_FADE)
    )


def _fade(excess: float, width: float) -> float:
    """Returns 1 for a measure within its limit, falling to 0 as it exceeds that by `width`."""
    return min(max(1 - float(excess) / width, 0.0), 1.0)
