"""Measuring a distance with two clicks."""

import math

from PySide6.QtCore import QObject, QPointF
from PySide6.QtGui import QPainter, QTransform

from uncomb.app.ui.widgets.annotations import Badge, draw_badge, draw_outlined
from uncomb.app.ui.widgets.buttons import Toggle
from uncomb.app.ui.widgets.controls import label
from uncomb.app.ui.widgets.image_view import ImageView


class Ruler(QObject):
    def __init__(self, view: ImageView) -> None:
        super().__init__(view)
        self._view = view
        self._points: list[QPointF] = []
        self.button = Toggle("Measure", "M", self.clear)
        self.reading = label(role="muted", wrap=True)
        view.clicked.connect(self._add)
        view.overlays.append(self._draw)

    def clear(self) -> None:
        """A measurement belongs to one frame, since the tissue moves."""
        self._points = []
        self._tell()

    def _add(self, x: float, y: float) -> None:
        if self.button.isChecked():
            self._points = [*(self._points if len(self._points) == 1 else ()), QPointF(x, y)]
            self._tell()

    def _distance(self) -> str:
        pixels = math.dist(*((point.x(), point.y()) for point in self._points))
        return f"{pixels * scale:,.1f} µm" if (scale := self._view.um_per_px) else f"{pixels:,.1f} px"

    def _tell(self) -> None:
        if len(self._points) == 2:
            unscaled = "" if self._view.um_per_px else ". This clip has no measured scale."
            self.reading.setText(f"Distance: {self._distance()}{unscaled}")
        elif self.button.isChecked():
            self.reading.setText("Click the other end." if self._points else "Click one end on the picture.")
        else:
            self.reading.setText("The distance between two points.")
        self._view.update()

    def _draw(self, painter: QPainter, transform: QTransform) -> None:
        ends = [transform.map(point) for point in self._points]

        def draw() -> None:
            painter.drawPolyline(ends)
            for end in ends:
                painter.drawEllipse(end, 5, 5)

        draw_outlined(painter, draw, 2)
        if len(ends) == 2:
            lower = max(ends, key=QPointF.y)
            draw_badge(painter, Badge(self._distance()), lower + QPointF(-40, 12), 200)
