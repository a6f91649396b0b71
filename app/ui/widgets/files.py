"""Asking for files and folders without blocking the window, whose light-off button must stay in reach."""

from collections.abc import Callable
from pathlib import Path

from PySide6.QtCore import Qt, QUrl
from PySide6.QtGui import QDesktopServices
from PySide6.QtWidgets import QApplication, QFileDialog, QMessageBox, QWidget

from uncomb.app.ui.preferences import Preferences

_PATTERNS = "*.tif *.tiff *.png *.jpg *.jpeg *.bmp *.avi *.mp4 *.mov *.mkv"
IMAGES = f"Images and videos ({_PATTERNS});;All files (*)"
FLATS = f"Flats and calibrations ({_PATTERNS} *.npz);;All files (*)"
MODELS = "Models (*.safetensors)"


def ask_file(parent: QWidget, title: str, kinds: str, chosen: Callable[[Path], object]) -> None:
    """Asks for an existing file.

    `kinds` is a Qt name filter, such as "Rig files (*.toml)". `chosen` is not called on Cancel.
    """
    _ask(parent, title, kinds, QFileDialog.FileMode.ExistingFile, chosen)


def ask_folder(parent: QWidget, title: str, chosen: Callable[[Path], object]) -> None:
    _ask(parent, title, "", QFileDialog.FileMode.Directory, chosen)


def ask_new_file(
    parent: QWidget, title: str, kinds: str, name: str, chosen: Callable[[Path], object]
) -> None:
    """Proposes `name`, adds its extension if the user leaves it out, and asks before replacing a file."""
    _ask(parent, title, kinds, QFileDialog.FileMode.AnyFile, chosen, name)


def open_outside(path: Path) -> None:
    """Opens a file or folder in the program that the desktop has for it, or else shows its path."""
    path = path.absolute()
    if path.exists() and QDesktopServices.openUrl(QUrl.fromLocalFile(path)):
        return
    cause = "No program here would open it. It is at:" if path.exists() else "It is no longer at:"
    box = QMessageBox(QApplication.activeWindow())
    box.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    box.setModal(False)
    box.setWindowTitle("Uncomb")
    box.setTextFormat(Qt.TextFormat.PlainText)
    box.setText(f"{path.name} could not be opened. {cause}\n\n{path}")
    copy = box.addButton("Copy the path", QMessageBox.ButtonRole.ActionRole)
    copy.clicked.connect(lambda: QApplication.clipboard().setText(str(path)))
    box.addButton(QMessageBox.StandardButton.Close)
    box.show()


def _ask(
    parent: QWidget,
    title: str,
    kinds: str,
    mode: QFileDialog.FileMode,
    chosen: Callable[[Path], object],
    name: str = "",
) -> None:
    preferences = Preferences()
    dialog = QFileDialog(parent.window(), title, preferences.get("last_folder", str(Path.home())), kinds)
    dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    dialog.setFileMode(mode)
    if name:
        dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
        dialog.setDefaultSuffix(Path(name).suffix)
        dialog.selectFile(name)

    def accept(path: str) -> None:
        preferences.set("last_folder", str(Path(path).parent))
        chosen(Path(path))

    dialog.fileSelected.connect(accept)
    dialog.resize(820, 500)
    dialog.show()
