"""The real harvesters driver, on genicam's simulated producer. Faults are put in below harvesters."""

import time

import pytest

from tests.drivers.cameras.helpers import PATIENCE_S, SMALL, opened, producer, running
from tests.waiting import wait_until
from uncomb.app.workflows.rig import CameraState
from uncomb.drivers.camera import CameraSettings, IncompleteFrameError
from uncomb.drivers.errors import DeviceError, DeviceMissingError, DriverUnavailableError
from uncomb.drivers.genicam.link import load_library
from uncomb.drivers.genicam.pixels import PixelFormat
from uncomb.drivers.gentl import find_gentl_cameras, gentl_camera
from uncomb.drivers.gentl_producer import SEARCH_PATH

SETTINGS = {"frame_rate_hz": 200, "region": SMALL, "pixel_format": "Mono8"}


@pytest.fixture
def gentl():
    return load_library("genicam.gentl", "genicam")


@pytest.fixture
def camera():
    with opened(gentl_camera("0", producer())) as camera:
        camera.configure(CameraSettings(**SETTINGS))
        camera.start()
        yield camera


def raising(error):
    def fail(*_):
        raise error

    return fail


def test_a_producer_is_found_through_the_search_path(monkeypatch, tmp_path):
    monkeypatch.setenv(SEARCH_PATH, str(producer().parent))
    for named in (None, tmp_path / producer().name):
        with opened(gentl_camera("2", named)) as camera:
            assert camera.link._acquirer.device.serial_number == "2"
    with pytest.raises(DeviceMissingError, match="sees 0, 1, 2"):
        gentl_camera("7").open()


def test_the_simulated_producer_is_found_by_its_name_alone(monkeypatch, tmp_path):
    monkeypatch.delenv(SEARCH_PATH, raising=False)
    with opened(gentl_camera("0", tmp_path / producer().name)) as camera:
        assert camera.configure(CameraSettings()).emulated


def test_a_missing_or_broken_producer_is_named(monkeypatch, tmp_path):
    monkeypatch.delenv(SEARCH_PATH, raising=False)
    (tmp_path / "broken.cti").write_text("not a library")
    for path, cause in (
        (None, SEARCH_PATH),
        ("gone.cti", "no producer at"),
        ("broken.cti", "cannot be loaded"),
    ):
        with pytest.raises(DriverUnavailableError, match=cause):
            gentl_camera("0", path and tmp_path / path).open()


def test_a_camera_that_is_held_is_in_use_until_it_is_let_go(camera, monkeypatch):
    monkeypatch.setattr("uncomb.drivers.gentl_producer._SEARCH_REST", 0)
    with running(gentl_camera("0", producer()), **SETTINGS) as second:
        wait_until(lambda: second.status().state is CameraState.BUSY)
        camera.close()
        wait_until(second.newest)


def test_a_search_does_not_disturb_an_open_camera(camera):
    assert [found.serial for found in find_gentl_cameras(producer())] == ["0", "1", "2"]
    with opened(gentl_camera("1", producer())):
        assert camera.grab(PATIENCE_S) is not None


def test_a_stall_shows_as_a_gap_in_the_ids(camera, buffers):
    stream = camera.link._stream
    wait_until(lambda: stream.num_awaiting_delivery == buffers)
    time.sleep(0.1)
    ids = [camera.grab(PATIENCE_S).id for _ in range(buffers + 2)]
    assert ids[-1] - ids[0] >= len(ids)


@pytest.mark.parametrize("fault", ["marked incomplete", "too short"])
def test_more_bad_frames_than_buffers_do_not_starve_the_stream(fault, camera, buffers, gentl, monkeypatch):
    if fault == "too short":
        monkeypatch.setattr(PixelFormat, "decode", raising(IncompleteFrameError()))
    else:
        monkeypatch.setattr(gentl.Buffer, "is_complete", lambda _: False)
    for _ in range(buffers + 4):
        with pytest.raises(IncompleteFrameError):
            camera.grab(PATIENCE_S)
    monkeypatch.undo()
    assert camera.grab(PATIENCE_S) is not None


def test_it_never_waits_inside_harvesters_which_would_hold_the_gil(camera, monkeypatch):
    acquirer, waiting = camera.link._acquirer, []
    fetch = acquirer.try_fetch

    def watched(**options):
        waiting.append(camera.link._stream.num_awaiting_delivery)
        return fetch(**options)

    monkeypatch.setattr(acquirer, "try_fetch", watched)
    for _ in range(5):
        camera.grab(PATIENCE_S)
    assert len(waiting) == 5
    assert min(waiting) > 0


def test_a_producer_that_does_not_count_its_queue_still_streams(camera, gentl, monkeypatch):
    unknown = property(raising(gentl.NotImplementedException("no count")))
    monkeypatch.setattr(gentl.DataStream, "num_awaiting_delivery", unknown)
    assert camera.grab(PATIENCE_S) is not None


def test_an_unplugged_camera_is_noticed_and_comes_back_though_its_teardown_throws(gentl, monkeypatch):
    genapi, driver = load_library("genicam.genapi", "genicam"), gentl_camera("0", producer())
    with opened(gentl_camera("1", producer())), running(driver, **SETTINGS) as camera:
        before = camera.fresh_frame()
        gone = raising(gentl.IoException("the device is gone"))
        monkeypatch.setattr(gentl.DataStream, "num_awaiting_delivery", 0)
        monkeypatch.setattr(gentl.DataStream, "flush_buffer_queue", gone)
        monkeypatch.setattr(genapi.IInteger, "get_value", gone)
        status = wait_until(lambda: (status := camera.status()).state is CameraState.MISSING and status)
        assert "unplugged" in status.message
        with pytest.raises(DeviceError, match="unplugged"):
            camera.fresh_frame()
        wait_until(lambda: driver.link is None)
        monkeypatch.undo()
        wait_until(lambda: camera.status().state is CameraState.STREAMING)
        assert camera.fresh_frame().settings == before.settings
