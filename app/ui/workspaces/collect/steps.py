"""The top of the panel: what to do next, and the one button that does it."""

from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QColor, QPainter, QPaintEvent
from PySide6.QtWidgets import QDoubleSpinBox, QLineEdit, QWidget

from uncomb.app.ui import theme
from uncomb.app.ui.theme import Tone
from uncomb.app.ui.widgets.buttons import Button, Segments
from uncomb.app.ui.widgets.controls import label, row
from uncomb.app.ui.widgets.forms import NumberField, Section
from uncomb.app.workflows.collect import start
from uncomb.app.workflows.collect.controller import CollectController, Phase
from uncomb.app.workflows.collect.light_stepper import KNOB_TOLERANCE, ManualLightPrompt
from uncomb.app.workflows.rig import Rig

_GAUGE_RANGE = 1.15
_TONES = {Phase.FAILED_CHECKS: Tone.WARNING, Phase.UNSAVED: Tone.FAULT}


class KnobGauge(QWidget):
    """The light as the images show it, against the band that it should rest in."""

    knob = ManualLightPrompt(0, 0)

    def sizeHint(self) -> QSize:
        return QSize(200, 30)

    def paintEvent(self, _: QPaintEvent) -> None:
        def x(share: float) -> int:
            return round(self.width() * min(max(share / _GAUGE_RANGE, 0), 1))

        low, high = self.knob.wanted - KNOB_TOLERANCE, self.knob.wanted + KNOB_TOLERANCE
        with QPainter(self) as painter:
            painter.fillRect(0, 9, self.width(), 12, QColor(theme.RAISED))
            painter.fillRect(0, 9, x(self.knob.measured), 12, QColor(theme.ACCENT))
            painter.setPen(QColor(theme.TEXT))
            painter.drawRect(x(low), 1, x(high) - x(low), 27)


class Steps(Section):
    def __init__(self) -> None:
        super().__init__("")
        self.title, self.advice = label(role="title", wrap=True), label(role="muted", wrap=True)
        self.outcome = label(wrap=True)
        self.levels = [NumberField("%", 0.1, 100, decimals=1) for _ in start.LEVEL_SHARES]
        self.gauge = KnobGauge()
        self.field = Segments({"bright": "Bright field", "dark": "Dark field"})
        self.go = Button("", role="primary", key="Space")
        self.reason = QLineEdit(placeholderText="Why keep it?", maxLength=500)
        self.keep, self.discard, self.stop = (
            Button("Keep it"),
            Button("Discard"),
            Button("Stop"),
        )
        self.again = Button("Set up again")
        self.light_on = Button("Switch the light on")
        self.go.setStyleSheet("min-height: 32px; font-size: 15px")
        for number, field in enumerate(self.levels, 1):
            field.box.setButtonSymbols(QDoubleSpinBox.ButtonSymbols.NoButtons)
            field.box.setAlignment(Qt.AlignmentFlag.AlignCenter)
            field.box.setStyleSheet("padding: 5px 0")
            field.box.setMinimumWidth(40)
            field.box.setAccessibleName(f"Level {number}")
        self._levels_row, self._keep_row = row(*self.levels, spacing=4), row(self.reason, self.keep)
        rows = (
            self.title,
            self.advice,
            self.field,
            self._levels_row,
            self.gauge,
            self.go,
            self.stop,
            self.outcome,
        )
        for widget in (*rows, self._keep_row, self.discard, self.light_on, self.again):
            self.add(widget)

    def tell(self, text: str, tone: Tone = Tone.NEUTRAL) -> None:
        """Shows the outcome of the last action."""
        self.outcome.setText("\n".join(f"{tone.mark} {line}" for line in text.splitlines()))
        theme.set_tone(self.outcome, tone)

    def follow(self, controller: CollectController, rig: Rig | None, busy: bool) -> None:
        phase, collector = controller.phase, controller.collector
        title, advice, action = _wording(controller, phase, rig, self.field.value() == "dark")
        knob = collector.knob if collector else None
        if busy and collector and collector.step:
            title, advice = collector.step, "Keep everything still."
        if job := controller.job:
            title, advice = job.step, ""
        if controller.scanner:
            title, advice = (
                "Scanning",
                f"{collector.step if collector else ''}\nIt can be stopped, and resumed later.",
            )
        if knob:
            gap = knob.wanted - knob.measured
            way = "Hold it there" if abs(gap) <= KNOB_TOLERANCE else "Brighter" if gap > 0 else "Dimmer"
            title, advice = way, f"{knob.instruction}. It is at {max(knob.measured, 0):.0%}."
            self.gauge.knob = knob
            self.gauge.update()
        self.title.tell(title, None if busy else _TONES.get(phase))
        self.advice.setText(advice)
        self.go.setText(action)
        self.go.setEnabled(not busy)
        is_dark = rig is not None and not (rig.light.status.on or rig.light.status.manual)
        can_keep = controller.pending is not None and controller.pending.registration is not None
        self.keep.setEnabled(bool(self.reason.text().strip()))
        for widget, visible in (
            (self._levels_row, phase is Phase.PROPOSED and not busy),
            (self.gauge, knob is not None),
            (self.field, phase is Phase.NEEDS_SETUP and not busy),
            (self.stop, bool(knob or controller.job or controller.scanner)),
            (self.outcome, bool(self.outcome.text())),
            (self._keep_row, phase is Phase.FAILED_CHECKS and can_keep and not busy),
            (self.discard, phase in (Phase.FAILED_CHECKS, Phase.UNSAVED) and not busy),
            (self.light_on, phase in (Phase.READY, Phase.FAILED_CHECKS) and is_dark and not busy),
            (self.again, phase in (Phase.PROPOSED, Phase.READY)),
        ):
            self.show_row(widget, visible)
        self.again.setEnabled(not busy)


