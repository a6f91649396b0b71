"""Simulated speckle, as scanners display it.

Speckle is the power of a complex Gaussian field, whose grain is the scanner's resolution in pixels. Averaging
several frames, or looks, weakens it. Scanners then show its logarithm or a root, and clip at black. The
ranges here are wide on purpose, so that they also hold scanners that training never saw.
"""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np

from uncomb.models.arrays import Floats

Range = tuple[float, float]

_FIELD_PX = 256
_STRATA = 16
"""A noisy pixel's expected value is taken over this many equally likely values of the noise."""
_LOOKS = (1, 1, 1, 1, 2, 3, 5, 9, 16, 30)
"""Single frames are the commonest and the hardest, so they are drawn most."""
_GRAIN_ACROSS_PX, _GRAIN_DOWN_PX = (0.2, 1.2), (0.35, 1.5)
"""The sigma of the field's blur. Scanners sample depth more finely than their resolution."""
_ENLARGED_SHARE, _ENLARGEMENT = 0.15, (1.2, 2.2)
"""Some scans were enlarged on export, and their grain with them."""
_SINGLE_FRAME_DEVIATION = (0.07, 0.25)
"""Of full scale. Speckle's deviation is 5.6 dB, and scanners show 22 to 80 dB from black to white."""
_NOISE_FLOOR = (0.1, 0.5)
"""The fourth root of the detector's noise power, as a share of full scale."""
_WHITE_NOISE_DEVIATION = (0.01, 0.25)
_JPEG_SHARE, _JPEG_QUALITY = 0.3, (60, 96)


def log_uniform(rng: np.random.Generator, limits: Range) -> float:
    """Draws a number between two positive limits, with each octave equally likely."""
    return float(np.exp(rng.uniform(*np.log(limits))))


@dataclass(frozen=True, eq=False)
class NoiseField:
    """A square of noise to crop from, and the means of its equally likely strata."""

    values: Floats
    strata: Floats

    @classmethod
    def of(cls, values: Floats) -> "NoiseField":
        return cls(values, np.sort(values, axis=None).reshape(_STRATA, -1).mean(axis=1))

    def crop(self, shape: tuple[int, ...], rng: np.random.Generator) -> Floats:
        top, left = (rng.integers(_FIELD_PX - size + 1) for size in shape)
        down, across = rng.choice((-1, 1), 2)
        return self.values[top : top + shape[0], left : left + shape[1]][::down, ::across]


@dataclass(frozen=True, eq=False)
class SpecklePattern:
    """One scanner's speckle: its power, with a mean of 1, and its logarithm, with a deviation of 1."""

    looks: int
    power: NoiseField
    logarithm: NoiseField

    @classmethod
    def draw(cls, rng: np.random.Generator) -> "SpecklePattern":
        looks = int(rng.choice(_LOOKS))
        across, down = log_uniform(rng, _GRAIN_ACROSS_PX), log_uniform(rng, _GRAIN_DOWN_PX)
        fields = rng.standard_normal((looks, _FIELD_PX, _FIELD_PX, 2), np.float32)
        blurred = np.stack([cv2.GaussianBlur(each, (0, 0), across, sigmaY=down) for each in fields])
        frames = np.square(blurred[..., 0]) + np.square(blurred[..., 1])
        power = frames.mean(axis=0) / frames.mean()
        # Scanners average before the logarithm or after it, and keep the deepest nulls or fill them.
        fill = log_uniform(rng, (0.002, 0.3))
        before = rng.random() < 0.5
        logarithm = np.log(power + fill) if before else np.log(frames / frames.mean() + fill).mean(axis=0)
        if rng.random() < _ENLARGED_SHARE:
            wider, taller = rng.uniform(*_ENLARGEMENT, 2)
            power, logarithm = (
                cv2.resize(each, None, fx=wider, fy=taller)[:_FIELD_PX, :_FIELD_PX]
                for each in (power, logarithm)
            )
        return cls(looks, NoiseField.of(power), NoiseField.of(_standardised(logarithm)))


def _standardised(values: Floats) -> Floats:
    return np.asarray((values - values.mean()) / values.std(), np.float32)


