"""The chart of a line profile."""

from collections.abc import Sequence
from itertools import cycle

import numpy as np
from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPaintEvent, QPen, QPolygonF
from PySide6.QtWidgets import QWidget

from uncomb.app.ui import theme
from uncomb.app.ui.widgets.instruments.readings import ProfileCurve, figure

_AXIS_WIDTH, _AXIS_HEIGHT = 44, 16
_PENS = ((theme.ACCENT, Qt.PenStyle.SolidLine, "—"), (theme.TEXT, Qt.PenStyle.DotLine, "···"))
"""The last curve's colour, style and key, then the one's before. The styles tell them apart too."""


class ProfilePlot(QWidget):
    """Profiles on one pair of axes, each with a bar at its half maximum."""

    def __init__(self) -> None:
        super().__init__()
        self.setAccessibleName("Line profile")
        self._curves: Sequence[ProfileCurve] = ()
        self._unit = ""

    def show_curves(self, curves: Sequence[ProfileCurve], unit: str) -> None:
        """Shows the curves of one line, whose distances are in `unit`."""
        self._curves, self._unit = [each for each in curves if np.isfinite(each.values).any()], unit
        self.update()

    def paintEvent(self, _: QPaintEvent) -> None:
        if not (curves := self._curves) or not (length := float(curves[0].distances[-1])):
            return
        low, high = (float(pick([each.values for each in curves])) for pick in (np.nanmin, np.nanmax))
        plot = QRectF(self.rect()).adjusted(_AXIS_WIDTH, 2, -1, -_AXIS_HEIGHT)

        def place(distance: float, value: float) -> QPointF:
            share = (value - low) / (high - low or 1)
            return plot.bottomLeft() + QPointF(plot.width() * distance / length, -plot.height() * share)

        align = Qt.AlignmentFlag
        with QPainter(self) as painter:
            painter.fillRect(plot, QColor(theme.WINDOW))
            painter.setFont(theme.font(11))
            painter.setPen(QColor(theme.MUTED))
            side = QRectF(0, 0, _AXIS_WIDTH - 4, plot.bottom())
            below = QRectF(plot.left(), plot.bottom() + 2, plot.width(), _AXIS_HEIGHT)
            painter.drawText(side, align.AlignRight | align.AlignTop, figure(high))
            painter.drawText(side, align.AlignRight | align.AlignBottom, figure(low))
            painter.drawText(below, align.AlignRight, f"{figure(length)} {self._unit}")
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            for curve, (colour, style, key) in zip(reversed(curves), cycle(_PENS)):
                painter.setPen(QPen(QColor(colour), 1, style))
                known = np.column_stack([curve.distances, curve.values])[np.isfinite(curve.values)]
                painter.drawPolyline(QPolygonF([place(*sample) for sample in known.tolist()]))
                below.setLeft(painter.drawText(below, align.AlignLeft, f"{key} {curve.name}").right() + 10)
                if half := curve.half:
                    painter.setPen(QPen(QColor(colour), 2))
                    painter.drawLine(place(half.first, half.level), place(half.last, half.level))
