"""The menu bar."""

from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import Qt, QUrl
from PySide6.QtGui import QAction, QDesktopServices, QKeySequence
from PySide6.QtWidgets import QMenu, QMessageBox

from uncomb.app.storage.log import log_folder
from uncomb.app.ui.shell.status_strip import RESEARCH_USE
from uncomb.app.ui.theme import Tone
from uncomb.app.ui.widgets.files import IMAGES, ask_file, ask_folder, ask_new_file

if TYPE_CHECKING:
    from uncomb.app.ui.window import Window

CLINICAL_PAGES = ("live", "review")


def build_menus(window: "Window") -> list[QAction]:
    """Returns the actions that clinical mode takes away."""
    session = window.session
    engineering = [action for name, action in window.rail.pages.items() if name not in CLINICAL_PAGES]

    def add(menu: QMenu, text: str, act: Callable[[], object], key: str = "", clinical: bool = False) -> None:
        action = menu.addAction(text)
        action.setShortcut(QKeySequence(key))
        action.triggered.connect(lambda: act())
        # On the window as well, so that the key works in full screen, where the menus are hidden.
        window.addAction(action)
        if not clinical:
            engineering.append(action)

    def open_rig(path: Path | None) -> None:
        window.change_rig(partial(session.open_file, path))

    file = window.menuBar().addMenu("&File")
    play = window.open_recording
    add(file, "&Open recording…", partial(ask_file, window, "Open a recording", IMAGES, play), "Ctrl+O")
    add(file, "Open &folder of frames…", partial(ask_folder, window, "Open a folder", play), "Ctrl+Shift+O")
    file.addSeparator()
    add(file, "Open &rig file…", partial(ask_file, window, "Open a rig", "Rig files (*.toml)", open_rig))
    add(file, "Use the &last rig", partial(window.change_rig, session.open_last), "Ctrl+R")
    add(file, "Use the &simulated rig", partial(open_rig, None))
    file.addSeparator()
    add(file, "&Calibrate…", window.calibrate, "Ctrl+K", clinical=True)
    file.addSeparator()
    add(file, "&Quit", window.close, "Ctrl+Q", clinical=True)

    view = window.menuBar().addMenu("&View")
    view.addActions(list(window.rail.pages.values()))
    window.addActions(list(window.rail.pages.values()))
    view.addSeparator()
    add(view, "&Full screen", window.toggle_full_screen, "F11")
    add(view, "&Clinical mode", lambda: window.set_clinical(not window.clinical), "Ctrl+L", clinical=True)

    help_ = window.menuBar().addMenu("&Help")
    add(help_, "Save &diagnostics…", partial(_ask_for_diagnostics, window))
    add(help_, "Open &log folder", lambda: QDesktopServices.openUrl(QUrl.fromLocalFile(log_folder())))
    add(help_, "&About Uncomb", partial(_show_about, window))
    return engineering


def _ask_for_diagnostics(window: "Window") -> None:
    def save(path: Path) -> str:
        from uncomb.app.workflows.diagnostics import save_diagnostics

        return save_diagnostics(path, window.session.rig)

    def start(path: Path) -> None:
        tell = partial(window.notices.post, key="diagnostics")
        tell("Saving diagnostics…")
        window.jobs.run(partial(save, path), partial(tell, tone=Tone.GOOD), partial(tell, tone=Tone.FAULT))

    ask_new_file(window, "Save diagnostics", "Zip files (*.zip)", "uncomb-diagnostics.zip", start)


def _show_about(window: "Window") -> None:
    """Not modal, so that the light-off button stays in reach."""
    box = QMessageBox(window)
    box.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    box.setModal(False)
    box.setWindowTitle("About Uncomb")
    box.setIconPixmap(window.windowIcon().pixmap(64))
    box.setText(f"<h3>Uncomb {version('uncomb')}</h3>")
    box.setInformativeText(f"Fibre-bundle endoscopy, under the MIT licence.\n{RESEARCH_USE}")
    box.show()
