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
    from uncomb.app.workflows.rig.probe_watcher import ProbeStatus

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


def describe_probe(status: "ProbeStatus") -> tuple[str, Tone]:
    """Returns a line on the calibration, which says "Calibrated" only while the frames show its cores."""
    if status.state == "loading":
        return status.note, Tone.NEUTRAL
    if status.bundle is None or status.record is None or status.state == "unknown":
        return f"Not calibrated. {status.note}", Tone.WARNING
    if status.state == "unseen":
        return f"Expecting {status.name}. Its cores must show, lit and in focus, to be sure.", Tone.NEUTRAL
    verdict = "Calibrated" if status.record.origin == "flat" else "Self-calibrated"
    mapped = ", mapped from other camera settings" if status.is_mapped else ""
    return f"{verdict}: {status.name}, {status.bundle.cores:,} cores{mapped}", Tone.GOOD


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
