"""The ruler's switch and reading. Its line is that of the view's instruments."""

from PySide6.QtCore import QObject

from uncomb.app.ui.widgets.buttons import Toggle
from uncomb.app.ui.widgets.controls import label
from uncomb.app.ui.widgets.instruments import Instruments


class Ruler(QObject):
    """Measures the distance between two clicks, in clinical mode too."""

    def __init__(self, instruments: Instruments) -> None:
        super().__init__(instruments)
        self._marker = instruments.marker
        self.button = Toggle("Measure", "M")
        self.reading = label(role="muted", wrap=True)
        self.button.toggled.connect(instruments.use_as_ruler)
        self.button.toggled.connect(self._tell)
        self._marker.changed.connect(self._tell)
        self._tell()

    def _tell(self) -> None:
        if lengths := self._marker.lengths():
            unscaled = ". This clip has no measured scale." if lengths[-1].endswith("px") else ""
            self.reading.setText(f"Distance: {lengths[-1]}{unscaled}")
        elif self.button.isChecked() and self._marker.shape == "line":
            begun = self._marker.points
            self.reading.setText("Click the other end." if begun else "Click one end on the picture.")
        else:
            self.reading.setText("The distance between two points.")
