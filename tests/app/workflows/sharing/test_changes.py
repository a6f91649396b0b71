"""What is shared when a case is corrected, trimmed or damaged before or during the work."""

import threading
from dataclasses import replace

import pydicom
import pytest

from tests.app.sample_case import PATIENT, make_case, mock_archive
from tests.waiting import wait_until
from uncomb.app.storage.archive.queue import RECEIPTS
from uncomb.app.storage.archive.settings import ArchiveSettings
from uncomb.app.storage.capture_notes import update_notes
from uncomb.app.storage.case_contents import EXPORTS, list_captures
from uncomb.app.storage.cases import CaseDetails, CaseError, Patient, list_clips, read_case
from uncomb.app.storage.clip.reader import open_clip
from uncomb.app.storage.clip.records import INDEX
from uncomb.app.workflows.live.captions import RAW
from uncomb.app.workflows.review.export import ExportRequest, export_clip
from uncomb.app.workflows.review.player import Player, Treatment
from uncomb.app.workflows.session import Session
from uncomb.app.workflows.sharing.deidentify import deidentify_case
from uncomb.app.workflows.sharing.link import ArchiveUnavailableError, DicomLink
from uncomb.app.workflows.sharing.outbox import QueueWorker, queue_case, sending_status
from uncomb.app.workflows.sharing.report import compose_report, save_report
from uncomb.app.workflows.sharing.send_files import SendPlan

# pynetdicom leaves its socket to the garbage collector when the other end has closed first.
pytestmark = pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
OTHER = CaseDetails(Patient("Other", id="2"))


@pytest.fixture
def archive():
    with mock_archive() as running:
        ArchiveSettings(running.address).save()
        yield running


@pytest.fixture
def case(tmp_path):
    return make_case(tmp_path / "cases")


def render(report):
    return b"%PDF"


def send(case):
    queue_case(read_case(case.folder))
    return QueueWorker(render).send_due()


def export(case, on_frame=lambda: None):
    request = ExportRequest("dicom", case.folder / EXPORTS, Treatment(RAW), existing="keep both")
    return export_clip(Player(open_clip(list_clips(case.folder)[0])), request, on_frame).files[0]


def deidentify(case, on_frame):
    deidentify_case(case, case.folder / EXPORTS, on_frame=on_frame)


def report(case, on_capture):
    save_report(case, render(compose_report(case, on_capture)), case.folder / EXPORTS / "report-1.pdf")


@pytest.mark.parametrize("work", [export, deidentify, report])
def test_nothing_keeps_the_details_that_were_corrected_while_it_was_made(case, work):
    with pytest.raises(CaseError, match="changed meanwhile"):
        work(case, lambda: Session().cases.correct(case, OTHER).result())
    assert not list((case.folder / EXPORTS).glob("*"))


def test_a_case_goes_again_after_a_correction_is_undone(case, archive):
    send(case)
    cases = Session().cases
    assert "remove them" in cases.correct(case, OTHER).result()
    cases.undo_correction(case).result()
    assert sending_status(read_case(case.folder)).sent == 0
    send(case)
    instances = [data.SOPInstanceUID for data in archive.received]
    assert sorted(instances[:3]) == sorted(instances[3:])


def test_a_trim_applies_to_a_waiting_capture_until_the_archive_may_have_it(tmp_path, archive, monkeypatch):
    def unreachable(*_):
        raise ArchiveUnavailableError("It is out of reach.")

    def trim(out_frame):
        update_notes(list_clips(case.folder)[0], lambda notes: replace(notes, out_frame=out_frame))

    case = make_case(tmp_path, sources=["live"])
    with monkeypatch.context() as patch:
        patch.setattr(DicomLink, "store", unreachable)
        assert "out of reach" in send(case)
    trim(2)
    archive.answers = ["drop"]
    assert "dropped" in send(case)
    trim(3)
    assert send(case) == ""
    assert [data.NumberOfFrames for data in archive.received[:2]] == [2, 2]


def test_erasing_waits_for_a_file_that_the_command_is_sending(case, archive):
    archive.answers = [answer := threading.Event()]
    link = DicomLink(archive.address, ArchiveSettings())
    sender = threading.Thread(target=SendPlan(list_clips(case.folder)[1:], link, render, False).run)
    sender.start()
    wait_until(lambda: archive.received)
    erased = Session().cases.erase(case, print)
    threading.Timer(0.3, answer.set).start()
    assert f"{archive.address} has" in erased.result()
    sender.join()
    assert not (case.folder / RECEIPTS).exists()


def test_a_capture_that_a_crash_left_empty_holds_up_no_other(case, tmp_path):
    (list_clips(case.folder)[0] / INDEX).write_bytes(b"")
    done = deidentify_case(case, tmp_path)
    assert [path.stem[4:] for path in done.files] == ["snapshot"]
    assert "no whole frame" in done.warnings[0]


def test_erasing_a_patient_never_returns_another_case_to_their_study(case, tmp_path):
    mistaken, cases = make_case(case.folder.parent, sources=["live"]), Session().cases
    replace(mistaken, study_uid="", former=()).save()
    before = pydicom.dcmread(export(mistaken)).StudyInstanceUID
    cases.correct(mistaken, OTHER).result()
    corrected = pydicom.dcmread(export(mistaken)).StudyInstanceUID
    cases.erase(case, print).result()
    assert PATIENT.id not in (mistaken.folder / "case.json").read_text(encoding="utf-8")
    assert pydicom.dcmread(export(mistaken)).StudyInstanceUID == corrected != before


def test_a_capture_whose_deletion_was_cut_short_is_not_shared(case):
    clip = list_clips(case.folder)[0]
    clip.rename(clip.with_name(".removing-0"))
    assert [each.header.kind for each in list_captures(case.folder, case).captures] == ["snapshot"]
