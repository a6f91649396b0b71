"""The column of controls beside a page's image, and fields for numbers that a device reads back."""

import math
import time
from collections.abc import Callable

from PySide6.QtCore import QRect, QSignalBlocker, Qt, Signal
from PySide6.QtGui import QWheelEvent
from PySide6.QtWidgets import (
    QDoubleSpinBox,
    QFormLayout,
    QFrame,
    QHBoxLayout,
    QLabel,
    QScrollArea,
    QSlider,
    QVBoxLayout,
    QWidget,
)

from uncomb.app.ui.widgets.controls import frame, label

_FIELD_HEIGHT = 30
_SLIDER_STEPS = 1000
_DRAG_STEP_S = 0.1
"""The least time between the edits of one drag, so that a device has time to show each."""


class _Form(QFormLayout):
    def setGeometry(self, rect: QRect) -> None:
        """Qt caches a height for two widths but the rows for only one, and so can squeeze the buttons.

        Asking about another width makes it measure wrapped text afresh for the true one.
        """
        self.heightForWidth(rect.width() + 1)
        super().setGeometry(rect)


class Section(QFrame):
    """A heading over rows of controls."""

    def __init__(self, title: str, names_px: int = 66) -> None:
        """Sections with the same `names_px` line their fields up."""
        super().__init__()
        self._names_px = names_px
        self.setProperty("role", "section")
        self.form = _Form(self)
        self.form.setContentsMargins(16, 12, 16, 14)
        self.form.setHorizontalSpacing(10)
        self.form.setVerticalSpacing(8)
        self.form.setFieldGrowthPolicy(QFormLayout.FieldGrowthPolicy.AllNonFixedFieldsGrow)
        if title:
            self.add(label(title, "heading"))

    def add(self, widget: QWidget, name: str = "") -> None:
        """Adds a row. Without a name, the widget takes the whole width."""
        if name:
            caption = label(name, "muted")
            # Not from size hints, which would style each widget again at each change of its parent.
            caption.setMinimumHeight(0 if isinstance(widget, QLabel) else _FIELD_HEIGHT)
            spare = self._names_px - caption.fontMetrics().horizontalAdvance(name)
            caption.setContentsMargins(0, 0, max(0, spare), 0)
            widget.setAccessibleName(name)
            self.form.addRow(caption, widget)
        else:
            self.form.addRow(widget)

    def show_row(self, widget: QWidget, visible: bool) -> None:
        if self.form.isRowVisible(widget) != visible:
            self.form.setRowVisible(widget, visible)


class Panel(QScrollArea):
    """A column of sections that scrolls when the screen is short."""

    def __init__(self, width: int = 320) -> None:
        super().__init__()
        self.setProperty("role", "panel")
        self.setFixedWidth(width)
        self.setWidgetResizable(True)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        content = frame("panel")
        self._column = QVBoxLayout(content)
        self._column.setContentsMargins(0, 0, 0, 0)
        self._column.setSpacing(0)
        self._column.addStretch()
        self.setWidget(content)

    def add(self, widget: QWidget) -> None:
        self._column.insertWidget(self._column.count() - 1, widget)

    def section(self, title: str) -> Section:
        section = Section(title)
        self.add(section)
        return section


class _Box(QDoubleSpinBox):
    def wheelEvent(self, event: QWheelEvent) -> None:
        _turn_if_focused(self, super().wheelEvent, event)


class _Slider(QSlider):
    def wheelEvent(self, event: QWheelEvent) -> None:
        _turn_if_focused(self, super().wheelEvent, event)


def _turn_if_focused(widget: QWidget, turn: Callable[[QWheelEvent], None], event: QWheelEvent) -> None:
    """Passes the wheel only to a focused widget, so that scrolling a panel cannot turn up the light."""
    if widget.hasFocus():
        turn(event)
    else:
        event.ignore()


class NumberField(QWidget):
    """A number with its unit, and a slider if asked for. `edited` fires only for the user's change."""

    edited = Signal(float)

    def __init__(
        self,
        unit: str,
        low: float,
        high: float,
        decimals: int = 0,
        slider: bool = False,
        logarithmic: bool = False,
    ) -> None:
        super().__init__()
        self._logarithmic = logarithmic
        self._range: tuple[float, float] | None = None
        self._announced_s, self._held_back = 0.0, False
        self.box = _Box(decimals=decimals, suffix=f" {unit}".rstrip())
        self.box.setKeyboardTracking(False)
        self.slider = _Slider(Qt.Orientation.Horizontal)
        self.slider.setMaximum(_SLIDER_STEPS)
        self.slider.setSingleStep(_SLIDER_STEPS // 100)
        self.slider.setPageStep(_SLIDER_STEPS // 20)
        layout = QHBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(self.slider, 1)
        layout.addWidget(self.box)
        self.slider.setVisible(slider)
        if slider:
            self.box.setButtonSymbols(QDoubleSpinBox.ButtonSymbols.NoButtons)
            self.box.setAlignment(Qt.AlignmentFlag.AlignRight)
            self.box.setFixedWidth(92)
        self.box.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.slider.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.set_range(low, high)
        self.box.valueChanged.connect(self._typed)
        # Gives the page its one-letter keys back.
        self.box.editingFinished.connect(self.box.clearFocus)
        self.slider.valueChanged.connect(self._slid)
        self.slider.sliderReleased.connect(self._finish_drag)

    def setAccessibleName(self, name: str) -> None:
        """Names the box and the slider, since it is they that take the focus."""
        self.box.setAccessibleName(name)
        self.slider.setAccessibleName(name)

    def value(self) -> float:
        return self.box.value()

    def set_range(self, low: float, high: float) -> None:
        if self._logarithmic:
            low = max(low, 10.0 ** -self.box.decimals())
        # Setting even the same range would wipe what is being typed.
        if (low, high) != self._range:
            self._range = low, high
            with QSignalBlocker(self.box):
                self.box.setRange(low, high)

    def show_value(self, value: float) -> None:
        """Shows a read-back, unless the user is typing or dragging."""
        if self.slider.isSliderDown() or (self.box.hasFocus() and self.box.lineEdit().isModified()):
            return
        if round(value, self.box.decimals()) != self.value():
            with QSignalBlocker(self.box):
                self.box.setValue(value)
        self._place_slider()

    def _along(self, value: float) -> float:
        return math.log(value) if self._logarithmic else value

    def _place_slider(self) -> None:
        low, high = self._along(self.box.minimum()), self._along(self.box.maximum())
        with QSignalBlocker(self.slider):
            self.slider.setValue(round(_SLIDER_STEPS * (self._along(self.value()) - low) / (high - low or 1)))

    def _typed(self) -> None:
        self._place_slider()
        self._announce()

    def _slid(self, step: int) -> None:
        low, high = self._along(self.box.minimum()), self._along(self.box.maximum())
        place = low + (high - low) * step / _SLIDER_STEPS
        with QSignalBlocker(self.box):
            self.box.setValue(math.exp(place) if self._logarithmic else place)
        self._held_back = (
            self.slider.isSliderDown() and time.perf_counter() - self._announced_s < _DRAG_STEP_S
        )
        if not self._held_back:
            self._announce()

    def _finish_drag(self) -> None:
        if self._held_back:
            self._held_back = False
            self._announce()

    def _announce(self) -> None:
        self._announced_s = time.perf_counter()
        self.edited.emit(self.value())
