"""Labels, buttons and choices. Every label here is plain text, so a user's words are never markup."""

import html
from collections.abc import Callable, Mapping
from typing import Literal

from PySide6.QtCore import QSize, Qt, Signal
from PySide6.QtGui import QColor, QFontMetrics, QKeySequence, QPainter, QPaintEvent, QShortcut, QWheelEvent
from PySide6.QtWidgets import (
    QButtonGroup,
    QComboBox,
    QFrame,
    QHBoxLayout,
    QLabel,
    QPushButton,
    QSizePolicy,
    QStyle,
    QStyledItemDelegate,
    QStyleOptionButton,
    QStyleOptionComboBox,
    QStylePainter,
    QWidget,
)

from uncomb.app.ui import theme
from uncomb.app.ui.theme import Tone

LabelRole = Literal["", "title", "heading", "muted", "hint"]
ButtonRole = Literal["", "primary", "quiet", "danger"]
FrameRole = Literal["card", "toolbar", "panel", "section", "notice", "segments", "rail", "strip"]


def label(text: str = "", role: LabelRole = "", wrap: bool = False) -> QLabel:
    result = QLabel()
    result.setTextFormat(Qt.TextFormat.PlainText)
    result.setText(text.upper() if role == "heading" else text)
    result.setProperty("role", role)
    result.setWordWrap(wrap)
    if wrap:
        # Otherwise one long file name would widen the whole column.
        result.setMinimumWidth(1)
    return result


def frame(role: FrameRole) -> QFrame:
    result = QFrame()
    result.setProperty("role", role)
    return result


def plain_tip(text: str) -> str:
    """Qt reads a tool tip as markup whenever it looks like some."""
    return f"<p>{html.escape(text)}</p>" if text else ""


class StateLabel(QLabel):
    """One line with a tone's mark before it. If space is short it is cut, and the tool tip has it all."""

    def __init__(self) -> None:
        super().__init__()
        self.setTextFormat(Qt.TextFormat.PlainText)
        self.tone = Tone.NEUTRAL

    def show_state(self, text: str, tone: Tone = Tone.NEUTRAL, detail: str = "") -> None:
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
            painter.setPen(QColor(self.tone.colour))
            painter.drawText(self.rect(), Qt.AlignmentFlag.AlignVCenter, self.tone.mark)
            if self.tone in (Tone.NEUTRAL, Tone.GOOD):
                painter.setPen(QColor(theme.TEXT))
            text = self.fontMetrics().elidedText(self.text(), Qt.TextElideMode.ElideRight, self.width() - 18)
            painter.drawText(self.rect().adjusted(18, 0, 0, 0), Qt.AlignmentFlag.AlignVCenter, text)


class Button(QPushButton):
    """A button that shows its key. The key works while the button is visible."""

    def __init__(
        self,
        text: str,
        on_click: Callable[[], object] | None = None,
        role: ButtonRole = "",
        key: str = "",
        checkable: bool = False,
    ) -> None:
        super().__init__(text)
        self.setProperty("role", role)
        self.setCheckable(checkable)
        self.setAutoDefault(False)
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.key = QShortcut(QKeySequence(key), self, autoRepeat=False)
        self.key.activated.connect(self.click)
        if on_click:
            self.clicked.connect(lambda: on_click())

    def sizeHint(self) -> QSize:
        return super().sizeHint() + QSize(self._key_width(), 0)

    def minimumSizeHint(self) -> QSize:
        return self.sizeHint()

    def paintEvent(self, event: QPaintEvent) -> None:
        if self.key.key().isEmpty():
            super().paintEvent(event)
            return
        option = QStyleOptionButton()
        self.initStyleOption(option)
        painter = QStylePainter(self)
        with painter:
            painter.drawControl(QStyle.ControlElement.CE_PushButtonBevel, option)
            option.rect = self.rect().adjusted(0, 0, -self._key_width(), 0)
            painter.drawControl(QStyle.ControlElement.CE_PushButtonLabel, option)
            lit = theme.SELECTED if self.property("role") == "primary" else theme.MUTED
            painter.setPen(QColor(lit if self.isEnabled() else theme.DISABLED))
            painter.setFont(theme.font(11))
            place = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter
            painter.drawText(self.rect().adjusted(0, 1, -11, 0), place, self._key_text())

    def _key_text(self) -> str:
        return self.key.key().toString(QKeySequence.SequenceFormat.NativeText)

    def _key_width(self) -> int:
        return (
            0
            if self.key.key().isEmpty()
            else QFontMetrics(theme.font(11)).horizontalAdvance(self._key_text()) + 8
        )


class Segments(QFrame):
    """A row of exclusive choices, given as value -> text. `chosen` fires only for the user's choice."""

    chosen = Signal(str)

    def __init__(self, choices: Mapping[str, str], keys: Mapping[str, str] | None = None) -> None:
        super().__init__()
        self.setProperty("role", "segments")
        row = QHBoxLayout(self)
        row.setContentsMargins(0, 0, 0, 0)
        row.setSpacing(0)
        self._group = QButtonGroup(self)
        self.buttons: dict[str, Button] = {}
        for value, text in choices.items():
            self.buttons[value] = Button(text, key=(keys or {}).get(value, ""), checkable=True)
            self._group.addButton(self.buttons[value])
            row.addWidget(self.buttons[value])
        self._group.buttonClicked.connect(self._announce)
        self.show_value(next(iter(choices)))

    def value(self) -> str:
        return next(value for value, button in self.buttons.items() if button.isChecked())

    def show_value(self, value: str) -> None:
        if value in self.buttons:
            self.buttons[value].setChecked(True)

    def _announce(self) -> None:
        self.chosen.emit(self.value())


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
        """Wide enough for its longest text, such as a patient's name."""
        view = self.view()
        view.setMinimumWidth(view.sizeHintForColumn(0) + view.verticalScrollBar().sizeHint().width())
        super().showPopup()

    def paintEvent(self, _: QPaintEvent) -> None:
        """Qt would cut a long text off with no sign that there is more."""
        painter, option = QStylePainter(self), QStyleOptionComboBox()
        self.initStyleOption(option)
        box = QStyle.ComplexControl.CC_ComboBox
        room = self.style().subControlRect(box, option, QStyle.SubControl.SC_ComboBoxEditField, self).width()
        option.currentText = self.fontMetrics().elidedText(
            self.currentText(), Qt.TextElideMode.ElideRight, room
        )
        painter.setPen(self.palette().text().color())
        painter.drawComplexControl(box, option)
        painter.drawControl(QStyle.ControlElement.CE_ComboBoxLabel, option)

    def wheelEvent(self, event: QWheelEvent) -> None:
        """Scrolling a panel must not change what lies under the pointer."""
        event.ignore()

    def _announce(self) -> None:
        self.chosen.emit(self.value())


def row(*widgets: QWidget | None, spacing: int = 8) -> QWidget:
    """Widgets side by side. None is a gap that stretches."""
    result = QWidget()
    layout = QHBoxLayout(result)
    layout.setContentsMargins(0, 0, 0, 0)
    layout.setSpacing(spacing)
    for widget in widgets:
        if widget is None:
            layout.addStretch()
        else:
            layout.addWidget(widget)
    return result
