"""Playing and scrubbing through a clip."""

import time
from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtGui import QMouseEvent
from PySide6.QtWidgets import QFrame, QHBoxLayout, QSlider, QStyle, QStyleOptionSlider

from uncomb.app.storage.clip.reader import Clip
from uncomb.app.ui.widgets.buttons import Button
from uncomb.app.ui.widgets.controls import label


class _Scrubber(QSlider):
    def mousePressEvent(self, event: QMouseEvent) -> None:
        """The handle comes to the pointer, where Qt would page towards it."""
        option, style = QStyleOptionSlider(), self.style()
        self.initStyleOption(option)
        handle = style.subControlRect(
            QStyle.ComplexControl.CC_Slider, option, QStyle.SubControl.SC_SliderHandle, self
        )
        if not handle.left() <= event.position().x() <= handle.right():
            along, span = int(event.position().x()) - handle.width() // 2, self.width() - handle.width()
            self.setSliderPosition(QStyle.sliderValueFromPosition(0, self.maximum(), along, span))
        super().mousePressEvent(event)


class Transport(QFrame):
    def __init__(self) -> None:
        super().__init__()
        self.setProperty("role", "strip")
        self._clip: Clip | None = None
        self._origin_s = 0.0
        """When the clip's first frame would have been played."""
        self.play = Button("Play", key="Space", checkable=True)
        self.slider = _Scrubber(Qt.Orientation.Horizontal)
        self.slider.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.slider.setAccessibleName("Frame")
        self._clock = label(role="muted")
        back = Button("Previous", partial(self._step, -1), "quiet", "Left")
        forward = Button("Next", partial(self._step, 1), "quiet", "Right")
        layout = QHBoxLayout(self)
        layout.setContentsMargins(10, 6, 12, 6)
        for widget in (self.play, back, forward, self.slider, self._clock):
            layout.addWidget(widget, widget is self.slider)
        for button in (back, forward):
            button.key.setAutoRepeat(True)
        self.play.toggled.connect(self._start)
        self.slider.actionTriggered.connect(self.pause)
        self.slider.sliderPressed.connect(self.pause)
        self.slider.valueChanged.connect(self._show_time)

    def load(self, clip: Clip | None) -> None:
        self.pause()
        self._clip = clip
        self.setVisible(clip is not None and len(clip) > 1)
        self.slider.setRange(0, len(clip) - 1 if clip else 0)
        self.slider.setValue(0)
        self._show_time()

    def pause(self) -> None:
        self.play.setChecked(False)

    def advance(self) -> None:
        """Follows the clock, so that a slow method skips frames and the speed stays true."""
        if self._clip and self.play.isChecked():
            self.slider.setValue(self._clip.index_at(time.perf_counter() - self._origin_s))
            if self.slider.value() == self.slider.maximum():
                self.pause()

    def _start(self, playing: bool) -> None:
        self.play.setText("Pause" if playing else "Play")
        if playing and self._clip:
            if self.slider.value() == self.slider.maximum():
                self.slider.setValue(0)
            self._origin_s = time.perf_counter() - self._clip.entries[self.slider.value()].time_s

    def _step(self, frames: int) -> None:
        self.pause()
        self.slider.setValue(self.slider.value() + frames)

    def _show_time(self) -> None:
        if clip := self._clip:
            index = self.slider.value()
            self._clock.setText(f"{clip.entries[index].time_s:.2f} s · {index + 1:,} of {len(clip):,}")
            widest = f"{clip.entries[-1].time_s:.2f} s · {len(clip):,} of {len(clip):,}"
            self._clock.setMinimumWidth(self._clock.fontMetrics().horizontalAdvance(widest) + 4)
