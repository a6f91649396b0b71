import shutil
import subprocess
import sys
from dataclasses import replace
from functools import wraps
from pathlib import Path

import av
import numpy as np
import pydicom
import pytest
import tifffile

from tests.app import small_rig
from tests.app.cli.running import uncomb
from tests.app.small_clip import ORIGIN, frame_records, moving_tissue, noise, write_clip
from uncomb.app.storage.capture_notes import update_notes
from uncomb.app.storage.cases import Case, Patient
from uncomb.app.storage.clip.reader import open_clip
from uncomb.app.storage.exports import EXPORT_FORMATS
from uncomb.app.workflows.review.export import ExportRequest, export_clip
from uncomb.app.workflows.review.player import Player, Treatment
from uncomb.models import atomic, load_restorer
from uncomb.models.restoration.pipeline import Pipeline
from uncomb.models.runtime.model_file import shipped_path

VALIDATOR = shutil.which("dciodvfy")
PATIENT = Patient("Testé", "Zoë", "H-0042", "1970-04-23", "F")


@pytest.fixture
def clip(tmp_path):
    case = Case.new(tmp_path, PATIENT)
    case.save()
    taken = frame_records(moving_tissue(), small_rig.bundle(), "corenet")
    return write_clip(case.folder / "clip", taken, replace(ORIGIN, case=case.id))


@pytest.fixture
def export(tmp_path):
    def run(clip, format_, *options):
        ran = uncomb("export", clip, "--format", format_, "-o", tmp_path / "out", "--json", *options)
        assert ran.code == 0, ran.err
        return ran.json["files"]

    return run


def restored(method):
    return list(map(load_restorer(method, small_rig.bundle(), "auto", 255), moving_tissue()))


def needs_validator(test):
    """Without dciodvfy, as on most Windows computers, the test makes its other checks and then skips."""

    @wraps(test)
    def run(*arguments, **fixtures):
        test(*arguments, **fixtures)
        if not VALIDATOR:
            pytest.skip("passed its other checks, but needs dicom3tools to validate the file")

    return run


def validate(path):
    if VALIDATOR:
        result = subprocess.run([VALIDATOR, path], capture_output=True, text=True, errors="replace")
        assert result.returncode == 0, result.stderr
        assert "Error" not in result.stderr
    return pydicom.dcmread(path)


def test_tiff_is_as_seen_or_by_another_method_or_raw(clip, export):
    assert np.array_equal(tifffile.imread(export(clip, "tiff")[0]), restored("corenet"))
    assert np.array_equal(
        tifffile.imread(export(clip, "tiff", "--method", "kriging")[0]), restored("kriging")
    )
    with tifffile.TiffFile(export(clip, "tiff", "--raw")[0]) as raw:
        assert np.array_equal(raw.asarray(), moving_tissue())
        assert raw.pages[0].resolution == pytest.approx((1e4 / 0.8, 1e4 / 0.8))
        assert raw.shaped_metadata[0]["source"] == "simulated"


def test_a_fused_frame_is_the_same_alone_as_in_the_whole_clip(clip, export):
    pipeline = Pipeline("corenet", small_rig.bundle(), white_level=255, fuse=8)
    expected = [pipeline.process(frame).image for frame in moving_tissue()]
    assert np.array_equal(tifffile.imread(export(clip, "tiff", "--fuse", 8)[0]), expected)
    still = tifffile.imread(export(clip, "tiff", "--fuse", 8, "--frame", 5)[0])
    assert np.array_equal(still.squeeze(), expected[4])


def test_a_clip_outlives_its_model_file(tmp_path, export):
    model = shutil.copy(shipped_path("corenet"), tmp_path / "mine.safetensors")
    clip = write_clip(tmp_path / "clip", frame_records(moving_tissue(), small_rig.bundle(), str(model)))
    model.unlink()
    assert np.array_equal(tifffile.imread(export(clip, "tiff")[0]), restored("corenet"))
    next(clip.glob("model-*")).write_bytes(b"another")
    assert "another model" in uncomb("export", clip, "--format", "mp4", "-o", tmp_path / "out").err


def test_frames_that_no_calibration_fits_are_smoothed_and_told(tmp_path):
    frames = [*moving_tissue()[:2], small_rig.fb_frame(small_rig.tissue(), probe=5)]
    clip = write_clip(tmp_path / "clip", frame_records(frames, small_rig.bundle()))
    ran = uncomb("export", clip, "--format", "tiff", "-o", tmp_path / "out")
    assert ran.code == 0
    assert "Calibration does not fit: 1 of 3 frames." in ran.err
    still = uncomb("export", clip, "--format", "tiff", "--frame", "3", "--json", "-o", tmp_path / "out")
    assert still.json["derivation"] == "Restored by plain smoothing"


