"""Exporting the clip under review, as it is shown."""

import threading
from collections.abc import Callable
from functools import partial
from pathlib import Path

from PySide6.QtWidgets import QCheckBox, QProgressBar

from uncomb.app.storage.clip.reader import Clip
from uncomb.app.storage.exports import EXPORT_FORMATS
from uncomb.app.storage.exports.content import DisplayedPicture
from uncomb.app.ui.page import Context
from uncomb.app.ui.theme import Tone
from uncomb.app.ui.widgets.buttons import Button, Segments
from uncomb.app.ui.widgets.controls import label, row
from uncomb.app.ui.widgets.files import ask_folder, open_outside
from uncomb.app.ui.widgets.forms import Section
from uncomb.app.workflows.review.export import Exported, ExportRequest, export_clip
from uncomb.app.workflows.review.player import Player, Treatment
from uncomb.models.errors import UncombError

_KEY = "export"
Shown = tuple[Clip, int, Treatment, DisplayedPicture]
"""The clip in view, the frame's index, how it was restored, and the picture on the screen."""


class Exports(Section):
    """The export controls. Files go to a standing folder, so that exporting needs no dialog."""

    def __init__(self, context: Context, shown: Callable[[], Shown | None]) -> None:
        super().__init__("Export as shown")
        self._context, self._shown = context, shown
        self._cancelled = threading.Event()
        self._done, self._clinical = 0, False
        self.format = Segments({name: each.title for name, each in EXPORT_FORMATS.items()})
        self.named = QCheckBox("With the patient's details")
        self.named.setChecked(True)
        self._whole = Button("Export clip", partial(self._export, False), "primary")
        self._still = Button("Export frame", partial(self._export, True))
        self._bar, self._folder = QProgressBar(), label(role="hint", wrap=True)
        self._progress = row(self._bar, Button("Cancel", self.cancel))
        self._change = Button(
            "Change folder…", partial(ask_folder, self, "Export to", self._export_to), "quiet"
        )
        buttons = row(self._whole, self._still)
        for widget in (self.format, self.named, buttons, self._progress, self._folder, self._change):
            self.add(widget)

    @property
    def is_busy(self) -> bool:
        return self._context.jobs.is_busy(_KEY)

    def set_clinical(self, clinical: bool) -> None:
        self._clinical = clinical
        self.show_row(self._change, not clinical)

    def cancel(self) -> None:
        self._cancelled.set()

    def refresh(self) -> None:
        shown, chosen = self._shown(), EXPORT_FORMATS[self.format.value()]
        is_video = shown is not None and len(shown[0]) > 1
        self._whole.setText("Export clip" if is_video else "Export")
        self._whole.setEnabled(shown is not None and not self.is_busy)
        self._still.setVisible(is_video)
        self._still.setEnabled(not self.is_busy and chosen.holds_stills)
        self.named.setEnabled(chosen.holds_patient)
        self.show_row(self._progress, self.is_busy)
        self._bar.setValue(self._done)
        self._folder.setText(f"To {self._chosen_folder() or 'the exports folder beside the clip'}")

    def _chosen_folder(self) -> str:
        return self._context.preferences.get("review/export_folder", "")

    def _export_to(self, folder: Path) -> None:
        self._context.preferences.set("review/export_folder", str(folder))

    def _export(self, one_frame: bool) -> None:
        if (shown := self._shown()) is None:
            return
        clip, index, treatment, picture = shown
        export = ExportRequest(
            self.format.value(),
            Path(self._chosen_folder() or clip.folder.parent / "exports"),
            treatment,
            index if one_frame else None,
            anonymous=not self.named.isChecked(),
            existing="keep both",
            on_screen=picture,
        )
        self._done = 0
        self._cancelled.clear()
        self._bar.setMaximum(1 if one_frame else len(clip))
        work = partial(export_clip, Player(clip), export, self._count_frame)
        self._context.jobs.run(work, self._finish, self._fail, _KEY)
        self.refresh()

    def _count_frame(self) -> None:
        self._done += 1
        if self._cancelled.is_set():
            raise UncombError("It was cancelled.")

    def _fail(self, cause: str) -> None:
        tone = Tone.NEUTRAL if self._cancelled.is_set() else Tone.FAULT
        self._context.notices.post(f"Nothing was exported. {cause}", tone, key=_KEY)

    def _finish(self, done: Exported) -> None:
        first, more = done.files[0], f" and {len(done.files) - 1} more" * (len(done.files) > 1)
        show = partial(open_outside, first.parent)
        self._context.notices.post(
            " ".join([f"Exported {first.name}{more}.", *done.warnings]),
            Tone.WARNING if done.warnings else Tone.GOOD,
            None if self._clinical else ("Open folder", show),
            _KEY,
        )
