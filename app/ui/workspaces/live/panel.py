"""The controls beside the live picture."""

from functools import partial
from pathlib import Path

from PySide6.QtWidgets import QCheckBox

from uncomb.app.ui.page import Context
from uncomb.app.ui.widgets.buttons import Button, advise
from uncomb.app.ui.widgets.controls import Choice, label, row
from uncomb.app.ui.widgets.files import MODELS, ask_file, ask_folder
from uncomb.app.ui.widgets.forms import Panel
from uncomb.app.ui.widgets.histogram import Histogram
from uncomb.app.ui.widgets.light_controls import LightControls
from uncomb.app.ui.widgets.readout import Readout
from uncomb.app.ui.workspaces.live.advice import keep_calibration
from uncomb.app.workflows.live.controls import set_specimen
from uncomb.app.workflows.live.engine import LiveEngine, LiveSnapshot
from uncomb.app.workflows.live.loader import Outcome
from uncomb.models.restoration.registry import REGISTRY, method_name

_ASK = "?"
_FOLDER = "folder"
_SPECIMEN_CHOICES = {
    "tissue": "Lens tissue",
    "usaf": "USAF target",
    "usaf-negative": "USAF target, negative",
    "fluorescence": "Fluorescent cells",
    _FOLDER: "A folder of images…",
}


class LivePanel(Panel):
    def __init__(self, context: Context, engine: LiveEngine) -> None:
        super().__init__()
        self._context, self._engine = context, engine
        self._listed_method = ""
        self.rate = Readout("Frame rate", "frames/s", digits=3)
        self.latency = Readout("Latency", "ms", digits=3)
        self.method, self._about = Choice(), label(role="hint", wrap=True)
        self.device = label(wrap=True)
        self.histogram = Histogram()
        self.auto_contrast, self.mark_saturation = QCheckBox("Automatic"), QCheckBox("Mark saturation")
        self.light = LightControls(context)
        self.calibration = label(role="muted", wrap=True)
        self.calibrate = Button("Calibrate…", context.calibrate)
        self.keep = Button("Keep this calibration", self._keep_calibration)
        self.keep.setToolTip("Saves the calibration from the picture with the rig, where it stops improving")
        self.specimen = Choice(_SPECIMEN_CHOICES)

        restoration = self.section("")
        restoration.add(row(self.rate, self.latency))
        restoration.add(self.method, "Method")
        restoration.add(self._about)
        restoration.add(self.device, "Device")
        contrast = self.section("Contrast")
        contrast.add(self.histogram)
        contrast.add(row(self.auto_contrast, None, self.mark_saturation))
        self.add(self.light)
        self._bundle = self.section("Bundle")
        self._bundle.add(row(self.calibration, self.calibrate))
        self._bundle.add(self.keep)
        self._bundle.add(self.specimen, "Specimen")
        self.calibrate.setFixedWidth(self.calibrate.sizeHint().width() + 4)

        self.method.chosen.connect(self._choose_method)
        self.specimen.chosen.connect(self._choose_specimen)

    def refresh(self, snapshot: LiveSnapshot | None, pace: tuple[float, float] | None) -> None:
        rig, method = self._context.session.rig, self._context.session.method
        self.rate.show_value(pace and f"{pace[0]:.0f}")
        self.latency.show_value(pace and f"{pace[1]:.0f}")
        self.device.setText(snapshot.result.provenance.device if snapshot else "—")
        if method != self._listed_method:
            self._listed_method = method
            names = {name: name for name in REGISTRY} | {method: method_name(method)}
            self.method.set_choices(names | {_ASK: "A model file…"})
            self._about.setText(REGISTRY[method].description if method in REGISTRY else "A trained model")
            self._context.preferences.set("live/method", method)
        self.method.show_value(method)
        self.light.refresh()

        bundle = self._engine.bundle_of(rig) if rig else None
        unfit = snapshot is not None and snapshot.outcome in (Outcome.MISMATCH, Outcome.UNCALIBRATED)
        self.calibration.setText(
            f"{bundle.cores:,} cores\n{bundle.pitch_px:.2f} px apart" if bundle else "Not calibrated"
        )
        self._bundle.show_row(self.keep, snapshot is not None and snapshot.can_keep_calibration)
        self.calibrate.setEnabled(rig is not None)
        advise(self.calibrate if unfit else None, self.calibrate)
        simulator = rig.simulator if rig and rig.source == "simulated" else None
        self._bundle.show_row(self.specimen, simulator is not None)
        if simulator and not self._context.jobs.is_busy("specimen"):
            self.specimen.show_value(simulator.specimen if isinstance(simulator.specimen, str) else _FOLDER)

    def _keep_calibration(self) -> None:
        keep_calibration(self._context, self._engine)

    def _choose_method(self, method: str) -> None:
        if method == _ASK:
            ask_file(self, "Choose a model", MODELS, lambda path: self._engine.use_method(str(path)))
        else:
            self._engine.use_method(method)

    def _choose_specimen(self, name: str) -> None:
        if name == _FOLDER:
            ask_folder(self, "Choose a folder of images", self._set_specimen)
        else:
            self._set_specimen(name)

    def _set_specimen(self, specimen: str | Path) -> None:
        if rig := self._context.session.rig:
            self._context.jobs.run(partial(set_specimen, rig, specimen), key="specimen")
