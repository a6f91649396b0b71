"""The cases, and the chosen one's captures as thumbnails."""

from functools import partial
from pathlib import Path

from PySide6.QtCore import QSignalBlocker, QSize, Qt, Signal
from PySide6.QtGui import QIcon, QImage, QPixmap
from PySide6.QtWidgets import QFrame, QListWidget, QListWidgetItem, QVBoxLayout

from uncomb.app.storage.cases import Case
from uncomb.app.storage.clip.records import is_clip
from uncomb.app.ui.page import Context
from uncomb.app.ui.widgets.buttons import Button
from uncomb.app.ui.widgets.controls import pack, plain_tip
from uncomb.app.ui.widgets.files import ask_folder
from uncomb.app.ui.workspaces.review.case_picker import CasePicker
from uncomb.app.workflows.review.clip_list import (
    THUMBNAIL_PX,
    ListedCapture,
    OpenedFolder,
    make_thumbnail,
    open_folder,
)
from uncomb.models.arrays import Image


class Browser(QFrame):
    selected = Signal(object)
    """A clip's folder, or None."""
    listed = Signal()
    """The chosen folder has been read, so `case` may have changed."""

    def __init__(self, context: Context) -> None:
        super().__init__()
        self.setProperty("role", "rail")
        self._context = context
        self._folder: Path | None = None
        self.case: Case | None = None
        """The chosen folder's case, once it has been read."""
        self.clip: Path | None = None
        self._listed: list[ListedCapture] = []
        self._thumbnails: dict[tuple[Path, int | None], QIcon] = {}
        self._request = 0
        self.picker, self.clips = CasePicker(context), QListWidget()
        self.clips.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.clips.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.clips.setIconSize(QSize(THUMBNAIL_PX, THUMBNAIL_PX))
        self.clips.setStyleSheet("QListView { font-size: 13px; } QListWidget::item { padding: 3px 2px; }")
        self._back = Button("Back to live", partial(context.show_page, "live"), "primary")
        self._open = Button("Open a folder…", partial(ask_folder, self, "Open a clip or a case", self.open))
        parts = self._back, self.picker, self.clips, self._open
        pack(QVBoxLayout(self), *parts, spacing=8).setContentsMargins(10, 10, 10, 10)
        self.setFixedWidth(270)
        self.clips.setAccessibleName("Captures")
        self.picker.chosen.connect(self.open)
        self.clips.currentRowChanged.connect(lambda row: self._select(self._listed[row].folder))

    def set_clinical(self, clinical: bool) -> None:
        self.picker.set_clinical(clinical)
        self._back.setVisible(clinical)
        self._open.setVisible(not clinical)

    def open(self, folder: Path | None) -> None:
        """Shows a clip, or the newest in a folder of clips. None shows nothing."""
        clip = folder if folder and is_clip(folder) else None
        self._folder = clip.parent if clip else folder
        self._thumbnails.clear()
        self.picker.show_folder(self._folder)
        self._list(OpenedFolder(None, []))
        self._select(clip)
        self.reload()

    def close_capture(self) -> None:
        """Lets go of the capture in view, which is about to be moved or deleted."""
        self._request += 1
        self._select(None)

    def reload(self) -> None:
        def arrive(request: int, opened: OpenedFolder) -> None:
            if request == self._request:
                self._list(opened)
                if self.clip is None and self._listed:
                    self.clips.setCurrentRow(len(self._listed) - 1)

        self._request += 1
        self.picker.reload()
        if self._folder:
            work = partial(open_folder, self._folder)
            self._context.jobs.run(work, partial(arrive, self._request), key="clip list")

    def _list(self, opened: OpenedFolder) -> None:
        self.case, self._listed = opened.case, opened.captures
        scrolled = self.clips.verticalScrollBar().value()
        with QSignalBlocker(self.clips):
            self.clips.clear()
            for row, capture in enumerate(self._listed):
                item = QListWidgetItem(self._thumbnails.get(_key(capture)) or _icon(None), capture.title)
                item.setToolTip(plain_tip(capture.title))
                self.clips.addItem(item)
                if capture.folder == self.clip:
                    self.clips.setCurrentRow(row)
        self.clips.verticalScrollBar().setValue(scrolled)
        self._make_next_thumbnail()
        self.listed.emit()

    def _make_next_thumbnail(self) -> None:
        def arrive(capture: ListedCapture, image: Image | None) -> None:
            for row, each in enumerate(self._listed):
                if _key(each) == _key(capture):
                    self._thumbnails[_key(capture)] = _icon(image)
                    self.clips.item(row).setIcon(self._thumbnails[_key(capture)])
            self._make_next_thumbnail()

        if due := next((each for each in reversed(self._listed) if _key(each) not in self._thumbnails), None):
            self._context.jobs.run(partial(make_thumbnail, due), partial(arrive, due), key="thumbnail")

    def _select(self, clip: Path | None) -> None:
        self.clip = clip
        self.selected.emit(clip)


def _key(capture: ListedCapture) -> tuple[Path, int | None]:
    return capture.folder, capture.thumbnail_frame


def _icon(image: Image | None) -> QIcon:
    if image is None:
        pixmap = QPixmap(THUMBNAIL_PX, THUMBNAIL_PX)
        pixmap.fill(Qt.GlobalColor.black)
    else:
        height, width = image.shape[:2]
        pixmap = QPixmap(
            QImage(image.tobytes(), width, height, 3 * width, QImage.Format.Format_RGB888).copy()
        )
    icon = QIcon(pixmap)
    # Otherwise the chosen row's picture is tinted.
    icon.addPixmap(pixmap, QIcon.Mode.Selected)
    return icon
