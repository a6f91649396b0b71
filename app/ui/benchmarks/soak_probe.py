"""The soak's script, in rounds that each end alike. Its arguments: a folder for the figures, and seconds."""

import json
import logging
import random
import shutil
import statistics
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import psutil
from PySide6.QtCore import QObject
from PySide6.QtWidgets import QApplication

from uncomb.app.storage.home import home_folder
from uncomb.app.ui.benchmarks.probe import pause
from uncomb.app.ui.benchmarks.scripted import FIGURES
from uncomb.app.ui.benchmarks.soak_captures import Ledger, tell
from uncomb.app.ui.benchmarks.soak_faults import (
    FailedLight,
    Fault,
    FullDisk,
    Unplugged,
    aside,
    has_own_disk,
    is_lit_and_current,
    simulator,
)
from uncomb.app.ui.benchmarks.user import Steps, User
from uncomb.app.workflows.live.restorers import Outcome
from uncomb.drivers.simulated.light import SimulatedLight
from uncomb.models.restoration.registry import DEFAULT_METHOD

Act = Callable[[], Steps]
_COUNTS = ("errors", "timeouts", "stopped", "lost", "litter", "captures", "frames")
_METHODS = ("kriging", "triangular", "gaussian", "map", "grnn")
"""Of the last two, one is too slow for video and one has no weights."""
_CURRENT = ("LIVE", "SIMULATED", "REPLAY")
_WARM_UP_ROUNDS = 2
_FULL = "disk is full"


