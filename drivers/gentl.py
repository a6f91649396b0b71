"""Any vendor's GenICam camera, through harvesters and that vendor's GenTL producer."""

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from uncomb.drivers import gentl_producer
from uncomb.drivers.camera import CameraDriver, FoundCamera, IncompleteFrameError
from uncomb.drivers.errors import DeviceError, DeviceMissingError, DriverUnavailableError
from uncomb.drivers.genicam.access import FeatureValue
from uncomb.drivers.genicam.camera import GenicamCamera
from uncomb.drivers.genicam.link import (
    Buffer,
    Span,
    brief,
    in_use,
    load_library,
    translated,
    unplugged,
)
from uncomb.drivers.gentl_producer import (
    EMULATED_PRODUCER,
    SEARCH_PATH,
    harvesters,
    installed_producers,
    producer_at,
)

_POLL_S = 0.001
_BLIND_POLL_S = 0.004  # Longer, since each blind fetch holds the GIL.
_PROBE_S = 0.3  # How long a camera may be quiet before it is checked.


def gentl_camera(
    serial: str, producer: Path | None = None, features: Mapping[str, FeatureValue] | None = None
) -> GenicamCamera:
    """Builds a GenTL camera. With no producer named, each installed one is asked for the serial."""
    return GenicamCamera(serial, partial(_connect, serial, producer), features)


def find_gentl_cameras(producer: Path) -> list[FoundCamera]:
    with (
        gentl_producer.lock,
        translated(_errors(), "be listed", f"check the installation of {producer.name}"),
    ):
        return producer_at(producer).cameras()


def _find_with_each_producer() -> Iterator[FoundCamera | DeviceError]:
    for producer in installed_producers():
        try:
            yield from find_gentl_cameras(producer)
        except DeviceError as error:
            yield error


def _is_emulated(producer: Path | None, **_: object) -> bool:
    producers = [producer] if producer else installed_producers()
    return {path.name for path in producers} == {EMULATED_PRODUCER}


DRIVER = CameraDriver(
    "gentl",
    required=("serial",),
    optional=("producer", "features"),
    make=gentl_camera,
    find=_find_with_each_producer,
    is_emulated=_is_emulated,
)


def _errors() -> tuple[type[Exception], ...]:
    """Returns the base exceptions of the two bindings, which are unrelated."""
    return tuple(load_library(f"genicam.{name}", "genicam").GenericException for name in ("gentl", "genapi"))


def _connect(serial: str, producer: Path | None) -> "GentlLink":
    failures: list[DeviceError] = []
    for path in [producer] if producer else installed_producers():
        try:
            return GentlLink(serial, path)
        except (DeviceMissingError, DriverUnavailableError) as error:
            failures.append(error)
    if not failures:
        raise DriverUnavailableError(
            f"No GenTL producer is on {SEARCH_PATH}: install one, or name its .cti file as producer."
        )
    raise min(failures, key=lambda failure: isinstance(failure, DriverUnavailableError))


class GentlLink:
    def __init__(self, serial: str, producer: Path) -> None:
        self.errors, self._serial = _errors(), serial
        self._genapi = load_library("genicam.genapi", "genicam")
        gentl = load_library("genicam.gentl", "genicam")
        try:
            with gentl_producer.lock:
                self._producer = producer_at(producer)
                self._acquirer, self.model = self._producer.acquire(serial)
        except (gentl.ResourceInUseException, gentl.AccessDeniedException) as error:
            raise in_use(serial) from error
        except self.errors as error:
            raise DeviceMissingError(
                f"Camera {serial} did not open ({brief(error)}): plug it in again."
            ) from error
        self._nodes = self._acquirer.remote_device.node_map
        self._stream = self._acquirer.data_streams[0].module
        self._incomplete = False
        self._heard_s = time.perf_counter()
        # A fetch gives None for a timeout and for a damaged frame alike. Only this tells them apart.
        callback = harvesters().Callback()
        callback.emit = self._note_incomplete
        self._acquirer.add_callback(self._acquirer.Events.INCOMPLETE_BUFFER, callback)

    def feature_types(self) -> dict[str, int]:
        nodes = [value.node for value in self._nodes.nodes]
        return {node.name: int(node.principal_interface_type) for node in nodes if node.is_feature()}

    def readable(self, name: str) -> bool:
        return bool(self._nodes.has_node(name) and self._genapi.is_readable(self._nodes.get_node(name)))

    def writable(self, name: str) -> bool:
        return bool(self._nodes.has_node(name) and self._genapi.is_writable(self._nodes.get_node(name)))

    def get(self, name: str) -> Any:
        return self._nodes.get_node(name).value

    def set(self, name: str, value: object) -> None:
        self._nodes.get_node(name).value = value

    def span(self, name: str) -> Span:
        node = self._nodes.get_node(name)
        stepped = isinstance(node.min, int) or node.has_inc()
        return Span(node.min, node.max, node.inc if stepped else None, node.unit)

    def options(self, name: str) -> tuple[str, ...]:
        return tuple(self._nodes.get_node(name).symbolics)

    def execute(self, name: str) -> None:
        self._nodes.get_node(name).execute()

    def start(self, buffers: int) -> None:
        self._acquirer.num_buffers = max(buffers, self._acquirer.min_num_buffers)
        self._acquirer.start()

    def trigger(self) -> None:
        self.execute("TriggerSoftware")

    @contextmanager
    def fetch(self, timeout_s: float) -> Iterator[Buffer | None]:
        raw = self._await_buffer(timeout_s)
        if raw is None:
            self._probe()
            yield None
            return
        try:
            self._heard_s = time.perf_counter()
            ask = partial(self._optional, raw)
            data = memoryview(raw.raw_buffer)[ask("image_offset") or 0 : ask("size_filled") or None]
            shape = ask("width"), ask("height"), ask("padding_x") or 0
            yield Buffer(data, *shape, ask("pixel_format"), ask("frame_id"), ask("timestamp"))
        finally:
            self._stream.queue_buffer(raw)

    def stop(self) -> None:
        self._acquirer.stop()

    def close(self) -> None:
        with gentl_producer.lock:
            self._producer.release(self._acquirer)

    def _await_buffer(self, timeout_s: float) -> Any:
        """Sleeps until there is a buffer to fetch, since harvesters holds the GIL while it waits."""
        deadline_s = time.perf_counter() + timeout_s
        while True:
            waiting = self._optional(self._stream, "num_awaiting_delivery")
            if waiting != 0:
                self._incomplete = False
                raw = self._acquirer.try_fetch(timeout=0.05 if waiting else _POLL_S, is_raw=True)
                if raw is not None:
                    return raw
                if self._incomplete:
                    raise IncompleteFrameError("The producer marked the frame incomplete.")
            if time.perf_counter() >= deadline_s:
                return None
            time.sleep(_BLIND_POLL_S if waiting is None else _POLL_S)

    def _probe(self) -> None:
        """Reads a register of a quiet camera, since GenTL has no event for an unplugging."""
        if time.perf_counter() - self._heard_s < _PROBE_S:
            return
        try:
            verify, ignore_cache = False, True
            self._nodes.get_node("Width").get_value(verify, ignore_cache)
        except self.errors as error:
            raise unplugged(self._serial) from error
        self._heard_s = time.perf_counter()

    def _optional(self, module: Any, name: str) -> Any:
        try:
            return getattr(module, name)
        except self.errors:
            return None

    def _note_incomplete(self, context: object = None) -> None:
        self._incomplete = True
