"""Turns CameraSettings into GenICam features, under their current or legacy names, and reads them back."""

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

from uncomb.drivers.camera import DEFAULT_RATE_HZ, CameraInfo, CameraSettings, Limits, SensorRegion, Trigger
from uncomb.drivers.errors import DeviceError
from uncomb.drivers.genicam.link import Link, Span, is_emulator, translated
from uncomb.drivers.genicam.packet_delay import PacketDelay
from uncomb.drivers.genicam.pixels import PixelFormat, pixel_format

FeatureValue = bool | int | float | str

# Whatever varies by itself, or bends the response, would corrupt pairs and flats.
_AUTOMATIC = ("ExposureAuto", "GainAuto", "BalanceWhiteAuto", "BlackLevelAuto")
_PLAIN: dict[str, FeatureValue] = {
    **dict.fromkeys(_AUTOMATIC, "Off"),
    "AcquisitionMode": "Continuous",
    "AcquisitionFrameRateAuto": "Off",
    "ExposureMode": "Timed",
    "Gamma": 1.0,
    "GammaEnable": False,
    "GammaEnabled": False,
    "LUTEnable": False,
    "SharpeningEnable": False,
    "BslColorSpace": "Off",
    "BslColorSpaceMode": "RGB",
}
_RATE_SWITCHES = ("AcquisitionFrameRateEnable", "AcquisitionFrameRateEnabled")
_RATES = ("AcquisitionFrameRate", "AcquisitionFrameRateAbs", "FPS")
_ACHIEVED_RATES = ("ResultingFrameRate", "ResultingFrameRateAbs", "AcquisitionResultingFrameRate")
# Never AcquisitionStart: its first trigger begins a free run, whose frames would pass for triggered ones.
_FRAME_TRIGGERS = ("FrameStart", "ExposureStart")
_EDGE = "TriggerActivation"
_BINNINGS = ("BinningVertical", "BinningHorizontal")
_RESAMPLINGS = (
    "DecimationHorizontal",
    "DecimationVertical",
    "ScalingHorizontal",
    "ScalingHorizontalAbs",
    "ScalingVertical",
    "ScalingVerticalAbs",
)
"""Factors that move pixels unless they are 1."""


@dataclass(frozen=True)
class _Control:
    """A number under whichever of its names the camera has. The feature counts `scale` of our units."""

    link: Link
    names: tuple[str, ...]
    scale: float = 1
    unit: str = ""

    def write(self, value: float | None) -> None:
        if value is None:
            return
        # Some cameras keep an alias as a register of its own, and obey that one.
        for name in self.names:
            _set_number(self.link, name, value / self.scale)

    def read(self) -> float | None:
        name = first_readable(self.link, self.names)
        return round(self.link.get(name) * self.scale, 9) if name else None

    def limits(self) -> Limits | None:
        if not (name := first_readable(self.link, self.names)):
            return None
        span = self.link.span(name)
        return Limits(span.low * self.scale, span.high * self.scale, self.unit or span.unit)


def first_readable(link: Link, names: tuple[str, ...]) -> str | None:
    return next(filter(link.readable, names), None)


def apply_settings(
    link: Link, serial: str, settings: CameraSettings, extras: Mapping[str, FeatureValue]
) -> tuple[CameraInfo, PixelFormat]:
    """Writes the settings and reads them back.

    The order matters: each step changes the later ones' limits.
    """
    for name, value in extras.items():
        # The edge belongs to one trigger selector, so it waits until that is chosen.
        if name != _EDGE:
            _set_extra(link, name, value)
    _make_plain(link)
    sensor_size = _set_geometry(link, settings)
    triggers, lines = _set_trigger(link, settings, extras.get(_EDGE))

    exposure, gain, rate = _exposure(link), _gain(link), _Control(link, _RATES, 1, "Hz")
    controls: dict[str, _Control | PacketDelay] = {
        "bandwidth_mb_s": _set_bandwidth(link, settings.bandwidth_mb_s),
        "exposure_ms": exposure,
        "gain": gain,
        "frame_rate_hz": rate,
        "binning": _Control(link, _BINNINGS),
    }
    _set_timing(link, exposure, rate, settings)
    gain.write(settings.gain)

    format_name = link.get("PixelFormat")
    decoder = pixel_format(format_name)
    assert decoder
    actual = CameraSettings(
        frame_rate_hz=_expected_rate_hz(link, rate, settings),
        exposure_ms=exposure.read(),
        gain=gain.read(),
        region=SensorRegion(*(_get(link, name, 0) for name in ("OffsetX", "OffsetY", "Width", "Height"))),
        binning=round(controls["binning"].read() or 1),
        pixel_format=format_name,
        trigger=settings.trigger,
        trigger_line=settings.trigger_line,
        bandwidth_mb_s=settings.bandwidth_mb_s and controls["bandwidth_mb_s"].read(),
    )
    limits = {name: span for name, control in controls.items() if (span := control.limits())}
    info = CameraInfo(
        link.model,
        serial,
        actual,
        decoder.white_level,
        sensor_size,
        limits,
        _formats(link),
        triggers,
        lines,
        mirrored=(bool(_get(link, "ReverseX", 0)), bool(_get(link, "ReverseY", 0))),
        resampling=_resampling(link, actual.binning),
        emulated=is_emulator(link.model),
    )
    return info, decoder


