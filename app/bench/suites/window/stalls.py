"""How the window answers: at the very first start, at each first visit, and with nothing to do."""

import time
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, cast

from PySide6.QtCore import QTimer

from uncomb.app.bench.harness import LONGEST_STALL_MS, BenchOptions, Measurement
from uncomb.app.bench.stopwatch import ChildJob
from uncomb.app.bench.suites.window.user import ScriptedUser, Steps, in_window, pause
from uncomb.models.restoration.registry import DEFAULT_METHOD

if TYPE_CHECKING:
    from uncomb.app.ui.workspaces.align.page import AlignPage


def run(options: BenchOptions) -> Iterator[Measurement]:
    """Starts the window with no compiled kernels, then starts it again and tours it."""
    from uncomb.app.bench.child import PEAK, run_child

    first = "first start", 0.0, {"NUMBA_CACHE_DIR": str(options.scratch)}
    starts = [("later start", 0.2, {})] if options.quick else [first, ("later start", 2, {})]
    for start, look_s, environment in starts:
        figures = run_child(ChildJob("window.stalls:tour", [look_s]), 600, environment)
        yield from (replace(each, name=f"{start}: {name}") for name, each in figures.items() if name != PEAK)


@in_window
def tour(user: ScriptedUser, look_s: float) -> Steps:
    """Times the start and, unless `look_s` is 0, uses every page and then rests on each for that long."""
    watch, live = user.watch, user.live
    yield from user.wait_for("the window", user.window.windowHandle().isExposed)
    watch.report("time to the window", watch.age_s, "s", at_most=2)
    yield from user.wait_for("a picture", lambda: live.shown and not live.view.message[0])
    watch.report("time to the picture", watch.age_s, "s", at_most=5)
    yield from user.wait_for("a restored picture", partial(user.shows, DEFAULT_METHOD))
    watch.report(f"time to the picture by {DEFAULT_METHOD}", watch.age_s, "s")
    yield from user.wait_for("fusion", lambda: user.is_fused() or not live.engine.fuse)
    if look_s:
        for activity, steps in _activities(user, with_work=look_s >= 1):
            user.doing = activity
            yield from steps
            yield from user.settle()
            yield from pause(max(0.4, look_s / 2))
        yield from _rest(user, look_s)
    for activity, stall_ms in watch.stalls_ms.items():
        watch.report(f"longest GUI stall, {activity}", stall_ms, "ms", at_most=LONGEST_STALL_MS)


def _activities(user: ScriptedUser, with_work: bool) -> Iterator[tuple[str, Steps]]:
    """Yields each thing that the user does, under the name that its stalls count towards."""
    yield "watching", pause(0)
    yield from (("capturing", user.press(key)) for key in ("F7", "F8", "F8", "F9"))
    yield from (("making a mosaic", user.click(text)) for text in ("Mosaic", "Save mosaic", "Mosaic"))
    yield "opening the calibration", user.menu("Calibrate…")
    for text in ("Take the dark", "Switch the light on", "Take the flat", "Close"):
        yield "calibrating", user.click(text, within=user.window.calibration)
    pages = list(user.window.rail.pages)
    yield from ((f"first visit to {page}", user.visit(page)) for page in pages[1:])
    yield "later visits", user.visit("review")
    yield "exporting", user.click("Share")
    yield "exporting", user.click("Export clip", "Export")
    yield from (("later visits", user.visit(page)) for page in reversed(pages))
    user.window.jobs.run(partial(import_module, "torch"))
    yield "loading torch", pause(0)
    yield from (("switching clinical mode", user.menu("Clinical mode")) for _ in range(2))
    if not with_work:
        return
    yield "aligning", user.visit("align")
    cast("AlignPage", user.page).setup.signed_by.setText("Benchmark")
    yield "aligning", user.click("Sign off")
    user.dismiss_notices()
    yield "later visits", user.visit("collect")
    yield "opening a file dialog", user.click("New dataset…")
    yield "collecting", user.answer_dialog(Path("dataset").absolute())
    yield from (("collecting", user.click(text)) for text in ("Start", "Lock", *["Capture"] * 3))
    yield "training", user.visit("train")
    user.page.form.minutes.box.setValue(0.1)
    yield from (("training", user.click(text)) for text in ("Start", "Evaluate"))
    yield "evaluating", user.click("Evaluate")


def _rest(user: ScriptedUser, look_s: float) -> Steps:
    """Measures the CPU's load on each page. All have been built, so it includes what the hidden ones do."""

    def measure(page: str, what: str) -> Steps:
        yield from user.visit(page)
        if "minimised" in what:
            user.window.showMinimized()
        yield from pause(2 * look_s)
        # The script's own timer would count too.
        user.timer.stop()
        QTimer.singleShot(round(1000 * look_s), user.timer.start)
        used_s, began_s, user.ticked_s = time.process_time(), time.perf_counter(), 0
        yield
        load = (time.process_time() - used_s) / (time.perf_counter() - began_s)
        user.watch.report(f"processor in use, {what}", 100 * load, "% of a core")

    user.doing = "later visits"
    for page in user.window.rail.pages:
        yield from measure(page, f"simulated rig, {page} page")
    yield from measure("live", "simulated rig, minimised")
    user.window.showNormal()
    user.window.jobs.run(user.window.session.close_rig)
    for page in ("live", "review", "align"):
        yield from measure(page, f"no rig, {page} page")
