"""A camera made from a list of features. It checks our logic against names and limits, not a device."""

import math
import time
from contextlib import contextmanager
from dataclasses import replace

from tests.drivers.cameras.helpers import FakeLink, LibraryError
from uncomb.drivers.genicam.link import Buffer, Span
from uncomb.drivers.genicam.pixels import pixel_format

_SWITCHES = ("AcquisitionFrameRateEnable", "AcquisitionFrameRateEnabled")
_RATES = ("AcquisitionFrameRate", "AcquisitionFrameRateAbs", "FPS")
_EXPOSURES = ("ExposureTime", "ExposureTimeAbs")
_BY_SELECTOR = ("TriggerMode", "TriggerSource", "TriggerActivation")
_AXES = {"OffsetX": "Width", "OffsetY": "Height"}
_LOCKED_BY = {
    **dict.fromkeys(_EXPOSURES, "ExposureAuto"),
    **dict.fromkeys(("Gain", "GainRaw"), "GainAuto"),
    **dict.fromkeys(_RATES, "AcquisitionFrameRateAuto"),
    "OffsetX": "CenterX",
    "OffsetY": "CenterY",
}
_TYPE_CODES = {int: 2, bool: 3, type(None): 4, float: 5, str: 6}
_ENUMERATION = 9
_STAMP_DELAY_S = 2e-4  # From the end of an exposure to the start of its read-out.


