"""The USAF measurement's controls and results."""

from functools import partial

from PySide6.QtSvgWidgets import QSvgWidget

from uncomb.app.ui.page import Context
from uncomb.app.ui.theme import Tone
from uncomb.app.ui.widgets.buttons import Button, Toggle
from uncomb.app.ui.widgets.controls import label, row
from uncomb.app.ui.widgets.forms import NumberField, Section
from uncomb.app.workflows.align.conditions import TargetConditions
from uncomb.app.workflows.align.engine import AlignEngine, AlignSnapshot
from uncomb.app.workflows.align.resolution import UNNAMED, TargetResult
from uncomb.app.workflows.align.signing import measure_resolution
from uncomb.models.registration.usaf.locate import GROUPS, Pointer

_CHART_SIZE = (246, 170)
_JOB = "align/resolution"


class ResolutionSection(Section):
    def __init__(self, context: Context, engine: AlignEngine) -> None:
        super().__init__("")
        self._context, self._engine = context, engine
        self.result: TargetResult | None = None
        self.pointer: Pointer | None = None
        """The last one that led to a result, while the target stays where it was."""
        self._measured_in: TargetConditions | None = None
        self.measure = Button("Measure the target", self.start, key="M")
        self.point = Toggle("Point at an element", "P", self._explain_pointing)
        self.group, self.element = NumberField("", GROUPS[0], GROUPS[-1]), NumberField("", 1, 6)
        self.group.show_value(6)
        self.element.show_value(2)
        self.names, self.values = label(role="muted"), label()
        self.note = label(role="hint", wrap=True)
        self.chart = QSvgWidget()
        self.chart.setFixedSize(*_CHART_SIZE)
        self._figures = row(self.names, None, self.values)
        for widget in (self.measure, self._figures, self.chart, self.note, self.point):
            self.add(widget)
        self.add(self.group, "Group")
        self.add(self.element, "Element")
        self.clear()

    def clear(self) -> None:
        self.pointer = self._measured_in = None
        self.point.setChecked(False)
        self._show(None, "Finds a USAF target and reads its finest resolved element and the scale.")

    def start(self, pointer: Pointer | None = None) -> None:
        session, rig = self._context.session, self._context.session.rig
        self._show(None, "Measuring…")
        snapshot = self._engine.newest()
        conditions = TargetConditions.of(snapshot, session.method) if snapshot else None

        def done(result: TargetResult) -> None:
            if session.rig is rig:
                self.pointer, self._measured_in = pointer, conditions
                self._show_result(result, feeds_scale_bar=rig is not None and rig.bundle is not None)

        failed = partial(self._show, None, tone=Tone.WARNING)
        work = partial(self._engine.run_with_priority, partial(measure_resolution, session, pointer))
        self._context.jobs.run(work, done, failed, key=_JOB)

    def follow(self, snapshot: AlignSnapshot | None) -> None:
        """Hides the figures while there is no current picture, and drops them once they no longer hold."""
        for widget in (self._figures, self.chart):
            self.show_row(widget, bool(self.result and snapshot))
        if not (snapshot and (self.result or self.pointer)) or self._context.jobs.is_busy(_JOB):
            return
        now = TargetConditions.of(snapshot, self._context.session.method)
        self._measured_in = self._measured_in or now
        if not now.shows_same_scene(self._measured_in):
            self.pointer = None
        if self.result and (change := now.change_since(self._measured_in)):
            self._show(None, f"{change} has changed since the last measurement: measure again.")

    def clicked(self, x_px: float, y_px: float) -> None:
        if self.point.isChecked():
            self.point.setChecked(False)
            self.start(Pointer(x_px, y_px, round(self.group.value()), round(self.element.value())))

    def _explain_pointing(self) -> None:
        self.note.tell("Set its group and element below, then click it." if self.point.isChecked() else "")

    def _show_result(self, result: TargetResult, feeds_scale_bar: bool) -> None:
        rows = [*result.rows(), ("Scale", f"{result.um_per_px:.4g} µm/px")]
        self.names.setText("\n".join(name for name, _ in rows))
        self.values.setText("\n".join(value for _, value in rows))
        self.chart.load(result.chart(_CHART_SIZE).svg().encode())
        if not result.named:
            self._show(result, f"{UNNAMED} Point at an element.", Tone.WARNING)
            return
        restored = f"Restored by {result.method}. " if result.method else ""
        scale = "The scale bar now uses this scale." if feeds_scale_bar else "Calibrate to keep the scale."
        self._show(result, f"{restored}Rings are unresolved elements. {scale}")

    def _show(self, result: TargetResult | None, note: str, tone: Tone | None = None) -> None:
        self.result = result
        self.note.tell(note, tone)
        for widget in (self._figures, self.chart):
            self.show_row(widget, result is not None)
