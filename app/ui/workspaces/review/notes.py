"""The notes of the capture under review. Each change is saved by itself."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from PySide6.QtCore import QTimer, Signal
from PySide6.QtWidgets import QLineEdit

from uncomb.app.storage.capture_notes import LONGEST_TEXTS, CaptureNotes
from uncomb.app.storage.cases import Case, tidy_text
from uncomb.app.ui.page import Context
from uncomb.app.ui.theme import Tone
from uncomb.app.ui.widgets.controls import label
from uncomb.app.ui.widgets.forms import Section
from uncomb.app.ui.widgets.patient_banner import SiteField

NotesChange = Callable[[CaptureNotes], CaptureNotes]
_PAUSE_MS = 700
"""Typing is saved after a pause this long, so that a crash loses a few letters at most."""


class NotesEditor(Section):
    """The Notes tab, and the one way by which Review changes a capture's notes."""

    changed = Signal()
    saved = Signal()

    def __init__(self, context: Context, case: Callable[[], Case | None]) -> None:
        """`case` gives the case that the capture lies in, if any."""
        super().__init__("")
        self._context, self._case_in_view = context, case
        self._case: Case | None = None
        self._clip: Path | None = None
        self.notes = CaptureNotes()
        self.site = SiteField()
        self.finding = QLineEdit(maxLength=LONGEST_TEXTS["finding"])
        self.biopsy = QLineEdit(maxLength=LONGEST_TEXTS["biopsy"])
        self._fields = {"site": self.site.field, "finding": self.finding, "biopsy": self.biopsy}
        self._pause = QTimer(self, interval=_PAUSE_MS, singleShot=True)
        self._pause.timeout.connect(self.save_typing)
        self.add(self.site, "Site")
        self.add(self.finding, "Finding")
        self.add(self.biopsy, "Biopsy no.")
        self.add(label("Notes are saved as you type.", "hint"))
        for field in self._fields.values():
            field.textChanged.connect(self._await_pause)
            field.editingFinished.connect(self.save_typing)
            field.returnPressed.connect(self.setFocus)

    def load(self, clip: Path | None, notes: CaptureNotes) -> None:
        """Shows another capture's notes, after saving what was typed for the last."""
        self.save_typing()
        self._clip, self.notes = clip, notes
        self.site.show_site(notes.site)
        self.finding.setText(notes.finding)
        self.finding.home(False)
        self.biopsy.setText(notes.biopsy)
        self._pause.stop()
        self.setEnabled(clip is not None)
        self.changed.emit()

    def edit(self, change: NotesChange) -> None:
        self._save(self._case_in_view(), change)

    def save_typing(self) -> None:
        self._pause.stop()
        texts = {name: tidy_text(field.text()) for name, field in self._fields.items()}
        if typed := {name: text for name, text in texts.items() if text != getattr(self.notes, name)}:
            self._save(self._case, partial(_with_texts, typed))

    def _await_pause(self) -> None:
        # By the time it is saved, another case may be in view.
        self._case = self._case_in_view()
        self._pause.start()

    def _save(self, case: Case | None, change: NotesChange) -> None:
        if self._clip is None:
            return
        self.notes = change(self.notes)
        saving = self._context.session.cases.edit_notes(case, self._clip, change)
        self._context.jobs.run(saving.result, lambda _: self.saved.emit(), self._fail)
        self.changed.emit()

    def _fail(self, cause: str) -> None:
        self._context.notices.post(f"The notes were not saved. {cause}", Tone.FAULT, key="notes")


def _with_texts(texts: dict[str, str], notes: CaptureNotes) -> CaptureNotes:
    return replace(
        notes,
        site=texts.get("site", notes.site),
        finding=texts.get("finding", notes.finding),
        biopsy=texts.get("biopsy", notes.biopsy),
    )