class SpeckleSimulator:
    """Adds a random scanner's noise to clean scenes of up to 256 px a side.

    It draws `patterns` speckle patterns once from `seed`, since that costs far more than using them.
    """

    def __init__(self, patterns: int, seed: int) -> None:
        rng = np.random.default_rng(seed)
        self._patterns = [SpecklePattern.draw(rng) for _ in range(patterns)]
        self._white = NoiseField.of(rng.standard_normal((_FIELD_PX, _FIELD_PX), np.float32))

    def __call__(self, scene: Floats, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """Returns a noisy scan of a `scene` in 0..1, and the mean of endlessly many such scans."""
        displays = (self._logarithmic, self._fourth_root, self._multiplicative, self._additive, _noiseless)
        display = displays[rng.choice(len(displays), p=(0.53, 0.25, 0.08, 0.07, 0.07))]
        noisy, expected = display(scene, rng)
        if display is not _noiseless and rng.random() < _JPEG_SHARE:
            noisy = _compressed(noisy, int(rng.integers(*_JPEG_QUALITY)))
        return noisy, expected

    def _pattern(self, rng: np.random.Generator) -> SpecklePattern:
        return self._patterns[rng.integers(len(self._patterns))]

    def _logarithmic(self, scene: Floats, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """Most scanners show decibels, in which speckle is additive and has a long dark tail."""
        pattern = self._pattern(rng)
        deviation = rng.uniform(*_SINGLE_FRAME_DEVIATION) / pattern.looks ** rng.uniform(0.4, 0.75)
        scene = _regraded(scene, rng)
        # A display's curve and the signal's fall with depth make the strength uneven.
        unevenness = rng.normal(0, 0.7) * (scene - scene.mean()) + rng.normal(0, 0.25) * _depths(scene)
        strength = deviation * np.exp(unevenness)
        noise = pattern.logarithm.crop(scene.shape, rng)
        if rng.random() < 0.4:
            # The detector's noise rules in the dark, and has another grain than the tissue's speckle.
            share = np.clip((scene - scene.min()) * rng.uniform(1, 5), 0, 1)
            others = [self._pattern(rng) for _ in range(8)]
            other = min(others, key=lambda each: abs(each.looks - pattern.looks)).logarithm
            noise = np.sqrt(share) * noise + np.sqrt(1 - share) * other.crop(scene.shape, rng)
        return _displayed(lambda values: scene + strength * values, noise, pattern.logarithm)

    def _fourth_root(self, scene: Floats, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """Heidelberg subtracts the detector's noise and shows the fourth root, which peppers the dark."""
        pattern = self._pattern(rng)
        signal = np.square(np.square(scene * rng.uniform(0.8, 1.25)))
        signal = np.maximum(signal - rng.uniform(0.05, 0.16) ** 4, 0)
        floor = (log_uniform(rng, _NOISE_FLOOR) * np.exp(rng.normal(-0.15, 0.15) * _depths(scene))) ** 4
        total, subtracted = signal + floor, floor * rng.uniform(0.9, 1.1)

        def display(power: Floats) -> Floats:
            return np.asarray(np.sqrt(np.sqrt(np.maximum(total * power - subtracted, 0))), np.float32)

        return _displayed(display, pattern.power.crop(scene.shape, rng), pattern.power)

    def _multiplicative(self, scene: Floats, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """On a scale of amplitude or power, the noise grows with the brightness."""
        field = self._white if rng.random() < 0.4 else self._pattern(rng).logarithm
        scene, contrast, skew = _regraded(scene, rng), rng.uniform(0.1, 0.6), rng.uniform(0.1, 1)
        factors = NoiseField.of(_standardised(np.exp(skew * contrast * field.values)))
        noise = factors.crop(scene.shape, rng)
        return _displayed(lambda values: scene * (1 + contrast * values), noise, factors)

    def _additive(self, scene: Floats, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """Shrinking a scan leaves noise that is nearly white and Gaussian."""
        scene, deviation = _regraded(scene, rng), log_uniform(rng, _WHITE_NOISE_DEVIATION)
        noise = self._white.crop(scene.shape, rng)
        return _displayed(lambda values: scene + deviation * values, noise, self._white)


def _noiseless(scene: Floats, rng: np.random.Generator) -> tuple[Floats, Floats]:
    scene = _regraded(scene, rng).clip(0, 1)
    return scene, scene


def _regraded(scene: Floats, rng: np.random.Generator) -> Floats:
    """Gives a scene another scanner's black level, white level and curve."""
    black, white, gamma = rng.uniform(-0.12, 0.35), rng.uniform(0.65, 1.2), log_uniform(rng, (0.7, 1.4))
    return np.asarray(black + (white - black) * scene**gamma, np.float32)


def _depths(scene: Floats) -> Floats:
    return np.linspace(-0.5, 0.5, len(scene), dtype=np.float32)[:, None]


def _displayed(
    display: Callable[[Floats], Floats], noise: Floats, field: NoiseField
) -> tuple[Floats, Floats]:
    """Returns the clipped display of the noise, and its mean over the values that the noise can take."""
    expected = np.clip(display(field.strata[:, None, None]), 0, 1).mean(axis=0, dtype=np.float32)
    return np.clip(display(noise), 0, 1).astype(np.float32), expected


def _compressed(scan: Floats, quality: int) -> Floats:
    _, encoded = cv2.imencode(
        ".jpg", np.rint(255 * scan).astype(np.uint8), (cv2.IMWRITE_JPEG_QUALITY, quality)
    )
    return np.asarray(cv2.imdecode(encoded, cv2.IMREAD_GRAYSCALE), np.float32) / np.float32(255)