class Soak(logging.Handler):
    """It counts the errors that are logged. With no seconds, it plays one short round."""

    def __init__(self, folder: Path, seconds: float) -> None:
        super().__init__(logging.ERROR)
        self._folder, self._seconds, self._started_s = folder, seconds, time.perf_counter()
        self._user, self._random = User(), random.Random(0)
        self._tally = Counter(dict.fromkeys(_COUNTS, 0))
        self._ledger = Ledger(self._user, self._tally)
        self._faults: list[Fault] = []
        self._censuses: list[dict[str, float]] = []
        self._oldest_live_s = 0.0
        self._light: SimulatedLight | None = None

    def run(self) -> int:
        logging.getLogger().addHandler(self)
        status = self._user.run(self._script(), self._check_label)
        left = [each for each in threading.enumerate() if not each.name.startswith(("Main", "uncomb-kernel"))]
        for thread in left:
            thread.join(2)
        figures = {"threads_left": float(sum(thread.is_alive() for thread in left))}
        if self._light:
            figures["light_percent"] = 100 * self._light.output_at(time.perf_counter())
        self._write(figures)
        return status

    def emit(self, record: logging.LogRecord) -> None:
        self._tally["errors"] += 1
        tell(self.format(record))

    def _script(self) -> Steps:
        user = self._user
        user.window.failed.connect(lambda text: self.emit(logging.makeLogRecord({"msg": text})))
        yield from user.await_("the first picture", partial(user.shows, DEFAULT_METHOD))
        least_rounds = _WARM_UP_ROUNDS + 2 if self._seconds else 1
        while len(self._censuses) < least_rounds or time.perf_counter() - self._started_s < self._seconds:
            for faults, meanwhile in self._plan():
                try:
                    yield from self._episode(faults, meanwhile)
                except (TimeoutError, AssertionError) as error:
                    self._tally["timeouts"] += 1
                    tell(str(error))
                    yield from self._put_right()
            yield from self._end_round()
        # Quitting has to switch it off, in the middle of a recording.
        yield from self._ledger.start_recording()
        assert user.rig.light.status.on
        self._light = simulator(user).light

    def _plan(self) -> list[tuple[Sequence[Fault], Sequence[Act]]]:
        """Each fault alone and all at once, with the user's acts dealt out afresh among them."""
        user, deal = self._user, self._random
        fb, gt, light = Unplugged(user, "fb_camera"), Unplugged(user, "gt_camera"), FailedLight(user)
        brim, nearly = FullDisk(user, 0), FullDisk(user, 90 << 20)
        acts: list[Act] = [self._switch_methods, self._tour_pages, self._make_mosaic, self._keep_last_seconds]
        if not self._seconds:
            return [([], acts), ([fb, gt, light], [self._freeze]), ([brim], [self._keep_last_seconds])]
        acts += [self._freeze, self._review, self._look_at_calibration, self._go_clinical]
        groups: list[list[Fault]] = [[fb], [gt], [light], [brim], [nearly], [brim, fb, gt, light]]
        deal.shuffle(groups)
        return [([], deal.sample(acts, len(acts))), *((group, deal.sample(acts, 2)) for group in groups)]

    def _episode(self, faults: Sequence[Fault], meanwhile: Sequence[Act]) -> Steps:
        user, ledger = self._user, self._ledger
        user.doing = "recording"
        user.dismiss_notices()
        yield from ledger.start_recording()
        is_recording = True
        for fault in faults:
            user.doing = f"meeting a {fault.kind} fault"
            self._faults.append(fault)
            yield from fault.begin()
            if is_recording and (cause := self._why_recording_stops()):
                yield from ledger.end_recording(cause)
                is_recording = False
        for act in meanwhile:
            user.doing = act.__name__.strip("_").replace("_", " ")
            yield from act()
            yield from user.visit("live")
            # The soak's disk holds under two minutes of video.
            if is_recording:
                yield from ledger.end_recording()
                is_recording = False
        yield from self._recover()
        self._tally.update(f"{fault.kind}_faults" for fault in faults)
        yield from self._snapshot()
        user.doing = "reading the captures back"
        yield from self._close_case()

    def _why_recording_stops(self) -> str:
        if not simulator(self._user).fb_camera.plugged_in:
            return "unplugged"
        return _FULL if any(fault.kind == "disk" for fault in self._faults) else ""

    def _recover(self) -> Steps:
        user = self._user
        user.doing = "recovering"
        yield from user.visit("live")
        while self._faults:
            yield from self._faults.pop().end()
        yield from user.await_("a lit, current picture", partial(is_lit_and_current, user))
        yield from user.await_("the chosen method", partial(user.shows, user.window.session.method))

    def _put_right(self) -> Steps:
        """After a failure, so that the rest of the soak still counts. A second one ends it."""
        user = self._user
        user.window.set_clinical(False)
        user.live.captures.controller.stop_recording()
        user.live.engine.use_method(DEFAULT_METHOD)
        yield from self._recover()
        yield from self._close_case()

    def _close_case(self) -> Steps:
        user = self._user
        yield from user.await_("the end of saving", lambda: not user.live.captures.unfinished_work())
        yield from aside(user, self._ledger.audit)
        user.window.change_case(None)
        yield from user.settle()
        yield from aside(user, partial(shutil.rmtree, user.window.session.cases_folder, ignore_errors=True))

    def _end_round(self) -> Steps:
        user = self._user
        if self._seconds:
            user.doing, rig = "opening the rig again", user.rig
            # Only now and then, so that one rig's leaks add up too.
            if len(self._censuses) % 4 == 1:
                user.menu("Use the simulated rig")
                yield from user.await_("the new rig", lambda: user.window.session.rig not in (rig, None))
            del rig
            yield from user.await_("a picture", partial(user.shows, DEFAULT_METHOD))
            user.live.column.fusion.setChecked(False)
            user.dismiss_notices()
            # Long enough for the window's own full collection, with no last seconds building up.
            yield from user.visit("train")
            for _ in range(24):
                user.window.change_case(None)
                yield from pause(0.25)
            yield from user.settle()
        self._censuses.append(census := _census(user))
        tell(
            f"Round {len(self._censuses)}: "
            + ", ".join(f"{key} {value:.0f}" for key, value in census.items())
        )
        user.ticked_s = time.perf_counter()
        self._write({})
        yield from user.visit("live")

    def _snapshot(self) -> Steps:
        """A loaded computer may have no current picture just then, which the window says."""
        for _ in range(5):
            if not (refusal := (yield from self._ledger.save("snapshot", self._user.press("F7")))):
                return
            yield from pause(0.5)
        raise TimeoutError(refusal)

    def _switch_methods(self) -> Steps:
        user, live = self._user, self._user.live
        others = _METHODS if self._seconds and not self._faults else self._random.sample(_METHODS[:3], 1)
        for method in (*others, DEFAULT_METHOD):
            user.choose(live.panel.method, method)
            yield from user.click("Fusion")
            yield from self._if_working(f"a picture by {method}", partial(self._has_tried, method))

    def _has_tried(self, method: str) -> bool:
        shown = self._user.live.shown
        has_ended = shown and shown.restoration.outcome is not Outcome.PREPARING
        return bool(shown and has_ended and shown.selection.method == method)

    def _tour_pages(self) -> Steps:
        pages = list(self._user.window.rail.pages)
        for page in self._random.sample(pages, len(pages)):
            yield from self._user.visit(page)
            yield from pause(0.3 if self._seconds else 0.05)
        yield from self._ledger.save("snapshot", self._user.press("F7"))

    def _make_mosaic(self) -> Steps:
        user, pane = self._user, self._user.live.mosaic
        yield from user.click("Mosaic")
        yield from self._if_working("a mosaic", lambda: pane.has_picture)
        yield from pause(1 if self._seconds else 0)
        if pane.has_picture:
            yield from self._ledger.save("mosaic", user.click("Save mosaic"))
        yield from user.click("Start afresh")
        yield from user.click("Mosaic")

    def _keep_last_seconds(self) -> Steps:
        yield from self._ledger.save("recent", self._user.press("F9"))

    def _freeze(self) -> Steps:
        yield from self._user.click("Freeze")
        yield from self._ledger.save("snapshot", self._user.press("F7"))
        yield from pause(1.6)
        yield from self._user.click("Freeze")
        yield from pause(0.3)

    def _review(self) -> Steps:
        user = self._user
        yield from user.visit("review")
        yield from pause(0.5)
        yield from user.settle()
        yield from user.click("Export clip", "Export")
        yield from user.settle()

    def _look_at_calibration(self) -> Steps:
        user = self._user
        user.menu("Calibrate…")
        yield from pause(0.3)
        yield from user.click("Close", within=user.window.calibration)
        user.window.activateWindow()
        yield from user.await_("the focus", user.window.isActiveWindow)

    def _go_clinical(self) -> Steps:
        for _ in range(2):
            self._user.menu("Clinical mode")
            yield from pause(0.3)

    def _if_working(self, what: str, condition: Callable[[], bool]) -> Steps:
        """With no frames or no light, the window may rightly have nothing to show."""
        if simulator(self._user).fb_camera.plugged_in and not simulator(self._user).light.broken:
            yield from self._user.await_(what, condition)
        else:
            yield from pause(0.2)

    def _check_label(self) -> None:
        """By the picture's age at the last step, since which the window has had its turn."""
        live = self._user.live
        if live.isVisible() and live.shown and any(badge.text in _CURRENT for badge in live.view.badges):
            self._oldest_live_s = max(self._oldest_live_s, self._user.ticked_s - live.shown.frame.arrived_s)

    def _write(self, more: dict[str, float]) -> None:
        figures = dict(self._tally) | (self._censuses[-1] if self._censuses else {}) | growth(self._censuses)
        figures |= {
            "minutes": (time.perf_counter() - self._started_s) / 60,
            "stall_ms": max(self._user.stalls_ms.values()),
            "oldest_live_s": self._oldest_live_s,
            "real_disk": has_own_disk(),
        }
        (self._folder / FIGURES).write_text(json.dumps(figures | more), encoding="utf-8")


def growth(censuses: Sequence[dict[str, float]]) -> dict[str, float]:
    """After the warm-up, how far the last third's median is above the first third's."""
    settled = censuses[_WARM_UP_ROUNDS:]
    if len(settled) < 2:
        return {}
    first, last = settled[: (third := max(1, len(settled) // 3))], settled[-third:]
    return {
        f"{key}_growth": statistics.median_low(each[key] for each in last)
        - statistics.median_high(each[key] for each in first)
        for key in settled[0]
    }


def _census(user: User) -> dict[str, float]:
    process = psutil.Process()
    return {
        "memory_mb": process.memory_info().rss / 1e6,
        "objects": sys.getallocatedblocks(),
        "threads": process.num_threads(),
        "files": getattr(process, "num_handles" if psutil.WINDOWS else "num_fds")(),
        "qt": len({*user.window.findChildren(QObject), *QApplication.allWidgets()}),
    }


if __name__ == "__main__":
    if not home_folder().parent.samefile(sys.argv[1]):
        sys.exit("The soak deletes cases, so it needs a home of its own: run `uncomb bench soak`.")
    sys.exit(Soak(Path(sys.argv[1]), float(sys.argv[2])).run())
