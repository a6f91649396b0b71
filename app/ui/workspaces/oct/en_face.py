"""The en-face view: the volume from the front, at a chosen depth, with a line at the B-scan that is shown."""

import numpy as np
from PySide6.QtCore import QLineF, Qt, Signal
from PySide6.QtGui import QColor, QPainter, QPen, QTransform
from PySide6.QtWidgets import QVBoxLayout, QWidget

from uncomb.app.ui import theme
from uncomb.app.ui.widgets import annotations
from uncomb.app.ui.widgets.controls import label, pack
from uncomb.app.ui.widgets.forms import NumberField, Section
from uncomb.app.ui.widgets.image_view import ImageView
from uncomb.app.ui.widgets.picture import Picture
from uncomb.app.workflows.oct.open_scans import EnFace

_WIDTH = 280
_CLIPPED_PERCENT = 0.5
"""A mean along depth has little contrast, so it is stretched until this much clips at each end."""


class EnFaceView(QWidget):
    """`picked` gives the index of a B-scan that was clicked. The slab's edges are drawn on `b_scan`."""

    picked = Signal(int)

    def __init__(self, b_scan: ImageView) -> None:
        super().__init__()
        self.volume: EnFace | None = None
        self.view = ImageView()
        self.middle = NumberField("%", 0, 100, slider=True)
        self.thickness = NumberField("%", 1, 100, slider=True)
        self._b_scan, self._index = b_scan, -1
        self.middle.show_value(50)
        self.thickness.show_value(100)

        controls = Section("En face", names_px=40)
        controls.add(self.middle, "Depth")
        controls.add(self.thickness, "Slab")
        controls.add(label("Click a row to go to its B-scan.", "hint", wrap=True))
        pack(QVBoxLayout(self), self.view, controls)
        self.setFixedWidth(_WIDTH)

        self.middle.edited.connect(self._move_in_depth)
        self.thickness.edited.connect(self._paint)
        self.view.clicked.connect(self._pick)
        self.view.overlays.append(self._draw_b_scan)
        b_scan.overlays.append(self._draw_slab)

    def show_volume(self, volume: EnFace | None) -> None:
        self.volume = volume
        self.view.viewport.fit()
        self._paint()

    def mark(self, index: int) -> None:
        """Moves the line to the B-scan with this index among the open scans."""
        self._index = index
        self.view.update()

    def _slab(self) -> tuple[float, float]:
        middle, half = self.middle.value() / 100, self.thickness.value() / 200
        return max(0, middle - half), min(1, middle + half)

    def _move_in_depth(self) -> None:
        # A slab of the whole depth has nowhere to move to.
        if self.thickness.value() == 100:
            self.thickness.show_value(5)
        self._paint()

    def _paint(self) -> None:
        self._b_scan.update()
        if self.volume is None:
            self.view.show_pictures()
            return
        image = self.volume.slab(*self._slab())
        low, high = np.percentile(image, (_CLIPPED_PERCENT, 100 - _CLIPPED_PERCENT))
        self.view.pixel_aspect = self.volume.aspect
        self.view.show_scale_bar(self.volume.um_per_px)
        self.view.has_scale_bar = self.volume.um_per_px is not None
        self.view.show_pictures(Picture(image, (float(low), float(high)), "Original"))

    def _pick(self, _: float, y: float) -> None:
        if self.volume:
            self.picked.emit(self.volume.indices[min(max(round(y), 0), len(self.volume.indices) - 1)])

    def _draw_b_scan(self, painter: QPainter, transform: QTransform) -> None:
        if self.volume and self._index in self.volume.indices:
            row, width = self.volume.indices.index(self._index), self.volume.sums.shape[2]
            line = transform.map(QLineF(-0.5, row, width - 0.5, row))
            annotations.draw_outlined(painter, lambda: painter.drawLine(line), 1)

    def _draw_slab(self, painter: QPainter, transform: QTransform) -> None:
        if self.isVisible() and self._slab() != (0, 1):
            height, width = self._b_scan.pictures[0].image.shape[:2]
            painter.setPen(QPen(QColor(theme.ACCENT), 1, Qt.PenStyle.DashLine))
            for depth in (share * height - 0.5 for share in self._slab()):
                painter.drawLine(transform.map(QLineF(-0.5, depth, width - 0.5, depth)))