def snap(value: float, span: Span) -> float:
    """Returns the nearest of low + k * step that lies within the limits."""
    value = min(max(value, span.low), span.high)
    if not span.step:
        return value
    most_steps = math.floor((span.high - span.low) / span.step + 1e-9)
    return min(span.low + min(round((value - span.low) / span.step), most_steps) * span.step, span.high)


def _get(link: Link, name: str, default: int) -> int:
    return int(link.get(name)) if link.readable(name) else default


def _resampling(link: Link, binning: int) -> tuple[str, ...]:
    plain = dict.fromkeys(_RESAMPLINGS, 1) | dict.fromkeys(_BINNINGS, binning)
    values = {name: link.get(name) for name in plain if link.readable(name)}
    return tuple(f"{name}={value}" for name, value in values.items() if value != plain[name])


def _set(link: Link, name: str, value: FeatureValue) -> None:
    # SWIG raises TypeError for a number that does not fit.
    with translated(
        (*link.errors, TypeError, OverflowError), f"set {name} to {value}", "choose another value"
    ):
        link.set(name, value)


def _set_number(link: Link, name: str, value: float) -> None:
    if link.writable(name):
        snapped = snap(value, link.span(name))
        _set(link, name, round(snapped) if isinstance(link.get(name), int) else float(snapped))


def _offer(link: Link, name: str, value: FeatureValue) -> None:
    """Sets a feature if the camera has it and knows the value. One that is right already is left alone."""
    if link.readable(name) and link.get(name) == value:
        return
    if link.writable(name) and (not isinstance(value, str) or value in link.options(name)):
        _set(link, name, value)


def _set_extra(link: Link, name: str, value: FeatureValue) -> None:
    if not (link.readable(name) and link.writable(name)):
        raise DeviceError(f"The camera has no feature {name} that can be set: remove it from features.")
    kind = type(link.get(name))
    if type(value) is not kind and (kind, type(value)) != (float, int):
        raise DeviceError(
            f"features.{name} = {value!r} is the wrong kind: give a value like {link.get(name)!r}."
        )
    _set(link, name, kind(value))


def _make_plain(link: Link) -> None:
    for name, value in _PLAIN.items():
        _offer(link, name, value)
    for name in _AUTOMATIC:
        if link.readable(name) and link.get(name) != "Off":
            raise DeviceError(f"The camera keeps {name} on: turn it off in its vendor's viewer.")


def _formats(link: Link) -> tuple[str, ...]:
    return tuple(name for name in link.options("PixelFormat") if pixel_format(name))


def _choose_format(link: Link, wanted: str | None) -> str:
    formats = _formats(link)
    if not formats:
        raise DeviceError("The camera offers no Mono, Bayer or RGB pixel format: use another camera.")
    if wanted is None:
        current = str(link.get("PixelFormat"))
        unpacked = current.removesuffix("Packed").removesuffix("p")
        return next(name for name in (unpacked, current, *formats) if name in formats)
    for name in formats:
        if name.lower() == wanted.lower():
            return name
    raise DeviceError(f"The camera has no pixel_format {wanted}: use one of {', '.join(formats)}.")


def _set_geometry(link: Link, settings: CameraSettings) -> tuple[int, int]:
    """Returns the size of the largest region."""
    for name in ("OffsetX", "OffsetY"):
        _set_number(link, name, 0)
    for name in _BINNINGS:
        _set_number(link, name, settings.binning)
    if (name := _choose_format(link, settings.pixel_format)) != link.get("PixelFormat"):
        _set(link, "PixelFormat", name)
    width, height = int(link.span("Width").high), int(link.span("Height").high)
    region = settings.region or SensorRegion(0, 0, width, height)
    for name, value in zip(("Height", "Width", "OffsetY", "OffsetX"), reversed(region), strict=True):
        _set_number(link, name, value)
    return width, height


