from pathlib import Path
from unittest import mock

import numpy as np
import PIL.Image
import pytest
import tifffile

from tests.app import small_rig
from tests.app.cli.running import uncomb
from tests.app.small_rig import EMPTY, fb_frame, tissue
from uncomb.app.storage.images import open_file, write_tiff
from uncomb.models import Bundle, Pipeline, load_restorer
from uncomb.models.restoration.pinned import load_method


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    small_rig.bundle().save(tmp_path / "probe.npz")


def restore(*arguments):
    return uncomb("restore", *arguments, "--bundle", "probe.npz", "--method", "kriging", "-o", "out")


def test_a_file_that_states_the_calibration_s_white_level_loads_the_method_once(monkeypatch):
    loads = mock.Mock(wraps=load_method)
    monkeypatch.setattr("uncomb.models.restoration.pipeline.load_method", loads)
    Bundle.from_flat(fb_frame(EMPTY, bits=12), white_level=4095).save("probe.npz")
    write_tiff(Path("a.tif"), fb_frame(EMPTY, bits=12), white_level=4095)
    assert (restore("a.tif").code, loads.call_count) == (0, 1)


def test_calibrate_reports_the_bundle_that_it_saves():
    tifffile.imwrite("flat.tif", fb_frame(EMPTY))
    ran = uncomb("calibrate", "flat.tif", "-o", "new/b.npz", "--json")
    saved = Bundle.load("new/b.npz")
    assert (ran.json["cores"], ran.json["dead_cores"]) == (saved.cores, saved.dead_cores)
    assert saved.cores == pytest.approx(2800, rel=0.01)
    assert ran.json["pitch_px"] == pytest.approx(4.3, rel=0.03)


@pytest.mark.parametrize(
    "darks",
    [["--dark", "d1.tif", "d2.tif"], ["--dark=d1.tif", "d2.tif"], ["--dark", "d1.tif", "--dark", "d2.tif"]],
)
def test_every_path_after_dark_is_a_dark(darks):
    tifffile.imwrite("flat.tif", fb_frame(EMPTY))
    tifffile.imwrite("d1.tif", np.full(EMPTY.shape, 2, np.uint8))
    tifffile.imwrite("d2.tif", np.full(EMPTY.shape, 6, np.uint8))
    assert uncomb("calibrate", "flat.tif", *darks, "-o", "b.npz").code == 0
    assert (Bundle.load("b.npz").dark == 4).all()
    assert Bundle.load("b.npz").peak == pytest.approx(small_rig.bundle().peak, abs=5)


def test_calibrate_replaces_another_calibration_only_on_request():
    tifffile.imwrite("flat.tif", fb_frame(EMPTY, probe=1))
    assert "--overwrite" in uncomb("calibrate", "flat.tif", "-o", "probe.npz").err
    assert Bundle.load("probe.npz").fingerprint == small_rig.bundle().fingerprint
    assert uncomb("calibrate", "flat.tif", "-o", "probe.npz", "--overwrite").code == 0
    assert Bundle.load("probe.npz").fingerprint != small_rig.bundle().fingerprint
    assert uncomb("calibrate", "flat.tif", "-o", "probe.npz").code == 0
    assert "replace the input" in uncomb("calibrate", "flat.tif", "-o", "flat.tif", "--overwrite").err


def test_each_input_gets_a_result_with_its_pages_and_grid(tmp_path):
    stack = [fb_frame(tissue(seed)) for seed in range(3)]
    write_tiff(tmp_path / "in" / "stack.TIF", stack, frame_rate_hz=20)
    PIL.Image.fromarray(stack[0]).convert("RGBA").save("in/één.png")
    ran = restore("in", "--json")
    assert (ran.code, ran.json["frames"]) == (0, 4)
    restorer = load_restorer("kriging", small_rig.bundle())
    expected = np.array([restorer(frame) for frame in stack])
    np.testing.assert_array_equal(tifffile.imread("out/stack.tif"), expected, strict=True)
    np.testing.assert_array_equal(tifffile.imread("out/één.tif"), expected[0], strict=True)
    assert open_file(tmp_path / "out" / "stack.tif").frame_rate_hz == 20


