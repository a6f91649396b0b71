import threading
import time
from dataclasses import replace

import pytest

from tests.app.small_clip import ORIGIN, frame_records, noise
from uncomb.app.storage.audit import TRAIL, read_trail
from uncomb.app.storage.capture_notes import read_notes
from uncomb.app.storage.case_contents import EXPORTS, list_captures
from uncomb.app.storage.cases import Case, CaseDetails, CaseError, Patient, list_cases, list_clips, read_case
from uncomb.app.storage.clip.records import INDEX
from uncomb.app.workflows.cases import controller
from uncomb.app.workflows.cases.controller import PendingCapture
from uncomb.app.workflows.cases.identity import may_be_another_patient
from uncomb.app.workflows.record.captures import save_clip
from uncomb.app.workflows.review.clip_list import find_cases
from uncomb.app.workflows.session import Session

ADA = CaseDetails(Patient("Okafor", "Adaeze", "H-1001", "1961-02-03", "F"), "ACC-77", "1.2.840.1")
BO = CaseDetails(Patient("Søndergård", "Bo", "H-2002", "1974-05-06", "M"))
WORDS = ("Okafor", "Adaeze", "H-1001", "1961-02-03", "ACC-77")


@pytest.fixture
def session(tmp_path):
    session = Session()
    session.cases_folder = tmp_path / "cases"
    yield session
    session.cases.wait()
    assert not session.cases.faults


def start(session, details):
    session.cases.next_patient(session.change_case, details)
    return session.case


def capture(session, kind="snapshot"):
    case = session.cases.case_for_capture()
    records = [
        replace(each, frame=replace(each.frame, arrived_s=time.perf_counter()))
        for each in frame_records(noise(3))
    ]
    return save_clip(case, replace(ORIGIN, kind=kind, case=case.id), records).folder


def everything_in(folder):
    return " ".join(path.read_bytes().decode(errors="ignore") for path in folder.rglob("*") if path.is_file())


