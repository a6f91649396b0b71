"""What a calibration holds. The steps that make and use one import this, and `Bundle` imports them."""

import hashlib
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from uncomb.models.arrays import Doubles, Floats, Indices, Mask
from uncomb.models.bundle.bayer import BayerPattern
from uncomb.models.bundle.calibration import BlackSource
from uncomb.models.bundle.neighbours import neighbour_pairs


@dataclass(frozen=True, eq=False, repr=False)
class CalibratedBundle:
    """Where a bundle's cores fall on the sensor and how they respond. Readings are in the flat's counts."""

    centres: Doubles
    """(cores, 2): the working cores, as (x, y) in pixels."""
    dead_centres: Doubles
    """Cores that are left out: missing, nearly dark, or clipped in the flat."""
    flat_readings: Floats
    """(channels, cores), above the dark and the glow."""
    dark: Floats
    """(channels, height, width), or (channels, 1, 1) for a plain black level."""
    mask: Mask
    """(height, width): inside the outline."""
    peak: Floats
    """(channels,): the flat's typical core peak, at which an empty field is restored."""
    pitch_px: float
    flat_noise: float
    """The deviation of one reading."""
    flat_leak: float
    """What the flat's sharp spots add to an estimate of `flat_noise`, though they are not noise."""
    flat_grain: Floats
    """(cores,): the noise filter's response at each core of the flat, over its reading."""
    flat_match: float
    """The flat's own `honeycomb_match`."""
    white_level: float | None
    """The value at which the flat's pixels clip, if it is known."""
    flat_curvatures: Floats
    """(channels, cores): how far each spot peaks above its surroundings. Empty from a version 1 file."""
    black_source: BlackSource
    """How the flat's black level was found, and so how a frame's is."""
    glow_readings: Floats = field(default_factory=lambda: np.empty((1, 0), np.float32))
    """(channels, cores): the bundle's own light at the flat's light and exposure. Empty if none was taken."""
    glow_noise: float = 0.0
    """The deviation of one of those readings."""
    bayer: BayerPattern = BayerPattern.NONE
    """The order of the colours, if the camera's frames are raw mosaics."""
    hot_pixels: Indices = field(default_factory=lambda: np.empty((0, 2), np.int32))
    """(pixels, 2), as (x, y): those that were mended in the flat, and so are in every frame."""
    flat_tops: Floats = field(default_factory=lambda: np.empty(0, np.float32))
    """(cores,): the `top_ratios` of hard-edged spots, or empty."""
    self_calibrated: bool = False
    """Whether the cores and gains come from frames of a scene, and not from a flat."""

    @property
    def shape(self) -> tuple[int, int]:
        return self.mask.shape[0], self.mask.shape[1]

    @property
    def channels(self) -> int:
        return len(self.peak)

    @property
    def cores(self) -> int:
        return len(self.centres)

    @property
    def dead_cores(self) -> int:
        return len(self.dead_centres)

    @property
    def gains(self) -> Floats:
        """(cores,): each core's light over the typical core's."""
        values = self.flat_readings.mean(axis=0)
        return np.asarray(values / np.median(values))

    @property
    def has_glow(self) -> bool:
        """Whether the calibration holds the bundle's own light, which is then taken out of each frame."""
        return bool(self.glow_readings.size)

    @property
    def lit_readings(self) -> Floats:
        """(channels, cores): the flat's readings above the dark, with the glow."""
        return self.flat_readings + self.glow_readings if self.has_glow else self.flat_readings

    @cached_property
    def pairs(self) -> Indices:
        """(pairs, 2): the indices of adjacent cores."""
        return neighbour_pairs(self.centres, self.pitch_px)

    @cached_property
    def black(self) -> float:
        """The mean reading in darkness."""
        return float(self.dark.mean())

    @cached_property
    def fingerprint(self) -> str:
        """A hash that is the same for a calibration and its saved copies, and for no other."""
        return hashlib.sha256(self.centres.tobytes() + self.flat_readings.tobytes()).hexdigest()[:16]

    def __repr__(self) -> str:
        height, width = self.shape
        return f"<Bundle of {self.cores:,} cores, {self.pitch_px:.2f} px apart, on {width} x {height} px>"