@pytest.mark.parametrize("stated", [True, False])
def test_twelve_bits_stop_at_their_white_level(tmp_path, stated):
    tifffile.imwrite("flat.tif", fb_frame(EMPTY, bits=12))
    uncomb("calibrate", "flat.tif", "-o", "probe.npz", "--overwrite")
    write_tiff(tmp_path / "a.tif", fb_frame(EMPTY, 1.2, bits=12), white_level=4095 if stated else None)
    assert restore("a.tif", *([] if stated else ["--white-level", "4095"])).code == 0
    assert tifffile.imread("out/a.tif").max() == 4095
    assert open_file(tmp_path / "out" / "a.tif").white_level == 4095


def test_a_wrong_white_level_never_clips_a_result(tmp_path):
    Bundle.from_flat(fb_frame(EMPTY), white_level=255).save("probe.npz")
    write_tiff(tmp_path / "a.tif", fb_frame(EMPTY, bits=12))
    assert "above the white level of 1023" in restore("a.tif", "--white-level", "1023").err
    assert restore("a.tif").code == 0
    assert tifffile.imread("out/a.tif")[100:150, 100:150].mean() > 1500


def test_a_write_that_is_cut_short_is_named_and_leaves_nothing(tmp_path):
    resource = pytest.importorskip("resource")
    write_tiff(tmp_path / "a.tif", fb_frame(tissue()))
    assert restore("a.tif").code == 0
    before, limits = (tmp_path / "out/a.tif").read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, limits[1]))
    try:
        ran = restore("a.tif", "--overwrite")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (ran.code, "The disk is full" in ran.err) == (1, True)
    assert [path.read_bytes() for path in (tmp_path / "out").iterdir()] == [before]


def test_a_file_of_another_probe_is_refused_and_the_other_inputs_go_on(tmp_path):
    good, foreign = fb_frame(tissue()), fb_frame(tissue(), probe=1)
    write_tiff(tmp_path / "a.tif", [fb_frame(EMPTY, 0), *[foreign] * 2])
    write_tiff(tmp_path / "c.tif", good)
    (tmp_path / "b.tif").write_bytes((tmp_path / "c.tif").read_bytes()[:5000])
    ran = restore("a.tif", "b.tif", "c.tif", "missing.tif")
    assert ran.code == 1
    assert all(
        text in ran.err for text in ("a.tif: The frame's cores", "b.tif is cut short", "missing.tif does not")
    )
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["c.tif"]


def test_a_method_and_a_model_together_are_refused():
    ran = restore("a.tif", "--model", "m.safetensors")
    assert (ran.code, "only one" in ran.err) == (1, True)


def test_each_page_keeps_its_record_and_an_unfit_one_costs_no_other():
    good, foreign = fb_frame(tissue(), 0.4), fb_frame(tissue(), 0.4, probe=1)
    frames = [foreign, good, fb_frame(tissue(), 2), foreign, good]
    write_tiff(Path("a.tif"), frames)
    ran = restore("a.tif", "--json")
    assert (ran.code, ran.json["warnings"]) == (0, {"unfit": 2, "saturated": 1})
    assert "Too bright (a.tif, page 3)" in ran.err
    result, pipeline = open_file(Path("out/a.tif")), Pipeline("kriging", small_rig.bundle())
    for index, (frame, page) in enumerate(zip(frames, result, strict=True)):
        expected = pipeline.process(frame)
        np.testing.assert_array_equal(page, expected.image)
        assert result.notes_of(index) == expected.to_record()


@pytest.mark.parametrize("good_frames", [0, 3])
def test_a_file_that_starts_unfit_is_refused_early_only_if_it_stays_so(monkeypatch, good_frames):
    monkeypatch.setattr("uncomb.app.workflows.restore._SURVEY_FRAMES", 4)
    write_tiff(Path("a.tif"), [fb_frame(tissue(), probe=1)] * 9 + [fb_frame(tissue())] * good_frames)
    ran = restore("a.tif")
    assert Path("out/a.tif").exists() == bool(good_frames)
    assert ("9 frames" if good_frames else "a.tif, page 8: ") in ran.err
