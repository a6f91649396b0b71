import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from tests.app.small_clip import ORIGIN, frame_records, noise, write_clip
from uncomb.app.storage.audit import TRAIL, audit, read_trail
from uncomb.app.storage.capture_notes import NOTES, CaptureNotes, SavedDistance, read_notes, update_notes
from uncomb.app.storage.case_contents import list_captures, move_capture
from uncomb.app.storage.cases import Case, CaseDetails, CaseError, Patient, case_of, list_cases, read_case
from uncomb.app.storage.clip.reader import open_clip
from uncomb.app.storage.removal import finish_removals

NOTED = CaptureNotes("Cæcum", "Polyp", "B2", 1, (SavedDistance(1, (0, 0), (3, 4)),), 1, 2)


@pytest.fixture
def case(tmp_path):
    case = Case.new(tmp_path, Patient("Testé", id="H-1"))
    case.save()
    return case


def capture(case, name):
    return write_clip(case.folder / name, frame_records(noise(3)), replace(ORIGIN, case=case.id))


def test_a_case_keeps_its_order_its_site_and_its_former_details(case):
    changed = replace(case, site="Ileum", is_open=True, former=(case.details,))
    changed = changed.with_details(CaseDetails(Patient("Other"), "A-17", "1.2.3"))
    changed.save()
    assert read_case(case.folder) == changed
    assert not any(text in repr(changed) for text in ("Ileum", "A-17", "1.2.3", "Testé"))


@pytest.mark.parametrize("change", [{"accession": "A" * 17}, {"accession": "A\\1"}, {"study_uid": "1.x"}])
def test_an_order_that_dicom_cannot_hold_is_refused(change):
    with pytest.raises(CaseError):
        CaseDetails(**change).checked()


def test_captures_are_listed_by_time_and_a_stranger_or_a_damaged_one_is_named(case, tmp_path):
    first, second, damaged = (capture(case, name) for name in ("z", "a", "m"))
    update_notes(second, lambda _: NOTED)
    (damaged / NOTES).write_text("{")
    stranger = write_clip(case.folder / "stranger", frame_records(noise(1)))
    listing = list_captures(case.folder, case)
    assert [(each.folder, each.notes) for each in listing.captures] == [
        (first, CaptureNotes()),
        (second, NOTED),
    ]
    assert set(listing.unreadable) == {damaged, stranger}


def test_notes_give_lengths_and_a_range_that_is_never_empty():
    assert [NOTED.measurements[0].text(scale) for scale in (0.8, None)] == ["4.0 µm", "5.0 px"]
    assert [NOTED.trimmed(frames) for frames in (9, 2, 1)] == [range(1, 3), range(1, 2), range(1)]


def test_a_moved_capture_takes_its_notes_and_its_new_patient_and_replaces_nothing(case, tmp_path):
    other = Case.new(tmp_path, Patient("Other"))
    other.save()
    clip, namesake = capture(case, "clip"), capture(other, "clip")
    update_notes(clip, lambda _: NOTED)
    moved = move_capture(clip, other)
    assert case_of(moved, open_clip(moved).header.case) == other
    assert (read_notes(moved), read_notes(namesake), clip.exists()) == (NOTED, CaptureNotes(), False)


def test_a_removal_that_a_crash_cut_short_is_hidden_and_then_finished(case, tmp_path):
    capture(case, ".removing-2")
    assert list_captures(case.folder, case).captures == []
    case.folder.rename(tmp_path / ".removing-1")
    assert list_cases(tmp_path) == []
    finish_removals(tmp_path)
    assert list(tmp_path.iterdir()) == []


def test_the_trail_only_grows_survives_a_torn_line_and_takes_no_words(case, tmp_path):
    audit(case, "case started")
    with (tmp_path / TRAIL).open("ab") as trail:
        trail.write(b'{"version": 1, "ti')
    before = (tmp_path / TRAIL).read_bytes()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda count: audit(case, "exported", "Testé", count=count), range(8)))
    assert (tmp_path / TRAIL).read_bytes().startswith(before)
    first, *others = read_trail(tmp_path)
    assert (first.action, first.case, bool(first.user)) == ("case started", case.id, True)
    assert sorted(entry.count for entry in others) == list(range(8))
    assert json.dumps("Testé")[1:-1] not in (tmp_path / TRAIL).read_text()
