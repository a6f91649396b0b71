"""Light, exposures, the nominal scale, and who signs."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from PySide6.QtWidgets import QLineEdit, QVBoxLayout, QWidget

from uncomb.app.ui.page import Context
from uncomb.app.ui.widgets.buttons import Button
from uncomb.app.ui.widgets.controls import label, pack
from uncomb.app.ui.widgets.files import open_outside
from uncomb.app.ui.widgets.forms import NumberField, Section
from uncomb.app.ui.widgets.light_controls import LightControls
from uncomb.app.workflows.align.saved import SignOff, nominal_scale, set_nominal_scale
from uncomb.app.workflows.rig import Rig
from uncomb.models.registration.registrar import NOMINAL_SCALES

_TIMEOUT_S = 15
_EXPOSURE_JOB = "align/gt exposure"


class SetUp(QWidget):
    def __init__(self, context: Context, restart: Callable[[], object]) -> None:
        super().__init__()
        self._context, self._restart = context, restart
        self.light = LightControls(context, "Light and FB camera")
        self.gt_exposure = NumberField("ms", 0.01, 1000, 2)
        self.nominal_scale = NumberField("", *NOMINAL_SCALES, 4)
        self.nominal_scale.box.setSingleStep(0.01)
        self.signed_by = QLineEdit(context.preferences.get("align/signed_by", ""), maxLength=100)
        self.signed_by.editingFinished.connect(self._keep_name)
        self._gt, self._signing = Section("GT camera"), Section("Sign-off")
        self._gt.add(self.gt_exposure, "Exposure")
        self._gt.add(self.nominal_scale, "Scale")
        self._gt.add(label("The nominal scale: FB pixels to one GT pixel, as designed.", "hint", wrap=True))
        self._report: Path | None = None
        self._open = Button("Open the report", self.open_report)
        self.last_sign_off = label(role="hint", wrap=True)
        self._signing.add(self.signed_by, "Signed by")
        self._signing.add(self.last_sign_off)
        self._signing.add(self._open)
        self._calibrate, bundle = Button("Calibrate…", context.calibrate), Section("Bundle")
        bundle.add(self._calibrate)
        pack(QVBoxLayout(self), self.light, self._gt, bundle, self._signing)
        self.gt_exposure.edited.connect(self._set_exposure)
        self.nominal_scale.edited.connect(self._set_nominal_scale)

    def show_rig(self, rig: Rig | None) -> None:
        self._gt.setVisible(rig is not None and rig.gt is not None)
        self._calibrate.setEnabled(rig is not None)
        self.nominal_scale.show_value(1)
        if rig:
            self._context.jobs.run(
                partial(nominal_scale, rig), self.nominal_scale.show_value, key="align/nominal"
            )

    def show_sign_off(self, record: SignOff | None) -> None:
        rig = self._context.session.rig
        self._report = rig.store.folder / record.report if rig and record else None
        self._signing.show_row(self._open, self._report is not None)
        self.last_sign_off.setText(
            f"Last signed off {record.time:%Y-%m-%d %H:%M} by {record.signed_by or 'someone unnamed'}, "
            f"{'passing' if record.passes else 'failing'}."
            if record
            else "Not signed off with these cameras and settings."
        )

    def open_report(self) -> None:
        if self._report:
            open_outside(self._report)

    def refresh(self) -> None:
        self.light.refresh()
        rig = self._context.session.rig
        info = rig.gt.info if rig and rig.gt else None
        limits = info.limits.get("exposure_ms") if info else None
        self._gt.show_row(self.gt_exposure, limits is not None)
        if info and limits and info.settings.exposure_ms and not self._context.jobs.is_busy(_EXPOSURE_JOB):
            self.gt_exposure.set_range(limits.low, limits.high)
            self.gt_exposure.show_value(info.settings.exposure_ms)

    def _set_exposure(self, exposure_ms: float) -> None:
        if (rig := self._context.session.rig) and rig.gt:
            change = rig.gt.change(exposure_ms=exposure_ms)
            self._context.jobs.run(partial(change.result, _TIMEOUT_S), key=_EXPOSURE_JOB)

    def _set_nominal_scale(self, scale: float) -> None:
        if rig := self._context.session.rig:
            work = partial(set_nominal_scale, rig, scale)
            self._context.jobs.run(work, lambda _: self._restart(), key="align/nominal")

    def _keep_name(self) -> None:
        self._context.preferences.set("align/signed_by", self.signed_by.text())
        # Gives the page its one-letter keys back.
        self.signed_by.clearFocus()
