"""A scripted user of the real window. A script is a generator that a timer steps, so the event loop runs."""

import sys
import time
import traceback
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, cast

from PySide6.QtCore import Qt, QTimer
from PySide6.QtGui import QAction, QKeySequence
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QAbstractButton, QApplication, QFileDialog, QLineEdit, QWidget

from uncomb.app.bench.harness import LONGEST_STALL_MS
from uncomb.app.bench.stopwatch import Stopwatch
from uncomb.app.ui import launch
from uncomb.app.ui.window import Window
from uncomb.app.workflows.live.loader import Outcome

if TYPE_CHECKING:
    from uncomb.app.ui.workspaces.live.page import LivePage
    from uncomb.app.workflows.rig import Rig
    from uncomb.drivers.simulated.simulator import Simulator

T = TypeVar("T")
Steps = Iterator[None]
_TICK_MS = 5
"""The gap between a script's steps, which is also the shortest stall that can be seen."""
_PATIENCE_S = 120
"""The longest wait for the window. It allows for compiling the kernels on a loaded machine."""


def in_window(script: Callable[..., Steps]) -> Callable[..., None]:
    """Turns a script, which takes a `ScriptedUser` and then its arguments, into a `ChildJob`'s function."""

    @wraps(script)
    def job(watch: Stopwatch, *arguments: object) -> None:
        user = ScriptedUser(watch)
        user.run(script(user, *arguments))

    return job


def pause(seconds: float) -> Steps:
    """Lets the window run by itself for a while."""
    end_s = time.perf_counter() + seconds
    while time.perf_counter() < end_s:
        yield


class ScriptedUser:
    """Clicks, presses keys and waits, and notes the window's longest stall during each activity."""

    def __init__(self, watch: Stopwatch) -> None:
        self.watch, self.doing, self.ticked_s = watch, "starting", 0.0

    def run(self, script: Steps, before_step: Callable[[], object] = lambda: None) -> None:
        """Opens the window, and closes it when the script ends. If the script fails, so does the process."""
        failures, stalls_ms = list[str](), self.watch.stalls_ms

        def tick() -> None:
            now_s = time.perf_counter()
            if self.ticked_s:
                stalls_ms[self.doing] = max(stalls_ms[self.doing], 1e3 * (now_s - self.ticked_s))
                before_step()
            self.ticked_s = now_s
            try:
                next(script)
            except Exception as error:
                if not isinstance(error, StopIteration):
                    failures.extend(traceback.format_exception(error))
                self.timer.stop()
                self.window.quit_now()

        def attach(window: Window) -> None:
            self.window = window
            window.resize(1366, 768)
            window.activateWindow()
            self.timer = QTimer(window, interval=_TICK_MS, timerType=Qt.TimerType.PreciseTimer)
            self.timer.timeout.connect(tick)
            self.timer.start()

        QApplication.setAttribute(Qt.ApplicationAttribute.AA_DontUseNativeDialogs)
        if (status := launch.run(None, attach)) or failures:
            sys.exit("".join(failures) or status)

    @property
    def page(self) -> Any:
        return self.window.pages.current

    @property
    def live(self) -> "LivePage":
        return cast("LivePage", self.window.pages.built["live"])

    @property
    def rig(self) -> "Rig":
        return cast("Rig", self.window.session.rig)

    @property
    def simulator(self) -> "Simulator":
        return cast("Simulator", self.rig.simulator)

    @property
    def notices(self) -> str:
        return " ".join(notice.text for notice in self.window.notices.shown.values())

    def shows(self, method: str) -> bool:
        """Whether Live has a current picture, made by this method."""
        shown = self.live.shown
        return bool(shown and shown.result.provenance.method == method and not self.live.view.message[0])

    def is_restored(self) -> bool:
        """Whether Live's picture was made by the chosen method, and not by a fall-back."""
        return bool(self.live.shown and self.live.shown.outcome is Outcome.RESTORED)

    def is_fused(self) -> bool:
        return bool(self.live.shown and self.live.shown.fuse > 1)

    def has_recorded(self) -> bool:
        return bool((recording := self.window.session.recording) and recording.progress().frames)

    def report_stall(self, name: str) -> None:
        """Reports the longest stall so far of the current activity, under this name."""
        self.watch.report(name, self.watch.stalls_ms[self.doing], "ms", at_most=LONGEST_STALL_MS)

    def wait_for(self, what: str, condition: Callable[[], T | None]) -> Generator[None, None, T]:
        """Returns the condition's first true value, or raises a TimeoutError that names `what`."""
        for _ in pause(_PATIENCE_S):
            if value := condition():
                return value
            yield
        raise TimeoutError(f"While {self.doing}, this never came: {what}. Notices: {self.notices}")

    def settle(self) -> Steps:
        yield from self.wait_for("the end of every job", lambda: not self.window.jobs.is_busy())

    def in_thread(self, work: Callable[[], object]) -> Steps:
        """Does the script's own slow work off the GUI thread, so that it counts as no stall."""
        with ThreadPoolExecutor(1) as pool:
            yield from self.wait_for("the end of the script's own work", (future := pool.submit(work)).done)
        future.result()

    def visit(self, page: str) -> Steps:
        self.window.rail.pages[page].trigger()
        yield from self.wait_for(f"the {page} page", lambda: self.page)

    def click(self, *texts: str, within: QWidget | None = None) -> Steps:
        """Waits for a visible, enabled button that says one of these texts, and clicks it."""

        def find() -> QAbstractButton | None:
            buttons = (within or self.page or self.window).findChildren(QAbstractButton)
            return next((b for b in buttons if b.text() in texts and b.isVisible() and b.isEnabled()), None)

        (yield from self.wait_for(f"the button {texts[0]}", find)).click()
        yield

    def press(self, key: str) -> Steps:
        QTest.keySequence(self.window.windowHandle(), QKeySequence(key))
        yield

    def menu(self, text: str) -> Steps:
        actions = self.window.findChildren(QAction)
        next(action for action in actions if action.text().replace("&", "") == text).trigger()
        yield

    def answer_dialog(self, path: Path) -> Steps:
        def find() -> QFileDialog | None:
            return next(filter(QWidget.isVisible, self.window.findChildren(QFileDialog)), None)

        dialog = yield from self.wait_for("the file dialog", find)
        cast(QLineEdit, dialog.findChild(QLineEdit, "fileNameEdit")).setText(str(path))
        dialog.accept()
        self.window.activateWindow()

    def dismiss_notices(self) -> None:
        for key in list(self.window.notices.shown):
            self.window.notices.withdraw(key)