@pytest.mark.parametrize("times_s", [[n / 59.94 for n in range(6)], [0, 0.04, 0.08, 0.5, 0.54, 0.58]])
@pytest.mark.parametrize("shape", [(33, 35), (32, 48, 3)])
def test_mp4_shows_each_frame_at_its_own_time(tmp_path, export, times_s, shape):
    # A column of equal values any nearer to white would count as clipped, and be labelled so.
    ramp = np.broadcast_to(np.linspace(0, 3500, shape[1]).reshape(-1, *[1] * (len(shape) - 2)), shape)
    taken = frame_records([ramp.astype(np.uint16)] * 6, times_s=times_s, white_level=4095)
    with av.open(export(write_clip(tmp_path / "clip", taken), "mp4", "--raw")[0]) as movie:
        frames = list(movie.decode(video=0))
        assert [frame.time for frame in frames] == pytest.approx(times_s, abs=1e-4)
        assert float(movie.streams.video[0].average_rate) == pytest.approx(5 / times_s[-1], rel=0.01)
    shown = frames[0].to_ndarray(format="rgb24")[10, : shape[1], 1]
    assert shown == pytest.approx(np.linspace(0, 241, shape[1]), abs=10)


@needs_validator
@pytest.mark.parametrize("count", [1, 3])
@pytest.mark.parametrize("white", [255, 4095, 65535])
@pytest.mark.parametrize("shape", [(33, 35), (33, 35, 3)])
def test_every_kind_of_frame_is_valid_dicom(tmp_path, export, count, white, shape):
    images = noise(count, shape, white)
    clip = write_clip(tmp_path / "clip", frame_records(images, white_level=white, um_per_px=None))
    data = validate(export(clip, "dicom", "--raw")[0])
    reduced = len(shape) == 3 and white > 255
    expected = np.squeeze(images) * (255 / white if reduced else 1)
    assert np.abs(data.pixel_array - expected).max() <= 0.51 * reduced
    assert data.ImageType[0] == ("DERIVED" if reduced else "ORIGINAL")


@needs_validator
def test_restored_dicom_is_derived_and_belongs_to_its_case(clip, export):
    video, still = (validate(export(clip, "dicom", *options)[0]) for options in ((), ("--frame", 2)))
    assert np.array_equal(video.pixel_array, restored("corenet"))
    assert np.array_equal(still.pixel_array, video.pixel_array[1])
    assert (video.FrameTime, video.PixelSpacing) == (40, [0.0008, 0.0008])
    for data in (video, still):
        assert list(data.ImageType) == ["DERIVED", "SECONDARY"]
        assert "corenet (model SHA-256" in data.DerivationDescription
        assert "SIMULATED" in data.SeriesDescription
        assert (data.PatientName, data.PatientID, data.PatientBirthDate) == (
            "Testé^Zoë",
            "H-0042",
            "19700423",
        )
    assert video.StudyInstanceUID == still.StudyInstanceUID
    assert video.SOPInstanceUID != still.SOPInstanceUID


@pytest.mark.skipif(sys.platform == "win32", reason="Windows takes access from the folder")
def test_only_the_owner_can_read_named_dicom(clip, export, tmp_path):
    (named,) = export(clip, "dicom", "--raw")
    assert Path(named).stat().st_mode & 0o077 == 0
    (anonymous,) = export(clip, "dicom", "--raw", "--anonymous", "--overwrite")
    (tmp_path / "usual").touch()
    assert Path(anonymous).stat().st_mode == (tmp_path / "usual").stat().st_mode


def test_patient_details_go_only_into_named_dicom(clip, export, tmp_path):
    for format_ in ("tiff", "mp4"):
        export(clip, format_)
    export(clip, "dicom", "--anonymous")
    for path in [*clip.iterdir(), *(tmp_path / "out").iterdir()]:
        assert not any(detail.encode() in path.read_bytes() for detail in ("Testé", "H-0042", "19700423"))


@needs_validator
def test_a_long_uneven_clip_becomes_several_files_of_one_series(tmp_path, export, monkeypatch):
    monkeypatch.setitem(EXPORT_FORMATS, "dicom", replace(EXPORT_FORMATS["dicom"], most_frames=3))
    clip = write_clip(
        tmp_path / "clip", frame_records(noise(7), times_s=[0, 0.04, 0.4, 0.44, 0.48, 0.52, 0.56])
    )
    parts = [validate(path) for path in export(clip, "dicom", "--raw")]
    assert np.array_equal(np.concatenate([part.pixel_array.reshape(-1, 33, 35) for part in parts]), noise(7))
    assert parts[0].FrameTimeVector == [0, 40, 360]
    assert len({part.SeriesInstanceUID for part in parts}) == 1


