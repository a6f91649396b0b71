"""The controls beside the scan."""

from pathlib import Path

from PySide6.QtWidgets import QCheckBox

from uncomb.app.ui.widgets.buttons import Button
from uncomb.app.ui.widgets.controls import Choice, label, row
from uncomb.app.ui.widgets.forms import NumberField, Panel, Section
from uncomb.app.workflows.oct.viewer import ORIGINAL, Method, ScanView
from uncomb.models.oct.methods import (
    CLASSES,
    DEFAULT_NEIGHBOURS,
    MOST_NEIGHBOURS,
    MOST_STRENGTH,
    READY,
    TITLES,
)

_NAMED = {ORIGINAL: "Original"} | {name: TITLES[name] for name in READY}
_FORMATS = {"tiff": "TIFF", "ome": "OME-TIFF", "dicom": "DICOM", "dicom-opt": "DICOM, OPT class"}
_EYES = {"": "As the file says", "right": "Right", "left": "Left"}


def title_of(method: Method) -> str:
    return method.stem if isinstance(method, Path) else _NAMED[method]


def chosen_in(choice: Choice) -> Method:
    return choice.value() if choice.value() in _NAMED else Path(choice.value())


class OctPanel(Panel):
    def __init__(self) -> None:
        super().__init__()
        self.open_file = Button("Open scan or volume…")
        self.open_folder = Button("Folder…")
        self.method, self.reference = Choice(), Choice()
        self.strength = NumberField("\N{MULTIPLICATION SIGN}", 0, MOST_STRENGTH, decimals=1, slider=True)
        self.neighbours = NumberField("", 0, MOST_NEIGHBOURS)
        self.format, self.eye = Choice(_FORMATS), Choice(_EYES)
        self.keep_patient = QCheckBox("Include the patient's details")
        self._agreeing = label(role="muted")
        self.add_model = Button("Add a trained model…")
        self.export = Button("Export all…", key="E")
        self.forget_classifier = Button("Hide class scores", role="quiet")
        self.export_state = label(role="hint", wrap=True)
        self._name, self._noise = label(role="muted", wrap=True), label()
        self._scores = {name: label() for name in CLASSES}
        self._models: dict[str, str] = {}

        scans = self.section("Scans")
        scans.add(row(self.open_file, self.open_folder))
        scans.add(self._name)
        denoising = self.section("Denoising")
        denoising.add(self.method, "Method")
        denoising.add(self.reference, "Against")
        denoising.add(self.strength, "Strength")
        denoising.add(row(self.neighbours, self._agreeing), "Neighbours")
        self.neighbours.setAccessibleName("Neighbours")
        denoising.add(self._noise, "Noise")
        denoising.add(self.add_model)
        self._exporting = exporting = Section("Export", self.fontMetrics().horizontalAdvance("Neighbours"))
        self.add(exporting)
        exporting.add(self.format, "Format")
        exporting.add(self.eye, "Eye")
        exporting.add(self.keep_patient)
        exporting.add(self.export)
        exporting.add(self.export_state)
        self.classes = self.section("Class scores")
        self.classes.add(
            label("Research output, not a diagnosis. Original, then denoised.", "hint", wrap=True)
        )
        for name, score in self._scores.items():
            self.classes.add(score, name)
        self.classes.add(self.forget_classifier)

        self.strength.show_value(1)
        self.neighbours.show_value(DEFAULT_NEIGHBOURS)
        self.format.chosen.connect(self._offer_dicom_choices)
        self._offer_dicom_choices()
        self._list_methods()
        self.show_scan(None)

    def export_choices(self) -> tuple[str, bool, str | None]:
        """Returns the format, whether to include the patient, and the eye if the user gave one."""
        if not self.format.value().startswith("dicom"):
            return self.format.value(), False, None
        return self.format.value(), self.keep_patient.isChecked(), self.eye.value() or None

    def forget_patient_choices(self) -> None:
        """Takes back the choices that held for the last patient only."""
        self.keep_patient.setChecked(False)
        self.eye.show_value("")

    def choose_model(self, path: Path) -> None:
        self._models[str(path)] = title_of(path)
        self._list_methods()
        self.method.show_value(str(path))

    def show_scan(self, shown: ScanView | None) -> None:
        self.classes.setVisible(bool(shown and shown.class_scores))
        if shown is None:
            self._name.setText("No scan is shown.")
            for value in (self._noise, self._agreeing, *self._scores.values()):
                value.setText("—")
            return
        height, width = shown.original.shape[:2]
        size, times = shown.pixel_size_um, "\N{MULTIPLICATION SIGN}"
        scale = f" of {size.x:.1f} {times} {size.y:.1f} µm" if size.x and size.y else ", with no scale"
        self._name.setText(f"{shown.name}\n{width} {times} {height} px{scale}")
        self._agreeing.setText(f"{shown.neighbours_used} in use")
        self._noise.setText(f"{shown.noise:.1%} of full scale")
        self.strength.setEnabled(shown.adapts)
        for name, (before, after) in shown.class_scores.items():
            self._scores[name].setText(f"{before:.2f}  \N{RIGHTWARDS ARROW}  {after:.2f}")

    def _offer_dicom_choices(self) -> None:
        for choice in (self.eye, self.keep_patient):
            self._exporting.show_row(choice, self.format.value().startswith("dicom"))

    def _list_methods(self) -> None:
        self.method.set_choices({name: TITLES[name] for name in READY} | self._models)
        self.reference.set_choices(_NAMED | self._models)
