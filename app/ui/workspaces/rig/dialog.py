"""What the Rig page's dialogs share."""

from collections.abc import Sequence

from PySide6.QtCore import Qt, QTimer
from PySide6.QtWidgets import QDialog, QWidget

from uncomb.app.ui.page import Context
from uncomb.app.ui.widgets.controls import label
from uncomb.app.ui.widgets.forms import Section
from uncomb.app.workflows.rig import Rig


class RigDialog(QDialog):
    """A dialog about one rig, which closes with that rig. It is not modal, so Light off stays in reach."""

    def __init__(self, context: Context, rig: Rig, parent: QWidget) -> None:
        super().__init__(parent)
        self.context, self.rig = context, rig
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self._timer = QTimer(self, interval=200)
        self._timer.timeout.connect(self._tick)
        self._timer.start()
        self.finished.connect(self._timer.stop)

    @classmethod
    def show_for(cls, context: Context, page: QWidget) -> None:
        """Opens the dialog on the session's rig, or raises the one that is open."""
        if rig := context.session.rig:
            shown = (dialog for dialog in page.window().findChildren(cls) if dialog.isVisible())
            dialog = next(shown, None) or cls(context, rig, page.window())
            dialog.refresh()
            dialog.show()
            dialog.activateWindow()

    def refresh(self) -> None:
        """Runs a few times a second."""

    def _tick(self) -> None:
        if self.context.session.rig is self.rig:
            self.refresh()
        else:
            self.reject()


def show_figures(section: Section, rows: Sequence[tuple[str, str]], after: int = 1) -> None:
    """Replaces a section's rows, past the first `after`, with named values."""
    while section.form.rowCount() > after:
        section.form.removeRow(after)
    for name, value in rows:
        section.add(label(value, wrap=True), name)
