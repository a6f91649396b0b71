"""The instruments' switch, and the tray that opens under the picture."""

from functools import partial
from pathlib import Path

from PySide6.QtCore import QObject, Qt, QTimer
from PySide6.QtWidgets import QBoxLayout, QHBoxLayout, QSizePolicy, QVBoxLayout

from uncomb.app.storage.spreadsheet import write_csv
from uncomb.app.ui.widgets.annotations import MARGIN
from uncomb.app.ui.widgets.buttons import Button, Segments, Toggle
from uncomb.app.ui.widgets.context import Context
from uncomb.app.ui.widgets.controls import frame, label, pack, row
from uncomb.app.ui.widgets.files import ask_new_file
from uncomb.app.ui.widgets.image_view import ImageView
from uncomb.app.ui.widgets.instruments.marker import Marker
from uncomb.app.ui.widgets.instruments.plot import ProfilePlot
from uncomb.app.ui.widgets.instruments.readings import MarkReading, read_line, read_pixel, read_region
from uncomb.app.ui.widgets.picture import Picture, PictureLayer

_HEIGHT = 164
_FIGURES_WIDTH = 220
_NARROW = 480
"""In a view narrower than this, the chart stands under the figures."""
_MORE_HEIGHT = 56
_REFRESH_MS = 150  # Numbers that change faster cannot be read.
_HINTS = {"line": "Click the line's two ends.", "region": "Click two opposite corners."}


class Instruments(QObject):
    """Adds the instruments to a view. While their tray is shut they do no work."""

    def __init__(self, view: ImageView, context: Context) -> None:
        super().__init__(view)
        self.marker = Marker(view)
        self.reading = MarkReading(())
        self._view, self._context, self._is_ruler = view, context, False
        self._pictures: tuple[Picture, ...] = ()
        self._layers: list[PictureLayer] = []
        self._read_for: object = None
        self.button = Toggle("Instruments", "I")
        self.tool = Segments({"line": "Line", "region": "Region"})
        self.save = Button("Save CSV…", self._ask_to_save)
        self.pixel, self.figures, self.plot = label(role="muted"), label(), ProfilePlot()
        self._tray = frame("strip")
        self._timer = QTimer(self, interval=_REFRESH_MS)
        self._lay_out()
        self._timer.timeout.connect(self.refresh)
        self.marker.changed.connect(self.refresh)
        self.button.toggled.connect(self._switch)
        self.tool.chosen.connect(self._switch)
        view.resized.connect(self._place)
        view.clinical_changed.connect(self._set_clinical)

    def use_as_ruler(self, on: bool) -> None:
        """Lets two clicks measure a distance even while the tray is shut, as in clinical mode."""
        self._is_ruler = on
        if on:
            self.tool.show_value("line")
        self._switch()

    def frame_changed(self) -> None:
        """Drops a ruler's distance, since tissue moves. With the tray open, the mark reads the new frame."""
        if not self.button.isChecked():
            self.marker.clear()

    def refresh(self) -> None:
        """Reads the picture in view, unless it is dimmed under a message."""
        if not self._tray.isVisible():
            return
        view, pointer = self._view, self._view.pointer()
        pictures = () if view.message[0] else view.pictures
        if pictures != self._pictures:
            self._pictures, self._layers = pictures, [layer for each in pictures for layer in each.layers()]
        self.pixel.setText(read_pixel(self._layers, pointer) if pointer and self._layers else "")
        if (wanted := (pictures, self.marker.points, self.marker.shape, view.spacing)) != self._read_for:
            self._read_for, self.reading = wanted, self._read()
            self.figures.setText("\n".join(self.reading.lines))
            self.plot.show_curves(self.reading.curves, view.spacing.unit)
            self.plot.setVisible(bool(self.reading.curves))
            self.save.setEnabled(bool(self.reading.rows))

    def _read(self) -> MarkReading:
        if not self._layers:
            return MarkReading(["There is no current picture."])
        ends, (height, width) = self.marker.ends, self._layers[0].values.shape[:2]
        # A mark can outlast its picture's size, as when the camera's region shrinks.
        if ends is None or any(x > width - 0.5 or y > height - 0.5 for x, y in ends):
            return MarkReading([_HINTS[self.tool.value()]])
        if self.marker.shape == "line":
            return read_line(self._layers, ends, self._view.spacing)
        return read_region(self._layers, ends, self._view.spacing, self._pictures[0].field)

    def _lay_out(self) -> None:
        for text in (self.pixel, self.figures):
            # Or each new reading would resize the tray's parts.
            text.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        self.figures.setAlignment(Qt.AlignmentFlag.AlignTop)
        self.figures.setMinimumWidth(_FIGURES_WIDTH)
        results = self._results = pack(QHBoxLayout(), self.figures, self.plot)
        results.setStretch(0, 2)
        results.setStretch(1, 3)
        column = pack(
            QVBoxLayout(self._tray), row(self.tool, None, self.save), self.pixel, results, spacing=3
        )
        column.setContentsMargins(10, 6, 10, 4)
        for widget in (self.button, self._tray):
            widget.setParent(self._view)
        self._tray.setAttribute(Qt.WidgetAttribute.WA_NoMousePropagation)
        self._tray.setCursor(Qt.CursorShape.ArrowCursor)
        self._tray.hide()
        self.button.show()

    def _switch(self) -> None:
        is_open = self.button.isChecked()
        self._tray.setVisible(is_open)
        self._place()
        if is_open:
            self.marker.use("region" if self.tool.value() == "region" else "line")
            self._timer.start()
            self.refresh()
        else:
            self.marker.use("line" if self._is_ruler else None)
            self._timer.stop()
            self._pictures, self._layers, self._read_for, self.reading = (), [], None, MarkReading(())

    def _place(self) -> None:
        view, is_open = self._view, self.button.isChecked()
        is_narrow = view.width() < _NARROW
        self._results.setDirection(
            QBoxLayout.Direction.TopToBottom if is_narrow else QBoxLayout.Direction.LeftToRight
        )
        # A colour region has a line for each channel of each picture.
        is_long = self.tool.value() == "region" and any(each.image.ndim == 3 for each in view.pictures)
        height = _HEIGHT + _MORE_HEIGHT * (is_narrow or is_long) if is_open else 0
        view.leave_room(height)
        self._tray.setGeometry(0, view.height() - height, view.width(), height)
        self.button.adjustSize()
        size = self.button.size()
        view.corner_height = 0 if self.button.isHidden() else size.height() + MARGIN
        self.button.move(
            view.width() - size.width() - MARGIN, view.height() - height - size.height() - MARGIN
        )

    def _set_clinical(self, clinical: bool) -> None:
        if clinical:
            self.button.setChecked(False)
        self.button.setVisible(not clinical)
        self._place()

    def _ask_to_save(self) -> None:
        """Takes the figures now, since a live picture moves on while the file is being named."""
        rows, name = self.reading.rows, "profile.csv" if self.marker.shape == "line" else "region.csv"

        def save(path: Path) -> None:
            self._context.jobs.run(partial(write_csv, path, rows))

        ask_new_file(self._view, "Save the measurement", "CSV files (*.csv)", name, save)
