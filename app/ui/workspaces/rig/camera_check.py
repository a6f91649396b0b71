"""The camera check: linearity, gain, read noise and hot pixels, from the light's levels."""

import threading
from functools import partial
from pathlib import Path

from PySide6.QtCore import QByteArray, Qt
from PySide6.QtSvgWidgets import QSvgWidget
from PySide6.QtWidgets import QHBoxLayout, QVBoxLayout, QWidget

from uncomb.app.ui.jobs import Job
from uncomb.app.ui.page import Context
from uncomb.app.ui.theme import Tone
from uncomb.app.ui.widgets.buttons import Button, advise
from uncomb.app.ui.widgets.controls import bar, label, pack
from uncomb.app.ui.widgets.files import ask_new_file
from uncomb.app.ui.widgets.forms import Section
from uncomb.app.ui.workspaces.rig.dialog import RigDialog, show_figures
from uncomb.app.workflows.rig import Rig
from uncomb.app.workflows.rig.camera_check import CameraCheck, check_cameras, write_camera_report

_ADVICE = (
    "Take the sample away, aim at an even, still field, and shield the tip from the room. "
    "The check steps the light through several levels, up to its cap, and leaves it off."
)
_JOB = "camera check"


class CameraCheckDialog(RigDialog):
    def __init__(self, context: Context, rig: Rig, parent: QWidget) -> None:
        super().__init__(context, rig, parent)
        self.setWindowTitle("Check the cameras")
        self.checks: list[CameraCheck] = []
        self._job: Job | None = None
        self._step, self._cancelled = "", threading.Event()
        self.state = label(_ADVICE, wrap=True)
        self.start = Button("Start", self._start)
        self.save = Button("Save the report…", self._ask_report)
        self._results = {camera.name: _CameraResult(camera.name) for camera in rig.cameras.values()}
        heading = Section("")
        heading.add(self.state)
        strip = bar("strip", self.start, self.save, None, Button("Close", self.accept))
        pack(QVBoxLayout(self), heading, *self._results.values(), strip).setContentsMargins(1, 1, 1, 1)
        self.finished.connect(self._stop)
        self.setMinimumWidth(1040)

    def refresh(self) -> None:
        idle = not self.context.jobs.is_busy(_JOB)
        self.start.setEnabled(idle)
        self.save.setEnabled(idle and bool(self.checks))
        advise(self.save if self.checks else self.start, self.start, self.save)
        if self._job and self._step:
            self.state.tell(f"{self._step}…", Tone.NEUTRAL)

    def _start(self) -> None:
        def note(step: str) -> None:
            self._step = step

        self._show([])
        work = partial(check_cameras, self.rig, note, self._cancelled)
        self._job = self.context.jobs.run(work, self._finish, partial(self._end, tone=Tone.FAULT), _JOB)
        self.refresh()

    def _finish(self, checks: list[CameraCheck]) -> None:
        self._show(checks)
        problems = [f"{check.name}: {problem}" for check in checks for problem in check.figures.problems]
        self._end(
            " ".join(problems) or "No problem was found. The light is off.",
            Tone.WARNING if problems else Tone.GOOD,
        )

    def _end(self, text: str, tone: Tone) -> None:
        self._job, self._step = None, ""
        self.state.tell(text, tone)
        self.refresh()

    def _show(self, checks: list[CameraCheck]) -> None:
        self.checks = checks
        for name, result in self._results.items():
            result.show_check(next((check for check in checks if check.name == name), None))

    def _ask_report(self) -> None:
        def save(path: Path) -> None:
            work = partial(write_camera_report, path, self.rig, self.checks)
            saved = partial(self._end, f"Saved {path}.", Tone.GOOD)
            self._job = self.context.jobs.run(
                work, lambda _: saved(), partial(self._end, tone=Tone.FAULT), _JOB
            )

        ask_new_file(self, "Save the report", "Reports (*.html)", "camera-check.html", save)

    def _stop(self) -> None:
        self._cancelled.set()
        if self._job:
            self._job.abandon()


class _CameraResult(QWidget):
    def __init__(self, name: str) -> None:
        super().__init__()
        self._figures, self._charts = Section(name, 80), (QSvgWidget(), QSvgWidget())
        self._figures.setFixedWidth(300)
        pack(QHBoxLayout(self), self._figures, *self._charts, spacing=8)
        self.setMinimumHeight(225)

    def show_check(self, check: CameraCheck | None) -> None:
        show_figures(self._figures, check.rows if check else ())
        for index, widget in enumerate(self._charts):
            widget.load(QByteArray(check.charts[index].svg().encode() if check else b"<svg/>"))
            widget.renderer().setAspectRatioMode(Qt.AspectRatioMode.KeepAspectRatio)
