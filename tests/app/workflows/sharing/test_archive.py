import shutil
import threading
import uuid
from dataclasses import replace
from datetime import date

import numpy as np
import pydicom
import pytest
from pydicom import uid

from tests.app.cli.running import uncomb
from tests.app.sample_case import PATIENT, make_case, mock_archive, order
from tests.waiting import wait_until
from uncomb.app.storage.archive.queue import QUEUE, read_queue
from uncomb.app.storage.archive.settings import ArchiveError, ArchiveSettings, DicomAddress
from uncomb.app.storage.audit import TRAIL, read_trail
from uncomb.app.storage.capture_notes import update_notes
from uncomb.app.storage.cases import CaseDetails, Patient, default_cases_folder, list_clips
from uncomb.app.workflows.cases.withdrawal import withdraw
from uncomb.app.workflows.sharing.deidentify import deidentify_case
from uncomb.app.workflows.sharing.outbox import QueueWorker, queue_case, sending_status
from uncomb.app.workflows.sharing.worklist import fetch_worklist

# pynetdicom leaves its socket to the garbage collector when the other end has closed first.
pytestmark = pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")


@pytest.fixture
def archive():
    with mock_archive() as running:
        ArchiveSettings(running.address, running.address).save()
        yield running


@pytest.fixture
def case(tmp_path):
    return make_case(tmp_path / "cases")


def send_due():
    """Each call is a new worker, as after a restart."""
    return QueueWorker(lambda report: f"%PDF {report.name}".encode()).send_due()


def counts(case):
    status = sending_status(case)
    return status.sent, status.waiting, status.refused


def export(clip, folder):
    return uncomb("export", clip, "--format", "dicom", "--raw", "-o", folder, "--json").json["files"][0]


def test_a_case_is_sent_once_with_its_report_last(case, archive, private_home):
    queue_case(case)
    assert (counts(case), archive.connections) == ((0, 3, 0), 0)
    assert not any(b"HOSP" in path.read_bytes() for path in (private_home / QUEUE).iterdir())
    assert send_due() == ""
    queue_case(case)
    send_due()
    assert counts(case) == (3, 0, 0)
    assert [data.Modality for data in archive.received] == ["ES", "ES", "DOC"]
    assert {(data.StudyInstanceUID, data.AccessionNumber, data.PatientID) for data in archive.received} == {
        (case.study_uid, case.accession, PATIENT.id)
    }
    assert sorted(data.get("NumberOfFrames", 1) for data in archive.received[:2]) == [1, 3]
    assert [entry.action for entry in read_trail(case.folder.parent)].count("sent to the archive") == 3
    assert not list(case.folder.rglob("*.dcm"))
    update_notes(list_clips(case.folder)[0], lambda notes: replace(notes, finding="Revised"))
    assert queue_case(case).waiting == 1


@pytest.mark.parametrize(("answer", "cause"), [("drop", "dropped"), (0xA700, "is full")])
def test_what_was_not_confirmed_waits_and_goes_again_as_the_same_instance(case, archive, answer, cause):
    archive.answers = [answer]
    queue_case(case)
    assert cause in send_due()
    send_due()
    assert (counts(case), len(archive.received)) == ((0, 3, 0), 1)
    for item in read_queue():
        replace(item, due_s=item.due_s - 31).save()
    send_due()
    assert counts(case) == (3, 0, 0)
    assert archive.received[0] == archive.received[-1]
    assert len({data.SOPInstanceUID for data in archive.received}) == 3


def test_a_refused_class_holds_up_nothing_else_and_is_not_tried_again_unasked(case):
    with mock_archive(refused=[uid.VLEndoscopicImageStorage]) as archive:
        ArchiveSettings(archive.address).save()
        queue_case(case)
        assert "does not accept VL Endoscopic Image" in send_due()
        send_due()
        assert (counts(case), archive.connections) == ((2, 0, 1), 3)


def test_nothing_goes_without_an_address_an_id_or_to_an_address_that_it_was_not_meant_for(case, archive):
    with pytest.raises(ArchiveError, match="patient's ID"):
        queue_case(replace(case, patient=Patient()))
    queue_case(case)
    ArchiveSettings().save()
    with pytest.raises(ArchiveError, match="No archive"):
        queue_case(case)
    send_due()
    with mock_archive() as other:
        ArchiveSettings(other.address).save()
        send_due()
        assert (archive.connections, other.connections) == (0, 0)
        assert "another address" in sending_status(case).text


def test_simulated_and_replayed_captures_and_their_report_go_only_when_asked(tmp_path, archive):
    case = make_case(tmp_path, sources=("live", "simulated", "replay"))
    assert queue_case(case).simulated == 3
    send_due()
    assert len(archive.received) == 1
    queue_case(case, with_simulated=True)
    send_due()
    assert counts(case) == (4, 0, 0)


def test_withdrawing_a_capture_clears_its_queue_and_stale_copies_and_tells_of_sent_ones(case, archive):
    clips = list_clips(case.folder)
    queue_case(case)
    folder = deidentify_case(case, case.folder / "exports").folder
    assert withdraw(case, clips[:1], "deleted") == ""
    assert not folder.exists()
    send_due()
    assert [data.SOPClassUID for data in archive.received] == [uid.VLEndoscopicImageStorage]
    assert withdraw(case, clips[:1], "moved") == ""
    export(clips[0], case.folder / "exports")
    assert f"{archive.address} has" in withdraw(case, clips, "details changed")
    assert not list(case.folder.rglob("*.dcm"))


