"""The queue for the archive: adding a case to it, working through it, and telling how far a case is."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from uncomb.app.storage.archive.queue import QueuedItem, read_queue
from uncomb.app.storage.archive.settings import ArchiveError, read_archive_settings
from uncomb.app.storage.audit import audit
from uncomb.app.storage.case_contents import list_captures
from uncomb.app.storage.cases import Case, read_case
from uncomb.app.workflows.faults import explain
from uncomb.app.workflows.sharing.delivery import (
    confirmed_series,
    deliver,
    list_sendables,
    require_patient_id,
)
from uncomb.app.workflows.sharing.link import ArchiveUnavailableError, DicomLink
from uncomb.app.workflows.sharing.report import PdfRenderer

RETRY_S = 30
"""How long to leave an archive alone that could not be reached."""
_OTHER_ADDRESS = "It was queued for another address: send it again."


@dataclass(frozen=True)
class SendingStatus:
    """How many of a case's captures, with its report as one more, are in each state."""

    archive: str
    """The archive's address, or empty if none is set."""
    total: int
    sent: int
    waiting: int
    refused: int
    simulated: int
    """Those of the rest that are not from a real camera."""
    problem: str

    @property
    def text(self) -> str:
        if not self.archive:
            return "No archive is set up."
        counts = {"waiting": self.waiting, "refused": self.refused, "simulated or replayed": self.simulated}
        rest = "".join(f"; {count:,} {word}" for word, count in counts.items() if count)
        summary = f"{self.sent:,} of {self.total:,} in the archive, counting the report{rest}."
        return f"{summary} {self.problem}".strip()


def sending_status(case: Case) -> SendingStatus:
    archive, listing = read_archive_settings().archive, list_captures(case.folder, case)
    # The queue is read first, since an item leaves it only after its receipt is kept.
    queued = {item.capture: item for item in read_queue(case)}
    sendables, confirmed = list_sendables(case, listing.captures), confirmed_series(case, archive)
    unsent = [each for each in sendables if each.series.hex not in confirmed]
    items = [
        item if item.archive == archive else replace(item, is_refused=True, problem=_OTHER_ADDRESS)
        for each in unsent
        if (item := queued.get(each.capture_id))
    ]
    refused = sum(item.is_refused for item in items)
    return SendingStatus(
        archive,
        len(sendables) + len(listing.unreadable),
        len(sendables) - len(unsent),
        len(items) - refused,
        refused,
        sum(not each.is_live and each.capture_id not in queued for each in unsent),
        next(filter(None, [*(item.problem for item in items), *listing.unreadable.values()]), ""),
    )


def queue_case(case: Case, with_simulated: bool = False) -> SendingStatus:
    """Queues whatever the archive has not confirmed of a case, and makes it due at once. Nothing connects."""
    archive = read_archive_settings().archive
    if not archive:
        raise ArchiveError("No archive is set up: give its address in the archive's settings.")
    require_patient_id(case)
    confirmed, count = confirmed_series(case, archive), 0
    asked = {item.capture for item in read_queue(case) if item.allows_simulated and item.archive == archive}
    for each in list_sendables(case, list_captures(case.folder, case).captures):
        item = each.item(case, archive, with_simulated or each.capture_id in asked)
        if each.series.hex in confirmed or not (each.is_live or item.allows_simulated):
            item.remove()
            continue
        # The report goes last.
        replace(item, due_s=float(each.capture is None)).save()
        count += 1
    if count:
        audit(case, "queued for the archive", count=count)
    return sending_status(case)


class _WithdrawnError(Exception):
    """The item has left the queue, or the worker was stopped."""


class QueueWorker:
    """Sends what is due. One thread calls `send_due`, and any may `stop`."""

    def __init__(self, render: PdfRenderer, is_paused: Callable[[], bool] = lambda: False) -> None:
        """While `is_paused`, no item is begun, which leaves the disk and the CPU to a recording."""
        self._render, self._is_paused, self._is_stopped = render, is_paused, False
        self._link: DicomLink | None = None

    def stop(self) -> None:
        """Ends the work for good. What was not confirmed stays queued for the next start."""
        self._is_stopped = True
        if link := self._link:
            link.cut()

    def send_due(self) -> str:
        """Tries each item that is due, and returns the last problem that it met, or else ""."""
        settings, problem = read_archive_settings(), ""
        queued = [item for item in read_queue() if item.archive == settings.archive and not item.is_refused]
        # A time further ahead than a retry means that the clock was put back.
        due = [item for item in queued if not 0 < item.due_s - time.time() <= 2 * RETRY_S]
        for item in due:
            if self._is_paused() or read_archive_settings() != settings:
                break
            self._link = DicomLink(item.archive, settings)
            try:
                self._send(item, self._link)
            except _WithdrawnError:
                continue
            except Exception as error:
                if self._is_stopped:
                    break
                problem = explain(error)
                if isinstance(error, ArchiveUnavailableError | OSError):
                    _postpone(item, due, problem)
                    break
                _refuse(item, problem)
        return problem

    def _send(self, item: QueuedItem, link: DicomLink) -> None:
        def check() -> None:
            if self._is_stopped or not item.is_queued:
                raise _WithdrawnError

        deliver(item, link, self._render, check)
        item.remove()


def _postpone(failed: QueuedItem, due: list[QueuedItem], problem: str) -> None:
    """Puts off all that is left. The item that failed goes to the back, so that it holds up no other."""
    due_s = time.time() + RETRY_S
    for item in due[due.index(failed) :]:
        replace(item, problem=problem, due_s=due_s + (item is failed) / 1000).save(only_if_queued=True)


def _refuse(item: QueuedItem, problem: str) -> None:
    if not Path(item.case_folder).exists():
        item.remove()
        return
    replace(item, problem=problem, is_refused=True).save(only_if_queued=True)
    if case := read_case(Path(item.case_folder)):
        audit(case, "refused by the archive", item.capture)