def _wording(
    controller: CollectController, phase: Phase, rig: Rig | None, dark_field: bool
) -> tuple[str, str, str]:
    """Returns the title, the advice and the button's text."""
    simulated, manual = bool(rig and rig.simulator), bool(rig and rig.light.status.manual)
    lighting = controller.collector.lighting if controller.collector else None
    if phase is Phase.NO_DATASET:
        return (
            "Choose a dataset",
            "Pairs go into one folder, which you can add to on any day.",
            "New dataset…",
        )
    if phase is Phase.NO_CAMERAS:
        return (
            "Two cameras are needed",
            "Collecting pairs takes a rig with an FB and a GT camera.",
            "Set up the rig",
        )
    if phase is Phase.PROPOSED and (proposal := controller.proposal):
        fb, gt = proposal.peaks
        seen = "the sample" if proposal.lighting.dark_field else "an empty field"
        found = f"At the brightest, {seen} fills {fb:.0%} of the FB range and {gt:.0%} of the GT's."
        exposures = start.describe_exposures(proposal.lighting)
        return "Lock the light levels", f"{found}\n{exposures}\nEach region is taken at these levels:", "Lock"
    if phase is Phase.READY and lighting:
        hands = (
            "The simulator brings each region into view." if simulated else "Bring a fresh region into focus."
        )
        knob = " Start with the light at its brightest." if manual else ""
        return (
            "Ready",
            f"{hands}{knob}\n{start.describe_levels(lighting)}\n{start.describe_exposures(lighting)}",
            "Capture",
        )
    if phase is Phase.FAILED_CHECKS:
        can_keep = controller.pending and controller.pending.registration
        otherwise = (
            ", or keep it with a reason" if can_keep else ". To keep it anyway, sign off on Align first"
        )
        return "Check failed", f"This region is not saved. Put it right and retake{otherwise}.", "Retake"
    if phase is Phase.UNSAVED:
        return "Not saved yet", "The region waits in memory. Do not quit until it is saved.", "Save again"
    empty = "The simulator takes its sample out." if simulated else "Take the sample out of the field."
    light = (
        "Turn the light to the brightest level you will use, and mark it."
        if manual
        else "The light will come on."
    )
    if dark_field:
        advice = "For fluorescence. Bring a bright part into view. Your exposures and calibration are kept."
        return "Take the dark", f"{advice} {light}", "Start"
    return "Take the flat and dark", f"{empty} {light}", "Start"
