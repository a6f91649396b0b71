"""Starts the window and tours it. Its arguments: a folder for the figures, and the time of launch."""

import json
import os
import sys
import time
from collections.abc import Callable
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, cast

from PySide6.QtCore import QTimer

from uncomb.app.storage.home import home_folder
from uncomb.app.ui.benchmarks.probe import pause
from uncomb.app.ui.benchmarks.scripted import FIGURES
from uncomb.app.ui.benchmarks.user import Steps, User
from uncomb.models.restoration.registry import DEFAULT_METHOD

if TYPE_CHECKING:
    from uncomb.app.ui.workspaces.train.page import TrainPage


class Tour:
    def __init__(self, folder: Path, launched_s: float) -> None:
        self._folder, self._launched_s = folder, launched_s
        self._look_s = float(os.environ["UNCOMB_BENCH_TOUR_S"])
        self._user = User()
        self._figures: dict[str, float] = {}

    def run(self) -> int:
        return self._user.run(self._script())

    def _script(self) -> Steps:
        user = self._user
        moments: dict[str, Callable[[], bool]] = {
            "window": user.window.windowHandle().isExposed,
            "picture": lambda: user.live.shown is not None and not user.live.view.message[0],
            f"picture by {DEFAULT_METHOD}": partial(user.shows, DEFAULT_METHOD),
        }
        for what, condition in moments.items():
            yield from user.await_(what, condition)
            self._figures[f"time:{what}"] = time.time() - self._launched_s
        yield from user.await_("fusion", self._has_tried_fusion)
        if self._look_s:
            yield from self._capture()
            yield from self._tour()
            if self._look_s >= 1:
                yield from self._work()
            yield from self._rest()
        self._figures |= {f"stall:{what}": ms for what, ms in user.stalls_ms.items()}
        (self._folder / FIGURES).write_text(json.dumps(self._figures), encoding="utf-8")

    def _has_tried_fusion(self) -> bool:
        shown = self._user.live.shown
        return bool(shown and shown.restoration.recipe.view.fuse > 1) or not self._user.live.engine.fuse

    def _do(self, what: str, steps: Steps | None = None) -> Steps:
        self._user.doing = what
        yield from steps or ()
        yield from self._user.settle()
        yield from pause(max(0.4, self._look_s / 2))

    def _menu(self, text: str) -> Steps:
        self._user.menu(text)
        yield

    def _capture(self) -> Steps:
        user, do = self._user, self._do
        yield from do("watching")
        for key in ("F7", "F8", "F8", "F9"):
            yield from do("capturing", user.press(key))
        for text in ("Mosaic", "Save mosaic", "Mosaic"):
            yield from do("making a mosaic", user.click(text))
        yield from do("opening the calibration", self._menu("Calibrate…"))
        for text in ("Take the dark", "Switch the light on", "Take the flat", "Close"):
            yield from do("calibrating", user.click(text, within=user.window.calibration))

    def _tour(self) -> Steps:
        user, do = self._user, self._do
        for page in list(user.window.rail.pages)[1:]:
            yield from do(f"first visit to {page}", user.visit(page))
        yield from do("later visits", user.visit("review"))
        yield from do("exporting", user.click("Export clip", "Export"))
        for page in reversed(user.window.rail.pages):
            yield from do("later visits", user.visit(page))
        user.window.jobs.run(partial(import_module, "torch"))
        yield from do("loading torch")
        for _ in range(2):
            yield from do("switching clinical mode", self._menu("Clinical mode"))

    def _work(self) -> Steps:
        """The engineer's, the operator's and the researcher's day."""
        user, do = self._user, self._do
        yield from do("aligning", user.visit("align"))
        yield from do("aligning", user.click("Sign off"))
        user.dismiss_notices()
        yield from do("later visits", user.visit("collect"))
        yield from do("opening a file dialog", user.click("New dataset…"))
        yield from do("collecting", user.answer_dialog(home_folder() / "dataset"))
        for text in ("Start", "Lock", "Capture", "Capture", "Capture"):
            yield from do("collecting", user.click(text))
        yield from do("training", user.visit("train"))
        cast("TrainPage", user.window.pages.current).form.minutes.box.setValue(0.1)
        yield from do("training", user.click("Start"))
        yield from do("training", user.click("Evaluate"))
        yield from do("evaluating", user.click("Evaluate"))

    def _rest(self) -> Steps:
        """Every page has been built, so this includes whatever the hidden ones do."""
        user = self._user
        user.doing = "later visits"
        for page in user.window.rail.pages:
            yield from user.visit(page)
            yield from self._measure_load(f"simulated rig, {page} page")
        yield from user.visit("live")
        user.window.showMinimized()
        yield from self._measure_load("simulated rig, minimised")
        user.window.showNormal()
        user.window.jobs.run(user.window.session.close_rig)
        for page in ("live", "review", "align"):
            yield from user.visit(page)
            yield from self._measure_load(f"no rig, {page} page")

    def _measure_load(self, what: str) -> Steps:
        user = self._user
        yield from pause(2 * self._look_s)
        # The script's own timer would count too.
        user.timer.stop()
        QTimer.singleShot(round(1000 * self._look_s), user.timer.start)
        used_s, start_s, user.ticked_s = time.process_time(), time.perf_counter(), 0
        yield
        self._figures[f"load:{what}"] = 100 * (time.process_time() - used_s) / (time.perf_counter() - start_s)


if __name__ == "__main__":
    sys.exit(Tour(Path(sys.argv[1]), float(sys.argv[2])).run())
