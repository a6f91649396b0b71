"""Fixtures for journeys through the real window."""

import gc
import threading

import pytest
from PySide6.QtCore import QEvent
from PySide6.QtWidgets import QApplication

from tests.app.ui.journey import Journey
from uncomb.app.ui.launch import prepare_qt
from uncomb.app.ui.theme import apply_theme
from uncomb.app.ui.window import Window
from uncomb.app.workflows.session import Session


def owned_threads():
    """All but the kernels' pool and the wait for Windows' log-off, which serve the whole process."""
    return {each for each in threading.enumerate() if not each.name.startswith(("uncomb-kernel", "log-off"))}


@pytest.fixture(scope="session")
def qapp():
    prepare_qt()
    application = QApplication.instance() or QApplication([])
    apply_theme(application)
    return application


@pytest.fixture
def no_leaks(qapp):
    """Fails a test that leaves a widget or a thread behind."""
    widgets, threads = set(qapp.topLevelWidgets()), owned_threads()
    yield
    qapp.processEvents()
    qapp.sendPostedEvents(None, QEvent.Type.DeferredDelete)
    if set(qapp.topLevelWidgets()) - widgets:
        gc.collect()
    for thread in owned_threads() - threads:
        thread.join(5)
    assert not set(qapp.topLevelWidgets()) - widgets, "Widgets were left behind"
    assert not owned_threads() - threads, "Threads were left running"


@pytest.fixture
def open_window(no_leaks, qtbot):
    """`open_window(config, path=None)` shows the window on that rig, or with None on no rig.

    Fusion starts off unless `as_shipped`, since whether it stays on depends on the machine's load.
    """
    windows = []

    def open_(config, path=None, workspaces=None, as_shipped=False):
        session = Session()
        session.open(config, path) if config else session.close_rig()
        windows.append(Window(session, workspaces))
        if not as_shipped:
            windows[-1].preferences.set("live/fuse", False)
        return Journey(windows[-1])

    yield open_
    for window in windows:
        window.quit_now()
        window.deleteLater()