def test_a_case_closes_even_if_saving_its_unsaved_work_fails(session):
    case = start(session, ADA)
    session.before_case_change.append(lambda: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        session.change_case(None)
    session.cases.wait()
    assert session.case is None
    assert not read_case(case.folder).is_open


def test_a_change_of_identity_is_undone_even_after_a_restart(session):
    case = start(session, ADA)
    session.cases.correct(case, BO).result()
    assert session.case.details == read_case(case.folder).details == BO
    Session().cases.undo_correction(read_case(case.folder)).result()
    assert (read_case(case.folder).details, read_case(case.folder).former) == (ADA, ())


def test_any_change_to_the_open_case_is_doubted_but_filling_a_closed_ones_blanks_is_not(session):
    unnamed, named = session.cases.new_case(CaseDetails()), session.cases.new_case(ADA)
    assert may_be_another_patient(unnamed, BO, is_open=True)
    assert not may_be_another_patient(unnamed, BO, is_open=False)
    assert may_be_another_patient(named, BO, is_open=False)
    assert not may_be_another_patient(named, ADA, is_open=True)


def test_a_site_stays_until_it_is_changed_and_never_passes_to_the_next_patient(session):
    start(session, ADA)
    session.cases.set_site(" Sigmoid\xa0colon ")
    clips = [capture(session), capture(session)]
    session.cases.set_site("Rectum")
    clips.append(capture(session))
    start(session, BO)
    clips.append(capture(session))
    assert [read_notes(clip).site for clip in clips] == ["Sigmoid colon", "Sigmoid colon", "Rectum", ""]


@pytest.mark.parametrize("is_same_patient", [True, False])
def test_captures_made_while_an_idle_case_is_in_doubt_follow_the_answer(
    session, monkeypatch, is_same_patient
):
    first = start(session, ADA)
    session.cases.set_site("Rectum")
    early = capture(session)
    assert not session.cases.is_in_doubt()
    with monkeypatch.context() as patch:
        patch.setattr(controller, "IDLE_S", 0.01)
        patch.setattr(controller, "_LOOK_BACK_S", 0)
        time.sleep(0.05)
        capture(session)
    assert session.cases.is_in_doubt()
    if is_same_patient:
        session.cases.confirm_patient()
    second = start(session, BO)
    session.cases.wait()
    assert early in list_clips(first.folder)
    moved = list_captures(second.folder, second).captures
    assert (len(list_clips(first.folder)), [each.notes.site for each in moved]) == (
        (2, []) if is_same_patient else (1, [""])
    )


def test_what_closing_saves_of_a_case_in_doubt_goes_to_the_next_patient_too(session, monkeypatch):
    first = start(session, ADA)
    monkeypatch.setattr(controller, "IDLE_S", 0)
    monkeypatch.setattr(controller, "_LOOK_BACK_S", 0)
    time.sleep(0.02)
    assert session.cases.is_in_doubt()
    session.before_case_change.append(lambda: session.case and capture(session))
    session.cases.next_patient(session.change_case)
    session.cases.wait()
    assert (len(list_clips(first.folder)), len(list_clips(session.case.folder))) == (0, 1)
    assert session.case.patient == Patient()


def test_after_a_crash_the_open_case_is_found_with_the_fate_of_its_recording(session):
    start(session, BO)
    case = start(session, ADA)
    index = capture(session, "recording") / INDEX
    index.write_bytes(b"".join(index.read_bytes().splitlines(keepends=True)[:-1]))
    session.cases.wait()
    after = Session()
    after.cases_folder = session.cases_folder
    left = after.cases.find_left_open().result()
    assert left.case.id == case.id
    assert left.recording.endswith("was cut off, and its first 0.1 s are kept.")
    after.change_case(left.case)
    after.change_case(None)
    assert after.cases.find_left_open().result() is None
    assert [entry.action for entry in read_trail(session.cases_folder)][-2:] == [
        "case reopened",
        "case closed",
    ]


def test_a_capture_that_leaves_a_case_leaves_no_export_under_the_wrong_name(session):
    first = start(session, ADA)
    moved, deleted, kept = (capture(session, kind) for kind in ("snapshot", "recent", "recording"))
    (first.folder / EXPORTS).mkdir()
    for clip in (moved, deleted, kept):
        (first.folder / EXPORTS / f"{clip.name}.dcm").touch()
    second = start(session, BO)
    session.cases.move(first, moved, second).result()
    session.cases.delete(first, deleted).result()
    assert list_clips(first.folder) == [kept]
    assert [path.stem for path in (first.folder / EXPORTS).iterdir()] == [kept.name]
    assert [each.folder.name for each in list_captures(second.folder, second).captures] == [moved.name]
    assert read_trail(session.cases_folder)[-2].to_case == second.id


def test_an_erased_case_leaves_no_detail_anywhere_and_a_late_capture_cannot_bring_it_back(session):
    other = start(session, ADA)
    session.cases.correct(other, BO)
    case = start(session, ADA)
    session.cases.edit_notes(
        case, capture(session), lambda notes: replace(notes, finding="Mrs Okafor's polyp")
    )
    saved = threading.Event()
    session.cases.expect(PendingCapture(case.id, saved.wait))
    erasing = session.cases.erase(case, session.change_case)
    assert session.case is None
    save_clip(case, replace(ORIGIN, case=case.id), frame_records(noise(1)))
    saved.set()
    erasing.result()
    with pytest.raises(CaseError, match="erased"):
        session.cases.undo_correction(case).result()
    assert list_cases(session.cases_folder) == [other.folder]
    assert read_case(other.folder).former == (CaseDetails(),)
    assert not [word for word in WORDS if word in everything_in(session.cases_folder)]
    last = read_trail(session.cases_folder)[-1]
    assert (last.action, last.case, last.count) == ("case erased", case.id, 2)
    assert (session.cases_folder / TRAIL).stat().st_size


@pytest.mark.parametrize(
    ("query", "found"),
    [
        ("OKAFOR, ada", [ADA]),
        (" h-2002\u200b", [BO]),
        ("sondergard", [BO]),
        ("Sønderga\u030ard bo", [BO]),
        ("1961-02-03", [ADA]),
        ("acc-77", [ADA]),
        ("okafor bo", []),
    ],
)
def test_search_ignores_capitals_accents_and_order(session, query, found):
    for details in (ADA, BO):
        session.cases.new_case(details).save()
    assert [each.case.details for each in session.cases.index.search(session.cases_folder, query)] == found


def test_search_follows_corrections_and_in_clinical_mode_names_only_who_is_asked_for(session):
    def titles(query):
        return " ".join(find_cases(session.cases.index, session.cases_folder, query, True).titles.values())

    case = start(session, ADA)
    start(session, BO)
    session.cases.wait()
    assert "H-" not in titles("") + titles("h-") + titles("o") + titles(str(case.opened.year))
    assert "Okafor" in titles("h-1001")
    session.cases.correct(case, replace(ADA, patient=replace(ADA.patient, family_name="Okafur"))).result()
    assert (titles("okafor"), "Okafur" in titles("okafur")) == ("", True)


def test_an_id_is_known_otherwise_only_where_a_name_or_birth_date_disagrees(session):
    def known(patient, but=None):
        return session.cases.index.known_otherwise(session.cases_folder, patient, but)

    case = Case.new(session.cases_folder, ADA.patient)
    case.save()
    assert (
        known(replace(BO.patient, id="h-1001"))
        == known(replace(ADA.patient, birth_date="1961-03-02"))
        == case
    )
    assert known(Patient("OKAFOR", id="H-1001")) is known(replace(BO.patient, id="H-1001"), case) is None
