"""A histogram with the black and white levels on it, which can be dragged."""

import numpy as np
from PySide6.QtCore import QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QColor, QMouseEvent, QPainter, QPaintEvent, QPen, QPolygonF
from PySide6.QtWidgets import QWidget

from uncomb.app.ui import theme
from uncomb.models.arrays import Doubles

_NARROWEST = 0.01


class Histogram(QWidget):
    """Shows the field's histogram and the contrast's two levels, as shares of the white level."""

    dragged = Signal(float, float)

    def __init__(self) -> None:
        super().__init__()
        self.levels = (0.0, 1.0)
        self._heights: list[float] = []
        self._white_level = 0
        self._dragging_white = False
        self.setFixedHeight(76)
        self.setCursor(Qt.CursorShape.SizeHorCursor)
        self.setToolTip("Drag the black and white levels. Double-click for the whole range.")

    def show_counts(self, counts: Doubles, levels: tuple[float, float], white_level: int) -> None:
        # The square root keeps a small clipped tail in sight beside a tall background.
        self._heights = np.sqrt(counts / counts.max(initial=1e-12)).tolist()
        self.levels, self._white_level = levels, white_level
        self.update()

    def paintEvent(self, _: QPaintEvent) -> None:
        plot = self._plot()
        with QPainter(self) as painter:
            painter.fillRect(plot, QColor(theme.WINDOW))
            if not self._heights:
                return
            black, white = (plot.left() + level * plot.width() for level in self.levels)
            painter.fillRect(QRectF(black, plot.top(), white - black, plot.height()), QColor(theme.SELECTED))
            step, colour = plot.width() / len(self._heights), QColor(theme.MUTED)
            painter.setPen(Qt.PenStyle.NoPen)
            painter.setBrush(colour)
            tall = plot.height() - 4
            painter.drawRects(
                [
                    QRectF(plot.left() + i * step, plot.bottom(), step, -tall * h)
                    for i, h in enumerate(self._heights)
                    if h
                ]
            )
            painter.setFont(theme.font(11))
            painter.setPen(colour)
            scale = QRectF(plot.left(), plot.bottom() + 2, plot.width(), 16)
            painter.drawText(scale, Qt.AlignmentFlag.AlignLeft, "0")
            painter.drawText(scale, Qt.AlignmentFlag.AlignRight, f"{self._white_level:,} counts")
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(QPen(QColor(theme.ACCENT), 1.5))
            painter.setBrush(QColor(theme.ACCENT))
            for x in (black, white):
                painter.drawLine(QPointF(x, plot.top()), QPointF(x, plot.bottom()))
                painter.drawPolygon(QPolygonF([QPointF(x - 4, 1), QPointF(x + 4, 1), QPointF(x, 7)]))

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self._dragging_white = self._level_at(event) > sum(self.levels) / 2

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        (black, white), level = self.levels, self._level_at(event)
        if self._dragging_white:
            self._drag_to(black, max(level, black + _NARROWEST))
        else:
            self._drag_to(min(level, white - _NARROWEST), white)

    def mouseDoubleClickEvent(self, _: QMouseEvent) -> None:
        self._drag_to(0.0, 1.0)

    def _drag_to(self, black: float, white: float) -> None:
        self.levels = black, white
        self.update()
        self.dragged.emit(black, white)

    def _plot(self) -> QRectF:
        return QRectF(self.rect()).adjusted(5, 1, -5, -17)

    def _level_at(self, event: QMouseEvent) -> float:
        plot = self._plot()
        return min(max((event.position().x() - plot.left()) / plot.width(), 0.0), 1.0)
