"""Turns CameraSettings into GenICam features, under their current or legacy names, and reads them back.

A format, a trigger or a feature from the rig file that the camera refuses is an error. Any other refusal
leaves the camera streaming, and shows in the read-back's `notes` or `problems`.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from uncomb.drivers.camera import DEFAULT_RATE_HZ, CameraInfo, CameraSettings, Limits, SensorRegion, Trigger
from uncomb.drivers.errors import DeviceError
from uncomb.drivers.genicam.access import FeatureAccess, FeatureValue
from uncomb.drivers.genicam.link import Link, is_emulator
from uncomb.drivers.genicam.packet_delay import PacketDelay
from uncomb.drivers.genicam.pixels import PixelFormat, pixel_format
from uncomb.drivers.genicam.processing import make_plain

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
_EXPOSED_SHARE = 0.98  # Of a frame's period. A Chameleon3 needs 1% of it between exposures.


@dataclass(frozen=True)
class _Control:
    """A number under whichever of its names the camera has. The feature counts `scale` of our units."""

    features: FeatureAccess
    names: tuple[str, ...]
    scale: float = 1
    unit: str = ""

    def write(self, value: float | None) -> None:
        if value is None:
            return
        # Some cameras keep an alias as a register of its own, and obey that one.
        for name in self.names:
            self.features.offer_number(name, value / self.scale)

    def read(self) -> float | None:
        values = (self.features.read(name) for name in self.names)
        return next((round(value * self.scale, 9) for value in values if value is not None), None)

    def limits(self) -> Limits | None:
        name = self.features.first(self.names)
        if not (span := name and self.features.span(name)):
            return None
        return Limits(span.low * self.scale, span.high * self.scale, self.unit or span.unit)


def apply_settings(
    link: Link, serial: str, settings: CameraSettings, extras: Mapping[str, FeatureValue]
) -> tuple[CameraInfo, PixelFormat]:
    """Writes the settings and reads them back.

    The order matters: each step changes the later ones' limits.
    """
    features, emulated = FeatureAccess(link), is_emulator(link.model)
    for name, value in extras.items():
        # The edge belongs to one trigger selector, so it waits until that is chosen.
        if name != _EDGE:
            _set_extra(link, features, name, value)
    sensor_size = _set_geometry(link, features, settings, extras)
    problems = make_plain(features, extras, emulated)
    triggers, lines = _set_trigger(features, settings)
    if settings.trigger == "hardware":
        problems += _set_edge(link, features, extras.get(_EDGE))

    exposure, gain, rate = _exposure(features), _gain(features), _Control(features, _RATES, 1, "Hz")
    bandwidth, binning = _set_bandwidth(features, settings.bandwidth_mb_s), _Control(features, _BINNINGS)
    exposure_limits = _set_timing(features, exposure, rate, settings)
    gain.write(settings.gain)

    format_name = link.get("PixelFormat")
    decoder = pixel_format(format_name)
    assert decoder
    corner = features.read("OffsetX") or 0, features.read("OffsetY") or 0
    actual = CameraSettings(
        frame_rate_hz=_expected_rate_hz(features, rate, settings),
        exposure_ms=exposure.read(),
        gain=gain.read(),
        region=SensorRegion(*corner, link.get("Width"), link.get("Height")),
        binning=round(binning.read() or 1),
        pixel_format=format_name,
        trigger=settings.trigger,
        trigger_line=settings.trigger_line,
        bandwidth_mb_s=settings.bandwidth_mb_s and bandwidth.read(),
    )
    limits = {
        "bandwidth_mb_s": bandwidth.limits(),
        "exposure_ms": exposure_limits,
        "gain": gain.limits(),
        "frame_rate_hz": rate.limits(),
        "binning": binning.limits(),
    }
    info = CameraInfo(
        link.model,
        serial,
        actual,
        decoder.white_level,
        sensor_size,
        {name: each for name, each in limits.items() if each},
        _formats(link),
        triggers,
        lines,
        mirrored=(bool(features.read("ReverseX")), bool(features.read("ReverseY"))),
        resampling=_resampling(features, actual.binning),
        emulated=emulated,
        notes=tuple(features.refusals.values()),
        problems=tuple(problems),
    )
    return info, decoder


def _resampling(features: FeatureAccess, binning: int) -> tuple[str, ...]:
    plain = dict.fromkeys(_RESAMPLINGS, 1) | dict.fromkeys(_BINNINGS, binning)
    return tuple(
        f"{name}={features.read(name)}" for name, value in plain.items() if features.differs(name, value)
    )


def _set_extra(link: Link, features: FeatureAccess, name: str, value: FeatureValue) -> None:
    found = features.read(name)
    if found is None or not (found == value or link.writable(name)):
        raise DeviceError(f"The camera has no feature {name} that can be set: remove it from features.")
    kind = type(found)
    if type(value) is not kind and (kind, type(value)) != (float, int):
        raise DeviceError(f"features.{name} = {value!r} is the wrong kind: give a value like {found!r}.")
    if link.writable(name):
        features.write(name, kind(value))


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


def _set_geometry(
    link: Link, features: FeatureAccess, settings: CameraSettings, extras: Mapping[str, FeatureValue]
) -> tuple[int, int]:
    """Returns the size of the largest region."""
    for axis in "XY":
        # While a Basler camera centres its region, the offset is locked.
        if f"Center{axis}" not in extras:
            features.offer(f"Center{axis}", False)
        features.offer_number(f"Offset{axis}", 0)
    for name in _BINNINGS:
        features.offer_number(name, settings.binning)
    features.require("PixelFormat", _choose_format(link, settings.pixel_format))
    width, height = int(link.span("Width").high), int(link.span("Height").high)
    region = settings.region or SensorRegion(0, 0, width, height)
    for name, value in zip(("Height", "Width", "OffsetY", "OffsetX"), reversed(region), strict=True):
        features.offer_number(name, value)
    return width, height


def _set_trigger(
    features: FeatureAccess, settings: CameraSettings
) -> tuple[tuple[Trigger, ...], tuple[str, ...]]:
    """Returns the kinds of trigger that the camera has, and its hardware sources."""
    selectors = features.options("TriggerSelector")
    for selector in (*selectors, *[name for name in _FRAME_TRIGGERS if name in selectors][:1]):
        features.offer("TriggerSelector", selector)
        features.offer("TriggerMode", "Off")
    features.offer("TriggerMode", "Off")

    chosen = features.read("TriggerSelector")
    has_trigger = chosen in _FRAME_TRIGGERS or (chosen is None and not selectors)
    sources = features.options("TriggerSource") if has_trigger else ()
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
        # A camera that ignored these would run free, and its frames would be paired as if triggered.
        source = "Software" if settings.trigger == "software" else settings.trigger_line
        features.require("TriggerSource", source)
        features.require("TriggerMode", "On")
    return triggers, tuple(lines)


def _set_edge(link: Link, features: FeatureAccess, named: FeatureValue | None) -> list[str]:
    """Returns a problem if the edge is not as wanted, which sets two cameras a pulse's width apart."""
    if named is None:
        features.offer(_EDGE, "RisingEdge")
    else:
        _set_extra(link, features, _EDGE, named)
    if not features.differs(_EDGE, named or "RisingEdge"):
        return []
    edge = features.read(_EDGE)
    return [
        f"The camera keeps {_EDGE} at {edge}, so it may fire later than the other: "
        f'give both features = {{ {_EDGE} = "{edge}" }}.'
    ]


