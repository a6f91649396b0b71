"""Basler cameras, through pypylon."""

import os
import re
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Any

from uncomb.drivers.ascii_path import ascii_path
from uncomb.drivers.camera import CameraDriver, FoundCamera, IncompleteFrameError, SensorRegion
from uncomb.drivers.errors import DeviceError
from uncomb.drivers.genicam.access import FeatureValue
from uncomb.drivers.genicam.camera import GenicamCamera
from uncomb.drivers.genicam.link import (
    Buffer,
    Span,
    brief,
    in_use,
    load_library,
    not_found,
    tear_down,
    translated,
    unplugged,
)

_EMULATOR = "BaslerCamEmu"
# The size that it starts with. Its whole "sensor" is 4096 x 4096, which it draws a few times a second.
_TEST_PATTERN = SensorRegion(0, 0, 1024, 1040)
_IN_USE = re.compile(r"exclusively opened|controlled by another|in use", re.IGNORECASE)
_TRIGGER_READY_MS = 500
_opening = threading.Lock()


def pylon_camera(serial: str, features: Mapping[str, FeatureValue] | None = None) -> GenicamCamera:
    shows_pattern = is_emulated_serial(serial) and "ImageFilename" not in (features or {})
    return GenicamCamera(
        serial, partial(PylonLink, serial), features, _TEST_PATTERN if shows_pattern else None
    )


def is_emulated_serial(serial: str) -> bool:
    return serial.startswith("0815-")


def find_pylon_cameras(emulated_only: bool = False) -> list[FoundCamera]:
    """Lists Basler's cameras. Unless `emulated_only`, this broadcasts on every network interface."""
    with _opening, translated(_errors(), "be listed", "check the pylon installation"):
        devices = _transport(emulated_only).EnumerateDevices()
    return [FoundCamera("pylon", device.GetSerialNumber(), device.GetModelName()) for device in devices]


DRIVER = CameraDriver(
    "pylon",
    required=("serial",),
    optional=("features",),
    make=pylon_camera,
    find=find_pylon_cameras,
    is_emulated=lambda serial, **_: is_emulated_serial(serial),
)


def emulator_features(images: Path) -> dict[str, FeatureValue]:
    """Makes an emulated camera play a folder of images. Samples of over 8 bits must be left-aligned."""
    return {
        "TestImageSelector": "Off",
        "ImageFileMode": "On",
        "ImageFilename": ascii_path(images.absolute()),
    }


def _pylon() -> Any:
    return load_library("pypylon.pylon", "pypylon")


def _errors() -> tuple[type[Exception], ...]:
    return (load_library("pypylon.genicam", "pypylon").GenericException,)


@cache
def _transport(emulated: bool) -> Any:
    """Returns pylon's transport layer. The emulator's own keeps discovery off the network."""
    if not emulated:
        return _pylon().TlFactory.GetInstance()
    os.environ.setdefault("PYLON_CAMEMU", "2")
    return _pylon().TlFactory.GetInstance().CreateTl(_EMULATOR)


class PylonLink:
    def __init__(self, serial: str) -> None:
        self._pylon, self.errors, self._serial = _pylon(), _errors(), serial
        self._camera = self._pylon.InstantCamera()
        try:
            with _opening:
                self._open(_transport(is_emulated_serial(serial)))
        except self.errors as error:
            self.close()
            if _IN_USE.search(str(error)):
                raise in_use(serial) from error
            raise DeviceError(f"Camera {serial} did not open ({brief(error)}): plug it in again.") from error

    def _open(self, transport: Any) -> None:
        devices = {device.GetSerialNumber(): device for device in transport.EnumerateDevices()}
        if self._serial not in devices:
            raise not_found(self._serial, "pylon", devices)
        self.model = str(devices[self._serial].GetModelName())
        self._camera.Attach(transport.CreateDevice(devices[self._serial]))
        self._camera.Open()
        self._nodes = self._camera.GetNodeMap()

    def feature_types(self) -> dict[str, int]:
        nodes = [parameter.GetNode() for parameter in self._nodes.GetNodes()]
        return {node.GetName(): int(node.GetPrincipalInterfaceType()) for node in nodes if node.IsFeature()}

    def readable(self, name: str) -> bool:
        return bool(self._nodes.GetNode(name).IsReadable())

    def writable(self, name: str) -> bool:
        return bool(self._nodes.GetNode(name).IsWritable())

    def get(self, name: str) -> Any:
        return self._nodes.GetNode(name).Value

    def set(self, name: str, value: object) -> None:
        self._nodes.GetNode(name).Value = value

    def span(self, name: str) -> Span:
        node = self._nodes.GetNode(name)
        stepped = isinstance(node.Min, int) or node.HasInc()
        return Span(node.Min, node.Max, node.Inc if stepped else None, node.Unit)

    def options(self, name: str) -> tuple[str, ...]:
        return tuple(self._nodes.GetNode(name).Symbolics)

    def execute(self, name: str) -> None:
        self._nodes.GetNode(name).Execute()

    def start(self, buffers: int) -> None:
        self._camera.MaxNumBuffer.Value = buffers
        self._camera.StartGrabbing(self._pylon.GrabStrategy_OneByOne)

    def trigger(self) -> None:
        self._require_present()
        # A trigger that comes before the camera is ready is lost without a sign.
        if self._camera.CanWaitForFrameTriggerReady():
            self._camera.WaitForFrameTriggerReady(_TRIGGER_READY_MS, self._pylon.TimeoutHandling_Return)
        self._camera.ExecuteSoftwareTrigger()

    @contextmanager
    def fetch(self, timeout_s: float) -> Iterator[Buffer | None]:
        self._require_present()
        result = self._camera.RetrieveResult(round(timeout_s * 1e3), self._pylon.TimeoutHandling_Return)
        try:
            if not result.IsValid():
                yield None
            elif not result.GrabSucceeded():
                raise IncompleteFrameError(result.ErrorDescription)
            else:
                with result.GetImageMemoryView() as data:
                    shape = result.Width, result.Height, result.PaddingX
                    yield Buffer(data, *shape, result.PixelType, result.BlockID, result.TimeStamp)
        finally:
            result.Release()

    def stop(self) -> None:
        self._camera.StopGrabbing()

    def close(self) -> None:
        tear_down(self._camera.StopGrabbing, self._camera.Close, self._camera.DestroyDevice)

    def _require_present(self) -> None:
        # An unplugged camera still claims to be grabbing, and may still deliver.
        if self._camera.IsCameraDeviceRemoved():
            raise unplugged(self._serial)
