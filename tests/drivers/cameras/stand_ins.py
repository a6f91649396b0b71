"""Stand-ins for real cameras. They check our logic against published names and limits, not a device."""

import time
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from tests.drivers.cameras.helpers import FakeLink, LibraryError
from uncomb.drivers.genicam.link import Buffer, Span
from uncomb.drivers.genicam.pixels import pixel_format

_SWITCHES = ("AcquisitionFrameRateEnable", "AcquisitionFrameRateEnabled")
_BY_SELECTOR = ("TriggerMode", "TriggerSource", "TriggerActivation")
_OFF_ON = ("Off", "On")
_AUTO = ("Continuous", "Once", "Off")


class StandIn(FakeLink):
    """Streams by itself. Each trigger selector has its own settings, and the frame period caps exposure."""

    def __init__(self, model, spans, choices, values, locked=()):
        super().__init__(spans, choices, locked, **values)
        self.model, self.epoch_s = model, -5000.0
        self.rate = next(
            name for name in values if name in ("AcquisitionFrameRate", "AcquisitionFrameRateAbs")
        )
        self.exposure = next(name for name in values if name in ("ExposureTime", "ExposureTimeAbs"))
        own = {name: values[name] for name in _BY_SELECTOR if name in values}
        self.selected = {selector: dict(own) for selector in choices["TriggerSelector"]}

    @classmethod
    def from_report(cls, camera):
        """Builds one from a camera's entry in the file that `uncomb rig check --features` writes."""
        usable = {name: each for name, each in camera["features"].items() if each.get("readable")}
        commands = [name for name, each in camera["features"].items() if each["type"] == "command"]
        return cls(
            camera["model"],
            {name: Span(**each["limits"]) for name, each in usable.items() if "limits" in each},
            {name: tuple(each["options"]) for name, each in usable.items() if "options" in each},
            {name: each.get("value") for name, each in usable.items()} | dict.fromkeys(commands),
            [name for name, each in usable.items() if not each["writable"]],
        )

    def writable(self, name):
        automatic = {self.exposure: "ExposureAuto", "Gain": "GainAuto", self.rate: "AcquisitionFrameRateAuto"}
        return super().writable(name) and self.values.get(automatic.get(name), "Off") == "Off"

    def span(self, name):
        span = self.spans[name]
        if name == self.exposure and self._is_paced():
            return replace(span, high=min(span.high, 1e6 / self.values[self.rate]))
        if name == self.rate and not any(map(self.readable, _SWITCHES)):
            return replace(span, high=min(span.high, 1e6 / self.values[self.exposure]))
        return span

    def set(self, name, value):
        if not self.writable(name) or (name in self.spans and value > self.span(name).high):
            raise LibraryError(f"{name} cannot be {value!r} now")
        super().set(name, value)
        own = self.selected[self.values["TriggerSelector"]]
        if name in _BY_SELECTOR:
            own[name] = value
        self.values |= own
        self.values[self.exposure] = min(self.values[self.exposure], self.span(self.exposure).high)

    def start(self, buffers):
        self._due_s, self._fired_s, self._count = time.perf_counter(), [], 0

    def trigger(self):
        self._fired_s.append(time.perf_counter())

    @contextmanager
    def fetch(self, timeout_s):
        starts_s = self._fired_s if self._is_triggered() else [self._due_s]
        wait_s = starts_s[0] + self.values[self.exposure] / 1e6 - time.perf_counter() if starts_s else np.inf
        time.sleep(min(max(wait_s, 0), timeout_s))
        if wait_s > timeout_s:
            yield None
            return
        self._due_s += 1 / self.values[self.rate]
        self._count += 1
        bits = pixel_format(self.values["PixelFormat"]).stored_bits
        data = bytes([1 + self._count % 15]) * (self.values["Width"] * self.values["Height"] * bits // 8)
        yield Buffer(memoryview(data), block_id=self._count, ticks=self.ticks(starts_s.pop(0)))

    def _is_triggered(self):
        """A trigger on AcquisitionStart only begins a free run."""
        selectors = self.selected.keys() & {"FrameStart", "ExposureStart"}
        return any(self.selected[selector]["TriggerMode"] == "On" for selector in selectors)

    def _is_paced(self):
        return not self._is_triggered() and all(self.values.get(name, True) for name in _SWITCHES)


def _build(model, size, numbers, choices, locked=(), **others):
    """`numbers` gives each feature's value and Span. The first of a feature's choices is its value."""
    numbers = numbers | {
        "Width": (size[0], Span(16, size[0], 16)),
        "Height": (size[1], Span(2, size[1], 2)),
        "OffsetX": (0, Span(0, size[0] - 16, 8)),
        "OffsetY": (0, Span(0, size[1] - 2, 2)),
    }
    values = {name: each[0] for name, each in (numbers | choices).items()} | others
    return StandIn(model, {name: span for name, (_, span) in numbers.items()}, choices, values, locked)


def chameleon3():
    """After the feature list of a CM3-U3-13Y3M in klecknerlab/simple_pyspin, which gives no steps."""
    numbers = {
        "ExposureTime": (6573.0, Span(6.4, 1e6)),
        "AcquisitionFrameRate": (150.7, Span(1.0, 150.7)),
        "Gain": (0.0, Span(0.0, 18.06, unit="dB")),
        "DeviceLinkThroughputLimit": (198_112_000, Span(1_312_000, 198_112_000, 1)),
    }
    choices = dict.fromkeys(("ExposureAuto", "GainAuto", "AcquisitionFrameRateAuto"), _AUTO) | {
        "PixelFormat": ("Mono8", "Mono12Packed", "Mono12p", "Mono16"),
        "TriggerSelector": ("FrameStart", "ExposureActive"),
        "TriggerMode": _OFF_ON,
        "TriggerSource": ("Line0", "Software", "Line1", "Line2", "Line3"),
        "TriggerActivation": ("FallingEdge", "RisingEdge"),
    }
    others = {"AcquisitionFrameRateEnabled": True, "Gamma": 1.0, "Timestamp": 0, "TimestampLatch": None}
    return _build("Chameleon3", (1280, 1024), numbers, choices, ("Gamma", "Timestamp"), **others)


def ids_ueye(selectors=("AcquisitionStart", "AcquisitionEnd", "ExposureStart")):
    """The trigger's and gain's names are those of IDS's sample programs. The numbers are made up."""
    numbers = {
        "ExposureTime": (15_000.0, Span(30.0, 2e6)),
        "AcquisitionFrameRate": (25.0, Span(0.5, 220.0)),
        "Gain": (1.0, Span(1.0, 16.0)),
    }
    choices = {
        "PixelFormat": ("Mono8", "Mono10", "Mono12"),
        "GainSelector": ("DigitalAll", "AnalogAll"),
        "TriggerSelector": selectors,
        "TriggerMode": _OFF_ON,
        "TriggerSource": ("Off", "Software", "Line0", "Line2"),
        "TriggerActivation": ("RisingEdge", "FallingEdge"),
    }
    return _build("uEye+", (1440, 1080), numbers, choices, TimestampLatch=None, TimestampLatchValue=0)


def basler_gige():
    """The older names, with the packet delay and 8 ns tick of Basler's GigE manuals. Limits are made up."""
    numbers = {
        "ExposureTimeAbs": (5000.0, Span(20.0, 1e6)),
        "AcquisitionFrameRateAbs": (10.0, Span(0.1, 300.0)),
        "GainRaw": (36, Span(36, 512, 1)),
        "GevSCPSPacketSize": (1500, Span(220, 16404, 4)),
        "GevSCPD": (0, Span(0, 65535, 1)),
    }
    choices = {
        "PixelFormat": ("Mono8", "Mono12", "Mono12Packed"),
        "TriggerSelector": ("AcquisitionStart", "FrameStart"),
        "TriggerMode": _OFF_ON,
        "TriggerSource": ("Line1", "Software"),
        "TriggerActivation": ("RisingEdge", "FallingEdge"),
    }
    clock = {
        "GevTimestampTickFrequency": 125_000_000,
        "GevTimestampControlLatch": None,
        "GevTimestampValue": 0,
    }
    return _build("ace GigE", (640, 480), numbers, choices, AcquisitionFrameRateEnable=False, **clock)


STAND_INS = {"chameleon3": chameleon3, "ids_ueye": ids_ueye, "basler_gige": basler_gige}
