import json

import pytest

from tests.app.cli.running import uncomb
from tests.app.small_simulator import small_simulated_rig
from tests.app.workflows.rig.emulated import emulated
from tests.app.workflows.rig.wired import wire_rig
from tests.drivers.cameras.helpers import SMALL, numbered, opened, producer
from tests.drivers.cameras.stand_ins import StandIn
from uncomb.app.workflows.rig import CameraConfig, RigConfig, write_rig_file
from uncomb.drivers.light import LightReading
from uncomb.drivers.simulated.light import SimulatedLight


def check(tmp_path, *options, **devices):
    write_rig_file(tmp_path / "lab.toml", RigConfig(**devices))
    return uncomb("rig", "check", "--rig", tmp_path / "lab.toml", "--seconds", 0.5, *options)


def test_mixed_vendors_are_streamed_and_counted(tmp_path):
    gt = CameraConfig(
        driver="gentl", serial="0", producer=producer(), region=SMALL, exposure_ms=5, pixel_format="Mono8"
    )
    ran = check(
        tmp_path, "--json", fb_camera=emulated("0815-0000", tmp_path / "fb", numbered(1)), gt_camera=gt
    )
    result = ran.json
    assert (ran.code, result["ok"], result["simulated"]) == (0, True, True)
    assert 0 < result["fb_camera"]["fps"] <= result["fb_camera"]["frames"] / 0.5
    assert (result["fb_camera"]["dropped"], result["fb_camera"]["serial"]) == (0, "0815-0000")
    assert result["gt_camera"]["frames"] > 0
    assert result["gt_camera"]["notes"] == ["exposure_ms is ignored: the camera has no such control."]
    assert not (tmp_path / "lab.uncomb").exists()


def test_without_a_rig_file_it_says_that_the_rig_is_simulated(monkeypatch):
    small_simulated_rig(monkeypatch)
    ran = uncomb("rig", "check", "--seconds", 0.5)
    assert (ran.code, "simulated" in ran.err) == (0, True)
    assert all(line in ran.out for line in ("FB camera: Simulated", "GT camera: Simulated", "Light: "))


def test_a_missing_camera_fails_the_check_and_hides_no_other(tmp_path):
    fb, gt = (emulated(serial, tmp_path / "images", numbered(1)) for serial in ("0815-0007", "0815-0000"))
    ran = check(tmp_path, "--json", fb_camera=fb, gt_camera=gt)
    assert (ran.code, ran.json["ok"], ran.json["fb_camera"]["state"]) == (1, False, "not connected")
    assert ran.json["gt_camera"]["frames"] > 0
    assert ran.err.splitlines()[-1].startswith("Error: FB camera: Camera 0815-0007 is not connected")


def test_a_light_that_does_not_connect_fails_the_check(tmp_path):
    light = {"driver": "coolled", "port": str(tmp_path / "no-port")}
    ran = check(
        tmp_path,
        "--seconds",
        0.3,
        "--json",
        fb_camera=emulated("0815-0000", tmp_path, numbered(1)),
        light=light,
    )
    assert (ran.code, ran.json["light"]["state"], ran.json["gt_camera"]) == (1, "fault", None)


def test_a_fault_is_told_once(tmp_path):
    ran = check(tmp_path, fb_camera=CameraConfig(driver="pylon", serial="0815-0007"))
    assert (ran.out + ran.err).count("pylon sees") == 1


@pytest.mark.parametrize("options", [("--seconds", 0), ("--seconds", "nan"), ("--rig", "absent.toml")])
def test_a_mistake_is_one_sentence(options):
    ran = uncomb("rig", "check", *options)
    assert (ran.code, ran.out, ran.err.count("\n")) == (1, "", 1)


def test_a_saved_feature_list_becomes_a_stand_in(tmp_path):
    fb = emulated("0815-0000", tmp_path / "fb", numbered(1))
    gt = CameraConfig(driver="gentl", serial="0", producer=producer(), region=SMALL)
    path = tmp_path / "features.json"
    assert check(tmp_path, "--features", path, fb_camera=fb, gt_camera=gt).code == 0
    assert "already exists" in check(tmp_path, "--features", path, fb_camera=fb).err
    saved = json.loads(path.read_text(encoding="utf-8"))
    assert saved["gt_camera"]["features"]["Width"]["limits"]["high"] == 800
    with opened(StandIn.from_report(saved["fb_camera"]).camera()) as camera:
        assert "Mono12" in camera.configure(fb.settings).pixel_formats
        camera.start()
        assert camera.grab(5).image.shape == (256, 256)


def test_the_simulated_cameras_software_trigger_is_proved_by_blinking(tmp_path):
    camera = CameraConfig(
        driver="simulated", trigger="software", region=(336, 336, 128, 128), frame_rate_hz=100
    )
    ran = check(
        tmp_path, "--blink", "--json", fb_camera=camera, gt_camera=camera, light={"driver": "simulated"}
    )
    assert (ran.code, ran.json["blink"]["corrected"]) == (0, False)


def test_frames_that_are_not_linear_fail_the_check_but_still_stream(tmp_path, monkeypatch):
    config, links = wire_rig(monkeypatch, trigger="free", frame_rate_hz=50)
    links["2"].values["Gamma"] = 0.45
    ran = check(tmp_path, "--json", **dict(config))
    assert (ran.code, ran.json["gt_camera"]["state"]) == (1, "streaming")
    assert ran.json["gt_camera"]["frames"] > 0
    assert "Error: GT camera: The camera keeps Gamma at 0.45" in ran.err


def test_a_light_that_was_only_told_to_go_off_is_said_to_be_unverified(tmp_path, monkeypatch):
    light = SimulatedLight()
    light.read = lambda: LightReading(on=False, percent=0, verified=False)
    ran = check(tmp_path, **dict(wire_rig(monkeypatch, light=light)[0]))
    assert (ran.code, "not verified: it may still be on" in ran.out) == (0, True)
