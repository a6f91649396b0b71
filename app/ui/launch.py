"""Starts the window. Nothing on the way to it imports torch, numba or scipy."""

import faulthandler
import logging
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from importlib.metadata import version
from pathlib import Path

import cv2
from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QApplication

from uncomb.app.storage.log import Public, log_folder, rotating_log
from uncomb.app.ui.shell.garbage import GarbageCollector
from uncomb.app.ui.shell.preload import TorchPreloader
from uncomb.app.ui.theme import apply_theme
from uncomb.app.ui.window import Window
from uncomb.app.workflows.faults import explain
from uncomb.app.workflows.session import Session
from uncomb.drivers.lights.exits import catch_signals, switch_all_off
from uncomb.models.errors import UncombError
from uncomb.models.runtime.devices import why_gpu_is_unused

# A paint waits this long for the GIL several times while a job runs: 8 ms in all, or 34 at Python's 5 ms.
# Windows counts such waits in whole milliseconds, so a shorter one would spin.
_SWITCH_INTERVAL_S = 0.001 if sys.platform == "win32" else 0.0002
_log = logging.getLogger(__name__)


def run(
    rig_file: Path | None, on_shown: Callable[[Window], object] = lambda _: None, clinical: bool = False
) -> int:
    """Shows the window until it is closed, and returns the exit status."""
    with rotating_log(), _crash_log():
        software = version("uncomb"), sys.platform, sys.version.split()[0]
        _log.info("Uncomb %s on %s, Python %s", *map(Public, software))
        application = create_application()
        window = Window(Session(frames_first=True))
        sys.excepthook = lambda _, error, __: window.failed.emit(explain(error))
        threading.excepthook = lambda hook: window.failed.emit(explain(hook.exc_value or hook.exc_type()))
        # Python may run the handler in the middle of a paint.
        signal.signal(signal.SIGINT, lambda *_: QTimer.singleShot(0, window, window.quit_now))
        # The rig opens on a job's thread, where its light cannot set signal handlers.
        catch_signals()
        if sys.platform == "win32":
            # At log-off Windows calls no console handler of a window's, and `exec` may never return.
            application.aboutToQuit.connect(switch_all_off)
        window.show_page("live", at_once=True)
        if clinical or window.preferences.get("clinical", False):
            window.set_clinical(True)
        window.show()
        on_shown(window)
        mistakes: list[str] = []

        def give_up(cause: str) -> None:
            mistakes.append(cause)
            window.quit_now()

        if rig_file:
            window.jobs.run(partial(window.session.open_file, rig_file), failed=give_up)
        else:
            window.change_rig(window.session.open_last)

        def tell_of_gpu(cause: str) -> None:
            # It comes while the window is still starting, so it stays, unless a clinician is at work.
            if cause:
                window.notices.post(cause, key="gpu", stays=not window.clinical)

        window.jobs.run(why_gpu_is_unused, tell_of_gpu)
        try:
            status = application.exec()
        finally:
            window.shut_down()
    # As an error it also reaches someone who has no console.
    if endings := [*mistakes[:1], *filter(None, [window.session.abandoned_light])]:
        raise UncombError(" ".join(endings))
    return status


@contextmanager
def _crash_log() -> Iterator[None]:
    """Logs crashes in native code. Under `-X faulthandler`, their trace stays on standard error."""
    with ExitStack() as undo:
        # On Windows it also fires on the COM exceptions that file dialogs raise and handle themselves.
        if sys.platform != "win32" and not faulthandler.is_enabled():
            with suppress(OSError):
                faulthandler.enable(undo.enter_context((log_folder() / "crash.log").open("ab")))
                undo.callback(faulthandler.disable)
        yield


def prepare_qt() -> None:
    """Stops Qt 6 from looking for OpenCV's own copy of Qt 5, at which importing OpenCV points it."""
    for name in ("QT_QPA_PLATFORM_PLUGIN_PATH", "QT_QPA_FONTDIR"):
        if os.environ.get(name, "").startswith(str(Path(cv2.__file__).parent)):
            del os.environ[name]


def create_application() -> QApplication:
    prepare_qt()
    sys.setswitchinterval(_SWITCH_INTERVAL_S)
    sys.meta_path.insert(0, TorchPreloader())
    application = QApplication(["uncomb"])
    application.setApplicationName("Uncomb")
    apply_theme(application)
    GarbageCollector(application)
    return application
