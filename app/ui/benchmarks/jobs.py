"""The matrix's jobs in the real window. A job's first argument is its rig file, or - for the simulator."""

from collections.abc import Generator
from pathlib import Path
from typing import Any

from PySide6.QtWidgets import QFileDialog

from uncomb.app.ui.benchmarks.probe import until
from uncomb.app.ui.benchmarks.user import Steps, User
from uncomb.app.workflows.benchmarks.stopwatch import Stopwatch
from uncomb.app.workflows.live.restorers import Outcome
from uncomb.app.workflows.rig.rig_file import remember_rig

_TIMED = "timed"


class Jobs(User):
    def __init__(self, watch: Stopwatch) -> None:
        super().__init__()
        self._watch = watch

    def carry_out(self) -> None:
        job, rig_file, *arguments = self._watch.order.job
        remember_rig(None if rig_file == "-" else Path(rig_file))

        def script() -> Steps:
            yield from getattr(self, job)(*arguments)
            self._watch.finish()

        def note_stall() -> None:
            self._watch.timing.stall_ms = self.stalls_ms.get(_TIMED)

        self.run(script(), note_stall)

    def show(self, method: str, extra: str = "") -> Steps:
        """A step runs from a frame's arrival to its paint. A slow method restores one frozen frame."""
        page, session = self.live, self.window.session
        session.method = method
        yield from self.await_("a picture", lambda: page.shown)
        # A click, unlike the default, keeps fusion on when it cannot keep up.
        page.column.fusion.click()
        if page.column.fusion.isChecked() != (extra == "fusion"):
            page.column.fusion.click()
        page.column.mosaic.setChecked(extra == "mosaic")

        def is_ready() -> bool:
            if page.shown is None:
                return False
            made = page.shown.restoration
            if "freeze" in made.cause:
                page.freeze.setChecked(True)
            elif made.cause:
                raise RuntimeError(made.cause)
            extras = made.recipe.view.fuse > 1, page.mosaic.has_picture
            return made.outcome is Outcome.RESTORED and extras == (extra == "fusion", extra == "mosaic")

        yield from until(is_ready)
        if extra == "record":
            page.captures.controller.start_recording()
            yield from self.await_(
                "a recording", lambda: session.recording and session.recording.progress().frames
            )
        self.doing = _TIMED
        self._watch.lap()
        page.meter.paints.clear()
        while not page.freeze.isChecked():
            if not is_ready() or (extra == "record" and not session.recording):
                raise RuntimeError(f"Live stopped partway. {self.notices}")
            while page.meter.paints:
                self._watch.lap(*page.meter.paints.popleft())
            yield

    def calibrate(self, flat: str) -> Steps:
        yield from self._open("live")
        self.window.calibrate()
        dialog = self.window.calibration
        assert dialog
        yield from self.await_("the button for a flat", dialog.flat_file.isEnabled)
        dialog.flat_file.click()
        (chooser,) = yield from self.await_("a file dialog", lambda: self.window.findChildren(QFileDialog))
        chooser.close()
        chooser.fileSelected.emit(flat)
        yield from self._begin()
        yield from self.await_("a calibration", lambda: dialog.bundle)
        self._watch.lap()

    def align(self) -> Steps:
        page, shown = (yield from self._open("align")), None
        yield from self._begin()
        while True:
            if page.shown is not shown and (shown := page.shown) and shown.registration:
                self._watch.lap(shown.fb.arrived_s)
            yield

    def collect(self) -> Steps:
        page = yield from self._open("collect")
        page.open_dataset(Path("dataset").absolute())
        for text in ("Start", "Lock", "Capture"):
            yield from self.settle()
            yield from self.click(text)
        yield from self._begin()
        while True:
            yield from self.settle()
            yield from self.click("Capture", "Retake")

    def export(self, clip: str, format_: str) -> Steps:
        page = yield from self._open("review")
        self.window.preferences.set("review/export_folder", str(Path.cwd()))
        self.window.open_recording(Path(clip))
        page.exports.format.buttons[format_].click()
        yield from self.await_("the clip", lambda: page.view.pictures)
        yield from self.click("Export clip")
        yield from self._begin()
        yield from until(lambda: not page.exports.is_busy)

    def browse_scans(self, scans: str) -> Steps:
        page = yield from self._open("oct")
        page.open(Path(scans))
        yield from self._begin()
        while True:
            yield from self.await_(
                "a scan", lambda: page.shown and page.shown.wish.index == page.slider.value()
            )
            self._watch.lap()
            page.slider.setValue((page.slider.value() + 1) % len(page.volume))

    def train(self, dataset: str) -> Steps:
        """The steps are taken in another process, so only the wait for the first is timed."""
        self.window.preferences.set("train/bundle/data", dataset)
        page = yield from self._open("train")
        yield from self.click("Start")
        yield from self._begin()
        yield from until(lambda: bool(page.process.status.done or page.process.status.ended))
        if page.process.status.fault:
            raise RuntimeError(page.process.status.fault)
        self._watch.lap()

    def evaluate(self, dataset: str) -> Steps:
        self.window.preferences.set("evaluate/dataset", dataset)
        page = yield from self._open("evaluate")
        yield from self.click("Evaluate")
        yield from self._begin()
        yield from until(lambda: not self.window.jobs.is_busy())
        if page.results is None:
            raise RuntimeError(" ".join(page.message.message))
        self._watch.lap()

    def _open(self, name: str) -> Generator[None, None, Any]:
        """Once the window has finished starting."""
        self.window.preferences.set("live/fuse", False)
        yield from self.await_("a restored picture", lambda: self.shows("corenet"))
        yield from self.visit(name)
        return self.window.pages.current

    def _begin(self) -> Steps:
        """Stalls count from the next tick, which leaves out the making of a page or a dialog."""
        self._watch.restart()
        yield
        self.doing = _TIMED


if __name__ == "__main__":
    Jobs(Stopwatch()).carry_out()
