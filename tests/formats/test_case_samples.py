import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from uncomb.app.storage.audit import read_trail
from uncomb.app.storage.capture_notes import NOTES, CaptureNotes, SavedDistance, read_notes
from uncomb.app.storage.case_contents import list_captures
from uncomb.app.storage.cases import CaseDetails, CaseError, Patient, read_case

CASES = Path(__file__).parent / "v2" / "cases"
PATIENT = Patient("Testé", "Sample", "SIM-1", "1970-04-23", "O")


def test_the_case_of_version_2_with_its_notes_and_trail():
    case = read_case(CASES / "case")
    assert case.details == CaseDetails(PATIENT, "ACC-1", "1.2.3.4")
    assert (case.site, case.is_open, case.former) == (
        "Rectum",
        True,
        (CaseDetails(Patient("Teste", id="SIM-1")),),
    )
    distance = SavedDistance(1, (10, 20), (40, 60))
    assert read_notes(case.folder / "clip") == CaptureNotes("Cæcum", "Polyp", "B2", 1, (distance,), 1, 2)
    assert [(entry.user, entry.action, entry.case, entry.count) for entry in read_trail(CASES)] == [
        ("endoscopy", "case started", case.id, None),
        ("endoscopy", "exported", case.id, 2),
    ]


def test_a_case_of_version_1_is_closed_and_stays_whole_when_it_is_changed(v1):
    case = read_case(v1 / "case")
    assert (case.details, case.is_open) == (CaseDetails(PATIENT), False)
    case.update(lambda stored: replace(stored, is_open=True))
    assert read_case(case.folder) == replace(case, is_open=True)
    assert [each.notes for each in list_captures(case.folder, case).captures] == [CaptureNotes()]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [('"version": 1', '"version": 9', "newer"), ('"key_frame": 1', '"key_frame": -1', "damaged")],
)
def test_newer_or_damaged_notes_are_refused_by_name(tmp_path, old, new, cause):
    path = Path(shutil.copy(CASES / "case" / "clip" / NOTES, tmp_path))
    path.write_text(path.read_text("utf-8").replace(old, new), "utf-8")
    with pytest.raises(CaseError, match=f"{NOTES}.*{cause}"):
        read_notes(tmp_path)
