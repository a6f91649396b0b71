from pathlib import Path

import numpy as np
import pytest
import tifffile

from tests.app.cli.running import uncomb
from tests.models.moving_probe import SHAPE, bundle, clip_along, glide, probe, restorer
from uncomb.app.bench.moving_scenes import poses_along
from uncomb.app.storage.images import open_file, write_tiff
from uncomb.app.storage.images.metadata import ImageMetadata
from uncomb.models.restoration.fusion import Fuser


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    bundle().save(tmp_path / "probe.npz")


def run(command, *arguments):
    return uncomb(command, *arguments, "--bundle", "probe.npz", "--device", "cpu", "-o", "out")


def fused(frames, count):
    fuser = Fuser(restorer(), bundle(), count)
    return np.array([fuser(frame) for frame in frames])


def sweep(count=8, seed=0):
    return clip_along(poses_along(25 * np.arange(count), [0] * count, SHAPE), seed=seed).frames(probe())


def test_each_stack_is_fused_afresh():
    frames = glide()[1]
    write_tiff(Path("a.tif"), frames[:5])
    write_tiff(Path("b.tif"), frames[5:])
    assert run("restore", "a.tif", "b.tif", "--fuse", 4, "--json").json["frames"] == 8
    assert (tifffile.imread("out/a.tif") == fused(frames[:5], 4)).all()
    assert (tifffile.imread("out/b.tif") == fused(frames[5:], 4)).all()


def test_a_folder_of_frames_is_one_clip_in_natural_order():
    frames = glide()[1]
    for number, frame in enumerate(frames, 6):
        write_tiff(Path(f"frames/{number}.tif"), frame)
    assert run("restore", "frames", "--fuse", 8).code == 0
    assert (tifffile.imread("out/13.tif") == fused(frames, 8)[-1]).all()


@pytest.mark.parametrize("count", [0, -1, 1000])
def test_a_wrong_count_is_refused(count):
    write_tiff(Path("a.tif"), glide()[1])
    ran = run("restore", "a.tif", "--fuse", count)
    assert (ran.code, "from 1 to 64" in ran.err, Path("out").exists()) == (1, True, False)


@pytest.mark.parametrize("fuse", [1, 8])
def test_a_mosaic_is_saved_with_its_scale(fuse):
    write_tiff(Path("clip.tif"), sweep())
    ran = run("mosaic", "clip.tif", "--pitch-um", 3.3, "--fuse", fuse, "--json")
    (piece,) = ran.json["pieces"]
    assert (ran.json["left_out"], piece["frames"]) == (0, 8)
    assert piece["width"] - piece["height"] == pytest.approx(7 * 25, abs=4)
    with tifffile.TiffFile(piece["path"]) as file:
        assert file.pages[0].shape == (piece["height"], piece["width"])
        per_um = file.pages[0].get_resolution(tifffile.RESUNIT.MICROMETER)
    assert per_um == pytest.approx([bundle().pitch_px / 3.3] * 2)


def test_lost_tracking_makes_pieces_and_a_new_mosaic_replaces_them_all_on_request():
    dark, wrong = probe().flat_and_dark()[1], np.flipud(sweep(1)[0])
    write_tiff(Path("clip.tif"), [*sweep(3), dark, wrong, *sweep(4, seed=1)])
    ran = run("mosaic", "clip.tif", "--json")
    assert [piece["frames"] for piece in ran.json["pieces"]] == [3, 4]
    assert "Left out 2 frames" in ran.err
    assert "no scale" in ran.err
    write_tiff(Path("short.tif"), sweep(3))
    assert "--overwrite" in run("mosaic", "short.tif").err
    assert run("mosaic", "short.tif", "--overwrite").code == 0
    assert [path.name for path in Path("out").iterdir()] == ["piece-001.tif"]


@pytest.mark.parametrize(
    ("frames", "options", "cause"),
    [
        (lambda: sweep(1), [], "No frame overlaps"),
        (lambda: [frame[:200] for frame in sweep(2)], [], "the calibration is for 256 x 256"),
        (lambda: sweep(2), ["--um-per-px", "nan"], "Give the scale once"),
        (lambda: sweep(2), ["--um-per-px", 1, "--pitch-um", 3], "Give the scale once"),
    ],
)
def test_what_makes_no_mosaic_is_told_and_leaves_no_file(frames, options, cause):
    write_tiff(Path("clip.tif"), frames())
    ran = run("mosaic", "clip.tif", *options)
    assert (ran.code, cause in ran.err, list(Path().glob("out/*"))) == (1, True, [])


def test_a_refused_mosaic_leaves_no_folder():
    write_tiff(Path("one.tif"), sweep()[0])
    assert (run("mosaic", "one.tif").code, Path("out").exists()) == (1, False)


def test_the_channels_of_a_hyperstack_are_fused_and_stitched_apart():
    channels = np.array([sweep(4), sweep(4, seed=1)])
    tifffile.imwrite("both.tif", channels.swapaxes(0, 1), imagej=True, metadata={"axes": "TCYX"})
    assert run("restore", "both.tif", "--fuse", 4).code == 0
    result = tifffile.imread("out/both.tif").reshape(4, 2, *SHAPE)
    np.testing.assert_array_equal(result.swapaxes(0, 1), [fused(frames, 4) for frames in channels])
    assert [piece["frames"] for piece in run("mosaic", "both.tif", "--json").json["pieces"]] == [4, 4]


def test_a_mosaic_keeps_its_frames_warnings_in_place_and_the_inputs_marks():
    frames = [frame.copy() for frame in sweep()]
    top = np.iinfo(frames[0].dtype).max
    frames[-1][120:132, 200:212] = top
    write_tiff(Path("clip.tif"), frames, um_per_px=0.5, metadata=ImageMetadata(simulated=True))
    ran = run("mosaic", "clip.tif", "--fuse", 1, "--method", "kriging", "--json")
    assert (ran.json["warnings"], ran.json["um_per_px"]) == ({"saturated": 1}, pytest.approx(0.5))
    piece = open_file(Path("out/piece-001.tif"))
    assert (piece.metadata.simulated, piece.metadata.pixel_size_um.x) == (True, pytest.approx(0.5))
    (warning,), image = piece.notes_of(0)["warnings"], piece.only_frame()
    ((left, upper, width, height),) = warning["boxes"]
    y, x = np.unravel_index(image.argmax(), image.shape)
    assert left <= x < left + width <= left + 64
    assert upper <= y < upper + height <= upper + 64
