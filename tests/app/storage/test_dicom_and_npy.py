import imagecodecs
import numpy as np
import pydicom
import pytest
from pydicom import uid
from pydicom.encaps import encapsulate

from tests.app.cli.running import uncomb
from tests.app.small_clip import frame_records, write_clip
from uncomb.app.storage.images import ImageFileError, NotedFrame, open_file, open_sequence, read_image
from uncomb.app.workflows.batch import plan_batch, process_batch

RNG = np.random.default_rng(0)
DEEP = RNG.integers(0, 4096, (3, 32, 40), np.uint16)
COLOUR = RNG.integers(0, 256, (2, 32, 40, 3), np.uint8)
PATIENT = {"PatientName": "Zzyzx^Quill", "PatientID": "QX-77123", "PatientBirthDate": "19611224"}
ENCODERS = {
    uid.JPEGLosslessSV1: lambda frame: imagecodecs.jpeg8_encode(frame, lossless=True, bitspersample=12),
    uid.JPEGLSLossless: imagecodecs.jpegls_encode,
    uid.JPEG2000Lossless: lambda frame: imagecodecs.jpeg2k_encode(frame, codecformat="j2k", bitspersample=12),
    uid.JPEGBaseline8Bit: lambda frame: imagecodecs.jpeg8_encode(frame, level=98),
}


def save_dicom(path, frames, kind="MONOCHROME2", syntax=uid.ExplicitVRLittleEndian, **elements):
    data = pydicom.Dataset()
    data.SOPClassUID = uid.SecondaryCaptureImageStorage
    data.set_pixel_data(frames, kind, 12 if frames.itemsize == 2 else 8)
    data.update(PATIENT | elements)
    if syntax == uid.RLELossless:
        data.compress(syntax)
    elif syntax.is_encapsulated:
        data.PixelData = encapsulate([bytes(ENCODERS.get(syntax, bytes)(frame)) for frame in frames])
    data.file_meta.TransferSyntaxUID = syntax
    data.save_as(path, enforce_file_format=True)
    return path


def assert_frames(file, expected):
    np.testing.assert_array_equal(np.array(list(file)), expected, strict=True)


