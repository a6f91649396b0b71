"""A simulated camera. It draws a frame only when one is grabbed, so an idle one costs nothing."""

import time
from collections import deque
from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np

from uncomb.drivers.camera import CameraInfo, CameraSettings, Frame
from uncomb.drivers.errors import DeviceError, DeviceMissingError
from uncomb.drivers.pacing import Pacer
from uncomb.drivers.simulated.arms import OpticalState
from uncomb.drivers.simulated.sensor import BITS, DEFAULT_EXPOSURE_MS, LIMITS, TRIGGERS, SensorMode
from uncomb.models.arrays import Floats


class SimulatedCamera:
    """A simulated camera. Set `plugged_in` to False to pull its cable.

    `hot_pixels` holds the (x, y) of sensor pixels that read a fifth of full scale too high.
    """

    def __init__(
        self,
        serial: str,
        shape: tuple[int, int],
        scene_at: Callable[[float], OpticalState],
        arm: Callable[[OpticalState, bool], Floats],
        level_at: Callable[[float], float],
    ) -> None:
        """`level_at` a time is the share of full scale for an empty field, at the default exposure."""
        self.plugged_in = True
        self.hot_pixels: Sequence[tuple[int, int]] = ()
        self._serial, self._shape = serial, shape
        self._scene_at, self._level_at = scene_at, level_at
        self._irradiance = lru_cache(maxsize=1)(arm)
        # Unseeded, so that no two frames share their noise, even across runs.
        self._rng = np.random.default_rng()
        self._readout = SensorMode.nearest(CameraSettings(), shape)
        self._triggered = False
        self._triggers: deque[float] = deque()
        self._pacer = Pacer()
        self._id = 0

    def open(self) -> None:
        self._check()
        # The first frame builds the bundle and the specimen, which would look like a silent camera.
        irradiance = self._irradiance(self._scene_at(time.perf_counter()), self._readout.is_rgb)
        self._readout.expose(irradiance, 0, self._rng)

    def configure(self, settings: CameraSettings) -> CameraInfo:
        self._check()
        if settings.trigger not in TRIGGERS:
            raise DeviceError('A simulated camera has no trigger input: set trigger to "free" or "software".')
        readout = self._readout = SensorMode.nearest(settings, self._shape)
        self._triggered = settings.trigger == "software"
        return CameraInfo(
            model="Simulated camera",
            serial=self._serial,
            settings=CameraSettings(
                exposure_ms=readout.exposure_ms,
                gain=readout.gain_db,
                frame_rate_hz=readout.frame_rate_hz,
                region=readout.region,
                binning=readout.binning,
                pixel_format=readout.pixel_format,
                trigger=settings.trigger,
            ),
            white_level=readout.sensor.white_level,
            sensor_size=(self._shape[1] // readout.binning, self._shape[0] // readout.binning),
            limits=LIMITS,
            pixel_formats=tuple(BITS),
            triggers=TRIGGERS,
            frames_in_flight=0,
        )

    def start(self) -> None:
        self._check()
        self._triggers.clear()
        self._pacer = Pacer()
        self._pacer.advance(self._readout.exposure_ms / 1000)

    def trigger(self) -> None:
        self._check()
        self._triggers.append(time.perf_counter())

    def grab(self, timeout_s: float) -> Frame | None:
        self._check()
        readout = self._readout
        exposure_s = readout.exposure_ms / 1000
        if self._triggered:
            self._pacer.due_s = self._triggers[0] + exposure_s if self._triggers else np.inf
        if not self._pacer.wait(timeout_s):
            return None
        began_s = self._triggers.popleft() if self._triggered else self._pacer.due_s - exposure_s
        self._pacer.advance(1 / readout.frame_rate_hz)
        level = self._level_at(began_s) * readout.amplification * readout.exposure_ms / DEFAULT_EXPOSURE_MS
        image = readout.expose(self._irradiance(self._scene_at(began_s), readout.is_rgb), level, self._rng)
        readout.add_hot_pixels(image, self.hot_pixels)
        self._id += 1
        return Frame(image, self._id - 1, began_s)

    def stop(self) -> None:
        self._triggers.clear()

    def close(self) -> None:
        self._irradiance.cache_clear()

    def _check(self) -> None:
        if not self.plugged_in:
            raise DeviceMissingError(
                f"Camera {self._serial} is unplugged: plug it in again in the simulator."
            )
