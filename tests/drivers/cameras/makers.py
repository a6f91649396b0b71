"""Stand-ins for three real cameras. Each names the source of its facts, and what had to be assumed."""

from tests.drivers.cameras.stand_ins import StandIn
from uncomb.drivers.genicam.link import Span

_OFF_ON = ("Off", "On")
_MODES = ("Continuous", "SingleFrame", "MultiFrame")


def _build(model, numbers, choices, others, **options):
    """`numbers` gives each feature's value and Span. The first of a feature's choices is its value."""
    values = {name: each[0] for name, each in (numbers | choices).items()} | others
    return StandIn(model, {name: span for name, (_, span) in numbers.items()}, choices, values, **options)


def _sensor(width, height):
    """Takes the Spans of the width and the height. The offsets are assumed to have the same steps."""
    return {
        "Width": (width.high, width),
        "Height": (height.high, height),
        "OffsetX": (0, Span(0, 0, width.step)),
        "OffsetY": (0, Span(0, 0, height.step)),
    }


def chameleon3():
    """FLIR's CM3-U3-13Y3M.

    Every name, default, limit and lock: the camera's own list, in docs/cameras of klecknerlab/simple_pyspin.
    There the longest exposure is the frame's period.

    Assumed: the region's steps, an exposure of up to 1 s, and that only the Mono formats are available.
    """
    exposure = (6573.56, Span(6.38, 1e6, unit="us"))
    numbers = _sensor(Span(16, 1280, 16), Span(2, 1024, 2)) | {
        "ExposureTime": exposure,
        "ExposureTimeAbs": exposure,
        "AcquisitionFrameRate": (150.71, Span(1.0, 150.72, unit="Hz")),
        "Gain": (0.0, Span(0.0, 18.06, unit="dB")),
        "Gamma": (1.0, Span(0.5, 3.999)),
        "DeviceLinkThroughputLimit": (198_112_000, Span(1_312_000, 198_112_000, 1)),
    }
    automatic = ("ExposureAuto", "GainAuto", "AcquisitionFrameRateAuto")
    choices = {
        **dict.fromkeys(automatic, ("Continuous", "Once", "Off")),
        **dict.fromkeys(("TestPattern", "TestImageSelector"), ("Off", "TestImage1", "TestImage2")),
        "AcquisitionMode": _MODES,
        "ExposureMode": ("Timed", "TriggerWidth"),
        "GainSelector": ("All",),
        "PixelFormat": ("Mono8", "Mono12Packed", "Mono12p", "Mono16"),
        "TriggerSelector": ("FrameStart", "ExposureActive"),
        "TriggerMode": _OFF_ON,
        "TriggerSource": ("Line0", "Software", "Line1", "Line2", "Line3"),
        "TriggerActivation": ("FallingEdge", "RisingEdge"),
    }
    others = {"AcquisitionFrameRateEnabled": True, "LUTEnable": False, "ReverseX": False}
    clock = {"Timestamp": 0, "TimestampLatch": None}
    locked = ("Gamma", "GainSelector", "Timestamp")
    return _build("Chameleon3 CM3-U3-13Y3M", numbers, choices, others | clock, locked=locked)


