import subprocess
import sys

import numpy as np
import pytest

from tests.app.cli.running import uncomb
from tests.app.small_clip import noise
from tests.app.small_simulator import small_simulated_rig
from tests.app.workflows.rig.emulated import emulated
from tests.waiting import wait_until
from uncomb.app.storage.clip.reader import open_clip
from uncomb.app.storage.images import write_tiff
from uncomb.app.workflows.rig import RigConfig, write_rig_file
from uncomb.drivers.lights import registry
from uncomb.drivers.lights.guard import LightGuard


def test_with_no_rig_it_records_the_simulator_and_says_so(tmp_path, monkeypatch):
    small_simulated_rig(monkeypatch)
    monkeypatch.setattr(registry, "LightGuard", lambda *a, **k: LightGuard(*a, **k | {"channel": "B"}))
    ran = uncomb("record", "--seconds", 0.5, "--light", 30, "-o", tmp_path / "a.clip", "--json")
    clip = open_clip(tmp_path / "a.clip")
    assert "simulated" in ran.err
    assert (ran.json["frames"], ran.json["simulated"], clip.header.source) == (len(clip), True, "simulated")
    assert clip.entries[-1].time_s <= 0.5
    conditions = clip.entries[0].conditions
    assert (conditions.light_percent, conditions.light_channel, conditions.view.method) == (
        30,
        "B",
        "corenet",
    )
    assert uncomb("export", clip.folder, "--format", "tiff", "-o", tmp_path, "--json").json["warnings"] == []


def test_an_uncalibrated_camera_is_recorded_losslessly_with_a_warning(tmp_path):
    (image,) = noise(1, (64, 64))
    camera = emulated("0815-0000", tmp_path / "frames", [image], region=(0, 0, 64, 64), frame_rate_hz=30)
    write_rig_file(tmp_path / "lab.toml", RigConfig(fb_camera=camera))
    ran = uncomb("record", "--rig", tmp_path / "lab.toml", "--seconds", 0.2, "-o", tmp_path / "clip")
    assert "can only be smoothed" in ran.err
    clip = open_clip(tmp_path / "clip")
    assert np.array_equal(clip.frame(0), image)
    ran = uncomb("export", clip.folder, "--format", "tiff", "-o", tmp_path, "--json")
    assert ran.json["derivation"].startswith("Restored by plain smoothing")


def test_a_killed_recording_keeps_what_it_had_written(tmp_path):
    images = noise(3, (64, 64))
    write_tiff(tmp_path / "video.tif", images, count=3)
    (tmp_path / "rig.toml").write_text('[fb_camera]\ndriver = "replay"\npath = "video.tif"\n')
    command = [
        sys.executable,
        "-m",
        "uncomb.app",
        "record",
        "--rig",
        "rig.toml",
        "--seconds",
        "600",
        "-o",
        "clip",
    ]
    pixels = tmp_path / "clip" / "frames.bin"
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.DEVNULL) as child:
        try:
            wait_until(lambda: pixels.exists() and pixels.stat().st_size > 10 * images[0].nbytes, 120)
        finally:
            child.kill()
    clip = open_clip(tmp_path / "clip")
    assert pixels.stat().st_size - clip.entries[-1].stored.stop < 2 * len(clip.entries[-1].stored)
    assert {clip.frame(index).tobytes() for index in range(len(clip))} == {each.tobytes() for each in images}
    assert "cut off" in clip.fault


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (("--seconds", 0), "above 0"),
        (("--seconds", "nan"), "above 0"),
        (("--seconds", 1, "--light", 400), "capped"),
    ],
)
def test_a_mistake_gives_one_sentence_and_no_folder(tmp_path, monkeypatch, options, cause):
    small_simulated_rig(monkeypatch)
    ran = uncomb("record", "-o", tmp_path / "clip", *options)
    assert ran.code == 1
    assert cause in ran.err
    assert not (tmp_path / "clip").exists()


def test_a_folder_in_use_is_left_alone(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    assert "already exists" in uncomb("record", "--seconds", 1, "-o", tmp_path).err
