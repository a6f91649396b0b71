"""How every page words the state of the rig on its pictures."""

from functools import partial
from typing import TYPE_CHECKING

from PySide6.QtWidgets import QHBoxLayout, QWidget

from uncomb.app.ui.theme import Tone
from uncomb.app.ui.widgets.annotations import Badge
from uncomb.app.ui.widgets.buttons import Button
from uncomb.app.ui.widgets.context import Context
from uncomb.app.ui.widgets.controls import pack
from uncomb.app.workflows.session import Session

if TYPE_CHECKING:
    from uncomb.app.workflows.rig import CameraThread

UNENHANCED = "Unenhanced"
"""The button that shows `kriging` of one frame, named for people who have never heard of that."""


def source_badge(source: str) -> Badge:
    return Badge(source.upper(), Tone.GOOD if source == "live" else Tone.NEUTRAL)


def why_no_rig(session: Session) -> tuple[str, str]:
    """Returns a title and a detail that say why no rig is open."""
    return ("Opening the rig…", "") if session.opening else ("No rig is open", session.fault)


def why_no_frames(camera: "CameraThread") -> tuple[str, str]:
    """Returns a title and a detail that say why a camera gives no frames. Both are empty while it streams."""
    status = camera.status()
    return ("", "") if status.state == "streaming" else (f"{camera.name} {status.state}", status.message)


class RigOffer(QWidget):
    """The ways to get a rig, for a view's `add_remedy`."""

    def __init__(self, context: Context) -> None:
        super().__init__()
        self._session = session = context.session
        self._again = Button(
            "Try the last rig again", partial(context.change_rig, session.open_last), "primary"
        )
        self._others = (
            Button("Set up a rig", partial(context.show_page, "rig"), "primary"),
            Button("Use the simulated rig", partial(context.change_rig, partial(session.open_file, None))),
        )
        pack(QHBoxLayout(self), self._again, *self._others, spacing=8)
        self.hide()

    def refresh(self, clinical: bool = False) -> None:
        self.setVisible(self._session.rig is None and not self._session.opening)
        self._again.setVisible(clinical)
        for button in self._others:
            button.setVisible(not clinical)
