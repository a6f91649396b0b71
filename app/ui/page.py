"""What a workspace gives the window, and what it gets."""

from typing import TYPE_CHECKING

from PySide6.QtCore import Qt, QTimer
from PySide6.QtWidgets import QWidget

from uncomb.app.ui.widgets.context import Context

if TYPE_CHECKING:
    from uncomb.app.workflows.rig import Rig

__all__ = ["Context", "Page"]


class Page(QWidget):
    """Pages poll frozen snapshots in `refresh`, since a signal for each frame would pile up."""

    refresh_ms = 100

    def __init__(self, context: Context) -> None:
        super().__init__()
        self.context = context
        self.timer = QTimer(self, interval=self.refresh_ms, timerType=Qt.TimerType.PreciseTimer)
        self.timer.timeout.connect(self.refresh)

    def refresh(self) -> None:
        """Called every `refresh_ms` while this is the current page."""

    def rig_changed(self, rig: "Rig | None") -> None:
        """Called once the page is built, and whenever the session's rig changes. None while there is none."""

    def entered(self) -> None:
        """The page has become the current one."""

    def left(self) -> None:
        """Another page has, or the window is closing."""

    def set_full_screen(self, full: bool) -> None:
        """The rail and menus are hidden in full screen. A page may hide its own controls too."""

    def set_clinical(self, clinical: bool) -> None:
        """Only Live and Review can be reached in clinical mode."""

    def case_changed(self) -> None:
        """A case was started or closed. A page drops every picture and detail that it holds of a patient."""

    def captured(self) -> None:
        """The open case has a new capture, or new details."""

    def unfinished_work(self) -> str:
        """If quitting or changing rig would cut work short, a sentence such as "A recording is running"."""
        return ""

    def shut_down(self) -> None:
        """Stops the page's threads and processes. The light and the cameras are already closed."""
