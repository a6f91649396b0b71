"""Features, ids and clocks, on cameras of kinds that no emulator models."""

import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.drivers.cameras.helpers import FakeLink, opened, triggerable
from uncomb.drivers.camera import CameraSettings, SensorRegion
from uncomb.drivers.errors import DeviceError
from uncomb.drivers.genicam.access import snap
from uncomb.drivers.genicam.link import Span
from uncomb.drivers.genicam.timing import DeviceClock, FrameIds


def configure(link, **settings):
    with opened(link.camera()) as camera:
        return camera.configure(CameraSettings(**settings))


def test_exposure_snaps_to_its_step_and_is_read_back():
    link = FakeLink({"ExposureTime": Span(20, 1e6, 35)}, ExposureTime=20.0)
    assert configure(link, exposure_ms=1).settings.exposure_ms == 1.0
    assert configure(link, exposure_ms=2).settings.exposure_ms == 2.015


@given(st.floats(-1e4, 1e4), st.integers(0, 50), st.integers(0, 999), st.integers(1, 64))
def test_snapping_gives_the_nearest_allowed_value(value, low, extent, step):
    allowed = range(low, low + extent + 1, step)
    snapped = snap(value, Span(low, low + extent, step))
    assert snapped in allowed
    assert abs(snapped - value) == pytest.approx(min(abs(each - value) for each in allowed))


def test_a_region_snaps_to_its_steps():
    spans = {"Width": Span(16, 640, 16), "Height": Span(2, 480, 2), "OffsetX": Span(0, 64, 8)}
    link = FakeLink(spans, Width=640, Height=480, OffsetX=0)
    assert configure(link, region=SensorRegion(13, 7, 101, 999)).settings.region == (16, 0, 96, 480)
    assert configure(link).settings.region == (0, 0, 640, 480)


def test_legacy_names_work_and_raw_gain_is_not_called_decibels():
    spans = {
        "ExposureTimeRaw": Span(1, 4095, 1),
        "GainRaw": Span(36, 512, 1),
        "AcquisitionFrameRateAbs": Span(1, 60),
    }
    values = {"ExposureTimeRaw": 1, "GainRaw": 36, "AcquisitionFrameRateAbs": 1.0}
    link = FakeLink(spans, ExposureTimeBaseAbs=20.0, AcquisitionFrameRateEnabled=False, **values)
    info = configure(link, exposure_ms=5, gain=100.2, frame_rate_hz=25)
    assert (info.settings.exposure_ms, info.settings.gain, info.settings.frame_rate_hz) == (5, 100, 25)
    assert (link.values["ExposureTimeRaw"], link.values["AcquisitionFrameRateEnabled"]) == (250, True)
    assert info.limits["gain"].unit == ""


def test_everything_automatic_is_turned_off():
    automatic = dict.fromkeys(("ExposureAuto", "GainAuto", "BalanceWhiteAuto"), "Continuous")
    link = FakeLink(Gamma=0.45, GammaEnable=True, **automatic)
    configure(link)
    assert [link.values[name] for name in (*automatic, "Gamma", "GammaEnable")] == ["Off"] * 3 + [1, False]


def test_a_camera_that_keeps_auto_exposure_is_refused():
    with pytest.raises(DeviceError, match="keeps ExposureAuto on"):
        configure(FakeLink(locked=["ExposureAuto"], ExposureAuto="Continuous"))


def test_an_exposure_that_does_not_take_is_reported_as_it_is():
    link = FakeLink({"ExposureTime": Span(1, 1e6)}, locked=["ExposureTime"], ExposureTime=7000.0)
    assert configure(link, exposure_ms=2).settings.exposure_ms == 7


def test_an_unpacked_format_is_preferred_unless_one_is_named():
    link = FakeLink(choices={"PixelFormat": ("YUV422", "Mono12", "Mono12p")}, PixelFormat="Mono12p")
    info = configure(link)
    assert (info.settings.pixel_format, info.white_level) == ("Mono12", 4095)
    assert info.pixel_formats == ("Mono12", "Mono12p")
    assert configure(link, pixel_format="mono12p").settings.pixel_format == "Mono12p"


def test_the_hardware_trigger_takes_the_named_line():
    link = triggerable()
    configure(link, trigger="hardware", trigger_line="Line3")
    assert (link.values["TriggerMode"], link.values["TriggerSource"]) == ("On", "Line3")
    with pytest.raises(DeviceError, match="trigger_line Line2: use Line1 or Line3"):
        configure(link, trigger="hardware", trigger_line="Line2")
    configure(link)
    assert link.values["TriggerMode"] == "Off"


def test_a_camera_that_sends_another_format_than_it_accepted_is_refused():
    link = FakeLink(choices={"PixelFormat": ("Mono12",)}, PixelFormat="Mono12")
    with opened(link.camera()) as camera:
        camera.configure(CameraSettings())
        camera.start()
        link.send(pixel_code=0x01080001)
        with pytest.raises(DeviceError, match="accepts Mono12 but sends another"):
            camera.grab(1)


@pytest.mark.parametrize(
    ("block_ids", "ids"),
    [
        ([0, 1, 4], [0, 1, 4]),
        ([65534, 65535, 1, 2], [0, 1, 2, 3]),
        ([65534, 2], [0, 3]),
        ([65535, 65536, 65537], [0, 1, 2]),
        ([0, 0, 0], [0, 1, 2]),
        ([7, 2**64 - 1, 9], [0, 1, 2]),
        ([7, None, 8], [0, 1, 2]),
        ([500, 1, 2], [0, 1, 2]),
    ],
)
def test_block_ids_are_unwrapped(block_ids, ids):
    counter = FrameIds()
    assert [counter.next(block_id) for block_id in block_ids] == ids


@pytest.mark.parametrize(
    "features",
    [
        {"TimestampLatch": None, "TimestampLatchValue": 0},
        {"GevTimestampControlLatch": None, "GevTimestampValue": 0, "GevTimestampTickFrequency": 125e6},
        {},
    ],
    ids=["latch", "gige", "no latch"],
)
def test_a_frame_that_waited_keeps_its_time_whatever_the_cameras_clock_reads(features):
    link = FakeLink(**features)
    link.epoch_s = -123456.0
    clock, now_s = DeviceClock(link), time.perf_counter()
    clock.stamp_s(link.ticks(now_s), latest_s=now_s + 0.001)
    late_s = clock.stamp_s(link.ticks(now_s + 0.01), latest_s=now_s + 0.9)
    assert late_s == pytest.approx(now_s + 0.01, abs=0.003)