def test_another_identity_is_another_study(case, tmp_path):
    studies = set()
    for patient in (PATIENT, Patient("Other", id="2")):
        case.with_details(CaseDetails(patient)).save()
        studies.add(
            pydicom.dcmread(export(list_clips(case.folder)[1], tmp_path / patient.id)).StudyInstanceUID
        )
    assert len(studies) == 2


def test_the_command_sends_each_whole_file_once_and_holds_back_the_rest(tmp_path, archive):
    live, simulated = list_clips(make_case(tmp_path, sources=("live", "simulated")).folder)
    out = tmp_path / "out"
    good, held = export(live, out), export(simulated, out / "deeper")
    shutil.copy(good, out / "copy")
    (out / "cut.dcm").write_bytes((out / "copy").read_bytes()[:-100])
    (out / "notes.txt").write_text("not DICOM")
    ran = uncomb("send", out, "--to", archive.address, "--json")
    assert (ran.code, ran.json["sent"], ran.json["skipped"]) == (1, [good], [str(out / "copy")])
    assert "cut short" in ran.json["failed"][str(out / "cut.dcm")]
    assert "--simulated" in ran.json["failed"][held]
    assert len(archive.received) == 1
    assert uncomb("send", held, "--to", archive.address).code == 0
    assert "not a DICOM file" in uncomb("send", out / "notes.txt", "--to", archive.address).err
    assert "rejected" in uncomb("send", "--test", "--to", archive.address.replace("MOCK", "OTHER")).err


def test_a_file_that_is_sent_as_it_is_gets_a_line_in_the_audit_trail(case, tmp_path, archive):
    clip = list_clips(case.folder)[0]
    inside, loose = export(clip, case.folder / "exports"), export(clip, tmp_path / "out")
    assert uncomb("send", inside, loose, "--to", archive.address).code == 0
    for path, root, case_id in ((inside, case.folder.parent, case.id), (loose, default_cases_folder(), None)):
        digest = uuid.uuid5(uuid.NAMESPACE_OID, pydicom.dcmread(path).SOPInstanceUID).hex
        last = read_trail(root)[-1]
        assert (last.action, last.case, last.file) == ("sent to the archive", case_id, digest)
    (default_cases_folder() / TRAIL).unlink()
    (default_cases_folder() / TRAIL).mkdir()
    ran = uncomb("send", loose, "--to", archive.address, "--json")
    assert (ran.json["sent"], ran.json["not_audited"], "audit trail" in ran.err) == ([loose], [loose], True)


def test_the_command_and_the_queue_know_what_the_other_sent(case, archive):
    assert uncomb("send", list_clips(case.folder)[0], "--to", archive.address).code == 0
    queue_case(case)
    send_due()
    ran = uncomb("send", case.folder, "--to", archive.address, "--json")
    assert (len(ran.json["skipped"]), len(archive.received)) == (3, 3)


def test_an_archive_that_takes_only_implicit_vr_gets_the_same_pixels(case, tmp_path):
    path = export(list_clips(case.folder)[0], tmp_path)
    with mock_archive(syntaxes=[uid.ImplicitVRLittleEndian]) as archive:
        assert uncomb("send", path, "--to", archive.address).code == 0
    assert np.array_equal(archive.received[0].pixel_array, pydicom.dcmread(path).pixel_array)


def test_a_worklist_gives_its_usable_orders_and_counts_the_rest(archive):
    today = date.today()
    archive.orders = [
        order("Ångström^Åsa^Märta^Dr", today, "ISO_IR 100", PatientSex="U"),
        order("=山田^太郎", today),
        order("Two^Ids", today, PatientID=["1", "2"]),
        order("Not^Born", today, PatientBirthDate="29990101"),
    ]
    worklist = fetch_worklist(ArchiveSettings(worklist=archive.address))
    assert [each.details.patient.name for each in worklist.orders] == ["Ångström, Åsa Märta", "山田, 太郎"]
    assert len(worklist.problems) == 2


@pytest.mark.parametrize(
    ("typed", "meant"),
    [(" PACS @ Host.Example : 104\n", "PACS@host.example:104"), ("A@B@[::1]:11112", "A@B@[::1]:11112")],
)
def test_an_address_may_be_typed_loosely(typed, meant):
    assert str(DicomAddress.parse(typed)) == meant


@pytest.mark.parametrize(
    "typed", ["", "host:104", " @h:1", "A@h", "A@h:0", "A@h:70000", "É@h:1", "A" * 17 + "@h:1"]
)
def test_a_wrong_address_is_refused(typed):
    with pytest.raises(ArchiveError, match="AE_TITLE@HOST:PORT"):
        DicomAddress.parse(typed)


def test_stopping_ends_a_transfer_that_hangs_and_keeps_it_queued(case, archive):
    worker, answer = QueueWorker(bytes), threading.Event()
    archive.answers = [answer]
    queue_case(case)
    sender = threading.Thread(target=worker.send_due)
    sender.start()
    wait_until(lambda: archive.received)
    worker.stop()
    sender.join(15)
    answer.set()
    assert not sender.is_alive()
    assert counts(case) == (0, 3, 0)
    assert "may have" in withdraw(case, list_clips(case.folder), "erased")
    assert not list(case.folder.rglob("*.dcm"))


def test_a_missing_disk_is_waited_for_and_a_removed_case_is_told_once(case, archive, tmp_path):
    queue_case(case)
    away = case.folder.parent.rename(tmp_path / "away")
    assert "connect its disk" in send_due()
    away.rename(case.folder.parent)
    assert queue_case(case).waiting == 3
    shutil.rmtree(case.folder)
    assert "moved or removed" in send_due()
    assert (read_queue(), archive.connections) == ([], 0)
