"""The matrix's jobs in the real window. Each takes a rig file first, or the word "simulated"."""

from collections.abc import Callable, Generator
from functools import wraps
from pathlib import Path
from typing import Any

from PySide6.QtWidgets import QFileDialog

from uncomb.app.bench.stopwatch import TIMED, Stopwatch
from uncomb.app.bench.suites.window.user import ScriptedUser, Steps, in_window
from uncomb.app.workflows.rig.rig_file import remember_rig


def _on_rig(script: Callable[..., Steps]) -> Callable[..., None]:
    @wraps(script)
    def job(watch: Stopwatch, rig_file: str, *arguments: str) -> None:
        remember_rig(None if rig_file == "simulated" else Path(rig_file))
        in_window(script)(watch, *arguments)

    return job


@_on_rig
def show(user: ScriptedUser, method: str, extra: str = "") -> Steps:
    """Times each frame from its arrival to its paint. A slow method restores one frozen frame."""
    page, user.window.session.method = user.live, method
    yield from user.wait_for("a picture", lambda: page.shown)
    # A click, unlike the default, keeps fusion on when it cannot keep up.
    page.column.fusion.click()
    if page.column.fusion.isChecked() != (extra == "fusion"):
        page.column.fusion.click()
    page.column.mosaic.setChecked(extra == "mosaic")

    def is_ready() -> bool:
        cause = page.shown.cause if page.shown else ""
        if "freeze" in cause:
            page.freeze.setChecked(True)
        elif cause:
            raise RuntimeError(cause)
        extras = user.is_fused(), page.mosaic.has_picture
        return user.is_restored() and extras == (extra == "fusion", extra == "mosaic")

    yield from user.wait_for("the chosen method", is_ready)
    if extra == "record":
        page.captures.controller.start_recording()
        yield from user.wait_for("a recording", user.has_recorded)
    user.doing = TIMED
    user.watch.lap()
    page.meter.paints.clear()
    while not page.freeze.isChecked():
        if not is_ready() or (extra == "record" and not user.window.session.recording):
            raise RuntimeError(f"Live stopped partway. {user.notices}")
        while page.meter.paints:
            user.watch.lap(*page.meter.paints.popleft())
        yield


@_on_rig
def calibrate(user: ScriptedUser, flat: str) -> Steps:
    yield from _open(user, "live")
    user.window.calibrate()
    dialog = user.window.calibration
    assert dialog
    yield from user.wait_for("the button for a flat", dialog.flat_file.isEnabled)
    dialog.flat_file.click()
    (chooser,) = yield from user.wait_for("a file dialog", lambda: user.window.findChildren(QFileDialog))
    chooser.close()
    chooser.fileSelected.emit(flat)
    yield from _begin(user)
    yield from user.wait_for("a calibration", lambda: dialog.bundle)
    user.watch.lap()


@_on_rig
def align(user: ScriptedUser) -> Steps:
    page, shown = (yield from _open(user, "align")), None
    yield from _begin(user)
    while True:
        if page.shown is not shown and (shown := page.shown) and shown.registration:
            user.watch.lap(shown.fb.arrived_s)
        yield


@_on_rig
def collect(user: ScriptedUser) -> Steps:
    (yield from _open(user, "collect")).open_dataset(Path("dataset").absolute())
    for text in ("Start", "Lock", "Capture"):
        yield from user.settle()
        yield from user.click(text)
    yield from _begin(user)
    while True:
        yield from user.settle()
        yield from user.click("Capture", "Retake")


@_on_rig
def export(user: ScriptedUser, clip: str, format_: str) -> Steps:
    page = yield from _open(user, "review")
    user.window.preferences.set("review/export_folder", str(Path.cwd()))
    user.window.open_recording(Path(clip))
    page.exports.format.buttons[format_].click()
    yield from user.wait_for("the clip", lambda: page.view.pictures)
    yield from user.click("Share")
    yield from _begin(user, "Export clip")
    yield from user.wait_for("the export's end", lambda: not page.exports.is_busy)


@_on_rig
def still(user: ScriptedUser, clip: str) -> Steps:
    page = yield from _open(user, "review")
    user.window.open_recording(Path(clip))
    yield from user.wait_for("the clip", lambda: page.view.pictures)
    page.transport.slider.setValue(middle := page.transport.slider.maximum() // 2)
    yield from user.wait_for("its middle frame", lambda: page.pane.request.index == middle)
    yield from _begin(user, "Best still")
    yield from user.wait_for(
        "the still", lambda: page.pane.request and page.pane.request.treatment.best_still
    )
    user.watch.lap()


@_on_rig
def browse_scans(user: ScriptedUser, scans: str) -> Steps:
    page = yield from _open(user, "oct")
    page.open(Path(scans))
    yield from _begin(user)
    while True:
        yield from user.wait_for(
            "a scan", lambda: page.shown and page.shown.request.index == page.slider.value()
        )
        user.watch.lap()
        page.slider.setValue((page.slider.value() + 1) % len(page.volume))


@_on_rig
def train(user: ScriptedUser, dataset: str) -> Steps:
    """Times only the wait for the first step, since the steps are taken in another process."""
    user.window.preferences.set("train/bundle/data", dataset)
    page = yield from _open(user, "train")
    yield from _begin(user, "Start")
    yield from user.wait_for("a step", lambda: page.process.status.done or page.process.status.ended)
    assert not page.process.status.fault, page.process.status.fault
    user.watch.lap()


@_on_rig
def evaluate(user: ScriptedUser, dataset: str) -> Steps:
    user.window.preferences.set("evaluate/dataset", dataset)
    page = yield from _open(user, "evaluate")
    yield from _begin(user, "Evaluate")
    yield from user.settle()
    assert page.results is not None, " ".join(page.message.message)
    user.watch.lap()


def _open(user: ScriptedUser, name: str) -> Generator[None, None, Any]:
    """Goes to a page once the window has finished starting, and returns it."""
    user.window.preferences.set("live/fuse", False)
    yield from user.wait_for("a restored picture", lambda: user.shows("corenet"))
    yield from user.visit(name)
    return user.page


def _begin(user: ScriptedUser, button: str = "") -> Steps:
    """Starts timing. Stalls count from the next tick, which leaves out the making of a page or a dialog."""
    yield from user.click(button) if button else ()
    user.watch.restart()
    yield
    user.doing = TIMED