def _set_trigger(
    link: Link, settings: CameraSettings, edge: FeatureValue | None
) -> tuple[tuple[Trigger, ...], tuple[str, ...]]:
    """Returns the kinds of trigger that the camera has, and its hardware sources."""
    selectors = link.options("TriggerSelector") if link.readable("TriggerSelector") else ()
    for selector in selectors:
        _offer(link, "TriggerSelector", selector)
        _offer(link, "TriggerMode", "Off")
    if for_each_frame := [name for name in _FRAME_TRIGGERS if name in selectors]:
        _offer(link, "TriggerSelector", for_each_frame[0])
    _offer(link, "TriggerMode", "Off")

    has_trigger = link.readable("TriggerSource") and (for_each_frame or not selectors)
    sources = link.options("TriggerSource") if has_trigger else ()
    lines = [source for source in sources if source not in ("Software", "Off")]
    offered: dict[Trigger, bool] = {"free": True, "software": "Software" in sources, "hardware": bool(lines)}
    triggers = tuple(kind for kind, has in offered.items() if has)
    if settings.trigger not in triggers:
        raise DeviceError(
            f"The camera has no {settings.trigger} trigger: set trigger to {' or '.join(triggers)}."
        )
    if settings.trigger == "hardware" and settings.trigger_line not in lines:
        raise DeviceError(
            f"The camera has no trigger_line {settings.trigger_line}: use {' or '.join(lines)}."
        )
    if settings.trigger != "free":
        _set(link, "TriggerSource", "Software" if settings.trigger == "software" else settings.trigger_line)
        _set(link, "TriggerMode", "On")
    if settings.trigger == "hardware" and edge is not None:
        _set_extra(link, _EDGE, edge)
    elif settings.trigger == "hardware":
        # Makers' defaults differ, which would set two cameras a pulse's width apart.
        _offer(link, _EDGE, "RisingEdge")
    return triggers, tuple(lines)


def _set_bandwidth(link: Link, wanted_mb_s: float | None) -> _Control | PacketDelay:
    if wanted_mb_s:
        _offer(link, "DeviceLinkThroughputLimitMode", "On")
    if link.readable("DeviceLinkThroughputLimit") or not PacketDelay.is_offered(link):
        limit = _Control(link, ("DeviceLinkThroughputLimit",), 1e-6, "MB/s")
        limit.write(wanted_mb_s)
        return limit
    delay = PacketDelay(link)
    if wanted_mb_s:
        _set_number(link, "GevSCPD", delay.ticks_for(wanted_mb_s))
    return delay


def _set_timing(link: Link, exposure: _Control, rate: _Control, settings: CameraSettings) -> None:
    """Sets the exposure and the frame rate, so that the old rate caps no new exposure."""
    for switch in _RATE_SWITCHES:
        _offer(link, switch, False)
    is_always_paced = not first_readable(link, _RATE_SWITCHES) and first_readable(link, exposure.names)
    if is_always_paced and settings.exposure_ms:
        rate.write(0)
    exposure.write(settings.exposure_ms)
    if settings.trigger == "free" and settings.frame_rate_hz:
        for switch in _RATE_SWITCHES:
            _offer(link, switch, True)
        _offer(link, "AcquisitionFrameRateAuto", "Off")
        rate.write(settings.frame_rate_hz)
        # The switch brought the old rate back for a moment, which may have shortened the exposure.
        exposure.write(settings.exposure_ms)
    elif is_always_paced:
        rate.write(math.inf)


def _expected_rate_hz(link: Link, rate: _Control, settings: CameraSettings) -> float | None:
    """Returns the rate that the camera expects to reach, which a long exposure may hold below the request."""
    if settings.trigger != "free":
        return (settings.frame_rate_hz or DEFAULT_RATE_HZ) if settings.trigger == "software" else None
    with suppress(*link.errors):
        if achieved_hz := _Control(link, _ACHIEVED_RATES).read():
            return achieved_hz
    paced = settings.frame_rate_hz or not first_readable(link, _RATE_SWITCHES)
    return rate.read() if paced else None


def _exposure(link: Link) -> _Control:
    control = _Control(link, ("ExposureTime", "ExposureTimeAbs"), 1e-3, "ms")
    if first_readable(link, control.names):
        return control
    base_us = link.get("ExposureTimeBaseAbs") if link.readable("ExposureTimeBaseAbs") else 1
    return _Control(link, ("ExposureTimeRaw",), base_us * 1e-3, "ms")


def _gain(link: Link) -> _Control:
    selectors = link.options("GainSelector") if link.readable("GainSelector") else ()
    _offer(link, "GainSelector", "All" if "All" in selectors else "AnalogAll")
    # GainRaw counts in steps that differ by model, so it has no unit.
    name = first_readable(link, ("Gain", "GainAbs", "GainRaw"))
    return _Control(link, (name,) if name else ())
