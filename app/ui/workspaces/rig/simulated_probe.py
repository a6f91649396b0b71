"""The simulated probe's controls, which stay open beside any page."""

from collections.abc import Callable
from functools import partial

from PySide6.QtWidgets import QCheckBox, QVBoxLayout, QWidget

from uncomb.app.ui.page import Context
from uncomb.app.ui.widgets.buttons import Button
from uncomb.app.ui.widgets.controls import Choice, pack, plain_tip, row
from uncomb.app.ui.widgets.forms import NumberField, Section
from uncomb.app.ui.workspaces.rig.dialog import RigDialog
from uncomb.app.workflows.rig import Rig
from uncomb.drivers.simulated.probe import PROBE_KNOBS, ProbeSettings

_PRACTICE_GLOW = 0.3
_JOB = "simulated probe"


class SimulatedProbeDialog(RigDialog):
    def __init__(self, context: Context, rig: Rig, parent: QWidget) -> None:
        super().__init__(context, rig, parent)
        assert rig.simulator
        self._simulator = simulator = rig.simulator
        self.setWindowTitle("The simulated probe")
        self.fluorescence = QCheckBox("Fluorescence: a dark specimen and a glowing bundle")
        self.packing = Choice({"hexagonal": "Hexagonal", "square": "Square"})
        self.knobs: dict[str, NumberField] = {}
        section = Section("")
        again = Button("Plug it in again", partial(self._run, simulator.replug), "primary")
        section.add(row(again, Button("Another probe", self._swap), Button("Reset", self._reset)))
        section.add(self.fluorescence)
        section.add(self.packing, "Packing")
        for name, knob in PROBE_KNOBS.items():
            decimals = len(f"{knob.step:g}".partition(".")[2])
            field = self.knobs[name] = NumberField(knob.unit, knob.low, knob.high, decimals)
            field.box.setSingleStep(knob.step)
            field.setToolTip(plain_tip(ProbeSettings.model_fields[name].description or ""))
            field.edited.connect(partial(self._set, name))
            section.add(field, knob.label)
        self.packing.chosen.connect(partial(self._set, "packing"))
        self.fluorescence.clicked.connect(lambda on: self._run(partial(self._set_fluorescence, on)))
        pack(QVBoxLayout(self), section).setContentsMargins(1, 1, 1, 1)

    def refresh(self) -> None:
        if not self.context.jobs.is_busy(_JOB):
            probe = self._simulator.probe
            self.fluorescence.setChecked(self._simulator.specimen == "fluorescence" and probe.glow > 0)
            self.packing.show_value(probe.packing)
            for name, field in self.knobs.items():
                field.show_value(getattr(probe, name))

    def _run(self, work: Callable[[], object]) -> None:
        self.context.jobs.run(work, key=_JOB)

    def _set(self, name: str, value: object) -> None:
        self._run(partial(self._simulator.adjust_probe, **{name: value}))

    def _swap(self) -> None:
        number = (self._simulator.probe.number + 1) % round(PROBE_KNOBS["number"].high + 1)
        self._run(lambda: self._simulator.replug(number=number))

    def _reset(self) -> None:
        self._run(partial(self._simulator.adjust_probe, **dict(ProbeSettings())))

    def _set_fluorescence(self, on: bool) -> None:
        self._simulator.set_specimen("fluorescence" if on else "tissue")
        self._simulator.adjust_probe(glow=_PRACTICE_GLOW if on else 0)
