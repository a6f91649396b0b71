import sys
import traceback
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from uncomb.app.storage.cases import Case, CaseError, Patient, case_of, read_case

PATIENT = Patient("Testé", "Zoë", "H-0042", "1970-04-23", "F")


@pytest.mark.parametrize("typed", ["1970-04-23", " 1970/4/23 ", "19700423", "1970.04.23"])
def test_a_birth_date_may_be_typed_in_any_year_first_way(typed):
    assert replace(PATIENT, birth_date=typed).checked() == PATIENT


@pytest.mark.parametrize(
    "change",
    [
        {"birth_date": "03/04/1970"},
        {"birth_date": "1970-02-30"},
        {"birth_date": "2970-01-01"},
        {"family_name": "Testé^Other"},
        {"id": "H-0042\\7"},
        {"id": "H-0042\0"},
        {"given_name": "ë" * 40},
    ],
)
def test_unfit_details_are_refused_without_being_quoted(change):
    with pytest.raises(CaseError) as refusal:
        replace(PATIENT, **change).checked()
    assert next(iter(change.values())) not in str(refusal.value)


def test_an_unnamed_case_is_named_later_and_keeps_its_clips(tmp_path):
    unnamed = Case.new(tmp_path, Patient())
    unnamed.save_if_new()
    clip = unnamed.new_capture("snapshot", unnamed.opened)
    replace(read_case(unnamed.folder), patient=PATIENT).save()
    assert case_of(clip, unnamed.id) == replace(unnamed, patient=PATIENT)


@pytest.mark.skipif(sys.platform == "win32", reason="Windows takes access from the folder")
def test_only_the_owner_can_read_a_case(tmp_path):
    case = Case.new(tmp_path, PATIENT)
    case.save()
    assert [path.stat().st_mode & 0o077 for path in (case.folder, case.folder / "case.json")] == [0, 0]


def test_details_reach_no_name_repr_or_traceback(tmp_path):
    case = Case.new(tmp_path, PATIENT)
    case.save()
    assert read_case(case.folder) == case
    record = case.folder / "case.json"
    record.write_bytes(record.read_bytes().replace(b'"sex"', b'"H-0042"'))
    with pytest.raises(CaseError) as refusal:
        read_case(case.folder)
    told = repr(case) + "".join(traceback.format_exception(refusal.value))
    assert not any(detail in told for detail in ("Testé", "Zoë", "H-0042", "1970"))


def test_captures_of_one_instant_get_different_folders(tmp_path):
    case = Case.new(tmp_path, PATIENT)
    case.save()
    with ThreadPoolExecutor(8) as pool:
        folders = list(pool.map(lambda _: case.new_capture("snapshot", case.opened), range(40)))
    assert len(set(folders)) == 40
    assert not any(one.name.startswith(other.name) for one in folders for other in folders if one != other)


def test_a_late_capture_does_not_undo_the_details(tmp_path):
    unnamed = Case.new(tmp_path, Patient())
    replace(unnamed, patient=PATIENT).save()
    unnamed.save_if_new()
    assert read_case(unnamed.folder).patient == PATIENT


def test_a_clip_moved_into_another_case_does_not_take_its_patient(tmp_path):
    own, other = Case.new(tmp_path, Patient()), Case.new(tmp_path, PATIENT)
    other.save()
    assert case_of(other.folder / "clip", other.id) == other
    assert case_of(other.folder / "clip", own.id) is None
