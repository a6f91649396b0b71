"""Giving one capture or report to an archive, so that the archive holds it once.

Its UIDs follow from the case, the patient's details and the capture. So a file that is sent again after a
dropped link is one that the archive knows, and it keeps a single copy.
"""

import json
import shutil
import time
import uuid
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from uncomb.app.storage.archive.queue import QueuedItem, Receipt, keep_receipt, read_receipts, sending
from uncomb.app.storage.archive.settings import ArchiveError
from uncomb.app.storage.audit import audit
from uncomb.app.storage.case_contents import StoredCapture, list_captures
from uncomb.app.storage.cases import Case, read_case
from uncomb.app.storage.clip.reader import open_clip
from uncomb.app.storage.clip.records import INDEX, LONGEST_UNSYNCED_S
from uncomb.app.storage.durable import atomic_folder
from uncomb.app.storage.exports.dicom_report import write_encapsulated_pdf
from uncomb.app.workflows.review.export import ExportRequest, require_same_details, write_export
from uncomb.app.workflows.review.player import Player, Treatment
from uncomb.app.workflows.sharing.link import ArchiveUnavailableError, DicomLink
from uncomb.app.workflows.sharing.report import PdfRenderer, compose_report


@dataclass(frozen=True)
class Sendable:
    """A capture or a case's report, as an archive would know it."""

    capture: StoredCapture | None
    """None for the report."""
    series: uuid.UUID
    is_live: bool
    """Whether all its images are from a real camera, and none is simulated or replayed."""

    @property
    def capture_id(self) -> str | None:
        return self.capture.header.id if self.capture else None

    def item(self, case: Case, archive: str, allows_simulated: bool) -> QueuedItem:
        return QueuedItem(archive, case.id, str(case.folder.absolute()), self.capture_id, allows_simulated)


def list_sendables(case: Case, captures: Sequence[StoredCapture]) -> list[Sendable]:
    """Returns a case's captures, and then its report, which is another whenever a capture or note changes."""

    def series_of(content: object) -> uuid.UUID:
        return uuid.uuid5(uuid.UUID(case.id), json.dumps([asdict(case.details), content]))

    found = [Sendable(each, series_of(each.header.id), each.header.source == "live") for each in captures]
    reported = [
        [each.header.id, asdict(each.notes) | {"in_frame": None, "out_frame": None}] for each in captures
    ]
    report = Sendable(None, series_of(reported), all(each.is_live for each in found))
    return [*found, report] if found else []


def confirmed_series(case: Case, archive: str) -> set[str]:
    """Returns the ids of the case's series that the archive has confirmed."""
    return {each.series for each in read_receipts(case) if each.archive == archive and each.is_confirmed}


def require_patient_id(case: Case) -> None:
    if not case.patient.id:
        raise ArchiveError("An archive files images by the patient's ID: give this case one first.")


def deliver(item: QueuedItem, link: DicomLink, render: PdfRenderer, check: Callable[[], object]) -> bool:
    """Sends an item, and returns once the archive has confirmed it: True, or False if it had before.

    Args:
        item: What to send. It need not be in the queue.
        link: The archive.
        render: Lays out the report.
        check: Called before each frame and file. It cancels by raising.
    """
    with sending(item):
        check()
        folder = Path(item.case_folder)
        if not folder.parent.is_dir():
            raise ArchiveUnavailableError("The folder of cases is missing: connect its disk.")
        if (case := read_case(folder)) is None or case.id != item.case:
            raise ArchiveError("A queued case has been moved or removed: open it, and send it again.")
        require_patient_id(case)
        sendables = list_sendables(case, list_captures(case.folder, case).captures)
        sendable = next((each for each in sendables if each.capture_id == item.capture), None)
        if sendable is None:
            raise ArchiveError("A capture is no longer in the case, or cannot be read: look in Review.")
        if not (sendable.is_live or item.allows_simulated):
            raise ArchiveError("The report now has simulated or replayed images: send the case again.")
        series = sendable.series.hex
        if series in confirmed_series(case, item.archive):
            return False
        spool = _choose_spool(item, case, sendable)
        if not spool.is_dir():
            shutil.rmtree(item.spool, ignore_errors=True)
            with atomic_folder(spool) as partial:
                _write(case, sendable, partial, render, check)
        for path in sorted(spool.glob("*.dcm")):
            check()
            require_same_details(case)
            link.store(path, lambda: keep_receipt(case, Receipt(item.archive, series, item.capture, False)))
            path.unlink()
        keep_receipt(case, Receipt(item.archive, series, item.capture, True))
        shutil.rmtree(item.spool, ignore_errors=True)
        audit(case, "sent to the archive", item.capture)
    return True


def _choose_spool(item: QueuedItem, case: Case, sendable: Sendable) -> Path:
    """Returns the folder for an item's files. They follow the in and out points until a byte has left."""
    stem = uuid.uuid5(sendable.series, item.archive).hex[:16]
    offered = {each.series for each in read_receipts(case) if each.archive == item.archive}
    if sendable.series.hex in offered and (begun := next(item.spool.glob(f"{stem}*"), None)):
        return begun
    notes = sendable.capture.notes if sendable.capture else None
    return item.spool / (f"{stem}-{notes.in_frame}-{notes.out_frame}" if notes else stem)


def _write(
    case: Case, sendable: Sendable, folder: Path, render: PdfRenderer, check: Callable[[], object]
) -> None:
    if sendable.capture is None:
        pdf = render(compose_report(case, check))
        write_encapsulated_pdf(folder / "report.dcm", pdf, case, sendable.series, sendable.is_live)
        return
    clip = open_clip(sendable.capture.folder)
    if clip.is_unclosed and abs(time.time() - (clip.folder / INDEX).stat().st_mtime) < 2 * LONGEST_UNSYNCED_S:
        raise ArchiveUnavailableError("A capture is still being recorded: it can be sent once that stops.")
    request = ExportRequest("dicom", folder, Treatment(), series=sendable.series, name="capture")
    write_export(Player(clip), request, check)
