"""What a simulated camera's controls allow, and what they do to its frames."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from uncomb.drivers.camera import DEFAULT_RATE_HZ, CameraSettings, Limits, SensorRegion, Trigger
from uncomb.drivers.errors import DeviceError
from uncomb.models.arrays import Floats, Image
from uncomb.models.optics.sensor import Sensor

BITS = {"Mono8": 8, "Mono10": 10, "Mono12": 12, "Mono16": 16, "RGB8": 8}
TRIGGERS: tuple[Trigger, ...] = ("free", "software")
LIMITS = {
    "exposure_ms": Limits(0.02, 1000, "ms"),
    "gain": Limits(0, 24, "dB"),
    "frame_rate_hz": Limits(1, 200, "Hz"),
    "binning": Limits(1, 4),
}
DEFAULT_EXPOSURE_MS = 10
_SMALLEST_SIDE = 16
_HOT_EXCESS = 0.2


@dataclass(frozen=True)
class SensorMode:
    """Camera settings with every choice made."""

    exposure_ms: float
    gain_db: float
    frame_rate_hz: float
    binning: int
    region: SensorRegion
    pixel_format: str

    @classmethod
    def nearest(cls, asked: CameraSettings, shape: tuple[int, int]) -> "SensorMode":
        pixel_format = asked.pixel_format or "Mono8"
        if pixel_format not in BITS:
            raise DeviceError(
                f"A simulated camera has no {pixel_format}: set pixel_format to one of {', '.join(BITS)}."
            )
        exposure_ms = LIMITS["exposure_ms"].clip(
            DEFAULT_EXPOSURE_MS if asked.exposure_ms is None else asked.exposure_ms
        )
        rate_hz = min(
            LIMITS["frame_rate_hz"].clip(asked.frame_rate_hz or DEFAULT_RATE_HZ), 1000 / exposure_ms
        )
        binning = int(LIMITS["binning"].clip(asked.binning))
        whole = SensorRegion(0, 0, shape[1] // binning, shape[0] // binning)
        region = asked.region or whole
        x, width = _fit(region.x, region.width, whole.width)
        y, height = _fit(region.y, region.height, whole.height)
        gain_db = LIMITS["gain"].clip(asked.gain or 0)
        return cls(exposure_ms, gain_db, rate_hz, binning, SensorRegion(x, y, width, height), pixel_format)

    @property
    def is_rgb(self) -> bool:
        return self.pixel_format == "RGB8"

    @property
    def amplification(self) -> float:
        return float(10 ** (self.gain_db / 20))

    @property
    def sensor(self) -> Sensor:
        """The noise model. Gain reaches full scale on fewer electrons, and binning pools them."""
        full_well_e = Sensor.full_well_e * self.binning**2 / self.amplification
        return Sensor(BITS[self.pixel_format], full_well_e, Sensor.read_noise_e * self.binning)

    def expose(self, irradiance: Floats, level: float, rng: np.random.Generator) -> Image:
        """Returns a frame in which an irradiance of 1 reaches the share `level` of full scale."""
        x, y, width, height = (self.binning * number for number in self.region)
        part = irradiance[y : y + height, x : x + width]
        if self.binning > 1:
            part = np.asarray(cv2.resize(part, self.region[2:], interpolation=cv2.INTER_AREA), np.float32)
        return self.sensor.expose(part, level, rng)

    def add_hot_pixels(self, frame: Image, places: Sequence[tuple[int, int]]) -> None:
        """Brightens the frame's pixels that lie on `places`, given as (x, y) on the unbinned sensor."""
        for x, y in places:
            column, row = x // self.binning - self.region.x, y // self.binning - self.region.y
            if 0 <= column < self.region.width and 0 <= row < self.region.height:
                white = self.sensor.white_level
                frame[row, column] = np.minimum(frame[row, column] + _HOT_EXCESS * white, white)


def _fit(start: int, length: int, size: int) -> tuple[int, int]:
    length = min(max(length, _SMALLEST_SIDE), size)
    return min(max(start, 0), size - length), length
