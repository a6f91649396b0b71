from dataclasses import replace

import numpy as np
import pytest

from tests.app.storage.scanner_files import PATIENT_ID, SCALE_MM, write_e2e, write_opt, write_vol, write_xml
from uncomb.app.storage.images import ImageFileError, list_inputs, open_file
from uncomb.app.storage.images.metadata import Examination

SCANS = 2.0 ** -np.random.default_rng(0).integers(0, 5, (3, 12, 20))
BYTES = np.rint(255 * SCANS).astype(np.uint8)
WRITERS = {
    "vol": lambda folder: write_vol(folder / "eye.vol", SCANS),
    "e2e": lambda folder: write_e2e(folder / "eye.E2E", [(SCANS, "L")]),
    "xml": lambda folder: write_xml(folder / "export", BYTES),
    "dicom": lambda folder: write_opt(folder / "eye.dcm", BYTES),
}


@pytest.mark.parametrize("kind", WRITERS)
def test_scans_come_in_order_as_displayed_with_their_scale(kind, tmp_path):
    file = open_file(WRITERS[kind](tmp_path))
    np.testing.assert_allclose(np.stack(list(file)) / (file.white_level or 255), SCANS, atol=0.002)
    (series,) = file.metadata.series
    expected = (20 / 20 * 289.6, 3.9, 0.4 * 289.6) if kind == "e2e" else 1000 * np.array(SCALE_MM)
    assert (series.axes, series.pixel_size_um) == ("Z", pytest.approx(tuple(expected), rel=1e-4))


@pytest.mark.parametrize("kind", ["vol", "e2e", "xml"])
def test_the_patient_is_read_only_when_asked_for(kind, tmp_path):
    file = open_file(WRITERS[kind](tmp_path))
    assert replace(file.examine(0, False), visit=()) == Examination("L")
    assert file.examine(0, True).patient_id == PATIENT_ID


@pytest.mark.parametrize("kind", ["vol", "e2e", "xml"])
@pytest.mark.parametrize("kept", [0.02, 0.3, 0.7, 0.98])
def test_a_file_that_is_cut_short_is_refused(kind, kept, tmp_path):
    path = WRITERS[kind](tmp_path)
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(ImageFileError, match="cut short"):
        list(open_file(path))


def test_the_series_of_an_e2e_stay_apart(tmp_path):
    file = open_file(write_e2e(tmp_path / "both.e2e", [(SCANS, "R"), (SCANS[:2, :8], "L")]))
    assert [scan.shape[0] for scan in file] == [12, 12, 12, 8, 8]
    assert file.stack_of(2, "Z") != file.stack_of(3, "Z")
    assert [file.examine(number, False).eye for number in range(2)] == ["R", "L"]


def test_pixels_that_were_not_measured_are_black(tmp_path):
    scans = SCANS.copy()
    scans[0, 0, :2] = 4e9, np.nan
    assert not next(iter(open_file(write_vol(tmp_path / "eye.vol", scans))))[0, :2].any()


def test_a_star_has_no_step_between_its_scans(tmp_path):
    assert open_file(write_vol(tmp_path / "star.vol", SCANS, pattern=5)).metadata.pixel_size_um.z is None


def test_the_folder_of_an_xml_export_is_one_volume(tmp_path):
    export = write_xml(tmp_path / "export", BYTES)
    (export.parent / "other.png").touch()
    assert list_inputs([export.parent]) == [export, export.parent / "other.png"]
    (export.parent / "A98.tif").unlink()
    with pytest.raises(ImageFileError, match=r"A98\.tif"):
        open_file(export)


def test_a_real_vol_agrees_with_eyepy(shared_data):
    from eyepy.io.he.vol_reader import HeVolReader

    path = shared_data / "oct_formats" / "spectralis.vol"
    file, power = open_file(path), HeVolReader(path).parsed_file.bscans[0].data
    np.testing.assert_allclose(file.only_frame() / 65535, np.where(power > 1, 0, power) ** 0.25, atol=1e-5)
    assert file.metadata.pixel_size_um == (pytest.approx(17.891), pytest.approx(3.8717, abs=1e-4), None)