@pytest.mark.parametrize(
    "syntax",
    [
        uid.ImplicitVRLittleEndian,
        uid.ExplicitVRLittleEndian,
        uid.DeflatedExplicitVRLittleEndian,
        uid.RLELossless,
        uid.JPEGLosslessSV1,
        uid.JPEGLSLossless,
        uid.JPEG2000Lossless,
    ],
)
def test_lossless_dicom_is_read_exactly_or_refused_when_cut(tmp_path, syntax):
    file = open_file(path := save_dicom(tmp_path / "a.dcm", DEEP, syntax=syntax))
    assert (len(file), file.white_level, file.metadata.lossy) == (3, 4095, False)
    assert_frames(file, DEEP)
    whole = path.read_bytes()
    for size in (140, 400, len(whole) // 2, len(whole) - 30):
        path.write_bytes(whole[:size])
        with pytest.raises(ImageFileError, match="cut short"):
            open_file(path)


def test_monochrome1_is_turned_so_that_light_is_high(tmp_path):
    assert_frames(open_file(save_dicom(tmp_path / "a.dcm", 4095 - DEEP, "MONOCHROME1")), DEEP)


def test_colour_is_rgb_however_it_is_stored(tmp_path):
    assert_frames(open_file(save_dicom(tmp_path / "a.dcm", COLOUR, "RGB")), COLOUR)
    orange = np.broadcast_to(np.uint8([200, 120, 40]), COLOUR.shape).copy()
    file = open_file(save_dicom(tmp_path / "b.dcm", orange, "YBR_FULL", uid.JPEGBaseline8Bit))
    assert np.abs(np.array(list(file), int) - orange).max() <= 2
    assert file.metadata.lossy


def test_dicom_video_is_refused_with_a_remedy(tmp_path):
    with pytest.raises(ImageFileError, match="as a video file"):
        open_file(save_dicom(tmp_path / "a.dcm", COLOUR, "RGB", uid.MPEG4HP41))


def test_an_archives_folder_gives_results_with_scale_and_times_and_no_patient(tmp_path, caplog):
    folder, names = tmp_path / "in", ["1.2.840.2", "1.2.840.10", "IM0001"]
    folder.mkdir()
    (folder / "README").write_text("No image.")
    for name in (*names, "DICOMDIR"):
        save_dicom(folder / name, DEEP, PixelSpacing=[0.004, 0.012], FrameTimeVector=[0, 40, 60])
    batch = plan_batch([folder], tmp_path / "out")
    result = process_batch(batch, lambda file, frames: (NotedFrame(frame, {}) for frame in frames))
    assert [path.stem for path in result.written] == names
    assert not result.problems()
    kept = open_file(result.written[0])
    assert (kept.metadata.pixel_size_um, kept.metadata.times_s) == ((12, 4, None), (0, 0.04, 0.1))
    seen = result.written[0].read_bytes() + f"{caplog.text}{batch}".encode()
    assert not any(detail.encode() in seen for detail in ("Zzyzx", *PATIENT.values()))


@pytest.mark.parametrize("format_", ["dicom", "tiff", "mp4"])
def test_uncombs_own_exports_read_back_with_their_scale_and_marks(tmp_path, format_):
    clip = write_clip(tmp_path / "clip", frame_records(list(DEEP), white_level=4095, um_per_px=0.8))
    assert uncomb("export", clip, "--format", format_, "--raw", "-o", tmp_path / "out").code == 0
    (file,) = open_sequence(tmp_path / "out").files
    assert (len(file), file.metadata.simulated, file.metadata.lossy) == (3, True, format_ == "mp4")
    assert file.metadata.pixel_size_um[:2] == pytest.approx((0.8, 0.8))
    if format_ != "mp4":
        assert_frames(file, DEEP)
        assert (file.white_level, "warnings" in file.notes_of(2)) == (4095, True)


def test_an_oct_volumes_spacing_comes_from_its_functional_groups(tmp_path):
    measures, group = pydicom.Dataset(), pydicom.Dataset()
    measures.PixelSpacing, measures.SliceThickness = [0.004, 0.012], 0.06
    group.PixelMeasuresSequence = [measures]
    path = save_dicom(tmp_path / "a.dcm", DEEP, SharedFunctionalGroupsSequence=[group])
    (series,) = open_file(path).metadata.series
    assert (series.axes, series.pixel_size_um) == ("Z", (12, 4, 60))


@pytest.mark.parametrize(
    ("stored", "expected"),
    [
        (DEEP[0], DEEP[:1]),
        (DEEP, DEEP),
        (np.asfortranarray(DEEP.astype(">u2")), DEEP),
        (DEEP[:, None], DEEP),
        (DEEP[..., None] / 4, DEEP.astype(np.float32) / 4),
        (COLOUR[0], COLOUR[:1]),
        (COLOUR, COLOUR),
    ],
)
def test_an_array_has_its_frames_first_and_its_colour_last(tmp_path, stored, expected):
    np.save(tmp_path / "a.npy", stored)
    assert_frames(open_sequence(tmp_path), expected)


@pytest.mark.parametrize(
    ("stored", "cause"),
    [
        (np.zeros((32, 40, 9)), r"\(32, 40, 9\), which does not tell frames from channels"),
        (np.zeros((2, 3, 32, 40)), "does not tell"),
        (np.zeros(9), "shape"),
        (DEEP * 1j, "no array of real numbers"),
        (np.array([{"pickled": 1}]), "no array of real numbers"),
    ],
)
def test_an_array_that_could_be_misread_is_refused(tmp_path, stored, cause):
    np.save(tmp_path / "a.npy", stored)
    with pytest.raises(ImageFileError, match=cause):
        open_file(tmp_path / "a.npy")


def test_a_cut_array_is_refused(tmp_path):
    np.save(path := tmp_path / "a.npy", DEEP[0])
    path.write_bytes(path.read_bytes()[:-10])
    with pytest.raises(ImageFileError, match="cut short"):
        read_image(path)
