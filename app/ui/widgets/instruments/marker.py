"""The line or rectangle that two clicks mark on a picture. Rulers and instruments share it."""

from collections.abc import Sequence
from typing import Literal

from PySide6.QtCore import QObject, QPointF, QRectF, Signal
from PySide6.QtGui import QPainter, QTransform

from uncomb.app.ui.widgets.annotations import Badge, draw_badge, draw_outlined
from uncomb.app.ui.widgets.image_view import ImageView
from uncomb.models.measurement import Point, window_between

MarkShape = Literal["line", "region"]

_END_RADIUS = 4
_LABEL_ROOM = 110


class Marker(QObject):
    """Takes a view's clicks in pairs, and draws them with each line's length."""

    changed = Signal()

    def __init__(self, view: ImageView) -> None:
        super().__init__(view)
        self.shape: MarkShape | None = None
        """What two clicks mark. With None, clicks are left alone."""
        self.keeps_earlier = False
        """Whether earlier lines stay when another is begun."""
        self.points: tuple[Point, ...] = ()
        self._view = view
        view.clicked.connect(self._add)
        view.overlays.append(self._draw)

    @property
    def ends(self) -> tuple[Point, Point] | None:
        """The newest mark's two points, once both have been clicked."""
        return (self.points[-2], self.points[-1]) if self.points and len(self.points) % 2 == 0 else None

    def lengths(self) -> list[str]:
        """Returns the length of each finished line, with its unit."""
        spacing, pairs = self._view.spacing, self._pairs() if self.shape == "line" else []
        return [f"{spacing.distance(*pair):,.1f} {spacing.unit}" for pair in pairs]

    def use(self, shape: MarkShape | None) -> None:
        """Chooses what two clicks mark. A mark of another shape goes."""
        if shape != self.shape:
            self.shape = shape
            self.clear()

    def clear(self) -> None:
        """Takes every mark away."""
        self._set(())

    def _set(self, points: tuple[Point, ...]) -> None:
        self.points = points
        self._view.update()
        self.changed.emit()

    def _pairs(self) -> list[tuple[Point, Point]]:
        return list(zip(self.points[::2], self.points[1::2], strict=False))

    def _add(self, x: float, y: float) -> None:
        if self.shape:
            keeps = self.ends is None or (self.keeps_earlier and self.shape == "line")
            self._set((*(self.points if keeps else ()), (x, y)))

    def _draw(self, painter: QPainter, transform: QTransform) -> None:
        if self.shape == "region" and self.ends:
            rows, columns = window_between(*self.ends)
            box = QRectF(QPointF(columns.start, rows.start), QPointF(columns.stop, rows.stop))
            draw_outlined(
                painter, lambda: painter.drawRect(transform.mapRect(box.translated(-0.5, -0.5))), 1.5
            )
        else:
            draw_distances(painter, transform, self.points, self.lengths(), self._view.width())


def draw_distances(
    painter: QPainter, transform: QTransform, points: Sequence[Point], lengths: Sequence[str], width: int
) -> None:
    """Draws a line between each two of the image's `points`, with its length, in a view of this `width`."""
    if not points:
        return
    places = [transform.map(QPointF(*point)) for point in points]

    def draw() -> None:
        for start, end in zip(places[::2], places[1::2], strict=False):
            painter.drawLine(start, end)
        for place in places:
            painter.drawEllipse(place, _END_RADIUS, _END_RADIUS)

    draw_outlined(painter, draw, 1.5)
    for index, length in enumerate(lengths):
        corner = max(places[2 * index : 2 * index + 2], key=QPointF.y) + QPointF(-40, 12)
        corner.setX(min(max(corner.x(), 0), width - _LABEL_ROOM))
        draw_badge(painter, Badge(length), corner, 2 * _LABEL_ROOM)
