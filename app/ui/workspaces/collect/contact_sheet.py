"""A small picture of every region, newest first. Only those in view are read from the disk."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from PySide6.QtCore import QAbstractListModel, QModelIndex, QPersistentModelIndex, QRect, QSize, Qt, Signal
from PySide6.QtGui import QColor, QImage, QPainter, QPaintEvent, QPen, QTransform
from PySide6.QtWidgets import QListView, QStyle, QStyledItemDelegate, QStyleOptionViewItem

from uncomb.app.storage.dataset import Dataset, Region, layout
from uncomb.app.ui import theme
from uncomb.app.ui.theme import Tone
from uncomb.app.workflows.collect.orientation import Orientation

_Index = QModelIndex | QPersistentModelIndex
_PICTURE, _MARGIN, _CAPTION = 100, 6, 20
CELL = QSize(_PICTURE + 2 * _MARGIN, _PICTURE + 2 * _MARGIN + _CAPTION)


@dataclass(frozen=True, eq=False)
class RegionThumbnail:
    region: Region
    aside: bool
    preview: Path


class _Entries(QAbstractListModel):
    def __init__(self, parent: QListView) -> None:
        super().__init__(parent)
        self.entries: list[RegionThumbnail] = []

    def rowCount(self, parent: _Index = QModelIndex()) -> int:  # noqa: B008
        return len(self.entries)

    def data(self, index: _Index, role: int = Qt.ItemDataRole.DisplayRole) -> object:
        return self.entries[index.row()].region.name if role == Qt.ItemDataRole.AccessibleTextRole else None


class _Cell(QStyledItemDelegate):
    def __init__(self, model: _Entries) -> None:
        super().__init__(model)
        self._model = model
        self._load = lru_cache(maxsize=400)(_load_preview)

    def sizeHint(self, option: QStyleOptionViewItem, index: _Index) -> QSize:
        return CELL

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: _Index) -> None:
        entry, cell = self._model.entries[index.row()], option.rect
        box = QRect(cell.left() + _MARGIN, cell.top() + _MARGIN, _PICTURE, _PICTURE)
        side = round(_PICTURE * painter.device().devicePixelRatioF())
        image = self._load(entry.preview, side, Orientation.of(entry.region.placement.gt_to_fb))
        painter.save()
        painter.fillRect(box, QColor(theme.CANVAS))
        if not image.isNull():
            place = QRect(box.topLeft(), image.size().scaled(box.size(), Qt.AspectRatioMode.KeepAspectRatio))
            place.moveCenter(box.center())
            painter.setOpacity(0.25 if entry.aside else 1)
            painter.drawImage(place, image)
            painter.setOpacity(1)
        if option.state & QStyle.StateFlag.State_Selected:
            painter.setPen(QPen(QColor(theme.ACCENT), 2))
            painter.drawRect(box.adjusted(-2, -2, 2, 2))
        caption = QRect(box.left(), box.bottom() + 4, _PICTURE, _CAPTION)
        painter.setFont(theme.font(12))
        text, colour = str(entry.region.number), theme.TEXT
        if entry.aside:
            text, colour = f"{text} set aside", theme.MUTED
        elif entry.region.overrides:
            text, colour = f"{text} {Tone.WARNING.mark} kept", Tone.WARNING.colour
        painter.setPen(QColor(colour))
        painter.drawText(caption, Qt.AlignmentFlag.AlignCenter, text)
        painter.restore()


def _load_preview(path: Path, side: int, orientation: Orientation) -> QImage:
    image = QImage(str(path))
    if image.isNull():
        return image
    # A transform's last operation is the first to apply.
    turn = QTransform().rotate(90 * orientation.quarter_turns).scale(-1 if orientation.mirrored else 1, 1)
    return image.transformed(turn).scaled(
        side, side, Qt.AspectRatioMode.KeepAspectRatio, Qt.TransformationMode.SmoothTransformation
    )


class ContactSheet(QListView):
    chosen = Signal()

    def __init__(self) -> None:
        super().__init__()
        self._model = _Entries(self)
        self._dataset: Dataset | None = None
        self.setModel(self._model)
        self.setItemDelegate(_Cell(self._model))
        self.setAccessibleName("Contact sheet")
        self.setFlow(QListView.Flow.LeftToRight)
        self.setResizeMode(QListView.ResizeMode.Adjust)
        self.setUniformItemSizes(True)
        self.setVerticalScrollMode(QListView.ScrollMode.ScrollPerPixel)
        self.setHorizontalScrollMode(QListView.ScrollMode.ScrollPerPixel)
        self.setStyleSheet("QListView { border: none; padding: 4px; }")
        self.selectionModel().currentChanged.connect(self.chosen)

    @property
    def entries(self) -> list[RegionThumbnail]:
        return self._model.entries

    @property
    def current(self) -> RegionThumbnail | None:
        return self.entries[row] if (row := self.currentIndex().row()) >= 0 else None

    def show_regions(self, dataset: Dataset, undone: tuple[Region, ...]) -> None:
        """Selects a new region when there is one, and otherwise keeps the selection."""
        if dataset is self._dataset:
            return
        areas = {layout.REGIONS: dataset.regions, layout.UNDONE: undone}
        by_number = {
            region.number: RegionThumbnail(
                region,
                area == layout.UNDONE,
                layout.region_folder(dataset.folder, region.number, area) / layout.PREVIEW,
            )
            for area, regions in areas.items()
            for region in regions
        }
        same_rows = (
            self._dataset and self._dataset.folder == dataset.folder and len(by_number) == len(self.entries)
        )
        entries = [by_number[number] for number in sorted(by_number, reverse=True)]
        self._dataset = dataset
        if same_rows:
            self._model.entries = entries
            self.viewport().update()
        else:
            self._model.beginResetModel()
            self._model.entries = entries
            self._model.endResetModel()
            self.setCurrentIndex(self._model.index(0))
        self.chosen.emit()

    def paintEvent(self, event: QPaintEvent) -> None:
        super().paintEvent(event)
        if not self.entries:
            with QPainter(self.viewport()) as painter:
                painter.setPen(QColor(theme.MUTED))
                painter.drawText(
                    self.viewport().rect(), Qt.AlignmentFlag.AlignCenter, "Saved regions appear here"
                )
