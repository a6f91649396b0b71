"""A small case with a detail of the patient's in every place where one can be, and a mock archive."""

import shutil
import threading
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from pynetdicom import AE, ALL_TRANSFER_SYNTAXES, StoragePresentationContexts, evt
from pynetdicom.sop_class import ModalityWorklistInformationFind, Verification

from tests.app import small_rig
from tests.app.small_clip import frame_records, moving_tissue, write_clip
from uncomb.app.storage.capture_notes import CaptureNotes, SavedDistance, update_notes
from uncomb.app.storage.cases import Case, CaseDetails, Patient
from uncomb.app.storage.clip.writer import ClipOrigin
from uncomb.app.storage.exports.dicom_parts import item
from uncomb.models.runtime.model_file import shipped_path

PATIENT = Patient("Müller-Łęcka", "Zoë Renée", "HOSP-770042", "1970-04-23", "F")
NOTES = CaptureNotes(
    "Sigmoid colon", "Crypts <b>irregular</b>, as in her sister Agnieszka", "BX-99173", 2,
    (SavedDistance(2, (40, 50), (100, 130)),), 1, 3,
)  # fmt: skip


def make_case(root, patient=PATIENT, sources=("live", "live"), own_model=False):
    """The first capture is a recording with notes, and the others are snapshots."""
    case = replace(
        Case.new(root, patient),
        accession="ACC-55108",
        study_uid="1.2.826.0.1.3680043.9.7777.4242",
        former=(CaseDetails(Patient("Formername", id="OLD-31337")),),
    )
    case.save()
    method = "kriging"
    if own_model:
        method = str(shutil.copy(shipped_path("corenet"), root / "Lecka-tuned.safetensors"))
    for number, source in enumerate(sources):
        kind, frames = ("snapshot", moving_tissue()[:1]) if number else ("recording", moving_tissue())
        origin = ClipOrigin(kind, source, "Replay of Lecka.avi", case.id)
        folder = case.new_capture(kind, case.opened)
        write_clip(folder, frame_records(frames, small_rig.bundle(), method), origin)
        if number == 0:
            update_notes(folder, lambda _: NOTES)
    return case


def order(name, day, character_set="ISO_IR 192", modality="ES", **changes):
    """Returns a worklist's entry."""
    step = item(
        Modality=modality,
        ScheduledProcedureStepStartDate=f"{day:%Y%m%d}",
        ScheduledProcedureStepStartTime="0930",
    )
    elements = {"PatientID": "HOSP-1", "PatientBirthDate": "19700423", "PatientSex": "F"}
    elements |= {"AccessionNumber": "ACC-1", "StudyInstanceUID": "1.2.3.4"} | changes
    return item(
        SpecificCharacterSet=character_set,
        PatientName=name,
        ScheduledProcedureStepSequence=[step],
        **elements,
    )


@dataclass
class MockArchive:
    address: str = ""
    received: list = field(default_factory=list)
    """Every dataset that arrived, whatever the answer was."""
    answers: list = field(default_factory=list)
    """The next answers: a status, "drop" to end the link, or an event to wait for. Then it gives success."""
    orders: list = field(default_factory=list)
    connections: int = 0


@contextmanager
def mock_archive(refused=(), syntaxes=ALL_TRANSFER_SYNTAXES):
    """Yields a server on loopback that takes every class but the `refused`."""
    archive, entity = MockArchive(), AE("MOCK")
    entity.require_called_aet = True
    kinds = [context.abstract_syntax for context in StoragePresentationContexts]
    for kind in {*kinds, Verification, ModalityWorklistInformationFind} - set(refused):
        entity.add_supported_context(kind, syntaxes)

    def store(event):
        archive.received.append(event.dataset)
        archive.received[-1].file_meta = event.file_meta
        answer = archive.answers.pop(0) if archive.answers else 0
        if answer == "drop":
            event.assoc.abort()
        elif isinstance(answer, threading.Event):
            answer.wait(30)
        return answer if isinstance(answer, int) else 0

    def count(_):
        archive.connections += 1

    def find(_):
        yield from ((0xFF00, each) for each in archive.orders)

    handlers = [(evt.EVT_C_STORE, store), (evt.EVT_CONN_OPEN, count), (evt.EVT_C_FIND, find)]
    server = entity.start_server(("127.0.0.1", 0), block=False, evt_handlers=handlers)
    archive.address = f"MOCK@127.0.0.1:{server.server_address[1]}"
    try:
        yield archive
    finally:
        entity.shutdown()
