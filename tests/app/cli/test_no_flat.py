import numpy as np
import pytest

from tests.app import small_rig
from tests.app.cli.running import uncomb
from tests.app.small_rig import EMPTY, fb_frame, gt_frame, tissue
from tests.models import moving_probe
from tests.models.moving_probe import glide
from uncomb.app.bench.scenes import gt_view, mean_psnr, scored_pixels
from uncomb.app.storage.images import open_file, write_tiff
from uncomb.models import Bundle, load_restorer


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def restore(*arguments):
    return uncomb("restore", *arguments, "--method", "kriging", "-o", "out", "--json")


def test_a_stacks_first_frame_is_restored_by_the_calibration_of_all_its_frames(tmp_path):
    frames = [fb_frame(EMPTY, level=0), *glide()[1], gt_frame(tissue())]
    write_tiff(tmp_path / "clip.tif", frames)
    ran = restore("clip.tif")
    assert (ran.code, ran.json["self_calibrated"], ran.json["warnings"]) == (0, True, {"unfit": 1})
    assert "Self-calibrated" in ran.err
    assert uncomb("calibrate", "--from-scene", "clip.tif", "-o", "b.npz", "--json").json["self_calibrated"]
    result, bundle = open_file(tmp_path / "out/clip.tif"), Bundle.load("b.npz")
    assert bundle.fingerprint == Bundle.from_frames(frames).fingerprint == result.notes_of(1)["calibration"]
    assert result.notes_of(1)["self_calibrated"]
    assert np.array_equal(list(result)[1], load_restorer("kriging", bundle)(frames[1]))
    write_tiff(tmp_path / "one.tif", frames[1])
    assert restore("one.tif").code == 0
    assert "already restored" in uncomb("restore", "out/one.tif", "-o", "again").err


def test_probes_and_unrelated_images_in_one_folder_do_not_spoil_each_other(tmp_path):
    first, second = ([fb_frame(tissue(seed), probe=probe) for seed in (0, 1)] for probe in (0, 1))
    images = [gt_frame(tissue()), first[0], second[0], gt_frame(tissue(1))[:99], first[1], second[1]]
    for number, image in enumerate(images):
        write_tiff(tmp_path / f"in/{number}.tif", image)
    ran = restore("in")
    assert [each["input"][-5:] for each in ran.json["failed"]] == ["0.tif", "3.tif"]
    assert all("No fibre bundle" in each["error"] for each in ran.json["failed"])
    used = [open_file(tmp_path / f"out/{number}.tif").notes_of(0)["calibration"] for number in (1, 2, 4, 5)]
    assert used == [Bundle.from_frames(each).fingerprint for each in (first, second)] * 2


def test_a_mosaic_needs_no_flat(tmp_path):
    write_tiff(tmp_path / "clip.tif", glide()[1])
    ran = uncomb("mosaic", "clip.tif", "--method", "kriging", "--fuse", 1, "-o", "out", "--json")
    assert (ran.json["self_calibrated"], ran.json["left_out"], len(ran.json["pieces"])) == (True, 0, 1)


def test_a_replugged_probe_is_reported_and_put_on_the_calibrations_grid(tmp_path):
    small_rig.bundle().save("b.npz")
    frame = fb_frame(tissue())
    write_tiff(tmp_path / "turned.tif", np.rot90(frame, -1))
    ran = restore("turned.tif", "--bundle", "b.npz")
    result = open_file(tmp_path / "out/turned.tif")
    assert (ran.json["replugged_frames"], result.notes_of(0)["replugged_deg"]) == (1, 90)
    assert (
        np.abs(result.only_frame() - load_restorer("kriging", small_rig.bundle())(frame).astype(int)).mean()
        < 2
    )


def test_calibrate_takes_a_background_and_takes_the_glow_out(tmp_path):
    for name, scene in {"flat": 1.3, "glow1": 0.3, "glow2": 0.3}.items():
        write_tiff(tmp_path / f"{name}.tif", fb_frame(scene * EMPTY, 0.4, seed=len(name)))
    ran = uncomb("calibrate", "flat.tif", "--background", "glow1.tif", "glow2.tif", "-o", "b.npz", "--json")
    assert ran.json["glow"]
    assert load_restorer("kriging", Bundle.load("b.npz"))(fb_frame(0.3 * EMPTY, 0.4)).mean() < 2
    refused = uncomb("calibrate", "--from-scene", "flat.tif", "--background", "glow1.tif", "-o", "c.npz")
    assert (refused.code, "go with a flat" in refused.err) == (1, True)


def test_the_best_still_of_a_frame_is_closer_to_the_truth_than_the_frame_alone(tmp_path):
    scenes, frames = glide()
    write_tiff(tmp_path / "clip.tif", frames)
    moving_probe.bundle().save("b.npz")
    ran = restore("clip.tif", "--still", 4, "--bundle", "b.npz")
    assert ran.json["frames_contributing"] > 2
    still = open_file(tmp_path / "out/clip-still-4.tif").only_frame()
    truth, mask = gt_view(scenes[3], moving_probe.PITCH_PX), scored_pixels(moving_probe.bundle())
    alone = moving_probe.restorer("kriging")(frames[3])
    assert mean_psnr([still], [truth], mask) > mean_psnr([alone], [truth], mask) + 1
    assert "already exists" in restore("clip.tif", "--still", 4).err
    assert "from 1 to 8" in restore("clip.tif", "--still", 9).err


def test_raw_bayer_frames_are_refused_until_their_pattern_is_named(tmp_path):
    mosaics = np.array(glide()[1][:2])
    mosaics[:, 1::2, 1::2] //= 3
    write_tiff(tmp_path / "raw.tif", list(mosaics))
    assert "--bayer" in restore("raw.tif").err
    assert uncomb("calibrate", "--from-scene", "raw.tif", "--bayer", "RGGB", "-o", "b.npz").code == 0
    assert restore("raw.tif", "--bundle", "b.npz").code == 0
    red, _, blue = np.mean(list(open_file(tmp_path / "out/raw.tif")), axis=(0, 1, 2))
    assert blue / red == pytest.approx(1 / 3, abs=0.05)
