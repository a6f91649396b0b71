"""The Camera protocol over any GenICam library."""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace

from uncomb.drivers.camera import (
    CameraInfo,
    CameraSettings,
    Frame,
    IncompleteFrameError,
    SensorRegion,
    buffers_for,
)
from uncomb.drivers.errors import DeviceError
from uncomb.drivers.genicam.access import FeatureValue
from uncomb.drivers.genicam.feature_list import list_features
from uncomb.drivers.genicam.features import apply_settings
from uncomb.drivers.genicam.link import Buffer, Link, translated
from uncomb.drivers.genicam.timing import DeviceClock, FrameIds
from uncomb.models.arrays import Image


class GenicamCamera:
    """A GenICam camera. `connect` opens a new link each time, and `features` are set before the settings."""

    def __init__(
        self,
        serial: str,
        connect: Callable[[], Link],
        features: Mapping[str, FeatureValue] | None = None,
        default_region: SensorRegion | None = None,
    ) -> None:
        self._default_region = default_region
        self._serial, self._connect, self._features = serial, connect, features or {}
        self.link: Link | None = None

    def open(self) -> None:
        self.link = self._connect()

    def describe(self) -> dict[str, object]:
        """Returns the open camera's model and its whole list of features."""
        with self._using("list its features") as link:
            return {"model": link.model, "features": list_features(link)}

    def configure(self, settings: CameraSettings) -> CameraInfo:
        settings = replace(settings, region=settings.region or self._default_region)
        with self._using("take its settings") as link:
            info, self._format = apply_settings(link, self._serial, settings, self._features)
        assert info.settings.region
        self._settings, self._region = info.settings, info.settings.region
        return info

    def start(self) -> None:
        frame_bytes = self._region.width * self._region.height * self._format.stored_bits // 8
        with self._using("start") as link:
            self._ids, self._clock = FrameIds(), DeviceClock(link)
            self._triggered_s: float | None = None
            link.start(buffers_for(frame_bytes))

    def trigger(self) -> None:
        with self._using("take a trigger") as link:
            link.trigger()
        self._triggered_s = time.perf_counter()

    def grab(self, timeout_s: float) -> Frame | None:
        try:
            with self._using("send a frame") as link, link.fetch(timeout_s) as buffer:
                if buffer is None:
                    return None
                arrived_s = time.perf_counter()
                latest_s = self._triggered_s or arrived_s - (self._settings.exposure_ms or 0) / 1e3
                stamp_s = self._clock.stamp_s(buffer.ticks, latest_s)
                image, frame_id = self._decode(buffer), self._ids.next(buffer.block_id)
                return Frame(image, frame_id, min(stamp_s, latest_s), arrived_s, stamp_s=stamp_s)
        except IncompleteFrameError:
            self._ids.next(None)
            raise

    def stop(self) -> None:
        with self._using("stop") as link:
            link.stop()

    def close(self) -> None:
        link, self.link = self.link, None
        if link:
            link.close()

    def _decode(self, buffer: Buffer) -> Image:
        # The third byte of a format's code is its bits a pixel, but IDS leaves that at 0 in its own.
        if (buffer.pixel_code or 0) >> 16 & 0xFF not in (0, self._format.stored_bits):
            raise DeviceError(
                f"The camera accepts {self._settings.pixel_format} but sends another format: "
                "choose another pixel_format."
            )
        width, height = buffer.width or self._region.width, buffer.height or self._region.height
        return self._format.decode(buffer.data, width, height, buffer.padding_bytes)

    @contextmanager
    def _using(self, doing: str) -> Iterator[Link]:
        assert self.link, "the camera is not open"
        with translated(self.link.errors, doing, "check its cable and power"):
            yield self.link
