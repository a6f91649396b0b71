"""The real pypylon driver, on pylon's emulator."""

import sys

import numpy as np
import pytest

from tests.app import small_rig
from tests.drivers.cameras.helpers import PATIENCE_S, SMALL, numbered, opened, running, write_frames
from tests.waiting import wait_until
from uncomb.app.workflows.rig import CameraState
from uncomb.drivers.camera import CameraSettings
from uncomb.drivers.errors import DeviceError, DeviceMissingError, DriverUnavailableError
from uncomb.drivers.genicam.link import load_library
from uncomb.drivers.pylon import PylonLink, emulator_features, pylon_camera

SETTINGS = {"exposure_ms": 1, "frame_rate_hz": 100, "region": SMALL}


@pytest.mark.parametrize("bits", [8, 10, 12, 16])
def test_bundle_frames_come_through_bit_for_bit(bits, tmp_path):
    images = [small_rig.fb_frame(small_rig.tissue(), bits=bits, seed=seed) for seed in range(2)]
    folder = write_frames(tmp_path, [image << (-bits % 8) for image in images])
    with opened(pylon_camera("0815-0000", emulator_features(folder))) as camera:
        info = camera.configure(CameraSettings(pixel_format=f"Mono{bits}", **SETTINGS))
        camera.start()
        for image in images:
            np.testing.assert_array_equal(camera.grab(PATIENCE_S).image, image)
    assert info.white_level == 2**bits - 1


@pytest.mark.parametrize("name", ["RGB8Packed", "BGR8Packed", "BayerRG8", "BayerGR8", "BayerGB8", "BayerBG8"])
def test_colours_come_through(name, tmp_path):
    folder = write_frames(tmp_path, [np.full((256, 256, 3), (200, 100, 20), np.uint8)])
    with running(
        pylon_camera("0815-0000", emulator_features(folder)), pixel_format=name, **SETTINGS
    ) as camera:
        assert camera.fresh_frame().image[100, 100].tolist() == [200, 100, 20]


def test_a_serial_opens_that_camera_and_an_unknown_one_lists_the_others():
    with opened(pylon_camera("0815-0001")) as camera:
        assert camera.link._camera.GetDeviceInfo().GetSerialNumber() == "0815-0001"
    with pytest.raises(
        DeviceMissingError, match=r"0815-0009 is not connected \(pylon sees 0815-0000, 0815-0001"
    ):
        pylon_camera("0815-0009").open()


def test_failed_frames_are_dropped_counted_and_explained(tmp_path):
    driver = pylon_camera("0815-0000", emulator_features(write_frames(tmp_path, numbered(3))))
    with running(driver, **SETTINGS) as camera:
        camera.fresh_frame()
        driver.link.set("ForceFailedBufferCount", 12)
        driver.link.execute("ForceFailedBuffer")
        wait_until(lambda: camera.status().incomplete == 12)
        camera.fresh_frame()
        status = camera.status()
    assert (status.state, status.dropped) == (CameraState.STREAMING, 12)
    assert "packet size" in status.message


def test_an_unplugged_camera_says_so_and_comes_back_with_its_settings():
    driver = pylon_camera("0815-0000")
    with running(driver, **SETTINGS) as camera:
        before = camera.change(exposure_ms=3, gain=6).result(PATIENCE_S)
        camera.fresh_frame()
        driver.link.execute("FirePnPCallback")
        status = wait_until(lambda: (status := camera.status()).state is CameraState.MISSING and status)
        assert "unplugged" in status.message
        wait_until(lambda: camera.status().state is CameraState.STREAMING)
        assert camera.fresh_frame().settings == before.settings


def test_a_camera_that_another_program_owns_is_in_use_until_it_is_let_go(monkeypatch):
    def refuse(*_):
        genicam = load_library("pypylon.genicam", "pypylon")
        raise genicam.RuntimeException("Failed to open: Device is exclusively opened by another client.")

    monkeypatch.setattr(PylonLink, "_open", refuse)
    with running(pylon_camera("0815-0000"), **SETTINGS) as camera:
        wait_until(lambda: camera.status().state is CameraState.BUSY)
        monkeypatch.undo()
        wait_until(camera.newest)


def test_the_bandwidth_cap_and_other_features_reach_the_camera():
    with opened(pylon_camera("0815-0000", {"GevSCPD": 500})) as camera:
        assert camera.configure(CameraSettings(bandwidth_mb_s=80)).settings.bandwidth_mb_s == 80
        assert (camera.link.get("DeviceLinkThroughputLimit"), camera.link.get("GevSCPD")) == (80e6, 500)


@pytest.mark.parametrize(
    "features", [{"NoSuch": 1}, {"GevSCPD": "many"}, {"GevSCPD": -5}, {"GevSCPD": 10**30}]
)
def test_a_bad_feature_is_named(features):
    with (
        opened(pylon_camera("0815-0000", features)) as camera,
        pytest.raises(DeviceError, match=min(features)),
    ):
        camera.configure(CameraSettings())


def test_a_broken_library_names_itself_and_the_remedy(monkeypatch):
    monkeypatch.setitem(sys.modules, "pypylon.pylon", None)
    with pytest.raises(DriverUnavailableError, match=r"pypylon cannot be loaded.*pip install"):
        pylon_camera("0815-0000").open()


def test_the_emulators_test_pattern_keeps_its_own_size_unless_a_region_is_given():
    with opened(pylon_camera("0815-0000")) as camera:
        assert camera.configure(CameraSettings()).settings.region == (0, 0, 1024, 1040)
