"""Recorded frames, played in a loop as if live."""

import time
from collections.abc import Generator, Iterable

import numpy as np

from uncomb.drivers.camera import (
    DEFAULT_RATE_HZ,
    CameraDriver,
    CameraInfo,
    CameraSettings,
    Frame,
    Limits,
    SensorRegion,
)
from uncomb.drivers.errors import DeviceError
from uncomb.drivers.pacing import Pacer
from uncomb.models.arrays import Image
from uncomb.models.levels import LevelTracker

DRIVER = CameraDriver("replay", ("path",), ("flat", "dark", "bundle", "white_level"), source="replay")
CACHE_BYTES = 256 << 20
_RATES = Limits(0.5, 1000, "Hz")


class ReplayCamera:
    """A camera that plays recorded frames in a loop.

    `images` must start afresh each time it is iterated. A frame's id is its place in the playback.
    With no `white_level`, one is guessed from `likely_white_level` and the frames, and a brighter frame
    raises it.
    """

    def __init__(
        self,
        images: Iterable[Image],
        white_level: int | None,
        frame_rate_hz: float | None = None,
        name: str = "replay",
        cache_bytes: int = CACHE_BYTES,
        lossy: bool = False,
        likely_white_level: float | None = None,
    ) -> None:
        self._lossy = lossy
        self._images, self._stated_white_level, self._name = images, white_level, name
        self._levels = LevelTracker(None, likely_white_level)
        self._native_rate_hz, self._cache_bytes = frame_rate_hz or DEFAULT_RATE_HZ, cache_bytes
        self._playback = self._loop()
        self._next: Image | None = None
        self._id = 0
        self._settings = CameraSettings()
        self._pacer = Pacer()
        self._triggered = False

    def open(self) -> None:
        self._playback, self._next, self._id = self._loop(), None, 0
        self._peek()

    def configure(self, settings: CameraSettings) -> CameraInfo:
        image = self._peek()
        height, width = image.shape[:2]
        white_level = self._white_level(image)
        colours = "RGB" if image.ndim == 3 else "Mono"
        pixel_format = f"{colours}{white_level.bit_length()}"
        if settings.trigger == "hardware":
            raise DeviceError('A replay has no hardware trigger: set trigger to "free" or "software".')
        if settings.pixel_format not in (
            None,
            pixel_format,
            self._settings.pixel_format,
            f"{colours}{8 * image.itemsize}",
        ):
            raise DeviceError(f"{self._name} holds {pixel_format}: remove pixel_format.")
        self._settings = CameraSettings(
            region=SensorRegion(0, 0, width, height),
            pixel_format=pixel_format,
            frame_rate_hz=_RATES.clip(settings.frame_rate_hz or self._native_rate_hz),
            trigger=settings.trigger,
        )
        return CameraInfo(
            model="Replay",
            serial=self._name,
            settings=self._settings,
            white_level=white_level,
            sensor_size=(width, height),
            limits={"frame_rate_hz": _RATES},
            pixel_formats=(pixel_format,),
            triggers=("free", "software"),
            can_crop=False,
            lossy=self._lossy,
            frames_in_flight=0,
            is_white_guessed=self._is_white_guessed(image),
        )

    def start(self) -> None:
        self._pacer, self._triggered = Pacer(), False

    def trigger(self) -> None:
        self._triggered = True

    def grab(self, timeout_s: float) -> Frame | None:
        # Decoding comes before the wait, so that it adds no jitter.
        image = self._peek()
        if self._settings.trigger == "software":
            if not self._triggered:
                time.sleep(timeout_s)
                return None
            self._triggered = False
        elif self._pacer.wait(timeout_s):
            self._pacer.advance(1 / (self._settings.frame_rate_hz or self._native_rate_hz))
        else:
            return None
        self._next = None
        self._id += 1
        return Frame(
            image,
            self._id - 1,
            time.perf_counter(),
            white_level=self._white_level(image),
            is_white_guessed=self._is_white_guessed(image),
        )

    def stop(self) -> None:
        self._triggered = False

    def close(self) -> None:
        self._playback.close()
        self._next = None

    def _white_level(self, image: Image) -> int:
        return self._stated_white_level or int(self._levels.follow(image).white)

    def _is_white_guessed(self, image: Image) -> bool:
        return not self._stated_white_level and image.dtype != np.uint8

    def _peek(self) -> Image:
        if self._next is None:
            self._next = next(self._playback)
        return self._next

    def _loop(self) -> Generator[Image, None, None]:
        """Plays from memory if the whole recording fits the cache, else decodes it again each round."""
        cache: list[Image] = []
        held_bytes = 0
        while True:
            for image in self._decode():
                held_bytes += image.nbytes
                if held_bytes <= self._cache_bytes:
                    cache.append(image)
                else:
                    cache.clear()
                yield image
            while cache:
                yield from cache

    def _decode(self) -> Generator[Image, None, None]:
        empty = True
        for image in self._images:
            if image.dtype not in (np.uint8, np.uint16):
                raise DeviceError(f"{self._name} holds {image.dtype} pixels: replay 8- or 16-bit raw frames.")
            empty = False
            yield np.ascontiguousarray(image)
        if empty:
            raise DeviceError(f"{self._name} holds no frames: choose a recording with images in it.")
