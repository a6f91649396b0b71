"""The stage's Stop button, which the window keeps in view on every page."""

from PySide6.QtCore import Qt

from uncomb.app.ui.widgets.buttons import Button
from uncomb.app.ui.widgets.controls import plain_tip
from uncomb.app.workflows.session import Session


class StageStop(Button):
    def __init__(self, session: Session) -> None:
        super().__init__("Stop stage", self._stop, "danger", "F10")
        self._session = session
        self.key.setContext(Qt.ShortcutContext.ApplicationShortcut)
        self.hide()

    def refresh(self) -> None:
        """Shows the button while the rig has a stage."""
        stage = rig.stage if (rig := self._session.rig) else None
        self.setVisible(stage is not None)
        if stage:
            self.setToolTip(plain_tip(stage.status.message or stage.status.name))

    def _stop(self) -> None:
        if (rig := self._session.rig) and rig.stage:
            rig.stage.stop()