def test_a_part_whose_name_is_held_costs_no_other(tmp_path, monkeypatch):
    rename = atomic.rename

    def held(source, target, **options):
        if target.stem.endswith("part1"):
            raise PermissionError("In use")
        rename(source, target, **options)

    monkeypatch.setitem(EXPORT_FORMATS, "dicom", replace(EXPORT_FORMATS["dicom"], most_frames=3))
    clip = write_clip(tmp_path / "clip", frame_records(noise(7)))
    monkeypatch.setattr(atomic, "rename", held)
    assert "unsaved" in uncomb("export", clip, "--format", "dicom", "--raw", "-o", tmp_path / "out").err
    assert len(list((tmp_path / "out").glob("*.dcm"))) == 3


def test_an_earlier_export_is_replaced_only_on_request(clip, export, tmp_path):
    (path,) = export(clip, "tiff", "--raw")
    assert "--overwrite" in uncomb("export", clip, "--format", "tiff", "--raw", "-o", tmp_path / "out").err
    assert export(clip, "tiff", "--raw", "--overwrite") == [path]


@pytest.mark.parametrize("format_", ["dicom", "tiff", "mp4"])
def test_a_damaged_frame_leaves_no_half_file(clip, tmp_path, format_):
    (clip / "frames.bin").write_bytes((clip / "frames.bin").read_bytes()[:-9] + b"123456789")
    ran = uncomb("export", clip, "--format", format_, "--raw", "-o", tmp_path / "out")
    assert (ran.code, list((tmp_path / "out").iterdir())) == (1, [])
    assert "Frame 6 of clip is damaged" in ran.err


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (("--frame", 0), "from 1 to 6"),
        (("--method", "krigging"), "no method called"),
        (("--model", "none.safetensors"), "no model file"),
        (("--raw", "--method", "kriging"), "give one"),
        (("--in", 4, "--out", 2), "before the in point"),
        (("--out", 7), "from 1 to 6"),
        (("--fuse", 1000), "Fusion cannot"),
    ],
)
def test_a_mistake_gives_one_sentence_and_no_folder(clip, tmp_path, options, cause):
    ran = uncomb("export", clip, "--format", "tiff", "-o", tmp_path / "out", *options)
    assert ran.code == 1
    assert cause in ran.err
    assert not (tmp_path / "out").exists()


def test_in_and_out_points_trim_an_export(clip, export, tmp_path):
    def frames(*options):
        return tifffile.imread(export(clip, "tiff", "--raw", *options)[0])

    update_notes(clip, lambda notes: replace(notes, in_frame=1, out_frame=3))
    assert np.array_equal(frames(), moving_tissue()[1:4])
    assert np.array_equal(frames("--out", 6), moving_tissue()[1:])
    assert np.array_equal(frames("--in", 3, "--out", 5), moving_tissue()[2:5])
    assert np.array_equal(frames("--whole"), moving_tissue())
    assert (tmp_path / "out/clip-raw-frames2-4.tif").exists()


@pytest.mark.parametrize("source", ["live", "simulated"])
def test_mp4_has_a_true_scale_bar_its_source_and_its_colour_tags(tmp_path, export, source):
    image = np.full((300, 400, 3), (250, 40, 10), np.uint8)
    image[:20] = 0
    clip = write_clip(tmp_path / "clip", frame_records([image] * 2), replace(ORIGIN, source=source))
    with av.open(export(clip, "mp4", "--raw")[0]) as movie:
        codec, shown = (
            movie.streams.video[0].codec_context,
            next(movie.decode(video=0)).to_ndarray(format="rgb24"),
        )
        assert (codec.colorspace, codec.color_primaries, codec.color_trc, codec.color_range) == (1, 1, 1, 1)
    assert shown[150, 200, 0] > 245
    assert shown[150, 200, 1] == pytest.approx(40, abs=12)
    assert (shown[-5, :200].min(1) > 128).sum() * 0.8 == pytest.approx(50, abs=1)
    assert (shown[-14:, -40:, 1].max() > 120) == (source == "simulated")


def test_an_export_says_when_its_pictures_are_not_those_that_were_seen(tmp_path):
    clip = write_clip(
        tmp_path / "clip", frame_records(moving_tissue(), small_rig.bundle(), "corenet", fuse=4)
    )
    request = ExportRequest("tiff", tmp_path / "out", Treatment(best_still=True))
    video = export_clip(Player(open_clip(clip)), request)
    still = export_clip(Player(open_clip(clip)), replace(request, frame=2))
    assert [done.files[0].name for done in (video, still)] == ["clip.tif", "clip-frame3-best-still.tif"]
    assert still.derivation.startswith("Best still")
    assert "Fused anew" in video.derivation
    assert sum("Fused anew" in warning for warning in video.warnings) == 1
