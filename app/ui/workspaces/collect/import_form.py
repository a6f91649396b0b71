"""Asking what to import, without blocking the window."""

from collections.abc import Callable
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QCheckBox, QDialog, QLineEdit, QVBoxLayout, QWidget

from uncomb.app.storage.dataset import Sample
from uncomb.app.ui.widgets.buttons import Button
from uncomb.app.ui.widgets.controls import label, pack, row
from uncomb.app.ui.widgets.files import ask_file, ask_folder
from uncomb.app.ui.widgets.forms import Section
from uncomb.app.workflows.collect.dataset_jobs import ImportRequest


class ImportForm(QDialog):
    def __init__(self, parent: QWidget, chosen: Callable[[ImportRequest], object]) -> None:
        super().__init__(parent.window())
        self.setWindowTitle("Import pairs")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self._chosen = chosen
        self.fb, self.gt, self.bundle = QLineEdit(), QLineEdit(), QLineEdit(placeholderText="Optional")
        self.sample_type, self.slide = QLineEdit(maxLength=2000), QLineEdit(maxLength=2000)
        self.registered = QCheckBox("The pairs already overlay")
        self._go = Button("Import", self._accept, "primary")
        form = Section("", names_px=80)
        advice = (
            "Files pair by name, and _L1, _L2 and so on is the light level. An export brings its own details."
        )
        form.add(label(advice, "muted", wrap=True))
        choosers: dict[str, tuple[QLineEdit, Callable[[], None]]] = {
            "FB folder": (self.fb, lambda: ask_folder(self, "The FB folder, or an export", self._choose_fb)),
            "GT folder": (self.gt, lambda: ask_folder(self, "The GT folder", _filling(self.gt))),
            "Calibration": (
                self.bundle,
                lambda: ask_file(self, "Calibration", "Calibrations (*.npz)", _filling(self.bundle)),
            ),
        }
        for name, (field, choose) in choosers.items():
            field.setAccessibleName(name)
            field.textChanged.connect(self._check)
            form.add(row(field, Button("Choose…", choose)), name)
        form.add(self.sample_type, "Type")
        form.add(self.slide, "Slide")
        form.add(self.registered)
        form.add(row(None, Button("Cancel", self.reject), self._go))
        pack(QVBoxLayout(self), form)
        self.setMinimumWidth(560)
        self._check()

    def _choose_fb(self, folder: Path) -> None:
        """Fills in both folders, given one that holds fb/ and gt/."""
        if (folder / "fb").is_dir() and (folder / "gt").is_dir():
            self.gt.setText(str(folder / "gt"))
            folder /= "fb"
        self.fb.setText(str(folder))

    def _check(self) -> None:
        self._go.setEnabled(bool(_path(self.fb) and _path(self.gt)))

    def _accept(self) -> None:
        if (fb := _path(self.fb)) and (gt := _path(self.gt)):
            sample = Sample(sample_type=self.sample_type.text().strip(), slide=self.slide.text().strip())
            self._chosen(ImportRequest(fb, gt, _path(self.bundle), sample, self.registered.isChecked()))
            self.accept()


def _filling(field: QLineEdit) -> Callable[[Path], None]:
    return lambda path: field.setText(str(path))


def _path(field: QLineEdit) -> Path | None:
    # Windows copies a path with quotes round it.
    text = field.text().strip().strip('"')
    return Path(text).expanduser() if text else None
