"""The simulated bench's knobs."""

from collections.abc import Callable
from functools import partial
from typing import cast

from PySide6.QtWidgets import QCheckBox

from uncomb.app.ui.page import Context
from uncomb.app.ui.widgets.buttons import Button
from uncomb.app.ui.widgets.controls import Choice, row
from uncomb.app.ui.widgets.forms import NumberField, Section
from uncomb.app.workflows.align.practice import TARGETS, PracticeTarget
from uncomb.drivers.simulated.bench import KNOBS
from uncomb.drivers.simulated.simulator import Simulator
from uncomb.drivers.simulated.specimens import Specimen

_DECIMALS = {"x_px": 2, "y_px": 2, "rotation_deg": 2, "scale": 3}
_DECIMALS |= {"gt_focus_um": 0, "core_focus_um": 1, "input_focus_um": 0}
_JOB = "align/target"


class PracticeSection(Section):
    def __init__(self, context: Context, restart: Callable[[], object]) -> None:
        super().__init__("")
        self._context, self._restart, self._target = context, restart, PracticeTarget()
        self.target = Choice(TARGETS)
        self.target.setAccessibleName("Target")
        self.mirrored = QCheckBox("The GT arm is mirrored")
        self.knobs: dict[str, NumberField] = {}
        self.add(row(Button("Knock it", self._knock, key="K"), Button("Put it right", self._put_right)))
        for name, decimals in _DECIMALS.items():
            knob = KNOBS[name]
            field = self.knobs[name] = NumberField(knob.unit, knob.low, knob.high, decimals)
            field.box.setSingleStep(knob.step)
            field.box.setAccelerated(True)
            field.box.setMinimumWidth(100)
            field.edited.connect(partial(self._turn, name))
            self.add(field, knob.label)
        self.add(self.mirrored)
        self.add(self.target)
        self.mirrored.clicked.connect(partial(self._turn, "mirrored"))
        self.target.chosen.connect(self.insert_target)

    def refresh(self) -> None:
        if simulator := self._simulator():
            self.mirrored.setChecked(simulator.bench.mirrored)
            for name, field in self.knobs.items():
                field.show_value(getattr(simulator.bench, name))

    def insert_target(self) -> None:
        if (rig := self._context.session.rig) and rig.simulator:
            target = cast(Specimen, self.target.value())
            self._context.jobs.run(
                partial(self._target.insert, rig, target), lambda _: self._restart(), key=_JOB
            )

    def remove_target(self) -> None:
        if self._simulator():
            self._context.jobs.run(self._target.remove, key=_JOB)

    def _simulator(self) -> Simulator | None:
        return rig.simulator if (rig := self._context.session.rig) else None

    def _turn(self, name: str, value: float) -> None:
        if simulator := self._simulator():
            simulator.adjust(**{name: value})

    def _knock(self) -> None:
        if simulator := self._simulator():
            simulator.misalign()
            self._restart()

    def _put_right(self) -> None:
        if simulator := self._simulator():
            simulator.realign()
