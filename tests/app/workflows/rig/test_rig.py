import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import tifffile

from tests.app import small_rig
from tests.app.small_simulator import small_simulated_rig
from tests.app.workflows.rig.emulated import emulated, find_with_pylon, plug_in
from tests.drivers.cameras.helpers import PATIENCE_S, SMALL, numbered, producer, write_frames
from tests.waiting import wait_until
from uncomb.app.storage.images import read_image, write_tiff
from uncomb.app.workflows.guided_calibration import calibrate, take_flat
from uncomb.app.workflows.rig import (
    SIMULATED,
    CameraConfig,
    CameraState,
    Rig,
    RigConfig,
    discovery,
    feed,
    open_rig,
    replay_config,
)
from uncomb.app.workflows.rig.recordings import replay_camera
from uncomb.drivers.camera import BUFFERS, CameraSettings, SensorRegion
from uncomb.drivers.errors import DeviceError
from uncomb.drivers.lights.coolled import CoolLedSettings
from uncomb.drivers.pylon import find_pylon_cameras
from uncomb.models.errors import CalibrationError, UncombError


def take(feed, count):
    with feed.subscribe() as items:
        return [items.get(PATIENCE_S) for _ in range(count)]


def numbers(pairs):
    return np.array([(pair.fb.image[0, 0], pair.gt.image[0, 0]) for pair in pairs], int)


@pytest.fixture
def triggered(tmp_path):
    """The GT camera's frame n reads 100 + n. Roles are in the reverse of the order of discovery."""
    fb = emulated("0815-0001", tmp_path / "fb", numbered(7), trigger="software")
    gt = emulated("0815-0000", tmp_path / "gt", numbered(7, 100), trigger="software")
    with Rig(RigConfig(fb_camera=fb, gt_camera=gt)) as rig:
        yield rig.wait_ready()


def test_the_simulated_rig_opens_calibrated_and_each_fresh_pair_shows_the_new_light():
    with open_rig() as rig:
        rig.wait_ready()
        assert (rig.source, rig.bundle.shape) == ("simulated", (800, 800))
        rig.simulator.adjust(sample_in=False)
        means = []
        for percent in (0, 40, 10, 20):
            rig.light.set(percent).result(PATIENCE_S)
            pair = rig.fresh_pair()
            means.append((pair.fb.image.mean(), pair.gt.image.mean()))
    above_dark = np.array(means[1:]) - means[0]
    np.testing.assert_allclose(above_dark / above_dark[0], [[1, 1], [0.25, 0.25], [0.5, 0.5]], atol=0.03)
    assert rig.fb.status().state is CameraState.CLOSED
    assert not rig.light.status.on


@pytest.mark.parametrize("trigger", ["free", "software"])
def test_a_simulated_gt_camera_rests_until_someone_looks(trigger, monkeypatch):
    small_simulated_rig(monkeypatch)
    monkeypatch.setattr(feed, "_READER_GONE_S", 0.05)
    camera = CameraConfig(driver="simulated", trigger=trigger, exposure_ms=1, frame_rate_hz=200)
    with Rig(
        SIMULATED.model_copy(update={"fb_camera": camera, "gt_camera": camera}), calibrated=False
    ) as rig:
        for look in (rig.fresh_pair, rig.gt.fresh_frame, lambda: take(rig.pairs, 15)[-1]):
            assert look() is not None
            wait_until(lambda: rig.gt.status().state is CameraState.IDLE)
            take(rig.fb, 2)
            before = rig.gt.status().frames, rig.pairs.orphans
            assert None not in take(rig.fb, 5)
            assert (rig.gt.status().frames, rig.pairs.orphans) == before
        take(rig.fb, 2 * BUFFERS)
        assert rig.pairs.orphans == before[1]
        assert rig.gt.newest().generation < rig.gt.generation
        wait_until(lambda: rig.gt.is_idle)
        rig.simulator.gt_camera.plugged_in = False
        wait_until(lambda: rig.gt.status().state is CameraState.MISSING)


def test_emulated_cameras_make_a_rig_simulated(monkeypatch):
    monkeypatch.setenv("GENICAM_GENTL64_PATH", str(producer().parent))
    for camera in (
        CameraConfig(driver="pylon", serial="0815-0007"),
        CameraConfig(driver="gentl", serial="7"),
        CameraConfig(driver="gentl", serial="7", producer=Path("viky.cti")),
    ):
        with Rig(RigConfig(fb_camera=camera)) as rig:
            assert (rig.source, rig.simulator) == ("simulated", None)
    with Rig(
        RigConfig(fb_camera=CameraConfig(driver="gentl", serial="0", producer=Path("absent.cti")))
    ) as rig:
        assert rig.source == "live"


def test_an_emulator_under_another_name_is_known_once_it_connects(tmp_path):
    # Only an administrator may make a link on Windows.
    (shutil.copy if sys.platform == "win32" else os.symlink)(producer(), tmp_path / "vendor.cti")
    camera = CameraConfig(driver="gentl", serial="0", producer=tmp_path / "vendor.cti", region=SMALL)
    with Rig(RigConfig(fb_camera=camera)) as rig:
        assert rig.wait_ready().source == "simulated"


