"""What a workspace gives the window, and what it gets."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from PySide6.QtCore import Qt, QTimer
from PySide6.QtWidgets import QWidget

from uncomb.app.ui.widgets.context import Context
from uncomb.app.ui.widgets.notices import Action

if TYPE_CHECKING:
    from uncomb.app.workflows.rig import Rig

__all__ = ["Context", "Page"]


class Page(QWidget):
    """One page of the window.

    It polls snapshots in `refresh`, since a signal for each frame would pile up.
    """

    refresh_ms = 100

    def __init__(self, context: Context) -> None:
        super().__init__()
        self.context = context
        self.timer = QTimer(self, interval=self.refresh_ms, timerType=Qt.TimerType.PreciseTimer)
        self.timer.timeout.connect(self.refresh)

    def refresh(self) -> None:
        """Runs every `refresh_ms` while this is the current page."""

    def rig_changed(self, rig: "Rig | None") -> None:
        """Runs once the page is built, and whenever the session's rig changes.

        `rig` is None while there is none.
        """

    def entered(self) -> None:
        """Runs when the page becomes the current one."""

    def left(self) -> None:
        """Runs when another page becomes the current one, or the window closes."""

    def set_full_screen(self, full: bool) -> None:
        """Runs when full screen hides or shows the rail and menus. A page may hide its own controls too."""

    def set_clinical(self, clinical: bool) -> None:
        """Runs when clinical mode, which offers only Live and Review, is switched."""

    def case_changed(self) -> None:
        """Runs when a case starts or closes.

        The page must drop every picture and detail of the last patient.
        """

    def captured(self) -> None:
        """Runs when the open case has a new capture, or new details."""

    def unfinished_work(self) -> str:
        """Returns a sentence on any work that quitting or changing rig would cut short, or else ""."""
        return ""

    def offer_to_save(self, then: Callable[[], object]) -> Action | None:
        """Returns a button that saves the page's unfinished work and calls `then`, if it can be saved."""
        return None

    def shut_down(self) -> None:
        """Stops the page's threads and processes. The light and the cameras are already closed."""