def ids_ueye(selectors=("AcquisitionStart", "ExposureStart", "ReadOutStart")):
    """IDS's uEye+ U3-34L0XCP-M.

    IDS's peak manual: the rate has no switch and is limited by the exposure, AcquisitionFrameRateTargetEnable
    and DeviceLinkAcquisitionFrameRateLimit (operate-set-framerate); stamps in nanoseconds, and the triggers
    ExposureStart and ReadOutStart (basics-camera-timestamp). IDS's peak IPL headers: the format's code.
    drivers/camera_profiles.py of EtalumaSupport/LumaViewPro, which drives this model: the sensor's size and
    steps, its only two formats, exposure to 2 s, AnalogAll gain to 31.6, and no automatic exposure or gain.
    Public programs on IDS peak: the sources Software and Line0.

    Assumed: the shortest exposure, the limits of the rate, the latch, the other sources and the defaults.
    """
    numbers = _sensor(Span(48, 3552, 48), Span(4, 3552, 4)) | {
        "ExposureTime": (15_000.0, Span(31.0, 2e6, unit="us")),
        "AcquisitionFrameRate": (10.0, Span(0.5, 220.0, unit="Hz")),
        "DeviceLinkAcquisitionFrameRateLimit": (200.0, Span(0.0, 1e6, unit="Hz")),
        "Gain": (1.0, Span(1.0, 31.6)),
    }
    choices = {
        "AcquisitionMode": _MODES,
        "PixelFormat": ("Mono10g40IDS", "Mono12g24IDS"),
        "GainSelector": ("DigitalAll", "AnalogAll"),
        "TriggerSelector": selectors,
        "TriggerMode": _OFF_ON,
        "TriggerSource": ("Off", "Software", "Line0", "Line2"),
        "TriggerActivation": ("RisingEdge", "FallingEdge"),
    }
    others = {"AcquisitionFrameRateTargetEnable": True, "TimestampLatch": None, "TimestampLatchValue": 0}
    link = _build("U3-34L0XCP-M", numbers, choices, others, locked=["DeviceLinkAcquisitionFrameRateLimit"])
    link.pixel_code = 0x4000000F
    return link


def basler_gige():
    """Basler's ace acA2000-50gm.

    Basler's ace GigE manual, AW00089316000: exposure (table 12) and GainRaw (table 19). docs.baslerweb.com:
    the rate is only an upper limit, so it caps no exposure (acquisition-frame-rate), and CenterX locks the
    offset (image-roi). The list of the NIR model in areaDetector/ADGenICam: the names of all but the Gev
    features, and their entries, of which these are a part. pypylon's issue 460: the 8 ns tick.

    Assumed: the sensor's size and steps, the limits of the rate, gamma and packets, and the defaults.
    """
    numbers = _sensor(Span(2, 2048, 2), Span(1, 1088, 1)) | {
        "ExposureTimeAbs": (5000.0, Span(24.0, 1e6, unit="us")),
        "AcquisitionFrameRateAbs": (10.0, Span(0.1, 1000.0, unit="Hz")),
        "GainRaw": (36, Span(36, 512, 1)),
        "Gamma": (1.0, Span(0.0, 3.999)),
        "GevSCPSPacketSize": (1500, Span(220, 16404, 4)),
        "GevSCPD": (0, Span(0, 65535, 1)),
    }
    choices = {
        **dict.fromkeys(("ExposureAuto", "GainAuto"), ("Off", "Once", "Continuous")),
        "AcquisitionMode": _MODES,
        "ExposureMode": ("Timed", "TriggerWidth"),
        "GainSelector": ("All",),
        "GammaSelector": ("User", "sRGB"),
        "PixelFormat": ("Mono8", "Mono12", "Mono12Packed", "YUV422Packed"),
        "TestImageSelector": ("Off", "Testimage1", "Testimage2"),
        "TriggerSelector": ("AcquisitionStart", "FrameStart"),
        "TriggerMode": _OFF_ON,
        "TriggerSource": ("Line1", "Software"),
        "TriggerActivation": ("RisingEdge", "FallingEdge"),
    }
    switches = ("AcquisitionFrameRateEnable", "GammaEnable", "CenterX", "CenterY", "ReverseX", "ReverseY")
    clock = {
        "GevTimestampTickFrequency": 125_000_000,
        "GevTimestampControlLatch": None,
        "GevTimestampValue": 0,
    }
    others = dict.fromkeys(switches, False) | clock
    return _build("acA2000-50gm", numbers, choices, others, caps_exposure=False)


STAND_INS = {"chameleon3": chameleon3, "ids_ueye": ids_ueye, "basler_gige": basler_gige}
