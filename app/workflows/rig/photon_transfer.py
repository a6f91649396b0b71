"""A camera's linearity, gain, read noise and hot pixels, by the photon transfer method of EMVA 1288."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from uncomb.models.arrays import Floats, Image, Mask
from uncomb.models.errors import UncombError

_QUANTISATION_VARIANCE = 1 / 12
_LEAST_DARK_VARIANCE = 0.24
"""In counts squared. Below it, EMVA 1288 holds that rounding hides the read noise."""
_MOST_NONLINEARITY = 0.02
_MOST_CLIPPED_DARK = 0.02
_MOST_CORRELATION = 0.3
"""Noise differs from one pixel to the next, but what a moving scene leaves between two frames does not."""
_HOT_DEVIATIONS, _HOT_SHARE = 8, 0.01
"""A hot pixel stands above its neighbours by this many deviations, and by this share of full scale."""
_MOST_HOT_SHARE = 1e-4
_CLIPPING = 0.97
_LEAST_SIGNAL = 0.05
"""As a share of full scale, at the brightest level."""
_LEAST_PIXELS = 200


@dataclass(frozen=True)
class TransferPoint:
    light_percent: float
    signal: float
    """The mean of the lit pixels above the dark, in counts."""
    variance: float
    """Their variance from frame to frame, in counts squared."""


@dataclass(frozen=True)
class SensorFigures:
    points: tuple[TransferPoint, ...]
    white_level: int
    black_level: float
    nonlinearity: float
    """The signal's largest distance from a straight line in the light's level, as a share of the largest."""
    gain_e_per_count: float
    read_noise_e: float
    read_noise_is_bound: bool
    """Whether rounding hides the read noise, so that it is only known to be below `read_noise_e`."""
    dark_is_clipped: bool
    hot_pixels: tuple[tuple[int, int], ...]
    """Each one's (x, y) in the frame."""
    pixels: int

    @property
    def full_scale_e(self) -> float:
        return (self.white_level - self.black_level) * self.gain_e_per_count

    @property
    def problems(self) -> list[str]:
        """A sentence with a remedy for each figure that would harm a picture."""
        found = {
            "The response is not linear: turn off the camera's gamma, or check the light's controller.": (
                self.nonlinearity > _MOST_NONLINEARITY
            ),
            "The dark is clipped at zero, which hides noise and bends dim signals: raise the black level.": (
                self.dark_is_clipped
            ),
            "There are many hot pixels: shorten the exposure, and always calibrate with a dark.": (
                len(self.hot_pixels) > _MOST_HOT_SHARE * self.pixels
            ),
        }
        return [problem for problem, is_present in found.items() if is_present]


class DarkStatistics:
    """The mean and the variance of frames with the light off, gathered without keeping the frames."""

    def __init__(self, frames: Sequence[Image]) -> None:
        self.mean: Floats = np.mean(frames, axis=0, dtype=np.float32)
        squares = sum(float(np.mean(np.square(frame - self.mean))) for frame in frames)
        self.variance = squares / (len(frames) - 1)
        self.clipped_share = float(np.mean(frames[0] == 0))


def lit_pixels(brightest: Image, dark: Floats, white_level: int) -> Mask:
    """Returns the pixels to measure on: those near the peak of a frame at the top level, and not clipping.

    Raises UncombError if the frame is too dim or too bright for there to be enough of them.
    """
    signal = brightest - dark
    peak = float(np.quantile(signal, 0.999))
    if peak < _LEAST_SIGNAL * white_level:
        raise UncombError("The light barely shows: lengthen the exposure, and aim at an empty, bright field.")
    lit = (signal > peak / 2) & (brightest < _CLIPPING * white_level)
    if lit.sum() < max(_LEAST_PIXELS, (brightest >= _CLIPPING * white_level).sum()):
        raise UncombError("The frames clip even in dim light: shorten the exposure.")
    return np.asarray(lit)


def transfer_point(percent: float, pair: Sequence[Image], dark: Floats, lit: Mask) -> TransferPoint:
    """Measures two frames at one level of light. Raises UncombError if the scene moved between them."""
    first, second = (frame - dark for frame in pair)
    means = float(first[lit].mean()), float(second[lit].mean())
    # Scaling takes out the light's flicker, which is no noise of the camera's.
    difference = first - second * (means[0] / means[1] if means[1] > 0 else 1)
    variance, beside = float(difference[lit].var()), lit[:, 1:] & lit[:, :-1]
    if (
        beside.any()
        and (difference[:, 1:] * difference[:, :-1])[beside].mean() > _MOST_CORRELATION * variance
    ):
        raise UncombError(
            "The picture moved, or the camera smooths its pixels: take the sample away, and use a raw format."
        )
    return TransferPoint(percent, sum(means) / 2, variance / 2)


def fit_sensor(
    points: Sequence[TransferPoint], dark: DarkStatistics, white_level: int, whole_dark: Floats
) -> SensorFigures:
    """Fits the figures to three or more points. `whole_dark` is the mean dark frame, with every channel."""
    percents, signals, variances = np.array([(p.light_percent, p.signal, p.variance) for p in points]).T
    line = np.polyval(np.polyfit(percents, signals, 1), percents)
    # A variance's error grows with the variance.
    counts_per_e = np.polyfit(signals, variances, 1, w=1 / np.maximum(variances, _QUANTISATION_VARIANCE))[0]
    if not counts_per_e * signals.max() > _QUANTISATION_VARIANCE:
        raise UncombError("The frames show no shot noise: turn off the camera's noise reduction.")
    read_variance = max(dark.variance, _LEAST_DARK_VARIANCE) - _QUANTISATION_VARIANCE
    return SensorFigures(
        points=tuple(points),
        white_level=white_level,
        black_level=float(np.median(dark.mean)),
        nonlinearity=float(np.abs(signals - line).max() / signals.max()),
        gain_e_per_count=float(1 / counts_per_e),
        read_noise_e=float(np.sqrt(read_variance) / counts_per_e),
        read_noise_is_bound=dark.variance < _LEAST_DARK_VARIANCE,
        dark_is_clipped=dark.clipped_share > _MOST_CLIPPED_DARK,
        hot_pixels=_hot_pixels(whole_dark, white_level),
        pixels=whole_dark.shape[0] * whole_dark.shape[1],
    )


def _hot_pixels(dark: Floats, white_level: int) -> tuple[tuple[int, int], ...]:
    excess = np.atleast_3d(dark - cv2.medianBlur(dark, 5)).max(axis=2)
    deviation = 1.4826 * float(np.median(np.abs(excess - np.median(excess))))
    hot = excess > max(_HOT_DEVIATIONS * deviation, _HOT_SHARE * white_level)
    if dark.ndim == 3:
        # Interpolating a colour mosaic spreads each hot pixel over its neighbours.
        hot &= excess >= cv2.dilate(excess, np.ones((3, 3), np.uint8))
    return tuple((int(x), int(y)) for y, x in np.argwhere(hot))
