"""The timeline: a slider that shows the steady and sharp stretches, the warnings and the user's marks."""

import numpy as np
from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QBrush, QColor, QMouseEvent, QPainter, QPaintEvent
from PySide6.QtWidgets import QAbstractSlider, QSizePolicy

from uncomb.app.storage.capture_notes import CaptureNotes
from uncomb.app.ui import theme
from uncomb.app.ui.theme import Tone
from uncomb.app.workflows.review.timeline import FrameVerdicts
from uncomb.models.arrays import Mask

LEGEND = "▮ steady and sharp   ▲ warning   ★ key image   ↔ measured"
_HEIGHT, _MARKS_HEIGHT = 44, 16
_WARNING_SPACING = 14
"""The least distance between two warning signs, in pixels."""


class TimelineSlider(QAbstractSlider):
    """Each frame has an equal part of the width. A press anywhere goes to the frame under it."""

    def __init__(self) -> None:
        super().__init__()
        self.verdicts: FrameVerdicts | None = None
        self._notes = CaptureNotes()
        self.setOrientation(Qt.Orientation.Horizontal)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)
        self.setFixedHeight(_HEIGHT)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.setAccessibleName("Frame")
        self.setToolTip(LEGEND)

    def show_verdicts(self, verdicts: FrameVerdicts | None) -> None:
        self.verdicts = verdicts
        self.update()

    def show_notes(self, notes: CaptureNotes) -> None:
        self._notes = notes
        self.update()

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self.setSliderDown(True)
        self.mouseMoveEvent(event)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        self.setValue(int(event.position().x() / self.width() * (self.maximum() + 1)))

    def mouseReleaseEvent(self, _: QMouseEvent) -> None:
        self.setSliderDown(False)

    def paintEvent(self, _: QPaintEvent) -> None:
        frames, notes = self.maximum() + 1, self._notes
        track = QRectF(0, _MARKS_HEIGHT, self.width(), _HEIGHT - _MARKS_HEIGHT - 2)
        step = self.width() / frames
        with QPainter(self) as painter:
            painter.setFont(theme.font(12))
            painter.fillRect(track, QColor(theme.RAISED))
            if self.verdicts:
                for start, stop in _runs(self.verdicts.good):
                    box = QRectF(start * step, track.top(), max(1, (stop - start) * step), track.height())
                    painter.fillRect(box, QColor(Tone.GOOD.colour).darker(170))
                self._paint_warnings(painter, self.verdicts.warned, track)
            kept = notes.trimmed(frames)
            for start, stop in ((0, kept.start), (kept.stop, frames)):
                box = QRectF(start * step, track.top(), (stop - start) * step, track.height())
                painter.fillRect(box, QColor(0, 0, 0, 150))
                painter.fillRect(box, QBrush(QColor(theme.FAINT), Qt.BrushStyle.BDiagPattern))
            marks = {each.frame: "↔" for each in notes.measurements}
            marks |= {} if notes.key_frame is None else {notes.key_frame: "★"}
            painter.setPen(QColor(theme.TEXT))
            for frame, mark in marks.items():
                self._paint_mark(painter, mark, (frame + 0.5) * step, 0)
            place = min(max((self.value() + 0.5) * step, 2), self.width() - 2)
            painter.fillRect(QRectF(place - 2, track.top() - 2, 4, track.height() + 4), QColor(theme.TEXT))

    def _paint_warnings(self, painter: QPainter, warned: Mask, track: QRectF) -> None:
        step, colour, free_from = self.width() / len(warned), QColor(Tone.WARNING.colour), 0.0
        painter.setPen(colour)
        for start, stop in _runs(warned):
            painter.fillRect(
                QRectF(start * step, track.bottom() - 5, max(1, (stop - start) * step), 5), colour
            )
            if (middle := (start + stop) / 2 * step) >= free_from:
                self._paint_mark(painter, "▲", middle, track.top() + 2)
                free_from = middle + _WARNING_SPACING

    def _paint_mark(self, painter: QPainter, mark: str, x: float, top: float) -> None:
        left = min(max(x - _MARKS_HEIGHT / 2, 0), self.width() - _MARKS_HEIGHT)
        painter.drawText(QRectF(left, top, _MARKS_HEIGHT, _MARKS_HEIGHT), Qt.AlignmentFlag.AlignCenter, mark)


def _runs(flags: Mask) -> list[list[int]]:
    """Returns the start and the stop of each run of true values."""
    runs: list[list[int]] = (
        np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2).tolist()
    )
    return runs