def test_a_camera_that_sends_less_than_its_region_can_be_calibrated(tmp_path):
    camera = emulated("0815-0000", tmp_path, [small_rig.fb_frame(small_rig.EMPTY)], region=None)
    with Rig(RigConfig(fb_camera=camera), tmp_path / "lab.toml") as rig:
        calibrate(rig, take_flat(rig), None)
    with Rig(RigConfig(fb_camera=camera), tmp_path / "lab.toml") as rig:
        assert rig.wait_ready().bundle.shape == (256, 256)


def test_triggered_cameras_keep_their_roles_and_lose_and_mispair_nothing(triggered):
    pairs = take(triggered.pairs, 30)
    seen = numbers(pairs)
    assert (triggered.fb.info.serial, triggered.gt.info.serial) == ("0815-0001", "0815-0000")
    assert (seen[:, 1] - seen[:, 0] == 100).all()
    assert (np.diff(seen[:, 0]) % 7 == 1).all()
    assert any(pair.skew_s != 0 for pair in pairs)


def test_both_cameras_reach_the_saved_files(triggered, tmp_path):
    pair = triggered.fresh_pair()
    for name, frame in (("fb", pair.fb), ("gt", pair.gt)):
        write_tiff(tmp_path / f"{name}.tif", frame.image, white_level=frame.white_level)
    assert (read_image(tmp_path / "gt.tif") - read_image(tmp_path / "fb.tif") == 100).all()


def test_a_failed_half_of_a_pair_costs_only_that_pair(triggered):
    with triggered.pairs.subscribe() as pairs:
        link = triggered.gt._camera.link
        link.set("ForceFailedBufferCount", 3)
        link.execute("ForceFailedBuffer")
        wait_until(lambda: triggered.status().orphans >= 3)
        triggered.fresh_pair()
    kept = list(iter(lambda: pairs.get(0), None))
    assert all(pair.fb.trigger_count == pair.gt.trigger_count for pair in kept)
    assert (triggered.status().gt.incomplete, triggered.status().fb.dropped) == (3, 0)


def test_the_fb_camera_runs_on_while_the_gt_camera_is_missing(tmp_path):
    fb = emulated("0815-0000", tmp_path, numbered(1), trigger="software")
    gt = fb.model_copy(update={"serial": "0815-0007"})
    with Rig(RigConfig(fb_camera=fb, gt_camera=gt)) as rig:
        assert None not in take(rig.fb, 5)
        with pytest.raises(DeviceError, match="GT camera: Camera 0815-0007 is not connected"):
            rig.fresh_pair()


def test_mixed_vendors_pair(tmp_path):
    gt = CameraConfig(
        driver="gentl", serial="0", producer=producer(), region=SMALL, pixel_format="Mono8", frame_rate_hz=100
    )
    with Rig(RigConfig(fb_camera=emulated("0815-0000", tmp_path, numbered(1, 9)), gt_camera=gt)) as rig:
        pair = rig.fresh_pair()
    assert (pair.fb.image == 9).all()
    assert np.ptp(pair.gt.image) > 0


def test_two_replays_stay_in_step(tmp_path):
    fb, gt = (
        CameraConfig(driver="replay", path=write_frames(tmp_path / str(n), numbered(5, n)), frame_rate_hz=300)
        for n in (0, 100)
    )
    with Rig(RigConfig(fb_camera=fb, gt_camera=gt)) as rig:
        rig.gt.change(frame_rate_hz=200)
        seen = numbers(take(rig.pairs, 12))
    assert (seen[:, 1] - seen[:, 0] == 100).all()


def test_a_calibration_is_saved_with_the_rig_and_tied_to_its_camera(tmp_path):
    camera = emulated("0815-0000", tmp_path / "flat", [small_rig.fb_frame(small_rig.EMPTY)])
    with Rig(RigConfig(fb_camera=camera)) as rig:
        assert rig.wait_ready().bundle is None
        fingerprint = calibrate(rig, take_flat(rig), None).fingerprint
        rig.fb.change(exposure_ms=2).result(PATIENCE_S)
        rig.save(tmp_path / "lab.toml")
    with open_rig(tmp_path / "lab.toml") as rig:
        assert (rig.wait_ready().bundle.fingerprint, rig.fb.info.settings.exposure_ms) == (fingerprint, 2)
        for change in ({"region": SensorRegion(8, 0, 256, 256)}, {"binning": 4}, {"pixel_format": "Mono12"}):
            rig.fb.change(**change).result(PATIENCE_S)
            assert rig.bundle is None or rig.probe_status.is_mapped
            rig.fb.change(region=SMALL, binning=1, pixel_format="Mono8").result(PATIENCE_S)
            assert rig.bundle.fingerprint == fingerprint
        rig.fb.change(region=SensorRegion(0, 0, 128, 128)).result(PATIENCE_S)
        with pytest.raises(CalibrationError, match="256 x 256"):
            rig.use_bundle(small_rig.bundle())
    other = RigConfig(fb_camera=camera.model_copy(update={"serial": "0815-0001"}))
    with Rig(other, tmp_path / "lab.toml") as rig:
        assert rig.wait_ready().bundle is None
    next((tmp_path / "lab.uncomb").rglob("*.npz")).write_text("damaged")
    with open_rig(tmp_path / "lab.toml") as rig:
        assert "damaged" in rig.wait_ready().calibration_note


