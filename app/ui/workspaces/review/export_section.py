"""What Review's sections for exporting share: progress, cancelling, and showing where the files went."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QProgressBar

from uncomb.app.storage.case_contents import EXPORTS
from uncomb.app.ui.page import Context
from uncomb.app.ui.theme import Tone
from uncomb.app.ui.widgets.buttons import Button
from uncomb.app.ui.widgets.controls import label, row
from uncomb.app.ui.widgets.files import open_outside
from uncomb.app.ui.widgets.forms import Section
from uncomb.models.errors import UncombError

FOLDER_PREFERENCE = "review/export_folder"


@dataclass(frozen=True)
class ExportOutcome:
    """What to tell the user of a finished export."""

    paths: Sequence[Path]
    warnings: Sequence[str]


class ExportSection(Section):
    """Runs one export at a time. Files go to a standing folder, so that exporting needs no dialog."""

    told = Signal(object)
    """Gives the label that now says where an export went, which may lie below the panel's edge."""

    def __init__(self, title: str, context: Context, key: str) -> None:
        """`key` names the section's job and its notice."""
        super().__init__(title)
        self._context, self._key = context, key
        self._cancelled = threading.Event()
        self._steps_done = self._case_number = 0
        self._clinical = False
        self._bar, self.went_to = QProgressBar(), label(role="hint", wrap=True)
        self._progress = row(self._bar, Button("Cancel", self.cancel))

    @property
    def is_busy(self) -> bool:
        return self._context.jobs.is_busy(self._key)

    def set_clinical(self, clinical: bool) -> None:
        self._clinical = clinical

    def cancel(self) -> None:
        self._cancelled.set()

    def case_changed(self) -> None:
        """Forgets the last case's files, and keeps a running export from naming its own."""
        self._case_number += 1
        self.went_to.clear()

    def refresh(self) -> None:
        self.show_row(self._progress, self.is_busy)
        self.show_row(self.went_to, bool(self.went_to.text()))
        self._bar.setValue(self._steps_done)

    def _add_progress(self) -> None:
        for widget in (self._progress, self.went_to):
            self.add(widget)
            self.show_row(widget, False)

    def _chosen_folder(self) -> str:
        return self._context.preferences.get(FOLDER_PREFERENCE, "")

    def _folder_for(self, case_folder: Path) -> Path:
        return Path(self._chosen_folder() or case_folder / EXPORTS)

    def _start(self, work: Callable[[], ExportOutcome], steps: int) -> None:
        """Runs `work`, which calls `_count_step` that many times. With 0, the bar shows only activity."""
        self._steps_done = 0
        self._cancelled.clear()
        self._bar.setMaximum(steps)
        self._context.jobs.run(work, partial(self._finish, self._case_in_view()), self._fail, self._key)
        self.refresh()

    def _case_in_view(self) -> tuple[int, float]:
        return self._case_number, self._context.session.cleared_s

    def _count_step(self) -> None:
        self._steps_done += 1
        if self._cancelled.is_set():
            raise UncombError("It was cancelled.")

    def _fail(self, cause: str) -> None:
        tone = Tone.NEUTRAL if self._cancelled.is_set() else Tone.FAULT
        self._context.notices.post(f"Nothing was exported. {cause}", tone, key=self._key)

    def _finish(self, case_then: tuple[int, float], done: ExportOutcome) -> None:
        tone = Tone.WARNING if done.warnings else Tone.GOOD
        if case_then != self._case_in_view():
            text = f"The export of an earlier case has finished{', with warnings' * bool(done.warnings)}."
            self._context.notices.post(text, tone, key=self._key)
            return
        first, more = done.paths[0].absolute(), f" and {len(done.paths) - 1} more" * (len(done.paths) > 1)
        folder = first if first.is_dir() else first.parent
        self.went_to.setText(f"Saved {first}{more}")
        self.refresh()
        self.told.emit(self.went_to)
        warnings = [*done.warnings[:3], *[f"And {len(done.warnings) - 3} more."] * (len(done.warnings) > 3)]
        self._context.notices.post(
            " ".join([f"Exported {first.name}{more}.", *warnings]),
            tone,
            None if self._clinical else ("Open folder", partial(open_outside, folder)),
            self._key,
        )
