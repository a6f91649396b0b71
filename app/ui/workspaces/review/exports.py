"""Exporting the clip under review, as it is shown."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from uncomb.app.storage.clip.reader import Clip
from uncomb.app.storage.exports import EXPORT_FORMATS
from uncomb.app.storage.exports.content import DisplayedPicture
from uncomb.app.ui.page import Context
from uncomb.app.ui.widgets.buttons import Button, Segments
from uncomb.app.ui.widgets.controls import label, row
from uncomb.app.ui.widgets.files import ask_folder
from uncomb.app.ui.workspaces.review.export_section import FOLDER_PREFERENCE, ExportOutcome, ExportSection
from uncomb.app.workflows.review.export import ExportRequest, export_clip, frames_to_export
from uncomb.app.workflows.review.player import Player, Treatment
from uncomb.app.workflows.review.screen import ContrastSetting
from uncomb.models.errors import UncombError

Shown = tuple[Clip, int, Treatment, DisplayedPicture]
"""The clip in view, the frame's index, how it was restored, and the picture on the screen."""


class Exports(ExportSection):
    """Exports one capture, from its in point to its out point, or the frame on the screen."""

    def __init__(self, context: Context, shown: Callable[[], Shown | None]) -> None:
        super().__init__("Export as shown", context, "export")
        self._shown, self._contrast = shown, ContrastSetting()
        self.format = Segments({name: each.title for name, each in EXPORT_FORMATS.items()})
        self._whole = Button("Export clip", partial(self._export, False), "primary")
        self._still = Button("Export frame", partial(self._export, True))
        self._about = label(role="hint", wrap=True)
        self._change = Button(
            "Change folder…", partial(ask_folder, self, "Export to", self._export_to), "quiet"
        )
        for widget in (self.format, row(self._whole, self._still), self._about):
            self.add(widget)
        self._add_progress()
        self.add(self._change)

    def set_clinical(self, clinical: bool) -> None:
        super().set_clinical(clinical)
        self.show_row(self._change, not clinical)

    def set_contrast(self, contrast: ContrastSetting) -> None:
        self._contrast = contrast

    def refresh(self) -> None:
        super().refresh()
        shown, chosen = self._shown(), EXPORT_FORMATS[self.format.value()]
        is_video = shown is not None and len(shown[0]) > 1
        self._whole.setText("Export clip" if is_video else "Export")
        self._whole.setEnabled(shown is not None and not self.is_busy)
        self._still.setVisible(is_video)
        self._still.setEnabled(not self.is_busy and chosen.holds_stills)
        named = "With the patient's details, to" if chosen.holds_patient else "To"
        self._about.setText(f"{named} {self._chosen_folder() or 'the exports folder beside the clip'}")

    def _export_to(self, folder: Path) -> None:
        self._context.preferences.set(FOLDER_PREFERENCE, str(folder))

    def _export(self, one_frame: bool) -> None:
        if (shown := self._shown()) is None:
            return
        clip, index, treatment, picture = shown
        request = ExportRequest(
            self.format.value(),
            self._folder_for(clip.folder.parent),
            treatment,
            index if one_frame else None,
            existing="keep both",
            on_screen=picture,
            contrast=self._contrast,
        )

        def export() -> ExportOutcome:
            done = export_clip(Player(clip), request, self._count_step)
            return ExportOutcome(done.files, done.warnings)

        try:
            self._start(export, len(frames_to_export(clip, request)))
        except UncombError as error:
            self._fail(str(error))
