"""The ruler, whose distances are saved with their frame. Its line is that of the view's instruments."""

from dataclasses import replace

from PySide6.QtCore import QObject
from PySide6.QtGui import QPainter, QTransform

from uncomb.app.storage.capture_notes import SavedDistance
from uncomb.app.ui.widgets.buttons import Button, Toggle
from uncomb.app.ui.widgets.controls import label
from uncomb.app.ui.widgets.instruments import Instruments
from uncomb.app.ui.widgets.instruments.marker import draw_distances
from uncomb.app.ui.workspaces.review.notes import NotesEditor
from uncomb.app.ui.workspaces.review.pane import PicturePane


class Ruler(QObject):
    """Measures the distance between two clicks, in clinical mode too."""

    def __init__(self, instruments: Instruments, pane: PicturePane, editor: NotesEditor) -> None:
        super().__init__(instruments)
        self._instruments, self._marker, self._pane, self._editor = (
            instruments,
            instruments.marker,
            pane,
            editor,
        )
        self.button = Toggle("Measure", "M")
        self.remove = Button("Remove", self._remove_newest, "quiet")
        self.reading = label(role="muted", wrap=True)
        self.button.toggled.connect(instruments.use_as_ruler)
        self._marker.changed.connect(self._save)
        for signal in (self.button.toggled, self._marker.changed, pane.shown, editor.changed):
            signal.connect(self._tell)
        pane.view.overlays.append(self._draw)
        self._tell()

    def _distances(self) -> tuple[SavedDistance, ...]:
        return self._editor.notes.measured_on(self._pane.request.index) if self._pane.request else ()

    def _save(self) -> None:
        ends, request = self._marker.ends, self._pane.request
        if ends and request and self.button.isChecked() and self._marker.shape == "line":
            distance = SavedDistance(request.index, *ends)
            self._editor.edit(lambda notes: replace(notes, measurements=(*notes.measurements, distance)))
            if not self._instruments.button.isChecked():
                self._marker.clear()

    def _remove_newest(self) -> None:
        newest = self._distances()[-1:]
        self._marker.clear()
        self._editor.edit(
            lambda notes: replace(
                notes, measurements=tuple(each for each in notes.measurements if each not in newest)
            )
        )

    def _tell(self) -> None:
        distances, scale = self._distances(), self._pane.view.um_per_px
        if self.button.isChecked() and len(self._marker.points) % 2:
            text = "Click the other end."
        elif distances:
            unscaled = "" if scale else ". This clip has no measured scale."
            text = f"Distance: {distances[-1].text(scale)}{unscaled}"
        else:
            text = "Click one end on the picture." if self.button.isChecked() else ""
        self.reading.setText(text)
        self.reading.setVisible(bool(text))
        self.remove.setVisible(bool(distances))
        self._pane.view.update()

    def _draw(self, painter: QPainter, transform: QTransform) -> None:
        view, distances = self._pane.view, self._distances()
        points = [point for each in distances for point in (each.start, each.end)]
        draw_distances(
            painter, transform, points, [each.text(view.um_per_px) for each in distances], view.width()
        )