@pytest.mark.parametrize(
    ("frames", "flat", "opened", "calibrated"),
    [
        ("a/frame.tif", "a/flat.tif", "a", True),
        ("a/frame.tif", "a/Flat_01.tif", "a/frame.tif", True),
        ("a/frames/1.tif", "a/flat.tif", "a", True),
        ("a/frames/1.tif", "a/flat.tif", "a/frames", True),
        ("a/flatworm.tif", "a/flats/1.tif", "a", True),
        ("a/frame.tif", "flats/1.tif", "a", False),
    ],
)
def test_a_replay_finds_its_flat_and_does_not_play_it(frames, flat, opened, calibrated, tmp_path):
    tissue = small_rig.fb_frame(small_rig.tissue())
    for name, image in ((frames, tissue), (flat, small_rig.fb_frame(small_rig.EMPTY))):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        tifffile.imwrite(tmp_path / name, image)
    with Rig(replay_config(tmp_path / opened)) as rig:
        assert all((frame.image == tissue).all() for frame in take(rig.fb, 2))
        assert (rig.source, rig.bundle is not None) == ("replay", calibrated)


def test_a_replay_of_untagged_16_bit_files_has_the_white_level_that_restoring_them_has(tmp_path):
    frames = [np.full((64, 64), peak, np.uint16) for peak in (900, 4095, 9000)]
    tifffile.imwrite(tmp_path / "frames.tif", np.array(frames), photometric="minisblack")
    tifffile.imwrite(tmp_path / "flat.tif", np.full((64, 64), 3000, np.uint16))
    camera = replay_camera(replay_config(tmp_path / "frames.tif").fb_camera)
    camera.open()
    assert camera.configure(CameraSettings(frame_rate_hz=500)).white_level == 4095
    camera.start()
    assert [camera.grab(PATIENCE_S).white_level for _ in range(4)] == [4095, 4095, 16383, 16383]
    camera.close()


def test_a_replay_of_nothing_is_refused(tmp_path):
    for path in (tmp_path, tmp_path / "gone.tif"):
        with pytest.raises(UncombError, match=path.name):
            Rig(replay_config(path))


def test_the_real_tissue_replays_with_its_flat(shared_data):
    with Rig(replay_config(shared_data / "bundle" / "tissue_paper")) as rig:
        assert rig.fb.fresh_frame().image.shape == rig.bundle.shape == (960, 1280)


def test_the_camera_with_a_honeycomb_is_proposed_for_fb(monkeypatch, tmp_path):
    scene = small_rig.tissue()
    plug_in(
        monkeypatch,
        tmp_path,
        {"0815-0000": small_rig.gt_frame(scene), "0815-0001": small_rig.fb_frame(scene)},
    )
    config = discovery.propose(discovery.discover_devices(None))
    assert (config.fb_camera.serial, config.gt_camera.serial) == ("0815-0001", "0815-0000")
    swapped = discovery.assign(config, "gt_camera", config.fb_camera)
    assert (swapped.fb_camera, swapped.gt_camera) == (config.gt_camera, config.fb_camera)
    with pytest.raises(DeviceError, match="must have"):
        discovery.assign(discovery.assign(config, "gt_camera", None), "gt_camera", config.fb_camera)
    real = discovery.assign(discovery.assign(SIMULATED, "gt_camera", None), "fb_camera", config.fb_camera)
    assert real.light.driver == "manual"


def test_a_proposal_leaves_emulators_out_of_a_real_rig_and_keeps_the_controller():
    found = discovery.DiscoveredDevices(
        tuple(
            discovery.DiscoveredCamera(CameraConfig(driver="pylon", serial=serial), model)
            for serial, model in (("0815-0000", "Emulation"), ("4001", "acA1920"))
        )
    )
    config = discovery.propose(found, light := CoolLedSettings(port="COM3"))
    assert (config.fb_camera.serial, config.gt_camera, config.light) == ("4001", None, light)
    assert discovery.propose(found, SIMULATED.light).light.driver == "manual"


def test_a_broken_library_or_producer_disables_only_itself(monkeypatch, tmp_path):
    (tmp_path / "broken.cti").write_text("not a library")
    monkeypatch.setattr(
        "uncomb.drivers.gentl.installed_producers", lambda: [tmp_path / "broken.cti", producer()]
    )
    find_with_pylon(monkeypatch, lambda: find_pylon_cameras(emulated_only=True))
    monkeypatch.setitem(sys.modules, "pypylon.genicam", None)
    cameras, problems = discovery.find_cameras()
    assert [camera.serial for camera in cameras] == ["0", "1", "2"]
    assert ["pypylon" in problems[0], "broken.cti" in problems[1]] == [True, True]
