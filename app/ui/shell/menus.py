"""The menu bar."""

from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtGui import QAction, QKeySequence
from PySide6.QtWidgets import QMainWindow, QMenu, QMessageBox, QWidget

from uncomb.app.storage.log import log_folder
from uncomb.app.ui.page import Context
from uncomb.app.ui.shell.moving import ask_to_pack, ask_to_unpack
from uncomb.app.ui.shell.status_strip import RESEARCH_USE
from uncomb.app.ui.theme import Tone
from uncomb.app.ui.widgets.files import IMAGES, ask_file, ask_folder, ask_new_file, open_outside

CLINICAL_PAGES = ("live", "review")


def build_menus(
    window: QMainWindow,
    context: Context,
    pages: dict[str, QAction],
    play: Callable[[Path], object],
    toggle_clinical: Callable[[], object],
) -> list[QAction]:
    """Fills the menu bar. Returns the actions that clinical mode disables. `play` opens a recording."""
    session = context.session
    engineering = [action for name, action in pages.items() if name not in CLINICAL_PAGES]

    def add(menu: QMenu, text: str, act: Callable[[], object], key: str = "", clinical: bool = False) -> None:
        action = menu.addAction(text)
        action.setShortcut(QKeySequence(key))
        action.triggered.connect(lambda: act())
        # On the window as well, so that the key works in full screen, where the menus are hidden.
        window.addAction(action)
        if not clinical:
            engineering.append(action)

    def open_rig(path: Path | None) -> None:
        context.change_rig(partial(session.open_file, path))

    file = window.menuBar().addMenu("&File")
    add(file, "&Open recording…", partial(ask_file, window, "Open a recording", IMAGES, play), "Ctrl+O")
    add(file, "Open &folder of frames…", partial(ask_folder, window, "Open a folder", play), "Ctrl+Shift+O")
    file.addSeparator()
    add(file, "Open &rig file…", partial(ask_file, window, "Open a rig", "Rig files (*.toml)", open_rig))
    add(file, "Use the &last rig", partial(context.change_rig, session.open_last), "Ctrl+R")
    add(file, "Use the &simulated rig", partial(open_rig, None))
    file.addSeparator()
    add(file, "&Pack the rig for another computer…", partial(ask_to_pack, window, context))
    add(file, "&Unpack a rig…", partial(ask_to_unpack, window, context))
    file.addSeparator()
    add(file, "&Calibrate…", context.calibrate, "Ctrl+K", clinical=True)
    file.addSeparator()
    add(file, "&Quit", window.close, "Ctrl+Q", clinical=True)

    view = window.menuBar().addMenu("&View")
    view.addActions(list(pages.values()))
    window.addActions(list(pages.values()))
    view.addSeparator()
    add(view, "&Full screen", context.toggle_full_screen, "F11")
    add(view, "&Clinical mode", toggle_clinical, "Ctrl+L", clinical=True)

    help_ = window.menuBar().addMenu("&Help")
    add(help_, "Save &diagnostics…", partial(_ask_for_diagnostics, window, context))
    add(help_, "Open &log folder", lambda: open_outside(log_folder()))
    add(help_, "&About Uncomb", partial(_show_about, window))
    return engineering


def _ask_for_diagnostics(window: QWidget, context: Context) -> None:
    def save(path: Path) -> str:
        from uncomb.app.workflows.diagnostics import save_diagnostics

        return save_diagnostics(path, context.session.rig)

    def start(path: Path) -> None:
        tell = partial(context.notices.post, key="diagnostics")
        tell("Saving diagnostics…")
        context.jobs.run(partial(save, path), partial(tell, tone=Tone.GOOD), partial(tell, tone=Tone.FAULT))

    ask_new_file(window, "Save diagnostics", "Zip files (*.zip)", "uncomb-diagnostics.zip", start)


def _show_about(window: QWidget) -> None:
    """Shows the About box. It is not modal, so that the light-off button stays in reach."""
    box = QMessageBox(window)
    box.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    box.setModal(False)
    box.setWindowTitle("About Uncomb")
    box.setIconPixmap(window.windowIcon().pixmap(64))
    box.setText(f"<h3>Uncomb {version('uncomb')}</h3>")
    box.setInformativeText(f"Fibre-bundle endoscopy, under the MIT licence.\n{RESEARCH_USE}")
    box.show()