def _set_bandwidth(features: FeatureAccess, wanted_mb_s: float | None) -> _Control | PacketDelay:
    if wanted_mb_s:
        features.offer("DeviceLinkThroughputLimitMode", "On")
    limit = _Control(features, ("DeviceLinkThroughputLimit",), 1e-6, "MB/s")
    control = PacketDelay(features) if limit.read() is None and PacketDelay.is_offered(features) else limit
    control.write(wanted_mb_s)
    return control


def _set_timing(
    features: FeatureAccess, exposure: _Control, rate: _Control, settings: CameraSettings
) -> Limits | None:
    """Sets the exposure and the frame rate, which gives way if the exposure needs longer.

    Returns the exposure's limits at any rate, since those at the present one would bar every longer exposure.
    """
    features.offer("AcquisitionFrameRateAuto", "Off")
    # IDS's own limiter, which would override the rate.
    features.offer("AcquisitionFrameRateTargetEnable", False)
    for switch in _RATE_SWITCHES:
        features.offer(switch, False)
    is_always_paced = _is_paced(features) and exposure.read() is not None
    if is_always_paced:
        rate.write(0)
    exposure.write(settings.exposure_ms)
    limits, exposure_ms = exposure.limits(), exposure.read()
    if settings.trigger == "free" and settings.frame_rate_hz:
        for switch in _RATE_SWITCHES:
            features.offer(switch, True)
        features.offer("AcquisitionFrameRateAuto", "Off")
        rate_hz = settings.frame_rate_hz
    elif is_always_paced:
        rate_hz = math.inf
    else:
        return limits
    # An IDS camera can expose faster than its link can send.
    rate.write(min(rate_hz, features.read("DeviceLinkAcquisitionFrameRateLimit") or math.inf))
    # The switch brought the old rate back for a moment, which may have shortened the exposure.
    exposure.write(exposure_ms)
    if settings.exposure_ms and exposure_ms and (exposure.read() or 0) < _EXPOSED_SHARE * exposure_ms:
        rate.write(_EXPOSED_SHARE * 1e3 / exposure_ms)
        exposure.write(exposure_ms)
    return limits


def _is_paced(features: FeatureAccess) -> bool:
    return not any(features.read(switch) is False for switch in _RATE_SWITCHES)


def _expected_rate_hz(features: FeatureAccess, rate: _Control, settings: CameraSettings) -> float | None:
    """Returns the rate that the camera expects to reach, which a long exposure may hold below the request."""
    if settings.trigger != "free":
        return (settings.frame_rate_hz or DEFAULT_RATE_HZ) if settings.trigger == "software" else None
    return _Control(features, _ACHIEVED_RATES).read() or (rate.read() if _is_paced(features) else None)


def _exposure(features: FeatureAccess) -> _Control:
    control = _Control(features, ("ExposureTime", "ExposureTimeAbs"), 1e-3, "ms")
    if features.first(control.names):
        return control
    return _Control(features, ("ExposureTimeRaw",), (features.read("ExposureTimeBaseAbs") or 1) * 1e-3, "ms")


def _gain(features: FeatureAccess) -> _Control:
    features.offer("GainSelector", "All" if "All" in features.options("GainSelector") else "AnalogAll")
    # GainRaw counts in steps that differ by model, so it has no unit.
    name = features.first(("Gain", "GainAbs", "GainRaw"))
    return _Control(features, (name,) if name else ())
