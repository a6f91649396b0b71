"""Drives the window as its user would: by what the buttons say, by keys, and through its dialogs."""

import time

from PySide6.QtCore import QEventLoop, Qt, QTimer
from PySide6.QtGui import QAction, QKeySequence
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QAbstractButton, QFileDialog, QLineEdit

from tests.waiting import SLOWDOWN

PATIENCE_MS = SLOWDOWN * 90_000


class Journey:
    def __init__(self, window):
        self.window, self.session = window, window.session
        window.resize(1366, 700)
        window.show()
        window.activateWindow()
        self.wait(window.isActiveWindow)

    def wait(self, condition):
        """Runs the event loop until `condition()` is true, and returns its value."""
        deadline_s = time.monotonic() + PATIENCE_MS / 1000
        # qtbot.wait ends its loop in a Python slot, and hangs for good if a signal's exception lands there.
        loop, timer = QEventLoop(), QTimer(interval=10)
        timer.timeout.connect(loop.quit)
        timer.start()
        try:
            while not (result := condition()):
                assert time.monotonic() < deadline_s, "The window never came to the state that is waited for"
                loop.exec()
        finally:
            # A failure's traceback keeps the timer, and collecting one that still runs can crash Qt.
            timer.stop()
        return result

    def page(self, name):
        self.window.show_page(name)
        self.wait(lambda: self.window.pages.current or not self.window.jobs.is_busy("page"))
        assert self.window.pages.current, f"The {name} page did not open: see the log"
        return self.window.pages.current

    def click(self, text, within=None):
        """Waits for a visible, enabled button with this text."""

        def find():
            buttons = (within or self.window).findChildren(QAbstractButton)
            return next((b for b in buttons if b.text() == text and b.isVisible() and b.isEnabled()), None)

        self.wait(find).click()

    def press(self, key):
        self.window.activateWindow()
        self.wait(self.window.isActiveWindow)
        QTest.keySequence(self.window.windowHandle(), QKeySequence(key))

    def menu(self, text):
        next(a for a in self.window.findChildren(QAction) if a.text().replace("&", "") == text).trigger()

    def choose(self, choice, value):
        """Picks from a Choice."""
        index = choice.findData(value)
        assert index >= 0
        choice.setCurrentIndex(index)
        choice.activated.emit(index)

    def type_number(self, field, number):
        """Types into a NumberField."""
        field.box.selectAll()
        QTest.keyClicks(field.box, str(number))
        QTest.keyClick(field.box, Qt.Key.Key_Return)

    def answer_file_dialog(self, path):
        dialog = self.wait(
            lambda: next((d for d in self.window.findChildren(QFileDialog) if d.isVisible()), None)
        )
        dialog.findChild(QLineEdit, "fileNameEdit").setText(str(path))
        dialog.accept()

    def notices(self):
        return " ".join(notice.text for notice in self.window.notices.shown.values())

    def settle(self):
        """Waits until every job has delivered its outcome."""
        self.wait(lambda: not self.window.jobs.is_busy())
