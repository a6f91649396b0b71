"""A scripted user of the real window. A script is a generator that a timer steps, so the event loop runs."""

import time
import traceback
from collections import defaultdict
from collections.abc import Callable, Generator, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar, cast

from PySide6.QtCore import Qt, QTimer
from PySide6.QtGui import QAction, QKeySequence
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QAbstractButton, QApplication, QFileDialog, QLineEdit, QWidget

from uncomb.app.ui import launch
from uncomb.app.ui.widgets.controls import Choice
from uncomb.app.ui.window import Window

if TYPE_CHECKING:
    from uncomb.app.ui.workspaces.live.page import LivePage
    from uncomb.app.workflows.rig import Rig

T = TypeVar("T")
Steps = Iterator[None]
_TICK_MS = 5
_PATIENCE_S = 90


class User:
    def __init__(self) -> None:
        self.doing = "starting"
        self.stalls_ms: dict[str, float] = defaultdict(float)
        """By what the user was doing, the longest that the window went without answering."""
        self.ticked_s = 0.0

    def run(self, script: Steps, watch: Callable[[], object] = lambda: None) -> int:
        """Opens the window, and quits when the script ends or fails. `watch` runs before each step."""

        def tick() -> None:
            now_s = time.perf_counter()
            if self.ticked_s:
                self.stalls_ms[self.doing] = max(self.stalls_ms[self.doing], 1e3 * (now_s - self.ticked_s))
                watch()
            self.ticked_s = now_s
            try:
                next(script)
            except Exception as error:
                if not isinstance(error, StopIteration):
                    traceback.print_exception(error)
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
        return launch.run(None, attach)

    @property
    def live(self) -> "LivePage":
        return cast("LivePage", self.window.pages.built["live"])

    @property
    def rig(self) -> "Rig":
        assert self.window.session.rig
        return self.window.session.rig

    @property
    def notices(self) -> str:
        return " ".join(notice.text for notice in self.window.notices.shown.values())

    def await_(self, what: str, condition: Callable[[], T | None]) -> Generator[None, None, T]:
        """Gives the condition's first true value, or raises TimeoutError."""
        deadline_s = time.perf_counter() + _PATIENCE_S
        while not (value := condition()):
            if time.perf_counter() > deadline_s:
                raise TimeoutError(f"While {self.doing}, this never came: {what}. Notices: {self.notices}")
            yield
        return value

    def settle(self) -> Steps:
        yield from self.await_("the end of every job", lambda: not self.window.jobs.is_busy())

    def shows(self, method: str) -> bool:
        """Whether Live has a current picture, made by this method."""
        shown = self.live.shown
        return bool(shown and shown.restoration.method == method and not self.live.view.message[0])

    def visit(self, page: str) -> Steps:
        self.window.rail.pages[page].trigger()
        yield from self.await_(f"the {page} page", lambda: self.window.pages.current)

    def click(self, *texts: str, within: QWidget | None = None) -> Steps:
        """Waits for a visible, enabled button that says one of these."""

        def find() -> QAbstractButton | None:
            buttons = (within or self.window.pages.current or self.window).findChildren(QAbstractButton)
            return next((b for b in buttons if b.text() in texts and b.isVisible() and b.isEnabled()), None)

        (yield from self.await_(f"the button {texts[0]}", find)).click()
        yield

    def choose(self, choice: Choice, value: str) -> None:
        choice.setCurrentIndex(choice.findData(value))
        choice.activated.emit(choice.currentIndex())

    def press(self, key: str) -> Steps:
        QTest.keySequence(self.window.windowHandle(), QKeySequence(key))
        yield

    def menu(self, text: str) -> None:
        actions = self.window.findChildren(QAction)
        next(action for action in actions if action.text().replace("&", "") == text).trigger()

    def answer_dialog(self, path: Path) -> Steps:
        def find() -> QFileDialog | None:
            return next(filter(QWidget.isVisible, self.window.findChildren(QFileDialog)), None)

        dialog = yield from self.await_("the file dialog", find)
        cast(QLineEdit, dialog.findChild(QLineEdit, "fileNameEdit")).setText(str(path))
        dialog.accept()
        self.window.activateWindow()

    def dismiss_notices(self) -> None:
        for key in list(self.window.notices.shown):
            self.window.notices.withdraw(key)
