"""Labels, drop-down lists and layouts. Every label here is plain text, so a user's words are never markup."""

import html
import re
from collections.abc import Mapping
from typing import Literal

from PySide6.QtCore import QSize, Qt, Signal
from PySide6.QtGui import QColor, QPainter, QPaintEvent, QWheelEvent
from PySide6.QtWidgets import (
    QBoxLayout,
    QComboBox,
    QFrame,
    QHBoxLayout,
    QLabel,
    QSizePolicy,
    QStyle,
    QStyledItemDelegate,
    QStyleOptionComboBox,
    QStylePainter,
    QWidget,
)

from uncomb.app.ui import theme
from uncomb.app.ui.theme import Tone

LabelRole = Literal["", "title", "heading", "muted", "hint"]
FrameRole = Literal["toolbar", "panel", "section", "strip"]

_LONG_RUN = re.compile(r"[^\s/-]{20}(?=\w)")


def breakable(text: str) -> str:
    """Adds invisible break points to long words, since Qt would cut off a long file name."""
    return _LONG_RUN.sub("\\g<0>\N{ZERO WIDTH SPACE}", text)


class Label(QLabel):
    def setText(self, text: str) -> None:
        super().setText(breakable(text) if self.wordWrap() else text)

    def text(self) -> str:
        return super().text().replace("\N{ZERO WIDTH SPACE}", "")

    def tell(self, text: str, tone: Tone | None = None) -> None:
        """Sets the text. A tone colours the text and puts its mark in front."""
        self.setText(f"{tone.mark} {text}" if tone and text else text)
        theme.set_tone(self, tone)


def label(text: str = "", role: LabelRole = "", wrap: bool = False) -> Label:
    result = Label()
    result.setTextFormat(Qt.TextFormat.PlainText)
    result.setWordWrap(wrap)
    result.setText(text.upper() if role == "heading" else text)
    result.setProperty("role", role)
    if wrap:
        # Otherwise one long file name would widen the whole column.
        result.setMinimumWidth(1)
    return result


def frame(role: FrameRole) -> QFrame:
    result = QFrame()
    result.setProperty("role", role)
    return result


def plain_tip(text: str) -> str:
    """Escapes text for a tool tip, which Qt reads as markup whenever it looks like some."""
    return f"<p>{html.escape(text)}</p>" if text else ""


class StateLabel(QLabel):
    """One line with a tone's mark before it. If space is short it is cut, and the tool tip has it all."""

    def __init__(self) -> None:
        super().__init__()
        self.setTextFormat(Qt.TextFormat.PlainText)
        self.tone: Tone | None = Tone.NEUTRAL

    def show_state(self, text: str, tone: Tone | None = Tone.NEUTRAL, detail: str = "") -> None:
        self.setToolTip(plain_tip(detail or text))
        if (text, tone) != (self.text(), self.tone):
            self.tone = tone
            self.setText(text)
            self.update()

    def sizeHint(self) -> QSize:
        return super().sizeHint() + QSize(20, 0)

    def minimumSizeHint(self) -> QSize:
        return QSize(60, super().minimumSizeHint().height())

    def paintEvent(self, _: QPaintEvent) -> None:
        if not self.text():
            return
        with QPainter(self) as painter:
            if self.tone:
                painter.setPen(QColor(self.tone.colour))
                painter.drawText(self.rect(), Qt.AlignmentFlag.AlignVCenter, self.tone.mark)
            if self.tone not in (Tone.WARNING, Tone.FAULT):
                painter.setPen(QColor(theme.TEXT))
            text = self.fontMetrics().elidedText(self.text(), Qt.TextElideMode.ElideRight, self.width() - 18)
            painter.drawText(self.rect().adjusted(18, 0, 0, 0), Qt.AlignmentFlag.AlignVCenter, text)


class Choice(QComboBox):
    """A drop-down list, given as value -> text. `chosen` fires only for the user's choice."""

    chosen = Signal(str)

    def __init__(self, choices: Mapping[str, str] | None = None) -> None:
        super().__init__()
        # The default delegate ignores the style sheet.
        self.setItemDelegate(QStyledItemDelegate(self))
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.setMinimumContentsLength(8)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)
        self.setMaxVisibleItems(16)
        self.set_choices(choices or {})
        self.activated.connect(self._announce)

    def set_choices(self, choices: Mapping[str, str]) -> None:
        value = self.value()
        self.clear()
        for each, text in choices.items():
            self.addItem(text, each)
        self.show_value(value)

    def value(self) -> str:
        return str(self.currentData() or "")

    def show_value(self, value: str) -> None:
        if (index := self.findData(value)) >= 0 and not self.view().isVisible():
            self.setCurrentIndex(index)

    def showPopup(self) -> None:
        """Opens the list wide enough for its longest text, such as a patient's name."""
        view = self.view()
        view.setMinimumWidth(view.sizeHintForColumn(0) + view.verticalScrollBar().sizeHint().width())
        super().showPopup()

    def paintEvent(self, _: QPaintEvent) -> None:
        """Elides a long text, which Qt would cut off with no sign that there is more."""
        painter, option = QStylePainter(self), QStyleOptionComboBox()
        self.initStyleOption(option)
        box = QStyle.ComplexControl.CC_ComboBox
        room = self.style().subControlRect(box, option, QStyle.SubControl.SC_ComboBoxEditField, self).width()
        option.currentText = self.fontMetrics().elidedText(
            self.currentText() or self.placeholderText(), Qt.TextElideMode.ElideRight, room
        )
        painter.setPen(self.palette().text().color())
        painter.drawComplexControl(box, option)
        painter.drawControl(QStyle.ControlElement.CE_ComboBoxLabel, option)

    def wheelEvent(self, event: QWheelEvent) -> None:
        """Ignores the wheel, so that scrolling a panel does not change what lies under the pointer."""
        event.ignore()

    def _announce(self) -> None:
        self.chosen.emit(self.value())


def row(*widgets: QWidget | None, spacing: int = 8) -> QWidget:
    """Widgets side by side. None is a gap that stretches."""
    result = QWidget()
    pack(QHBoxLayout(result), *widgets, spacing=spacing)
    return result


def bar(role: FrameRole, *widgets: QWidget | None, spacing: int = 8) -> QFrame:
    """Returns a row above or below a picture."""
    result = frame(role)
    pack(QHBoxLayout(result), *widgets, spacing=spacing).setContentsMargins(10, 6, 10, 6)
    return result


def pack(layout: QBoxLayout, *parts: QWidget | QBoxLayout | None, spacing: int = 0) -> QBoxLayout:
    """Fills a layout, with no margins."""
    layout.setContentsMargins(0, 0, 0, 0)
    layout.setSpacing(spacing)
    for part in parts:
        if part is None:
            layout.addStretch()
        elif isinstance(part, QWidget):
            layout.addWidget(part)
        else:
            layout.addLayout(part, 1)
    return layout
