"""Sharing the whole case under review: its report, a de-identified copy, and the archive."""

import time
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from uncomb.app.storage.archive.queue import unqueue
from uncomb.app.storage.cases import Case, read_case
from uncomb.app.ui.page import Context
from uncomb.app.ui.report_pdf import render_pdf
from uncomb.app.ui.theme import Tone
from uncomb.app.ui.widgets.buttons import Button
from uncomb.app.ui.widgets.controls import label, row
from uncomb.app.ui.workspaces.review.archive_form import ArchiveForm
from uncomb.app.ui.workspaces.review.export_section import ExportOutcome, ExportSection
from uncomb.app.workflows.sharing.deidentify import deidentify_case
from uncomb.app.workflows.sharing.report import compose_report, new_report_path, save_report

# Sending brings in pydicom and pynetdicom, so it is imported on a job's thread.
if TYPE_CHECKING:
    from uncomb.app.workflows.sharing.outbox import SendingStatus

_STATUS, _QUEUE = "archive status", "archive queue"
_STATUS_EVERY_S = 1.0


class CaseSharing(ExportSection):
    """`case` returns the case in view, or None."""

    def __init__(self, context: Context, case: Callable[[], Case | None]) -> None:
        super().__init__("The whole case", context, "case export")
        self._case = case
        self._case_id: str | None = None
        self._status: SendingStatus | None = None
        self._status_due_s = 0.0
        self._exports = row(Button("PDF report", self._report), Button("De-identified", self._deidentify))
        self._send = Button("Send to archive", self._queue)
        self._unqueue = Button("Take off the queue", self._take_off, "quiet")
        self._set_up = Button("Archive and worklist…", self._open_settings, "quiet")
        self.status = label(role="muted", wrap=True)
        for widget in (self._send, self.status, self._unqueue, self._exports):
            self.add(widget)
        self._add_progress()
        self.add(self._set_up)
        self.refresh()

    def set_clinical(self, clinical: bool) -> None:
        super().set_clinical(clinical)
        self.show_row(self._set_up, not clinical)

    def case_changed(self) -> None:
        super().case_changed()
        self._status, self._status_due_s = None, 0
        self.status.tell("")
        self._context.notices.withdraw(_QUEUE)

    def refresh(self) -> None:
        case, jobs = self._case(), self._context.jobs
        if (case_id := case.id if case else None) != self._case_id:
            self._case_id = case_id
            self.case_changed()
        super().refresh()
        status = self._status
        self._exports.setEnabled(case is not None and not self.is_busy)
        self._send.setEnabled(bool(status and status.archive and status.sent < status.total))
        self.show_row(self.status, bool(self.status.text()))
        self.show_row(self._unqueue, bool(status and status.waiting + status.refused))
        if case and self.isVisible() and time.monotonic() >= self._status_due_s and not jobs.is_busy(_STATUS):
            self._status_due_s = time.monotonic() + _STATUS_EVERY_S
            jobs.run(partial(_read_status, case), partial(self._show, case), self._show_fault, _STATUS)

    def _report(self) -> None:
        if case := self._case():
            path = new_report_path(case, self._folder_for(case.folder))

            def export() -> ExportOutcome:
                stored = _as_stored(case)
                report = compose_report(stored, self._count_step)
                return ExportOutcome([path], report.warnings + save_report(stored, render_pdf(report), path))

            self._start(export, 0)

    def _deidentify(self) -> None:
        if case := self._case():
            parent = self._folder_for(case.folder)

            def export() -> ExportOutcome:
                done = deidentify_case(_as_stored(case), parent, on_frame=self._count_step)
                return ExportOutcome([done.folder], done.warnings)

            self._start(export, 0)

    def _queue(self) -> None:
        if case := self._case():
            self._queue_case(case, with_simulated=False)

    def _queue_case(self, case: Case, with_simulated: bool) -> None:
        def offer_the_rest(status: "SendingStatus") -> None:
            self._show(case, status)
            if status.simulated and case.id == self._case_id:
                self._context.notices.post(
                    "Simulated and replayed captures are not of a patient, so they and the report were held "
                    f"back from {status.archive}.",
                    Tone.WARNING,
                    ("Send them too", partial(self._queue_case, case, True)),
                    _QUEUE,
                )

        self._context.jobs.run(partial(_queue, case, with_simulated), offer_the_rest)

    def _take_off(self) -> None:
        if case := self._case():
            self._context.jobs.run(partial(unqueue, case))

    def _open_settings(self) -> None:
        ArchiveForm(self._context, self).show()

    def _show(self, case: Case, status: "SendingStatus") -> None:
        if case.id == self._case_id:
            self._status, is_done = status, status.archive and 0 < status.sent == status.total
            self.status.tell(status.text, Tone.WARNING if status.problem else Tone.GOOD if is_done else None)

    def _show_fault(self, cause: str) -> None:
        self._status = None
        self.status.tell(cause, Tone.FAULT)


def _as_stored(case: Case) -> Case:
    """Returns the case with its latest details, which another page may have changed."""
    return read_case(case.folder) or case


def _read_status(case: Case) -> "SendingStatus":
    from uncomb.app.workflows.sharing.outbox import sending_status

    return sending_status(_as_stored(case))


def _queue(case: Case, with_simulated: bool) -> "SendingStatus":
    from uncomb.app.workflows.sharing.outbox import queue_case

    return queue_case(_as_stored(case), with_simulated)
