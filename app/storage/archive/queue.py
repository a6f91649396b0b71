"""What waits for the archive, and what it has been given. Neither record holds a patient's details.

The queue is one small file for each capture or report, in the user's data folder. Receipts lie in the case.
"""

import shutil
import threading
import uuid
from collections.abc import Collection
from contextlib import AbstractContextManager, suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from uncomb.app.storage.archive.settings import ArchiveError
from uncomb.app.storage.audit import audit
from uncomb.app.storage.cases import Case, write_private_json
from uncomb.app.storage.documents import read_json
from uncomb.app.storage.home import home_folder

FORMAT_VERSION = 1
QUEUE = "archive-queue"
RECEIPTS = "sent.json"
_SPOOL = ".sending"
_SAVING = threading.RLock()


@dataclass(frozen=True)
class QueuedItem:
    """A capture or a report that is to go to one archive."""

    archive: str
    case: str
    """The case's id."""
    case_folder: str
    capture: str | None
    """The id in the clip's header, or None for the case's report."""
    allows_simulated: bool = False
    """Whether the user asked for simulated and replayed images to be sent too."""
    problem: str = ""
    """Why the last try failed."""
    is_refused: bool = False
    """Whether trying again is of no use until the user has acted."""
    due_s: float = 0
    """When to try next, in seconds since 1970."""

    @property
    def name(self) -> str:
        """The name of its files. A capture is in the queue at most once, whatever the archive."""
        return f"{self.case}-{_file_name(self.capture)}"

    @property
    def spool(self) -> Path:
        """The hidden folder in the case where its DICOM files wait, so that each try sends the same."""
        return Path(self.case_folder) / _SPOOL / _file_name(self.capture)

    @property
    def is_queued(self) -> bool:
        return self._path.exists()

    def save(self, *, only_if_queued: bool = False) -> None:
        with _SAVING:
            if self.is_queued or not only_if_queued:
                write_private_json(self._path, {"version": FORMAT_VERSION} | asdict(self))

    def remove(self) -> None:
        with _SAVING:
            self._path.unlink(missing_ok=True)

    @property
    def _path(self) -> Path:
        return home_folder() / QUEUE / f"{self.name}.json"


@dataclass(frozen=True)
class Receipt:
    """That a capture or a report was offered to an archive."""

    archive: str
    series: str
    """The id that its DICOM UIDs are made from."""
    capture: str | None
    is_confirmed: bool
    """Whether the archive said that it has all of it. If not, it may have some or none."""


def is_queue_empty() -> bool:
    return not any((home_folder() / QUEUE).glob("[!.]*.json"))


def read_queue(case: Case | None = None) -> list[QueuedItem]:
    """Returns the items of one case or of all, the soonest due first.

    An item whose file is damaged is not queued, so its capture shows as not sent.
    """
    items = []
    for path in (home_folder() / QUEUE).glob(f"{case.id if case else '[!.]'}*.json"):
        with suppress(ArchiveError):
            items.append(read_json(path, FORMAT_VERSION, _parse_item, ArchiveError))
    return sorted(items, key=lambda item: item.due_s)


def read_receipts(case: Case) -> list[Receipt]:
    def parse(stored: dict[str, Any]) -> list[Receipt]:
        return [Receipt(**each) for each in stored["receipts"]]

    path = case.folder / RECEIPTS
    remedy = "restore it from a copy, or delete it and send the case again"
    return read_json(path, FORMAT_VERSION, parse, ArchiveError, remedy) if path.is_file() else []


def keep_receipt(case: Case, receipt: Receipt) -> None:
    """Adds a receipt, in place of any earlier one for the same series and archive."""
    key = receipt.archive, receipt.series
    with _locking("receipts"):
        kept = [each for each in read_receipts(case) if (each.archive, each.series) != key]
        _write_receipts(case, [*kept, receipt])


def unconfirm(case: Case, receipts: Collection[Receipt]) -> None:
    """Stops counting these as sent, since the archive's administrator is being asked to remove them."""
    with _locking("receipts"):
        kept = [
            replace(each, is_confirmed=False) if each in receipts else each for each in read_receipts(case)
        ]
        _write_receipts(case, kept)


def unqueue(case: Case, captures: Collection[str | None] | None = None) -> None:
    """Takes the captures with these ids, or all of a case, off the queue. None among them is the report.

    It returns once any file of theirs that was on its way has ended.
    """
    items = [item for item in read_queue(case) if captures is None or item.capture in captures]
    for item in items:
        item.remove()
    for item in items:
        with sending(item):
            pass
    # `uncomb send` leaves files waiting too, with no item in the queue.
    for spool in list((case.folder / _SPOOL).glob("*")):
        if captures is None or spool.name in map(_file_name, captures):
            with _locking(spool.name[-2:]):
                shutil.rmtree(spool, ignore_errors=True)
    if items:
        audit(case, "taken off the queue", count=len(items))


def sending(item: QueuedItem) -> AbstractContextManager[object]:
    """Returns the lock that a thread or process holds while it sends an item."""
    # Items share 256 locks, since a lock's file cannot safely be removed.
    return _locking(item.name[-2:])


def _locking(name: str) -> AbstractContextManager[object]:
    from filelock import FileLock

    return FileLock(home_folder() / QUEUE / f".{name}.lock")


def _write_receipts(case: Case, receipts: list[Receipt]) -> None:
    stored = {"version": FORMAT_VERSION, "receipts": [asdict(each) for each in receipts]}
    write_private_json(case.folder / RECEIPTS, stored)


def _file_name(capture: str | None) -> str:
    """Returns a digest, since a clip's header may have been edited to hold any text."""
    return uuid.uuid5(uuid.NAMESPACE_OID, capture or "report").hex[:16]


def _parse_item(stored: dict[str, Any]) -> QueuedItem:
    return QueuedItem(
        str(stored["archive"]),
        uuid.UUID(stored["case"]).hex,
        str(stored["case_folder"]),
        None if stored["capture"] is None else str(stored["capture"]),
        stored["allows_simulated"] is True,
        str(stored["problem"]),
        stored["is_refused"] is True,
        float(stored["due_s"]),
    )
