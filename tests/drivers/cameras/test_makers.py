"""Where makers' cameras differ."""

import time
from unittest.mock import Mock

import pytest

from tests.drivers.cameras.helpers import PATIENCE_S, LibraryError, opened
from tests.drivers.cameras.makers import STAND_INS, basler_gige, chameleon3, ids_ueye
from tests.drivers.cameras.test_genicam import configure
from uncomb.drivers.camera import CameraSettings, SensorRegion
from uncomb.drivers.errors import DeviceError
from uncomb.drivers.genicam.camera import GenicamCamera
from uncomb.drivers.genicam.timing import DeviceClock


def test_the_chameleons_latch_dates_even_a_first_frame_that_waited():
    link, now_s = chameleon3(), time.perf_counter()
    began_s = DeviceClock(link).stamp_s(link.ticks(now_s - 1), latest_s=now_s)
    assert began_s == pytest.approx(now_s - 1, abs=0.01)


@pytest.mark.parametrize("fault", ["refuses", "has no value", "is stuck", "counts another clock"])
def test_a_faulty_latch_neither_stops_the_stream_nor_misdates_it(fault):
    link = chameleon3()
    link.execute = Mock(side_effect=LibraryError if fault == "refuses" else None)
    if fault == "has no value":
        del link.values["Timestamp"]
    elif fault == "counts another clock":
        link.values["Timestamp"] = 10**18
    with opened(link.camera()) as camera:
        camera.configure(CameraSettings())
        started_s = time.perf_counter()
        camera.start()
        frame = camera.grab(PATIENCE_S)
    assert started_s - 0.002 <= frame.time_s <= frame.arrived_s


def test_ids_triggers_each_exposure_and_never_the_acquisition():
    link = ids_ueye()
    info = configure(link, trigger="software")
    assert [name for name, own in link.selected.items() if own["TriggerMode"] == "On"] == ["ExposureStart"]
    assert (info.trigger_lines, link.values["GainSelector"]) == (("Line0", "Line2"), "AnalogAll")
    with pytest.raises(DeviceError, match="no software trigger"):
        configure(ids_ueye(selectors=("AcquisitionStart",)), trigger="software")


def test_the_edge_is_rising_unless_the_rig_file_names_another():
    settings = CameraSettings(trigger="hardware", trigger_line="Line0")
    flir, ids = chameleon3(), ids_ueye()
    configure(flir, **vars(settings))
    with opened(GenicamCamera("0", lambda: ids, {"TriggerActivation": "FallingEdge"})) as camera:
        camera.configure(settings)
    assert flir.selected["FrameStart"]["TriggerActivation"] == "RisingEdge"
    assert ids.selected["ExposureStart"]["TriggerActivation"] == "FallingEdge"


@pytest.mark.parametrize("make", STAND_INS.values())
def test_the_old_rate_caps_no_new_exposure(make):
    link = make()
    for exposure_ms, rate_hz in [(1, 100), (100, 5), (2, 60)]:
        actual = configure(link, exposure_ms=exposure_ms, frame_rate_hz=rate_hz).settings
        assert (actual.exposure_ms, actual.frame_rate_hz) == (exposure_ms, rate_hz)


def test_with_no_switch_and_no_rate_asked_the_camera_runs_at_its_fastest():
    link = ids_ueye()
    assert [configure(link, exposure_ms=ms).settings.frame_rate_hz for ms in (100, 10, 1)] == [10, 100, 200]
    assert not link.values["AcquisitionFrameRateTargetEnable"]


@pytest.mark.parametrize("make", STAND_INS.values())
@pytest.mark.parametrize("rate_hz", [None, 60])
def test_the_present_rate_neither_narrows_the_exposures_on_offer_nor_caps_one(make, rate_hz):
    link = make()
    assert configure(link, exposure_ms=2, frame_rate_hz=rate_hz).limits["exposure_ms"].high >= 1000
    assert configure(link, exposure_ms=100, frame_rate_hz=rate_hz).settings.exposure_ms == 100


def test_a_centred_region_can_still_be_moved():
    link = basler_gige()
    link.values["CenterX"] = True
    assert configure(link, region=SensorRegion(100, 50, 64, 64)).settings.region == (100, 50, 64, 64)


def test_a_latch_that_fails_once_still_dates_later_frames(monkeypatch):
    monkeypatch.setattr("uncomb.drivers.genicam.timing._OFFSET_LIFE_S", 0.01)
    link, now_s = chameleon3(), time.perf_counter()
    clock = DeviceClock(link)
    clock.stamp_s(link.ticks(now_s), latest_s=now_s + 1)
    link.execute = Mock(side_effect=LibraryError)
    time.sleep(0.02)
    assert clock.stamp_s(link.ticks(now_s), latest_s=now_s + 1) == pytest.approx(now_s, abs=0.01)
    assert link.execute.called


def test_a_packet_delay_stands_in_for_a_bandwidth_limit():
    link = basler_gige()
    info = configure(link, bandwidth_mb_s=62.5)
    # A byte takes one tick, so half of the link is a pause as long as a packet.
    assert (link.values["GevSCPD"], info.settings.bandwidth_mb_s) == (1500, pytest.approx(62.5))
    assert configure(link, bandwidth_mb_s=500).settings.bandwidth_mb_s == pytest.approx(125)
