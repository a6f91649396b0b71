"""The guided calibration. A page opens it with `context.calibrate()` and polls `rig.bundle`."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import lru_cache, partial
from pathlib import Path
from typing import TypeVar

from PySide6.QtCore import QPointF, Qt, QTimer
from PySide6.QtGui import QColor, QPainter, QPen, QTransform
from PySide6.QtWidgets import QCheckBox, QDialog, QHBoxLayout, QVBoxLayout, QWidget

from uncomb.app.ui.jobs import Job
from uncomb.app.ui.theme import Tone, set_large
from uncomb.app.ui.widgets.annotations import Badge
from uncomb.app.ui.widgets.buttons import Button, advise
from uncomb.app.ui.widgets.context import Context
from uncomb.app.ui.widgets.controls import Label, bar, label, pack, row
from uncomb.app.ui.widgets.files import IMAGES, ask_file, ask_new_file
from uncomb.app.ui.widgets.forms import Panel
from uncomb.app.ui.widgets.image_view import ImageView
from uncomb.app.ui.widgets.light_controls import LightControls
from uncomb.app.ui.widgets.picture import Picture
from uncomb.app.ui.widgets.rig_state import why_no_frames
from uncomb.app.workflows import guided_calibration as steps
from uncomb.app.workflows.guided_calibration import Reference
from uncomb.app.workflows.live.contrast import FieldSampler, find_saturation
from uncomb.app.workflows.rig import Rig
from uncomb.drivers.camera import Frame
from uncomb.models.bundle.bundle import Bundle

T = TypeVar("T")
_CALIBRATIONS = "Calibrations (*.npz)"
_MOST_RINGS = 2000
_DIM_PEAK, _BRIGHT_PEAK = 0.3, 0.95  # Outside these, a flat is noisy or about to clip.
_sampler = lru_cache(maxsize=1)(FieldSampler)


class CalibrationDialog(QDialog):
    """The guided calibration. It is not modal, so the light-off button stays in reach."""

    def __init__(self, context: Context, rig: Rig, large: bool, parent: QWidget) -> None:
        super().__init__(parent)
        set_large(self, large)
        self._context, self._rig = context, rig
        self._dark: Reference | None = None
        self._glow: Reference | None = None
        self._job: Job | None = None
        self._frame: Frame | None = None
        self.bundle: Bundle | None = None
        """What this dialog has put to use."""
        self.view = ImageView()
        self.view.overlays.append(self._ring_dead_cores)
        self.light = LightControls(context, "1   Light an empty field", offers_on=False)
        self.light_on = Button("Switch the light on", self.light.switch_on)
        self.glow_light_on = Button("Switch the light on", self.light.switch_on)
        self.take_dark = Button("Take the dark", partial(self._get_dark, partial(steps.take_dark, rig)))
        self.fluorescence = QCheckBox("This is a fluorescence probe")
        self.fluorescence.setChecked(context.preferences.get("calibration/fluorescence", False))
        self.fluorescence.toggled.connect(partial(context.preferences.set, "calibration/fluorescence"))
        self.take_glow = Button("Take the glow", partial(self._get_glow, partial(steps.take_glow, rig)))
        self.glow_file = Button("From a file…", partial(self._ask_reference, "glow", self._get_glow))
        self.take_flat = Button("Take the flat", partial(self._get_flat, partial(steps.take_flat, rig)))
        self.dark_file = Button("From a file…", partial(self._ask_reference, "dark", self._get_dark))
        self.flat_file = Button("From a file…", partial(self._ask_reference, "flat", self._get_flat))
        self.load = Button("Load saved…", self._ask_saved)
        self.save = Button("Save a copy…", self._ask_copy)
        self.finish = Button("Close", self.accept)
        self.dark_state, self.glow_state, self.result_state = (label(wrap=True) for _ in range(3))
        self._lay_out()
        self._while_open = ExitStack()
        self._while_open.enter_context(rig.sample_removed())
        self.setWindowTitle("Calibrate the bundle")
        self.resize(*((1040, 690) if large else (980, 680)))
        self._timer = QTimer(self, interval=80)
        self._timer.timeout.connect(self._refresh)
        self._timer.timeout.connect(self._show_camera)
        self._timer.start()
        self.finished.connect(self._stop)
        self.view.setFocus()
        self._refresh()

    def _lay_out(self) -> None:
        panel, is_replay = Panel(380), self._rig.source == "replay"
        self._panel = panel
        panel.add(self.light)
        if is_replay:
            titles = "1   Dark (optional)", "2   Flat"
            advice = "Recorded with the light off.", "Recorded through this bundle, of an empty, lit field."
        else:
            empty = (
                "The simulator has taken its sample out." if self._rig.simulator else "Take the sample away."
            )
            self.light.form.insertRow(1, label(f"{empty} Aim for a peak of 50 to 90%.", "muted", wrap=True))
            off = "Switch the light off" if self._rig.light.status.manual else "The light will go off"
            titles = "2   Dark (optional)", "3   Flat"
            advice = f"{off}. Shield the tip from the room.", "Needs the light on, and the field empty."
        dark = panel.section(titles[0])
        self._glow_section = panel.section("Then the glow")
        flat = panel.section(titles[1])
        dark.add(label(advice[0], "muted", wrap=True))
        dark.add(row(self.take_dark, self.dark_file))
        dark.add(self.dark_state)
        glow = "Recorded" if is_replay else "Cap the tip, or hold it in the dark. Take it"
        self._glow_section.add(label(f"{glow} with the light on, as for the flat.", "muted", wrap=True))
        self._glow_section.add(row(self.glow_light_on, self.take_glow, self.glow_file))
        self._glow_section.add(self.glow_state)
        self.glow_state.tell("None yet.", Tone.NEUTRAL)
        self._flat_advice = label(advice[1], "muted", wrap=True)
        self._dye_advice = label("Dip the tip in an even dye, with the light on.", "muted", wrap=True)
        flat.add(self._flat_advice)
        flat.add(self._dye_advice)
        self._flat_section = flat
        flat.add(row(self.light_on, self.take_flat, self.flat_file))
        panel.section("Result").add(self.result_state)
        self.dark_state.tell("None yet.", Tone.NEUTRAL)
        self.result_state.tell("Waiting for the flat.", Tone.NEUTRAL)

        strip = bar("strip", self.load, self.save, self.fluorescence, None, self.finish)
        pack(QVBoxLayout(self), pack(QHBoxLayout(), self.view, panel), strip).setContentsMargins(1, 1, 1, 1)

    def _refresh(self) -> None:
        if self._context.session.rig is not self._rig:
            self.reject()
            return
        self.light.refresh()
        idle, dark = self._job is None, self.light.is_light_off()
        for button in (
            self.take_dark,
            self.take_flat,
            self.dark_file,
            self.flat_file,
            self.load,
            self.light,
            self.light_on,
            self.take_glow,
            self.glow_file,
            self.glow_light_on,
        ):
            button.setEnabled(idle)
        can_take = self._rig.source != "replay"
        self.take_dark.setVisible(can_take)
        glows = self.fluorescence.isChecked()
        awaits_glow = glows and self._glow is None
        self._glow_section.setVisible(glows)
        self._flat_section.show_row(self._dye_advice, glows and can_take)
        self._flat_section.show_row(self._flat_advice, not (glows and can_take))
        self.take_glow.setVisible(can_take and not dark)
        self.glow_light_on.setVisible(can_take and dark and awaits_glow)
        self.take_flat.setVisible(can_take and not dark)
        self.light_on.setVisible(can_take and dark and not awaits_glow)
        self.save.setEnabled(idle and self._rig.bundle is not None)
        if self.bundle:
            next_step = self.finish
        elif self._rig.source == "replay":
            next_step = self.glow_file if awaits_glow else self.flat_file
        elif self._dark is None:
            next_step = self.take_dark
        elif awaits_glow:
            next_step = self.glow_light_on if dark else self.take_glow
        else:
            next_step = self.light_on if dark else self.take_flat
        glow_steps = self.take_glow, self.glow_file, self.glow_light_on
        advise(
            next_step, *glow_steps, self.finish, self.flat_file, self.take_dark, self.take_flat, self.light_on
        )

    def _show_camera(self) -> None:
        self.view.show_message(*why_no_frames(self._rig.fb))
        newest = self._rig.fb.newest()
        if newest is None or newest is self._frame:
            return
        self._frame, image, white = newest, newest.image, newest.white_level
        peak = _sampler(image.shape).measure(image, white).peak
        self.view.show_pictures(Picture(image, (0, white), "Raw", find_saturation(image, white)[0]))
        verdict = ": too bright" if peak > _BRIGHT_PEAK else ": dim" if peak < _DIM_PEAK else ""
        self.view.show_badges([Badge(f"Peak {peak:.0%}{verdict}", Tone.WARNING if verdict else Tone.GOOD)])

    def _ring_dead_cores(self, painter: QPainter, transform: QTransform) -> None:
        if self.bundle:
            radius = max(3, 0.8 * self.bundle.pitch_px * transform.m11())
            painter.setPen(QPen(QColor(Tone.WARNING.colour), 1.2))
            painter.setBrush(Qt.BrushStyle.NoBrush)
            for x, y in self.bundle.dead_centres[:_MOST_RINGS].tolist():
                painter.drawEllipse(transform.map(QPointF(x, y)), radius, radius)

    def _ask_reference(self, kind: str, get: Callable[[Callable[[], Reference]], None]) -> None:
        ask_file(self, f"Choose the {kind}", IMAGES, lambda path: get(partial(steps.read_reference, path)))

    def _ask_saved(self) -> None:
        def load(path: Path) -> None:
            self._calibrate(partial(steps.load_calibration, self._rig, path))

        ask_file(self, "Load a calibration", _CALIBRATIONS, load)

    def _ask_copy(self) -> None:
        def save(path: Path) -> None:
            if bundle := self._rig.bundle:
                self._run(partial(bundle.save, path), self.result_state, lambda _: f"Saved {path.name}.")

        ask_new_file(self, "Save the calibration", _CALIBRATIONS, "bundle.npz", save)

    def _get_dark(self, get: Callable[[], Reference]) -> None:
        def keep(dark: Reference) -> str:
            self._dark = dark
            return f"Ready. Its mean is {dark.image.mean():.1f} counts."

        self._dark = self.bundle = None
        self._run(get, self.dark_state, keep)

    def _get_glow(self, get: Callable[[], Reference]) -> None:
        def keep(glow: Reference) -> str:
            self._glow = glow
            return f"Ready. Its mean is {glow.image.mean():.1f} counts."

        self._glow = self.bundle = None
        self._run(get, self.glow_state, keep)

    def _get_flat(self, get: Callable[[], Reference]) -> None:
        rig, dark, glow = self._rig, self._dark, self._glow if self.fluorescence.isChecked() else None
        self._calibrate(lambda: steps.calibrate(rig, get(), dark, glow))

    def _calibrate(self, work: Callable[[], Bundle]) -> None:
        def keep(bundle: Bundle) -> str:
            self.bundle = bundle
            return (
                f"Calibrated, and now in use as {self._rig.probe_status.name}: "
                f"{bundle.cores:,} cores, {bundle.pitch_px:.2f} px apart. "
                f"Dead cores, ringed in the picture: {bundle.dead_cores:,}."
            )

        self.bundle = None
        self._run(work, self.result_state, keep)

    def _run(self, work: Callable[[], T], state: Label, describe: Callable[[T], str]) -> None:
        def end(text: str, tone: Tone) -> None:
            self._job = None
            state.tell(text, tone)
            QTimer.singleShot(0, self, partial(self._panel.ensureWidgetVisible, state))
            self._refresh()

        state.tell("Working…", Tone.NEUTRAL)
        self._job = self._context.jobs.run(
            work, lambda result: end(describe(result), Tone.GOOD), partial(end, tone=Tone.FAULT), "calibrate"
        )
        self._refresh()

    def _stop(self) -> None:
        self._timer.stop()
        self._while_open.close()
        if self._job:
            self._job.abandon()