class StandIn(FakeLink):
    """Streams by itself. Each trigger selector has its own settings, and offsets and sizes limit each other.

    With `caps_exposure`, the frame period limits the exposure. With no switch for the rate, the exposure
    limits the rate as well. A command's value is None.
    """

    pulse_period_s = None
    """Of the pulses on its trigger lines, which come at whole multiples of this."""
    readout_s = 0.0
    stamps_end = False
    pixel_code = None

    def __init__(self, model, spans, choices, values, locked=(), caps_exposure=True):
        super().__init__(spans, choices, locked, **values)
        self.model, self.epoch_s, self.caps_exposure = model, -5000.0, caps_exposure
        self.rate = next((name for name in _RATES if name in values), None)
        self.exposures = [name for name in _EXPOSURES if name in values]
        own = {name: values[name] for name in _BY_SELECTOR if name in values}
        self.selected = {selector: dict(own) for selector in choices.get("TriggerSelector", [None])}

    @classmethod
    def from_report(cls, camera):
        """Builds one from a camera's entry in the file that `uncomb rig check --features` writes.

        The file shows one moment, so the locks and limits that other features then caused are lifted: to
        an exposure of 1 s and a rate of 1 kHz.
        """
        features = camera["features"]
        usable = {name: each for name, each in features.items() if "value" in each}
        values = {name: each["value"] for name, each in usable.items()}
        values |= {name: None for name, each in features.items() if each["type"] == "command"}
        spans = {name: Span(**each["limits"]) for name, each in usable.items() if "limits" in each}
        choices = {name: tuple(each["options"]) for name, each in usable.items() if "options" in each}
        for offset, size in _AXES.items():
            spans[size] = replace(spans[size], high=spans[size].high + values.get(offset, 0))
        rate_hz = next((values[name] for name in _RATES if name in values), 0)
        capped = [name for name in _EXPOSURES if name in spans and 0.9e6 < spans[name].high * rate_hz < 1.1e6]
        spans |= {name: replace(spans[name], high=1e6) for name in capped}
        exposure_us = next((values[name] for name in _EXPOSURES if name in values), 0)
        for name in spans.keys() & _RATES:
            if 0.9e6 < spans[name].high * exposure_us < 1.1e6 and not values.keys() & _SWITCHES:
                spans[name] = replace(spans[name], high=1000.0)
        locked = [name for name, each in usable.items() if not (each["writable"] or _is_held(values, name))]
        return cls(camera["model"], spans, choices, values, locked, caps_exposure=bool(capped))

    @property
    def exposure_s(self):
        return self.values[self.exposures[0]] / 1e6 if self.exposures else 0.0

    def feature_types(self):
        return {
            name: _ENUMERATION if name in self.choices else _TYPE_CODES[type(value)]
            for name, value in self.values.items()
        }

    def writable(self, name):
        return super().writable(name) and not _is_held(self.values, name)

    def get(self, name):
        return 1 / self._period_s() if "ResultingFrameRate" in name else super().get(name)

    def span(self, name):
        span, values = self.spans.get(name, Span(0, 2**63 - 1, 1)), self.values
        for offset, size in _AXES.items():
            if name in (offset, size):
                other = values[size] if name == offset else values.get(offset, 0)
                return replace(span, high=self.spans[size].high - other)
        if name in self.exposures and self.caps_exposure and self._is_paced():
            return replace(span, high=min(span.high, 1e6 / values[self.rate]))
        if name == self.rate and self.exposures and not values.keys() & _SWITCHES:
            return replace(span, high=min(span.high, 1 / self.exposure_s))
        return span

    def set(self, name, value):
        if not self.writable(name) or (name in self.spans and value > self.span(name).high):
            raise LibraryError(f"{name} cannot be {value!r} now")
        if name in _AXES or (name not in self.choices and isinstance(value, str)):
            self.values[name] = value
        else:
            super().set(name, value)
        own = self.selected[self.values.get("TriggerSelector")]
        if name in _BY_SELECTOR:
            own[name] = value
        self.values |= own
        for alias in self.exposures:
            wanted = value if name in self.exposures else self.values[alias]
            self.values[alias] = min(wanted, self.span(alias).high)

    def start(self, buffers):
        self._due_s, self._fired_s, self._count = time.perf_counter(), [], 0

    def trigger(self):
        self._fired_s.append(time.perf_counter())

    def picture(self, began_s, size):
        """Returns the bytes of the frame whose exposure began then."""
        return bytes([1 + self._count % 15]) * size

    @contextmanager
    def fetch(self, timeout_s):
        began_s = self._next_start_s()
        wait_s = began_s + self.exposure_s + self.readout_s - time.perf_counter()
        time.sleep(min(max(wait_s, 0), timeout_s))
        if wait_s > timeout_s:
            yield None
            return
        del self._fired_s[:1]
        self._due_s = began_s + self._period_s()
        self._count += 1
        bits = pixel_format(self.values["PixelFormat"]).stored_bits
        data = self.picture(began_s, self.values["Width"] * self.values["Height"] * bits // 8)
        ticks = self.ticks(began_s + self.stamps_end * (self.exposure_s + _STAMP_DELAY_S))
        yield Buffer(memoryview(data), pixel_code=self.pixel_code, block_id=self._count, ticks=ticks)

    def _period_s(self):
        paced_s = 1 / self.values[self.rate] if self.rate and self._is_paced() else 0
        return max(paced_s, self.exposure_s, 0.002)

    def _next_start_s(self):
        source = self._trigger_source()
        if source is None:
            return self._due_s
        if source == "Software":
            return self._fired_s[0] if self._fired_s else math.inf
        period_s = self.pulse_period_s
        return math.ceil(self._due_s / period_s) * period_s if period_s else math.inf

    def _trigger_source(self):
        """A trigger on AcquisitionStart only begins a free run."""
        triggers = [self.selected.get(selector, {}) for selector in ("FrameStart", "ExposureStart", None)]
        return next((each["TriggerSource"] for each in triggers if each.get("TriggerMode") == "On"), None)

    def _is_paced(self):
        return self._trigger_source() is None and all(self.values.get(name, True) for name in _SWITCHES)


def _is_held(values, name):
    """Tells whether another feature, such as ExposureAuto, locks this one for now."""
    is_switched_off = name in _RATES and not all(values.get(switch, True) for switch in _SWITCHES)
    return is_switched_off or values.get(_LOCKED_BY.get(name), False) not in ("Off", False)
