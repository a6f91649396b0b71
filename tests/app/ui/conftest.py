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
    """All but the kernels' pool, which serves the whole process."""
    return {thread for thread in threading.enumerate() if not thread.name.startswith("uncomb-kernel")}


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
    """`open_window(config, path=None)` shows the window on that rig, or with None on no rig."""
    windows = []

    def open_(config, path=None, workspaces=None):
        session = Session()
        session.open(config, path) if config else session.close_rig()
        windows.append(Window(session, workspaces))
        return Journey(windows[-1], qtbot)

    yield open_
    for window in windows:
        window.quit_now()
        window.deleteLater()
