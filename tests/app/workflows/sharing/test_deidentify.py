import json
import unicodedata
from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pydicom
import pytest

from tests.app.cli.running import uncomb
from tests.app.cli.test_export import needs_validator, validate
from tests.app.sample_case import NOTES, PATIENT, make_case
from uncomb.app.storage.audit import read_trail
from uncomb.app.storage.case_contents import list_captures
from uncomb.app.storage.cases import CaseError, list_clips
from uncomb.app.storage.exports.deidentification import KEY_FILE, Deidentifier
from uncomb.app.workflows.sharing.deidentify import deidentify_case


@pytest.fixture(scope="module")
def case(tmp_path_factory):
    return make_case(tmp_path_factory.mktemp("cases"), sources=("live", "simulated"), own_model=True)


def details_of(case):
    clips = list_captures(case.folder).captures
    words = [
        "Müller",
        "Łęcka",
        "Lecka",
        "Renée",
        "Formername",
        "OLD-31337",
        "Agnieszka",
        "Sigmoid",
        NOTES.biopsy,
    ]
    words += [
        PATIENT.id,
        "770042",
        PATIENT.birth_date,
        "19700423",
        case.accession,
        case.study_uid,
        case.id[:8],
    ]
    words += [f"{case.opened:%Y{mark}%m{mark}%d}" for mark in ("", "-", ":")]
    words += [each.header.id[:8] for each in clips] + [f"{each.header.started:%H%M%S.%f}" for each in clips]
    return [*words, *(path.stem.partition("-")[2] for path in clips[0].folder.glob("calibration-*"))]


def leaks(folder, words):
    """Returns the words that any file or name under `folder` holds, in any encoding or letter case."""
    haystacks = [path.read_bytes() for path in folder.rglob("*") if path.is_file()]
    haystacks += [str(path.relative_to(folder)).encode() for path in folder.rglob("*")]
    found = set()
    for word in words:
        forms = {word, word.upper(), word.lower(), unicodedata.normalize("NFD", word), json.dumps(word)[1:-1]}
        codecs = ("utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "latin-1", "iso8859-2", "ascii")
        needles = {form.encode(codec, "xmlcharrefreplace") for form in forms for codec in codecs}
        found |= {word for needle in needles for haystack in haystacks if needle in haystack}
    return found


def test_the_search_finds_the_details_in_a_named_export(case, tmp_path):
    uncomb("export", list_clips(case.folder)[0], "--format", "dicom", "-o", tmp_path)
    assert leaks(tmp_path, details_of(case)) >= {"Łęcka", "Lecka", PATIENT.id, case.accession, case.study_uid}


@pytest.mark.parametrize("format_", ["dicom", "tiff", "mp4"])
def test_no_byte_or_name_holds_a_detail(case, tmp_path, format_):
    whole = uncomb("deidentify", case.folder, "--format", format_, "-o", tmp_path, "--json")
    model = case.folder.parent / "Lecka-tuned.safetensors"
    options = "--format", format_, "--anonymous", "--model", model, "-o", tmp_path, "--json"
    one = uncomb("export", list_clips(case.folder)[0], *options)
    assert (len(whole.json["files"]), len(one.json["files"])) == (2, 1)
    assert all(path.name.startswith("deidentified-") for path in tmp_path.iterdir())
    assert not leaks(tmp_path, details_of(case))
    assert read_trail(case.folder.parent)[-1].action == "exported de-identified"


@needs_validator
def test_the_files_declare_the_profile_and_keep_pixels_intervals_and_marks(case, tmp_path):
    done = deidentify_case(case, tmp_path)
    video, still = map(validate, done.files)
    clips = list_clips(case.folder)
    named = [
        pydicom.dcmread(
            uncomb("export", clip, "--format", "dicom", "-o", tmp_path, "--json").json["files"][0]
        )
        for clip in clips
    ]

    def taken(data):
        return datetime.strptime(data.ContentDate + data.ContentTime, "%Y%m%d%H%M%S.%f")

    assert (video.PatientIdentityRemoved, video.PatientID, video.PatientName.family_name) == (
        "YES",
        *[done.pseudonym] * 2,
    )
    assert video.DeidentificationMethodCodeSequence[0].CodeValue == "113100"
    assert video.PatientBirthDate == video.PatientSex == video.AccessionNumber == ""
    assert "TimezoneOffsetFromUTC" not in video
    assert np.array_equal(video.pixel_array, named[0].pixel_array)
    assert taken(still) - taken(video) == taken(named[1]) - taken(named[0])
    assert taken(named[0]) - taken(video) > timedelta(days=364)
    assert video.StudyInstanceUID == still.StudyInstanceUID
    for keyword in ("StudyInstanceUID", "StudyID", "SeriesInstanceUID", "SOPInstanceUID"):
        assert video[keyword] != named[0][keyword]
    assert "SIMULATED" in still.SeriesDescription


def test_a_pseudonym_is_stable_and_needs_the_key(case, private_home):
    pseudonym = Deidentifier.of(case).pseudonym
    later = replace(case, id="0" * 32, patient=replace(PATIENT, family_name="Married", id=PATIENT.id.lower()))
    assert Deidentifier.of(later).pseudonym == pseudonym
    assert Deidentifier.of(replace(case, patient=replace(PATIENT, id="HOSP-770043"))).pseudonym != pseudonym
    nameless = [replace(each, patient=replace(PATIENT, id="")) for each in (case, later)]
    assert len({Deidentifier.of(each).pseudonym for each in nameless}) == 2
    (private_home / KEY_FILE).write_text('{"version": 1, "key": "00"}')
    with pytest.raises(CaseError, match="damaged"):
        Deidentifier.of(case)
    (private_home / KEY_FILE).unlink()
    assert Deidentifier.of(case).pseudonym != pseudonym


def test_a_cancelled_export_leaves_nothing_and_a_second_keeps_the_first(case, tmp_path):
    def cancel():
        raise CaseError("Cancelled.")

    with pytest.raises(CaseError):
        deidentify_case(case, tmp_path, on_frame=cancel)
    assert not list(tmp_path.iterdir())
    first, second = (deidentify_case(case, tmp_path, "tiff").folder for _ in range(2))
    assert second == Path(f"{first}-2")
