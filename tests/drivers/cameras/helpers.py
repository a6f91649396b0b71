"""Emulated cameras, and a GenICam camera of our own for what no emulator models."""

import math
import queue
import time
from contextlib import contextmanager
from unittest import mock

import numpy as np
import pytest
import tifffile

from uncomb.app.workflows.rig import CameraThread, camera_thread
from uncomb.drivers.camera import CameraSettings, SensorRegion
from uncomb.drivers.genicam.camera import GenicamCamera
from uncomb.drivers.genicam.link import Buffer, Span
from uncomb.drivers.gentl_producer import emulated_producer

PATIENCE_S = 30
SMALL = SensorRegion(0, 0, 256, 256)


def producer():
    return emulated_producer() or pytest.skip("this genicam wheel has no simulated producer")


def write_frames(folder, images):
    folder.mkdir(parents=True, exist_ok=True)
    for index, image in enumerate(images):
        tifffile.imwrite(folder / f"{index:03}.tif", image, photometric="rgb" if image.ndim == 3 else None)
    return folder


def numbered(count, start=0, shape=(256, 256)):
    return [np.full(shape, start + index, np.uint8) for index in range(count)]


@contextmanager
def opened(camera):
    camera.open()
    try:
        yield camera
    finally:
        camera.close()


@contextmanager
def running(camera, **settings):
    thread = CameraThread("fb_camera", camera, CameraSettings(**settings))
    with mock.patch.object(camera_thread, "_RETRY_S", 0.1):
        thread.start()
        try:
            yield thread
        finally:
            thread.close()


class LibraryError(Exception):
    pass


class FakeLink:
    """Holds features to their limits and steps as a real camera does, and sends what `send` is given."""

    errors = (LibraryError,)
    model = "Fake"

    def __init__(self, spans=None, choices=None, locked=(), **values):
        self.values = {"Width": 8, "Height": 4, "PixelFormat": "Mono8"} | values
        self.spans = {"Width": Span(4, 8, 4), "Height": Span(2, 4, 2)} | (spans or {})
        self.choices = {"PixelFormat": ("Mono8",)} | (choices or {})
        self.locked = locked
        self.buffers = queue.SimpleQueue()
        self.starts = self.triggers = self.empty_fetches = 0
        self.epoch_s = 0.0

    def camera(self):
        return GenicamCamera("fake", lambda: self)

    def send(self, value=0, **details):
        size = self.values["Width"] * self.values["Height"]
        self.buffers.put(Buffer(memoryview(bytes([value]) * size), **details))

    def ticks(self, at_s):
        return round((at_s - self.epoch_s) * self.values.get("GevTimestampTickFrequency", 1e9))

    def readable(self, name):
        return name in self.values

    def writable(self, name):
        return name in self.values and name not in self.locked

    def get(self, name):
        return self.values[name]

    def set(self, name, value):
        if span := self.spans.get(name):
            off_step = span.step and abs(math.remainder(value - span.low, span.step)) > 1e-6
            if off_step or not span.low <= value <= span.high or type(value) is not type(self.values[name]):
                raise LibraryError(f"{name} cannot be {value!r}")
        if isinstance(value, str) and value not in self.options(name):
            raise LibraryError(f"{name} has no {value}")
        self.values[name] = value

    def span(self, name):
        return self.spans[name]

    def options(self, name):
        return self.choices.get(name, ("Off", "Continuous"))

    def execute(self, name):
        assert name in ("TimestampLatch", "GevTimestampControlLatch")
        for value in self.values.keys() & {"TimestampLatchValue", "Timestamp", "GevTimestampValue"}:
            self.values[value] = self.ticks(time.perf_counter())

    def start(self, buffers):
        self.buffers = queue.SimpleQueue()
        self.starts += 1

    def trigger(self):
        self.triggers += 1

    @contextmanager
    def fetch(self, timeout_s):
        try:
            buffer = self.buffers.get(timeout=timeout_s)
        except queue.Empty:
            buffer = None
        self.empty_fetches = 0 if buffer else self.empty_fetches + 1
        yield buffer

    def stop(self):
        pass

    def close(self):
        pass


def triggerable(**values):
    choices = {"TriggerMode": ("Off", "On"), "TriggerSource": ("Software", "Line1", "Line3")}
    return FakeLink(choices=choices, TriggerMode="Off", TriggerSource="Line1", **values)
