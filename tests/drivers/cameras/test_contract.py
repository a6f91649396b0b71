"""What every camera driver must do."""

import time
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest

from tests.app import small_rig
from tests.drivers.cameras.helpers import PATIENCE_S, SMALL, opened, producer, running, write_frames
from tests.drivers.cameras.stand_ins import STAND_INS
from tests.waiting import wait_until
from uncomb.drivers.camera import CameraSettings, SensorRegion
from uncomb.drivers.errors import DeviceError
from uncomb.drivers.gentl import gentl_camera
from uncomb.drivers.pylon import emulator_features, pylon_camera
from uncomb.drivers.replay import ReplayCamera
from uncomb.drivers.simulated.simulator import Simulator

SETTINGS = CameraSettings(exposure_ms=1, frame_rate_hz=50, region=SMALL, pixel_format="Mono8")


@pytest.fixture(scope="module")
def images():
    return [small_rig.fb_frame(small_rig.tissue(), seed=seed) for seed in range(4)]


@pytest.fixture(params=["pylon", "gentl", "replay", "simulated", *STAND_INS])
def closed(request, images, tmp_path):
    match request.param:
        case "pylon":
            return pylon_camera("0815-0000", emulator_features(write_frames(tmp_path, images)))
        case "gentl":
            return gentl_camera("0", producer())
        case "replay":
            return ReplayCamera(images, 255)
        case "simulated":
            return Simulator(spec=small_rig.fibre().spec).fb_camera
        case name:
            return STAND_INS[name]().camera()


@pytest.fixture
def camera(closed):
    with opened(closed):
        yield closed


def take(camera, count):
    camera.start()
    frames = [camera.grab(PATIENCE_S) for _ in range(count)]
    camera.stop()
    return frames


def test_frames_are_as_read_back_and_in_order(camera):
    info = camera.configure(SETTINGS)
    started_s = time.perf_counter()
    frames = take(camera, 4)
    assert (info.settings.region, info.settings.pixel_format, info.white_level) == (SMALL, "Mono8", 255)
    assert info.settings.frame_rate_hz == pytest.approx(50, rel=0.02)
    for frame in frames:
        assert (frame.image.shape, frame.image.dtype) == ((256, 256), np.uint8)
        assert frame.image.flags.c_contiguous
        assert not frame.image.flags.writeable
        assert started_s - 0.002 <= frame.time_s <= frame.arrived_s + 1e-3
    assert [later.id - earlier.id for earlier, later in pairwise(frames)] == [1, 1, 1]


def test_a_frame_is_never_overwritten(camera, buffers):
    camera.configure(replace(SETTINGS, frame_rate_hz=200))
    camera.start()
    first = camera.grab(PATIENCE_S)
    kept = first.image.copy()
    later = [camera.grab(PATIENCE_S).image for _ in range(2 * buffers + 1)]
    assert any((image != kept).any() for image in later)
    np.testing.assert_array_equal(first.image, kept)


def test_numbers_out_of_range_are_snapped_and_read_back(camera):
    info = camera.configure(
        replace(SETTINGS, frame_rate_hz=1e6, gain=-1e3, region=SensorRegion(3, 5, 131, 117))
    )
    region = info.settings.region
    assert info.settings.frame_rate_hz <= info.limits["frame_rate_hz"].high
    assert ("gain" in info.limits) == (info.settings.gain is not None)
    assert take(camera, 1)[0].image.shape == (region.height, region.width)


def test_each_format_that_is_offered_streams(camera):
    for name in camera.configure(SETTINGS).pixel_formats:
        info = camera.configure(replace(SETTINGS, pixel_format=name, frame_rate_hz=200))
        image = take(camera, 1)[0].image
        assert info.settings.pixel_format == name
        assert image.shape == ((256, 256) if name.startswith("Mono") else (256, 256, 3))
        assert image.dtype == (np.uint8 if info.white_level == 255 else np.uint16)
        assert 0 < image.max() <= info.white_level


def test_a_refusal_names_the_setting_and_leaves_the_camera_usable(camera):
    with pytest.raises(DeviceError, match="pixel_format"):
        camera.configure(replace(SETTINGS, pixel_format="Mono7"))
    for trigger in {"software", "hardware"} - set(camera.configure(SETTINGS).triggers):
        with pytest.raises(DeviceError, match="trigger"):
            camera.configure(replace(SETTINGS, trigger=trigger))
    camera.configure(SETTINGS)
    assert take(camera, 1)[0] is not None


def test_a_wait_ends_when_no_frame_is_due(camera):
    camera.configure(replace(SETTINGS, frame_rate_hz=10))
    camera.start()
    assert None in (camera.grab(0.01) for _ in range(8))


def test_a_software_trigger_gives_one_frame_even_straight_after_the_start(camera):
    if "software" not in camera.configure(SETTINGS).triggers:
        pytest.skip("this camera has no trigger")
    camera.configure(replace(SETTINGS, trigger="software"))
    camera.start()
    for _ in range(3):
        camera.trigger()
        assert camera.grab(PATIENCE_S) is not None
        assert camera.grab(0.03) is None


def test_it_closes_in_any_state_and_opens_again(closed):
    closed.close()
    for _ in range(2):
        with opened(closed):
            closed.configure(SETTINGS)
            closed.start()
            assert closed.grab(PATIENCE_S) is not None
        closed.close()


def test_its_thread_changes_settings_and_labels_frames(closed):
    with running(closed, **vars(SETTINGS)) as camera:
        before = camera.fresh_frame()
        info = camera.change(frame_rate_hz=80).result(PATIENCE_S)
        after = wait_until(lambda: (frame := camera.newest()).generation == camera.generation and frame)
    assert info.settings.frame_rate_hz == pytest.approx(80, rel=0.02)
    assert (after.settings, after.white_level) == (info.settings, 255)
    assert before.generation < after.generation
