"""The trend line and the focus meters."""

import math
from itertools import groupby

from PySide6.QtCore import QPointF, QRectF, QSize, Qt
from PySide6.QtGui import QColor, QPainter, QPaintEvent, QPen, QPolygonF
from PySide6.QtWidgets import QSizePolicy, QWidget

from uncomb.app.ui import theme
from uncomb.app.ui.theme import Tone
from uncomb.app.workflows.align.engine import TREND_S
from uncomb.app.workflows.align.focus import MeterReading
from uncomb.models.registration.geometry import PASS_PX

_DECADES = (-1.4, 2.4)
_AXIS_WIDTH = 44
_AT_BEST = 0.98


class Trend(QWidget):
    """The worst error over the last half minute. The scale is logarithmic, so the last pixel still shows."""

    def __init__(self) -> None:
        super().__init__()
        self.setAccessibleName("Trend")
        self.setMinimumHeight(36)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Expanding)
        self.history: tuple[tuple[float, float | None], ...] = ()
        self.best_px: float | None = None

    def show_history(self, history: tuple[tuple[float, float | None], ...], best_px: float | None) -> None:
        self.history, self.best_px = history, best_px
        self.update()

    def paintEvent(self, _: QPaintEvent) -> None:
        plot = QRectF(self.rect()).adjusted(_AXIS_WIDTH, 0, 0, 0)

        def height_of(error_px: float) -> float:
            share = (math.log10(max(error_px, 1e-3)) - _DECADES[0]) / (_DECADES[1] - _DECADES[0])
            return plot.bottom() - plot.height() * min(max(share, 0.02), 0.98)

        with QPainter(self) as painter:
            painter.fillRect(plot, QColor(theme.WINDOW))
            passing = QColor(Tone.GOOD.colour)
            passing.setAlpha(30)
            painter.fillRect(QRectF(QPointF(plot.left(), height_of(PASS_PX)), plot.bottomRight()), passing)
            painter.setFont(theme.font(11))
            painter.setPen(QColor(theme.MUTED))
            for level in (0.1, 1, 10, 100) if plot.height() > 56 else (1, 100):
                box = QRectF(0, height_of(level) - 8, _AXIS_WIDTH - 4, 16)
                painter.drawText(
                    box, Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter, f"{level} px"
                )
            if self.best_px is not None:
                painter.setPen(QPen(QColor(theme.MUTED), 1, Qt.PenStyle.DashLine))
                painter.drawLine(QPointF(plot.left(), y := height_of(self.best_px)), QPointF(plot.right(), y))
            painter.setPen(QPen(QColor(theme.ACCENT), 2))
            # A stretch that could not be measured stays a gap.
            for _measured, run in groupby(self.history, lambda point: point[1] is not None):
                points = [
                    QPointF(plot.right() - plot.width() * age_s / TREND_S, height_of(error_px))
                    for age_s, error_px in run
                    if error_px is not None
                ]
                painter.drawPolyline(QPolygonF(points))


class FocusMeter(QWidget):
    """A bar that is full at the best focus seen so far."""

    def __init__(self, title: str) -> None:
        super().__init__()
        self.setAccessibleName(title)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)
        self.title = title
        self.reading: MeterReading | None = None

    def show_reading(self, reading: MeterReading | None) -> None:
        if reading != self.reading:
            self.reading = reading
            self.update()

    def sizeHint(self) -> QSize:
        return QSize(180, 66)

    def paintEvent(self, _: QPaintEvent) -> None:
        share = self.reading.share_of_best if self.reading else None
        # Before the screw is turned, a badly blurred view would read 100%.
        is_known = share is not None and self.reading is not None and self.reading.has_varied
        bar = QRectF(0, self.height() - 12, self.width(), 12)
        line = QRectF(0, 16, self.width(), 34)
        with QPainter(self) as painter:
            painter.fillRect(bar, QColor(theme.HOVER))
            if share and is_known:
                bar.setWidth(share * bar.width())
                colour = theme.ACCENT if share >= _AT_BEST else Tone.WARNING.colour
                painter.fillRect(bar, QColor(colour))
            painter.setPen(QColor(theme.TEXT if is_known else theme.DISABLED))
            painter.setFont(theme.font(26))
            painter.drawText(line, Qt.AlignmentFlag.AlignVCenter, f"{share:.0%}" if is_known else "—")
            painter.setPen(QColor(theme.MUTED))
            painter.setFont(theme.font(12))
            painter.drawText(self.rect(), Qt.AlignmentFlag.AlignTop, self.title)
            if self.reading:
                meaning = "of best so far" if is_known else "turn to find peak"
                figure = self.reading.figure if share is None else f"{meaning}\n{self.reading.figure}"
                painter.drawText(line, Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter, figure)
