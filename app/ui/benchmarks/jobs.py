"""The matrix's jobs in the real window. Each is a generator that a timer steps, given its rig file first."""

import math
import os
import sys
import time
import traceback
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from PySide6.QtCore import Qt, QTimer
from PySide6.QtWidgets import QAbstractButton, QFileDialog, QWidget

from uncomb.app.ui import launch
from uncomb.app.ui.benchmarks.probe import TICK_MS, until
from uncomb.app.ui.window import Window
from uncomb.app.workflows.benchmarks.stopwatch import Stopwatch
from uncomb.app.workflows.live.restorers import Outcome

if TYPE_CHECKING:
    from uncomb.app.ui.workspaces.live.page import LivePage


class Jobs:
    def __init__(self, watch: Stopwatch, window: Window) -> None:
        self._watch, self._window, self._ticked_s = watch, window, math.inf
        job, _, *arguments = watch.order.job
        self._script: Iterator[None] = getattr(self, job)(*arguments)
        window.resize(1366, 768)
        window.failed.connect(_fail)
        self._timer = QTimer(window, interval=TICK_MS, timerType=Qt.TimerType.PreciseTimer)
        self._timer.timeout.connect(self._tick)
        self._timer.start()

    def live(self, method: str, extra: str = "") -> Iterator[None]:
        """A step runs from a frame's arrival to its paint. A slow method restores one frozen frame."""
        page, session = cast("LivePage", self._window.pages.current), self._window.session
        session.method = method
        yield from until(lambda: page.shown is not None)
        # A click, unlike the default, keeps fusion on when it cannot keep up.
        page.column.fusion.click()
        if page.column.fusion.isChecked() != (extra == "fusion"):
            page.column.fusion.click()
        if extra == "mosaic":
            page.column.mosaic.click()

        def is_ready() -> bool:
            if page.shown is None:
                return False
            made = page.shown.restoration
            if "freeze" in made.cause:
                page.freeze.setChecked(True)
            elif made.cause:
                _fail(made.cause)
            is_fused = made.recipe.view.fuse > 1
            has_mosaic = page.mosaic.has_picture
            return made.outcome is Outcome.RESTORED and (is_fused, has_mosaic) == (
                extra == "fusion",
                extra == "mosaic",
            )

        yield from until(is_ready)
        if extra == "record":
            page.captures.desk.start_recording()
            yield from until(lambda: bool(session.recording and session.recording.progress().frames))
        self._watch.timing.stall_ms = 0
        self._watch.lap()
        page.meter.paints.clear()
        while not page.freeze.isChecked():
            if not is_ready() or (extra == "record" and not session.recording):
                _fail("Live stopped partway.")
            while page.meter.paints:
                self._watch.lap(*page.meter.paints.popleft())
            yield

    def calibrate(self, flat: str) -> Iterator[None]:
        yield from self._open("live")
        self._window.calibrate()
        dialog = self._window.calibration
        assert dialog
        yield from until(dialog.flat_file.isEnabled)
        dialog.flat_file.click()
        yield from self._answer(flat)
        self._begin()
        yield from until(lambda: dialog.bundle is not None)
        self._watch.lap()

    def align(self) -> Iterator[None]:
        page = yield from self._open("align")
        self._begin()
        shown = None
        while True:
            if page.shown is not shown and (shown := page.shown) and shown.registration:
                self._watch.lap(shown.fb.arrived_s)
            yield

    def collect(self) -> Iterator[None]:
        page = yield from self._open("collect")
        page.open_dataset(Path("dataset").absolute())
        for text in ("Start", "Lock"):
            yield from self._click(page, text)
        yield from self._click(page, "Capture")
        self._begin()
        while True:
            yield from self._click(page, "Capture", "Retake")

    def export(self, clip: str, format_: str) -> Iterator[None]:
        page = yield from self._open("review")
        self._window.preferences.set("review/export_folder", str(Path.cwd()))
        self._window.open_recording(Path(clip))
        page.exports.format.buttons[format_].click()
        yield from until(lambda: bool(page.view.pictures))
        yield from self._click(page, "Export clip")
        self._begin()
        yield from until(lambda: not page.exports.is_busy)

    def browse_scans(self, scans: str) -> Iterator[None]:
        page = yield from self._open("oct")
        self._begin()
        page.open(Path(scans))
        while True:
            yield from until(lambda: page.shown is not None and page.shown.wish.index == page.slider.value())
            self._watch.lap()
            page.slider.setValue((page.slider.value() + 1) % len(page.volume))

    def train(self, dataset: str) -> Iterator[None]:
        """The steps are taken in another process, so only the wait for the first is timed."""
        self._window.preferences.set("train/bundle/data", dataset)
        page = yield from self._open("train")
        yield from self._click(page, "Start")
        self._begin()
        yield from until(lambda: bool(page.process.status.done or page.process.status.ended))
        if page.process.status.fault:
            _fail(page.process.status.fault)
        self._watch.lap()

    def evaluate(self, dataset: str) -> Iterator[None]:
        self._window.preferences.set("evaluate/dataset", dataset)
        page = yield from self._open("evaluate")
        yield from self._click(page, "Evaluate")
        self._begin()
        yield from until(lambda: not self._window.jobs.is_busy())
        if page.results:
            self._watch.lap()

    def _open(self, name: str) -> Generator[None, None, Any]:
        window = self._window
        yield from until(lambda: bool(window.session.rig and window.session.rig.bundle))
        window.show_page(name)
        yield from until(lambda: bool(window.pages.name == name and window.pages.current))
        return window.pages.current

    def _click(self, page: QWidget, *texts: str) -> Iterator[None]:
        def find() -> list[QAbstractButton]:
            buttons = page.findChildren(QAbstractButton)
            return [
                each for each in buttons if each.text() in texts and each.isVisible() and each.isEnabled()
            ]

        yield from until(lambda: not self._window.jobs.is_busy() and bool(find()))
        find()[0].click()

    def _answer(self, path: str) -> Iterator[None]:
        yield from until(lambda: bool(self._window.findChildren(QFileDialog)))
        (dialog,) = self._window.findChildren(QFileDialog)
        dialog.fileSelected.emit(path)
        dialog.close()

    def _begin(self) -> None:
        self._watch.restart()
        self._watch.timing.stall_ms, self._ticked_s = 0, time.perf_counter()

    def _tick(self) -> None:
        now_s, timing = time.perf_counter(), self._watch.timing
        if timing.stall_ms is not None:
            timing.stall_ms = max(timing.stall_ms, 1e3 * (now_s - self._ticked_s))
        self._ticked_s = now_s
        try:
            next(self._script)
        except StopIteration:
            self._watch.finish()
        except Exception:
            _fail(traceback.format_exc())


def _fail(cause: str) -> None:
    print(cause, file=sys.stderr, flush=True)
    os._exit(1)


if __name__ == "__main__":
    stopwatch, kept = Stopwatch(), []
    rig_file = stopwatch.order.job[1]
    launch.run(
        None if rig_file == "-" else Path(rig_file), lambda window: kept.append(Jobs(stopwatch, window))
    )
