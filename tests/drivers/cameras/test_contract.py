"""What every camera driver must do."""

import json
import time
from dataclasses import replace
from functools import cache, partial
from itertools import pairwise
from unittest import mock

import numpy as np
import pytest

from tests.app import small_rig
from tests.drivers.cameras.helpers import PATIENCE_S, SMALL, opened, producer, running, write_frames
from tests.drivers.cameras.makers import STAND_INS
from tests.drivers.cameras.stand_ins import StandIn
from tests.waiting import wait_until
from uncomb.app.workflows.rig import CameraConfig, RigConfig, feature_lists
from uncomb.drivers.camera import CameraSettings, SensorRegion
from uncomb.drivers.errors import DeviceError
from uncomb.drivers.gentl import gentl_camera
from uncomb.drivers.pylon import emulator_features, pylon_camera
from uncomb.drivers.replay import ReplayCamera
from uncomb.drivers.simulated.simulator import Simulator

SETTINGS = CameraSettings(exposure_ms=1, frame_rate_hz=50, region=SMALL, pixel_format="Mono8")
# It has no 8-bit format, and its width goes in steps of 48.
IDS_SETTINGS = replace(SETTINGS, region=SensorRegion(0, 0, 240, 256), pixel_format="Mono10g40IDS")
REPORTED = [f"{name} from its list" for name in ("pylon", "gentl", *STAND_INS)]


@pytest.fixture(scope="module")
def images():
    return [small_rig.fb_frame(small_rig.tissue(), seed=seed) for seed in range(4)]


@pytest.fixture(params=["pylon", "gentl", "replay", "simulated", *STAND_INS, *REPORTED])
def kind(request):
    return request.param


@pytest.fixture
def settings(kind):
    return IDS_SETTINGS if kind.startswith("ids") else SETTINGS


@pytest.fixture(scope="module")
def saved_lists(tmp_path_factory):
    """Each camera's entry in the file that `uncomb rig check --features` saves."""
    path = tmp_path_factory.mktemp("lists") / "features.json"

    @cache
    def saved(name):
        camera = {"pylon": partial(pylon_camera, "0815-0000"), "gentl": lambda: gentl_camera("0", producer())}
        made = camera[name]() if name in camera else STAND_INS[name]().camera()
        with mock.patch.object(feature_lists, "make_camera", return_value=made):
            config = RigConfig(fb_camera=CameraConfig(driver="pylon", serial="0"))
            feature_lists.save_feature_lists(config, path)
        return json.loads(path.read_bytes())["fb_camera"]

    return saved


@pytest.fixture
def closed(kind, images, saved_lists, tmp_path):
    match kind:
        case "pylon":
            return pylon_camera("0815-0000", emulator_features(write_frames(tmp_path, images)))
        case "gentl":
            return gentl_camera("0", producer())
        case "replay":
            return ReplayCamera(images, 255)
        case "simulated":
            return Simulator(spec=small_rig.fibre().spec).fb_camera
        case name if name in REPORTED:
            return StandIn.from_report(saved_lists(name.split()[0])).camera()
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


def test_frames_are_as_read_back_and_in_order(camera, settings):
    info = camera.configure(settings)
    started_s = time.perf_counter()
    frames = take(camera, 4)
    white_level, dtype = (255, np.uint8) if settings.pixel_format == "Mono8" else (1023, np.uint16)
    assert (info.settings.region, info.settings.pixel_format) == (settings.region, settings.pixel_format)
    assert (info.white_level, info.problems) == (white_level, ())
    assert info.settings.frame_rate_hz == pytest.approx(50, rel=0.02)
    for frame in frames:
        assert (frame.image.shape, frame.image.dtype) == ((256, settings.region.width), dtype)
        assert frame.image.flags.c_contiguous
        assert not frame.image.flags.writeable
        assert started_s - 0.002 <= frame.time_s <= frame.arrived_s + 1e-3
    assert [later.id - earlier.id for earlier, later in pairwise(frames)] == [1, 1, 1]


def test_a_frame_is_never_overwritten(camera, buffers, settings):
    camera.configure(replace(settings, frame_rate_hz=200))
    camera.start()
    first = camera.grab(PATIENCE_S)
    kept = first.image.copy()
    later = [camera.grab(PATIENCE_S).image for _ in range(2 * buffers + 1)]
    assert any((image != kept).any() for image in later)
    np.testing.assert_array_equal(first.image, kept)


def test_numbers_out_of_range_are_snapped_and_read_back(camera, settings):
    info = camera.configure(
        replace(settings, frame_rate_hz=1e6, gain=-1e3, region=SensorRegion(3, 5, 131, 117))
    )
    region = info.settings.region
    assert info.settings.frame_rate_hz <= info.limits["frame_rate_hz"].high
    assert ("gain" in info.limits) == (info.settings.gain is not None)
    assert take(camera, 1)[0].image.shape == (region.height, region.width)


def test_each_format_that_is_offered_streams(camera, settings):
    for name in camera.configure(settings).pixel_formats:
        info = camera.configure(replace(settings, pixel_format=name, frame_rate_hz=200))
        image = take(camera, 1)[0].image
        assert info.settings.pixel_format == name
        assert image.shape == (256, settings.region.width) + (() if name.startswith("Mono") else (3,))
        assert image.dtype == (np.uint8 if info.white_level == 255 else np.uint16)
        assert 0 < image.max() <= info.white_level


def test_a_refusal_names_the_setting_and_leaves_the_camera_usable(camera, settings):
    with pytest.raises(DeviceError, match="pixel_format"):
        camera.configure(replace(settings, pixel_format="Mono7"))
    for trigger in {"software", "hardware"} - set(camera.configure(settings).triggers):
        with pytest.raises(DeviceError, match="trigger"):
            camera.configure(replace(settings, trigger=trigger))
    camera.configure(settings)
    assert take(camera, 1)[0] is not None


def test_a_wait_ends_when_no_frame_is_due(camera, settings):
    camera.configure(replace(settings, frame_rate_hz=10))
    camera.start()
    assert None in (camera.grab(0.01) for _ in range(8))


def test_a_software_trigger_gives_one_frame_even_straight_after_the_start(camera, settings):
    if "software" not in camera.configure(settings).triggers:
        pytest.skip("this camera has no trigger")
    camera.configure(replace(settings, trigger="software"))
    camera.start()
    for _ in range(3):
        camera.trigger()
        assert camera.grab(PATIENCE_S) is not None
        assert camera.grab(0.03) is None


def test_it_closes_in_any_state_and_opens_again(closed, settings):
    closed.close()
    for _ in range(2):
        with opened(closed):
            closed.configure(settings)
            closed.start()
            assert closed.grab(PATIENCE_S) is not None
        closed.close()


def test_its_thread_changes_settings_and_labels_frames(closed, settings):
    with running(closed, **vars(settings)) as camera:
        before = camera.fresh_frame()
        info = camera.change(frame_rate_hz=80).result(PATIENCE_S)
        after = wait_until(lambda: (frame := camera.newest()).generation == camera.generation and frame)
    assert info.settings.frame_rate_hz == pytest.approx(80, rel=0.02)
    assert (after.settings, after.white_level) == (info.settings, info.white_level)
    assert before.generation < after.generation
