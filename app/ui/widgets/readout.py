"""A number to be read at a glance, or from across the room."""

from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QColor, QFontMetrics, QPainter, QPaintEvent
from PySide6.QtWidgets import QSizePolicy, QWidget

from uncomb.app.ui import theme
from uncomb.app.ui.theme import Tone

_CAPTION_HEIGHT = 17


class Readout(QWidget):
    """A caption over a value and its unit. Its size never follows the value, so the layout stands still."""

    def __init__(self, caption: str, unit: str = "", pixels: int = 22, digits: int = 4) -> None:
        super().__init__()
        self.setAccessibleName(caption)
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Fixed)
        self.caption, self.unit, self.text = caption, unit, "—"
        self.tone: Tone | None = None
        self._digits = digits
        self.set_pixels(pixels)

    def set_pixels(self, pixels: int) -> None:
        self._large, self._small = theme.font(pixels), theme.font(max(12, pixels // 3))
        self.updateGeometry()

    def show_value(self, text: str | None, tone: Tone | None = None) -> None:
        """Shows a value, or a dash for None. A tone colours it and puts its mark before the caption."""
        if (text or "—", tone) != (self.text, self.tone):
            self.text, self.tone = text or "—", tone
            self.update()

    def sizeHint(self) -> QSize:
        large = QFontMetrics(self._large)
        width = large.horizontalAdvance("0" * self._digits) + self._unit_width()
        caption = QFontMetrics(theme.font(12)).horizontalAdvance(self.caption)
        return QSize(max(width, caption), _CAPTION_HEIGHT + large.height())

    def paintEvent(self, _: QPaintEvent) -> None:
        large = theme.font(self._large.pixelSize())
        # A true minus is as wide as a plus, so the digits stand still as a value crosses zero.
        text = self.text.replace("-", "\N{MINUS SIGN}")
        room, needed = self.width() - self._unit_width(), QFontMetrics(large).horizontalAdvance(text)
        if needed > room:
            large.setPixelSize(max(8, large.pixelSize() * room // needed))
        baseline = _CAPTION_HEIGHT + QFontMetrics(self._large).ascent()
        with QPainter(self) as painter:
            painter.setFont(large)
            plain = theme.DISABLED if text == "—" else theme.TEXT
            painter.setPen(QColor(self.tone.colour if self.tone else plain))
            painter.drawText(0, baseline, text)
            painter.setPen(QColor(theme.MUTED))
            painter.setFont(self._small)
            painter.drawText(QFontMetrics(large).horizontalAdvance(text), baseline, f" {self.unit}")
            painter.setFont(theme.font(12))
            caption = f"{self.tone.mark} {self.caption}" if self.tone else self.caption
            painter.drawText(self.rect(), Qt.AlignmentFlag.AlignTop, caption)

    def _unit_width(self) -> int:
        return QFontMetrics(self._small).horizontalAdvance(f" {self.unit}")
