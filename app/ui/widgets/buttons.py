"""Buttons that show their key."""

from collections.abc import Callable, Mapping
from functools import cache
from typing import Literal

from PySide6.QtCore import QPointF, QRectF, QSize, Qt, Signal
from PySide6.QtGui import QColor, QFont, QFontMetrics, QKeySequence, QPainter, QPaintEvent, QPen, QShortcut
from PySide6.QtWidgets import (
    QButtonGroup,
    QFrame,
    QHBoxLayout,
    QPushButton,
    QStyle,
    QStyleOptionButton,
    QStylePainter,
)

from uncomb.app.ui import theme

ButtonRole = Literal["", "primary", "quiet", "danger"]

_KEY_NAMES = {"Left": "←", "Right": "→"}
_EDGE = 7


class Button(QPushButton):
    """The key works while the button is visible."""

    _indicator_width = 0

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
        return super().sizeHint() + QSize(self._indicator_width + self._cap().width(), 0)

    def minimumSizeHint(self) -> QSize:
        return self.sizeHint()

    def paintEvent(self, event: QPaintEvent) -> None:
        cap = self._cap()
        if cap.isEmpty():
            super().paintEvent(event)
            return
        option = QStyleOptionButton()
        self.initStyleOption(option)
        painter = QStylePainter(self)
        with painter:
            painter.drawControl(QStyle.ControlElement.CE_PushButtonBevel, option)
            # Centred where there is room, so that stacked buttons line up whatever their keys.
            spare = max(0, self.width() - self.sizeHint().width())
            left = min(cap.width(), self._indicator_width + spare)
            option.rect = self.rect().adjusted(left, 0, -cap.width(), 0)
            painter.drawControl(QStyle.ControlElement.CE_PushButtonLabel, option)
            box = QRectF(
                self.width() - _EDGE - cap.width(), (self.height() - cap.height()) // 2, *cap.toTuple()
            )
            self._draw_cap(painter, box)

    def _draw_cap(self, painter: QPainter, box: QRectF) -> None:
        lit = theme.ON_ACCENT if self.property("role") == "primary" else theme.MUTED
        colour = QColor(lit if self.isEnabled() else theme.DISABLED)
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setPen(colour)
        painter.setFont(_key_font(self.font().pixelSize()))
        painter.drawText(box, Qt.AlignmentFlag.AlignCenter, self._key_text())
        colour.setAlpha(70)
        painter.setPen(colour)
        painter.drawRoundedRect(box.adjusted(0.5, 0.5, -0.5, -0.5), 3, 3)

    def _key_text(self) -> str:
        text = self.key.key().toString(QKeySequence.SequenceFormat.NativeText)
        return _KEY_NAMES.get(text, text)

    def _cap(self) -> QSize:
        return _cap_size(self._key_text(), self.font().pixelSize())


def _key_font(button_pixels: int) -> QFont:
    return theme.font(max(11, button_pixels - 4))


@cache
def _cap_size(key: str, button_pixels: int) -> QSize:
    """Returns the size of a key cap. It is cached, since every layout and paint asks for it."""
    if not key:
        return QSize(0, 0)
    metrics = QFontMetrics(_key_font(button_pixels))
    side = metrics.height() + 3
    return QSize(max(side, metrics.horizontalAdvance(key) + 8), side)


class Toggle(Button):
    """A button that stays on, with an indicator that tells so without colour."""

    _indicator_width = 14

    def __init__(self, text: str, key: str, on_click: Callable[[], object] | None = None) -> None:
        super().__init__(text, on_click, key=key, checkable=True)

    def paintEvent(self, event: QPaintEvent) -> None:
        super().paintEvent(event)
        colour = QColor(theme.ACCENT if self.isChecked() and self.isEnabled() else theme.DISABLED)
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(QPen(colour, 1.2))
            if self.isChecked():
                painter.setBrush(colour)
            painter.drawEllipse(QPointF(15, self.height() / 2), 4, 4)


def advise(next_step: QPushButton | None, *among: QPushButton) -> None:
    """Highlights the one button that is the obvious thing to press."""
    for button in among:
        theme.set_variant(button, "role", "primary" if button is next_step else "")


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
