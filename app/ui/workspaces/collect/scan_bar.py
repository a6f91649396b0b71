"""The strip under the cameras that works a motorised stage: where it is, small moves, and the grid."""

from collections.abc import Callable
from functools import partial

from PySide6.QtWidgets import QFrame, QVBoxLayout

from uncomb.app.ui.theme import Tone
from uncomb.app.ui.widgets.buttons import Button
from uncomb.app.ui.widgets.controls import StateLabel, label, pack, row
from uncomb.app.ui.widgets.forms import NumberField
from uncomb.app.workflows.collect.controller import CollectController, Phase
from uncomb.drivers.stages.guard import StageGuard

_JOGS = {
    "x \N{MINUS SIGN}": (-1, 0, 0),
    "x +": (1, 0, 0),
    "y \N{MINUS SIGN}": (0, -1, 0),
    "y +": (0, 1, 0),
    "z \N{MINUS SIGN}": (0, 0, -1),
    "z +": (0, 0, 1),
}
_LONGEST_SIDE = 1000


class ScanBar(QFrame):
    def __init__(self, jog: Callable[[int, int, int], object]) -> None:
        super().__init__()
        self.setProperty("role", "strip")
        self.place = StateLabel()
        self._jogs = {way: Button(text, partial(jog, *way)) for text, way in _JOGS.items()}
        self.columns, self.rows = NumberField("", 1, _LONGEST_SIDE), NumberField("", 1, _LONGEST_SIDE)
        self.step = NumberField("µm", 0, 100_000)
        self.step.box.setSpecialValueText("One field")
        self.home, self.start, self.resume = Button("Home"), Button("Scan"), Button("Resume scan")
        self._progress = StateLabel()
        for field, name in ((self.columns, "Columns"), (self.rows, "Rows"), (self.step, "Step")):
            field.setAccessibleName(name)
        for field in (self.columns, self.rows):
            field.show_value(10)
            field.setFixedWidth(84)
        self.start.setToolTip("Scans toward higher x and y from here, until the goal or the grid's end.")
        moves = row(label("Stage", "muted"), *self._jogs.values(), self.home, self.place, None)
        grid = (
            self.columns,
            label("\N{MULTIPLICATION SIGN}", "muted"),
            self.rows,
            label("Step", "muted"),
            self.step,
        )
        scans = row(label("Grid  ", "muted"), *grid, self.start, self.resume, self._progress, None)
        pack(QVBoxLayout(self), moves, scans, spacing=6).setContentsMargins(10, 6, 10, 6)

    def follow(self, controller: CollectController, stage: StageGuard, busy: bool) -> None:
        status, phase = stage.status, controller.phase
        reading = status.reading
        if reading is None:
            self.place.show_state(status.message, Tone.FAULT)
        elif reading.needs_homing:
            self.place.show_state(
                "Homing" if reading.moving else "Its place is unknown: press Home", Tone.WARNING
            )
        else:
            axes = zip("xyz", reading.position, strict=True)
            self.place.show_state(
                "   ".join(f"{axis} {um:,.1f}" for axis, um in axes if um is not None) + " µm", None
            )
        is_free = not busy and reading is not None and not reading.needs_homing
        for (_, _, up), button in self._jogs.items():
            button.setVisible(not up or stage.settings.z_um is not None)
            button.setEnabled(is_free)
        self.home.setVisible(reading is not None and reading.needs_homing)
        self.home.setEnabled(not busy)
        self.start.setEnabled(is_free and phase is Phase.READY)
        self.resume.setVisible(controller.unfinished_scan is not None and controller.scanner is None)
        self.resume.setEnabled(is_free and phase in (Phase.NEEDS_SETUP, Phase.READY))
        scan = scanner.scan if (scanner := controller.scanner) else controller.unfinished_scan
        self._progress.show_state(
            f"{scan.next_field:,} of {scan.grid.fields:,} fields done: "
            f"{scan.empty:,} empty, {scan.failed:,} failed"
            if scan
            else "",
            None,
        )
