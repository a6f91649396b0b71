import subprocess

import numpy as np
import pydicom
import pytest
import tifffile

from tests.app.cli.running import uncomb
from tests.app.cli.test_export import VALIDATOR, needs_validator, validate
from tests.app.storage.scanner_files import (
    FAMILY_NAME,
    PATIENT_ID,
    SCALE_MM,
    write_e2e,
    write_opt,
    write_vol,
    write_xml,
)
from tests.models.oct.phantoms import as_bytes, phantom, speckled
from uncomb.app.storage.images import ImageMetadata, open_file, write_tiff

SCANS = np.stack([speckled(phantom(33, 41), seed) for seed in range(3)]).clip(0.01)


def written(path, *args, **options):
    write_tiff(path, *args, **options)
    return path


SOURCES = {
    "dicom": lambda folder: write_opt(folder / "eye.dcm", as_bytes(SCANS)),
    "vol": lambda folder: write_vol(folder / "eye.vol", SCANS),
    "one scan": lambda folder: write_vol(folder / "eye.vol", SCANS[:1], pattern=2),
    "e2e": lambda folder: write_e2e(folder / "eye.e2e", [(SCANS, "L")]),
    "xml": lambda folder: write_xml(folder / "export", as_bytes(SCANS)),
    "12 bits": lambda folder: written(folder / "eye.tif", list(np.uint16(4095 * SCANS)), white_level=4095),
    "lossy": lambda folder: written(
        folder / "eye.tif", as_bytes(SCANS[0]), metadata=ImageMetadata(lossy=True, simulated=True)
    ),
}


def denoise(source, *options):
    return uncomb(
        "oct", "denoise", source, "-o", source.parent / "out", "--method", "diffusion", "--json", *options
    )


def export(source, *options):
    ran = denoise(source, *options)
    assert ran.code == 0, ran.err
    return source.parent / "out" / ran.json["written"][0]


@needs_validator
@pytest.mark.parametrize("kind", SOURCES)
@pytest.mark.parametrize("options", [[], ["--keep-patient"]])
def test_dicom_is_valid_and_holds_the_same_scans_and_scale(kind, options, tmp_path):
    source = SOURCES[kind](tmp_path)
    result = export(source, "--format", "dicom", *options)
    data = validate(result)
    assert (data.Modality, data.ImageType[0]) == ("OPT", "DERIVED")
    dicom, tiff = open_file(result), open_file(export(source))
    np.testing.assert_array_equal(list(dicom), list(tiff))
    assert dicom.metadata.pixel_size_um == pytest.approx(open_file(source).metadata.pixel_size_um)
    assert (dicom.metadata.lossy, dicom.metadata.simulated) == (kind == "lossy",) * 2


@needs_validator
@pytest.mark.parametrize("kind", ["dicom", "vol", "one scan", "12 bits"])
def test_the_tomography_class_is_valid_but_for_the_validators_own_contradiction(kind, tmp_path):
    source = SOURCES[kind](tmp_path)
    result = export(source, "--format", "dicom-opt", "--eye", "left")
    if VALIDATOR:
        lines = subprocess.run([VALIDATOR, result], capture_output=True, text=True).stderr.splitlines()
        assert "OphthalmicTomographyImage" in lines
        assert not [line for line in lines if "Error" in line and "Concatenation" not in line]
    assert open_file(result).metadata.pixel_size_um == pytest.approx(open_file(source).metadata.pixel_size_um)


@pytest.mark.parametrize("kind", ["dicom", "vol", "e2e", "xml"])
def test_the_patient_reaches_only_dicom_and_only_when_asked_for(kind, tmp_path):
    source = SOURCES[kind](tmp_path)
    for name in ("tiff", "ome", "dicom", "dicom-opt"):
        content = export(source, "--format", name, "--overwrite").read_bytes()
        assert not any(text.encode() in content for text in (PATIENT_ID, "Test", "19700423", "20190418"))
    data = pydicom.dcmread(export(source, "--format", "dicom", "--keep-patient", "--overwrite"))
    assert (data.PatientID, data.PatientName.family_name) == (
        PATIENT_ID,
        "" if kind == "vol" else FAMILY_NAME,
    )
    assert data.PatientBirthDate == ("" if kind == "e2e" else "19700423")
    assert "--format dicom" in denoise(source, "--keep-patient").err


def test_details_in_the_pixels_go_only_where_the_patient_may(tmp_path):
    source = SOURCES["dicom"](tmp_path)
    data = pydicom.dcmread(source)
    data.BurnedInAnnotation = "YES"
    data.save_as(source)
    for name in ("tiff", "dicom"):
        assert "written into its pixels" in denoise(source, "--format", name).err
    assert "use --format dicom" in denoise(source, "--format", "dicom-opt", "--keep-patient").err
    assert not list(tmp_path.glob("out/*"))
    assert pydicom.dcmread(export(source, "--format", "dicom", "--keep-patient")).BurnedInAnnotation == "YES"


def test_a_result_is_a_new_series_in_its_sources_study(tmp_path):
    source = SOURCES["dicom"](tmp_path)
    theirs, ours = pydicom.dcmread(source), pydicom.dcmread(export(source, "--format", "dicom"))
    assert (ours.StudyInstanceUID, ours.ImageLaterality) == (theirs.StudyInstanceUID, "L")
    assert ours.SeriesInstanceUID != theirs.SeriesInstanceUID
    assert ours.SourceImageSequence[0].ReferencedSOPInstanceUID == theirs.SOPInstanceUID


def test_each_eye_of_an_e2e_becomes_a_series_of_one_study(tmp_path):
    first = export(
        write_e2e(tmp_path / "both.e2e", [(SCANS, "R"), (SCANS[:2, :20], "L")]), "--format", "dicom"
    )
    right, left = pydicom.dcmread(first), pydicom.dcmread(first.with_stem("both.series2"))
    assert [(each.ImageLaterality, each.NumberOfFrames) for each in (right, left)] == [("R", 3), ("L", 2)]
    assert right.StudyInstanceUID == left.StudyInstanceUID


def test_the_eye_is_never_guessed_or_overruled(tmp_path):
    assert "give it with --eye" in denoise(SOURCES["12 bits"](tmp_path), "--format", "dicom-opt").err
    assert "other eye" in denoise(SOURCES["vol"](tmp_path), "--format", "dicom", "--eye", "right").err
    assert not list(tmp_path.glob("out/*"))


@pytest.mark.parametrize("kind", ["vol", "dicom"])
def test_ome_tiff_keeps_the_scale_and_the_axes(kind, tmp_path):
    result = export(SOURCES[kind](tmp_path), "--format", "ome")
    with tifffile.TiffFile(result) as file:
        pixels = tifffile.xml2dict(file.ome_metadata)["OME"]["Image"]["Pixels"]
        assert (result.name, file.series[0].axes) == ("eye.ome.tif", "ZYX")
    assert [pixels[f"PhysicalSize{axis}"] / 1000 for axis in "XYZ"] == pytest.approx(SCALE_MM)
