"""The list of cases and their captures."""

from functools import partial
from pathlib import Path

from PySide6.QtCore import QSignalBlocker, Qt, Signal
from PySide6.QtWidgets import QFrame, QListWidget, QVBoxLayout

from uncomb.app.storage.clip.records import is_clip
from uncomb.app.ui.page import Context
from uncomb.app.ui.widgets.buttons import Button
from uncomb.app.ui.widgets.controls import Choice, label, pack
from uncomb.app.ui.widgets.files import ask_folder
from uncomb.app.workflows.review.clip_list import ClipList, read_clip_list


class Browser(QFrame):
    selected = Signal(object)
    """A clip's folder, or None."""

    def __init__(self, context: Context) -> None:
        super().__init__()
        self.setProperty("role", "rail")
        self._context = context
        self._folder: Path | None = None
        self.clip: Path | None = None
        self._listed: list[Path] = []
        self._request = 0
        self.cases, self.clips = Choice(), QListWidget()
        self.clips.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.clips.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self._back = Button("Back to live", partial(context.show_page, "live"), "primary")
        self._open = Button("Open a folder…", partial(ask_folder, self, "Open a clip or a case", self.open))
        parts = self._back, label("Case", "heading"), self.cases, self.clips, self._open
        pack(QVBoxLayout(self), *parts, spacing=8).setContentsMargins(12, 12, 12, 12)
        self.cases.setAccessibleName("Case")
        self.clips.setAccessibleName("Captures")
        self.cases.chosen.connect(lambda folder: self.open(Path(folder) if folder else None))
        self.clips.currentRowChanged.connect(lambda row: self._select(self._listed[row]))

    def set_clinical(self, clinical: bool) -> None:
        self.setFixedWidth(270 if clinical else 236)
        self._back.setVisible(clinical)
        self._open.setVisible(not clinical)

    def open(self, folder: Path | None) -> None:
        """Shows a clip, or the newest in a folder of clips. None shows nothing."""
        clip = folder if folder and is_clip(folder) else None
        self._folder = clip.parent if clip else folder
        self._list(ClipList({}, None, {}))
        self._select(clip)
        self.reload()

    def reload(self) -> None:
        def arrive(request: int, clip_list: ClipList) -> None:
            if request == self._request:
                self._list(clip_list)
                if self.clip is None and self._listed:
                    self.clips.setCurrentRow(len(self._listed) - 1)

        self._request += 1
        work = partial(read_clip_list, self._context.session.cases_folder, self._folder)
        self._context.jobs.run(work, partial(arrive, self._request), key="clip list")

    def _list(self, clip_list: ClipList) -> None:
        self.cases.set_choices(
            {"": "Choose a case"} | {str(each): text for each, text in clip_list.cases.items()}
        )
        self.cases.show_value(str(clip_list.chosen or ""))
        self._listed = list(clip_list.clips)
        with QSignalBlocker(self.clips):
            self.clips.clear()
            self.clips.addItems(list(clip_list.clips.values()))
            if self.clip in self._listed:
                self.clips.setCurrentRow(self._listed.index(self.clip))

    def _select(self, clip: Path | None) -> None:
        self.clip = clip
        self.selected.emit(clip)
