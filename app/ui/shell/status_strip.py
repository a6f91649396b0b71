"""The strip that is always in view: the rig's state, the notice of use, and the light's off button."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QFrame, QHBoxLayout

from uncomb.app.ui.theme import Tone
from uncomb.app.ui.widgets.buttons import Button
from uncomb.app.ui.widgets.controls import StateLabel, label
from uncomb.app.ui.widgets.stage_stop import StageStop
from uncomb.app.workflows.session import Session
from uncomb.drivers.lights.status import LightState, LightStatus

if TYPE_CHECKING:
    from uncomb.app.workflows.rig.camera_thread import CameraThread

RESEARCH_USE = "Research use only. Not a certified medical device."


class StatusStrip(QFrame):
    def __init__(self, session: Session, light_off: Callable[[], object]) -> None:
        super().__init__()
        self.setProperty("role", "strip")
        self._session = session
        self.rig, self.fb, self.gt, self.light = StateLabel(), StateLabel(), StateLabel(), StateLabel()
        self.recording = StateLabel()
        self.rig.setMaximumWidth(240)
        self.clinical = False
        self.light_off = Button("Light off", light_off, "danger", "F12")
        self.light_off.key.setContext(Qt.ShortcutContext.ApplicationShortcut)
        self.stage_stop = StageStop(session)
        layout = QHBoxLayout(self)
        layout.setContentsMargins(14, 5, 10, 5)
        layout.setSpacing(18)
        for state in (self.rig, self.fb, self.gt, self.light, self.recording):
            layout.addWidget(state)
        layout.addStretch()
        layout.addWidget(label(RESEARCH_USE, "hint"))
        layout.addWidget(self.stage_stop)
        layout.addWidget(self.light_off)

    def refresh(self) -> None:
        session, rig = self._session, self._session.rig
        if rig:
            self.rig.show_state(f"Replay of {rig.name}" if rig.source == "replay" else rig.name)
        elif session.fault:
            self.rig.show_state("No rig", Tone.FAULT, session.fault)
        else:
            self.rig.show_state("Opening the rig…" if session.opening else "No rig")
        _show_camera(self.fb, rig.fb if rig else None)
        _show_camera(self.gt, rig.gt if rig and not self.clinical else None)
        self.recording.setVisible(session.recording is not None)
        if session.recording:
            self.recording.show_state(session.recording.progress().clock("Recording"), Tone.WARNING)
        self.stage_stop.refresh()
        light = session.light
        self.light.setVisible(light is not None)
        self.light_off.setEnabled(light is not None)
        if light:
            status = light.status
            self.light.show_state(*_describe_light(status), status.message)


def _show_camera(state: StateLabel, camera: "CameraThread | None") -> None:
    state.setVisible(camera is not None)
    if camera is None:
        return
    status = camera.status()
    if status.state != "streaming":
        tone = Tone.FAULT if status.state.is_fault else Tone.NEUTRAL
        state.show_state(f"{camera.name} {status.state}", tone, status.message)
        return
    lost = f", {status.dropped:,} lost" if status.dropped else ""
    lost += ", with a fault" if status.message else ""
    tone = Tone.WARNING if status.message else Tone.GOOD
    state.show_state(f"{camera.name} {status.fps:.0f} frames/s{lost}", tone, status.message)


def _describe_light(status: LightStatus) -> tuple[str, Tone]:
    if status.state is LightState.FAULT:
        return "Light failed, may still be on" if status.on else "Light failed", Tone.FAULT
    if status.state is not LightState.READY:
        return f"Light {status.state}", Tone.NEUTRAL
    if status.manual:
        return "Light set by hand", Tone.NEUTRAL
    if status.idle_off_in_s is not None:
        return f"Light off in {status.idle_off_in_s:.0f} s", Tone.WARNING
    text, tone = (f"Light on, {status.percent:.3g}%", Tone.GOOD) if status.on else ("Light off", Tone.NEUTRAL)
    text += f", channel {status.channel}" if len(status.channels) > 1 else ""
    return text if status.verified else f"{text}, not verified", tone
