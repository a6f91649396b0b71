"""Half an hour of live view and recording in the real window, on the simulated rig, while things fail."""

import gc
import logging
import random
import shutil
import statistics
import subprocess
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import psutil
from PySide6.QtCore import QObject
from PySide6.QtWidgets import QApplication

from uncomb.app.bench.child import PEAK, run_child
from uncomb.app.bench.harness import BenchOptions, Measurement
from uncomb.app.bench.stopwatch import ChildJob, Stopwatch
from uncomb.app.bench.suites.window.soak_captures import CaptureAudit, tell
from uncomb.app.bench.suites.window.soak_faults import FAULT_KINDS, FaultInjector
from uncomb.app.bench.suites.window.soak_features import FEATURE_COUNTS, FeatureChecks
from uncomb.app.bench.suites.window.user import ScriptedUser, Steps, pause
from uncomb.app.storage.home import home_folder
from uncomb.app.ui.shell.garbage import trim_heap
from uncomb.app.workflows.live.loader import Outcome
from uncomb.models.restoration.registry import DEFAULT_METHOD

_Activity = Callable[[], Steps]
_Episode = tuple[Sequence[str], Sequence[_Activity]]
"""The faults that strike during a recording, and what the user does meanwhile."""
_OWN_DISK = 'mount -t tmpfs -o size=2g soak "$0" && exec "$@"'
_METHODS = ("kriging", "triangular", "gaussian", "map", "grnn")
"""The methods to switch among. Of the last two, one is too slow for video and one does not fit the probe."""
_CURRENT = ("LIVE", "SIMULATED", "REPLAY")
"""The badges that tell the user that a picture is current."""
_LIT = 0.15
"""A picture whose peak is above this share of the white level is lit."""
_WARM_UP_ROUNDS = 2
_COUNTS = {
    "errors": ("exceptions, logged or uncaught", None, 0),
    "timeouts": ("faults not shown, recoveries not made, actions not finished", None, 0),
    "camera": ("cameras unplugged, shown and recovered", 2, None),
    "light": ("light failures, shown and recovered", 1, None),
    "disk": ("full disks ({disk}), shown and recovered", 1, None),
    "captures": ("captures that the window confirmed", 1, None),
    "frames": ("frames read back from them", 1, None),
    "lost": ("confirmed captures that are missing, short or damaged", None, 0),
    "litter": ("failed captures that left something unreadable", None, 0),
    "stopped": ("recordings that stopped with no fault to stop them", None, 0),
    "mosaic": ("mosaics made and saved", 1, None),
    **{key: (name, 1, None) for key, name in FEATURE_COUNTS.items()},
}
"""What is counted, with the least and the most that each count may be."""
_MOST_GROWTH = {
    "memory, MB": 60,
    "Python's allocations": 20_000,
    "threads": 0,
    "open files": 0,
    "Qt objects": 0,
}
"""Memory swings by tens of MB from one round to the next, as a rig keeps each scan's calibration."""


def run(options: BenchOptions, minutes: float = 30) -> Iterator[Measurement]:
    """Runs the soak, where Linux allows on a small disk in memory that only its process sees."""
    seconds, home = 0 if options.quick else 60 * minutes, str(options.scratch)
    wrapper = ["unshare", "--map-root-user", "--mount", "sh", "-c", _OWN_DISK, home]
    if not shutil.which("unshare") or subprocess.call([*wrapper, "true"], stderr=subprocess.DEVNULL):
        wrapper = []
    job = ChildJob("window.soak:soak", [seconds])
    figures = run_child(job, seconds + 900, {"UNCOMB_HOME": home}, wrapper, may_crash=True)
    yield from (replace(each, name=f"soak: {name}") for name, each in figures.items() if name != PEAK)


def soak(watch: Stopwatch, seconds: float) -> None:
    """Plays rounds for this long, or one short round for 0, and checks what the closed window leaves."""
    script = _Soak(ScriptedUser(watch), seconds)
    logging.getLogger().addHandler(script)
    script.user.run(script.play(), script.check_label)
    lasting = "Main", "uncomb-kernel", "log-off"
    left = [each for each in threading.enumerate() if not each.name.startswith(lasting)]
    for thread in left:
        thread.join(2)
    script.report()
    watch.report("light at the end", 100 * script.light.output_at(time.perf_counter()), "%", at_most=0)
    watch.report("threads left at the end", sum(thread.is_alive() for thread in left), at_most=0)


class _Soak(logging.Handler):
    """The script, in rounds that each end alike. As a log handler, it counts the errors that are logged."""

    def __init__(self, user: ScriptedUser, seconds: float) -> None:
        super().__init__(logging.ERROR)
        self.user, self._seconds, self._random, self._tally = user, seconds, random.Random(0), Counter[str]()
        self._captures, self._faults = CaptureAudit(user, self._tally), FaultInjector(user)
        self._features = FeatureChecks(user, self._captures, self._tally)
        self._usages: list[dict[str, float]] = []
        self._oldest_live_s = self._most_resident_mb = 0.0

    def emit(self, record: logging.LogRecord) -> None:
        self._tally["errors"] += 1
        tell(self.format(record))

    def play(self) -> Steps:
        user = self.user
        user.window.failed.connect(lambda text: self.emit(logging.makeLogRecord({"msg": text})))
        yield from user.wait_for("the first picture", partial(user.shows, DEFAULT_METHOD))
        least_rounds = _WARM_UP_ROUNDS + 2 if self._seconds else 1
        while len(self._usages) < least_rounds or user.watch.age_s < self._seconds:
            for faults, meanwhile in self._plan():
                try:
                    yield from self._episode(faults, meanwhile)
                except (TimeoutError, AssertionError) as error:
                    # The rest of the soak still counts, unless recovering fails too.
                    self._tally["timeouts"] += 1
                    tell(str(error))
                    user.window.set_clinical(False)
                    self._features.put_probe_back()
                    user.live.captures.controller.stop_recording()
                    user.live.engine.use_method(DEFAULT_METHOD)
                    yield from self._recover()
                    yield from self._close_case()
            yield from self._end_round()
        # Quitting has to switch the light off, in the middle of a recording.
        yield from self._captures.start_recording()
        assert user.rig.light.status.on
        self.light = user.simulator.light

    def check_label(self) -> None:
        """Notes the age at the last tick of a picture labelled current: the window has had its turn since."""
        live = self.user.live
        if live.isVisible() and live.shown and any(badge.text in _CURRENT for badge in live.view.badges):
            self._oldest_live_s = max(self._oldest_live_s, self.user.ticked_s - live.shown.frame.arrived_s)

    def report(self) -> None:
        """Reports the figures so far, which stand if the process crashes later."""
        watch, disk = self.user.watch, "a real one of its own" if home_folder().is_mount() else "injected"
        watch.report("length", watch.age_s / 60, "min", at_least=self._seconds / 60)
        for key, (name, least, most) in _COUNTS.items():
            # In a short trial on a loaded machine, a recording may rightly stop because it falls behind.
            if self._seconds or key != "stopped":
                watch.report(name.format(disk=disk), self._tally[key], at_least=least, at_most=most)
        stall_ms = max(watch.stalls_ms.values())
        watch.report("longest GUI stall (over 10 s is a hang)", stall_ms, "ms", at_most=10_000)
        # At zero, it never saw such a label.
        watch.report("oldest picture labelled current", self._oldest_live_s, "s", at_least=0.001, at_most=1.5)
        watch.report("most memory between rounds", self._most_resident_mb, "MB")
        watch.report("memory at the end, once garbage is collected", self._usages[-1]["memory, MB"], "MB")
        for key, grown in growth(self._usages).items():
            watch.report(f"growth after warm-up, {key}", grown, at_most=_MOST_GROWTH[key])

    def _plan(self) -> list[_Episode]:
        """Returns the features, then each fault alone and all at once, with activities dealt among them."""
        deal, keep_recent = self._random, self._keep_last_seconds
        acts: list[_Activity] = [self._switch_methods, self._tour_pages, self._make_mosaic, keep_recent]
        features: list[_Episode] = [([], [each]) for each in self._features.activities]
        if not self._seconds:
            return [*features, ([], acts), (["fb", "gt", "light"], [self._freeze]), (["full"], [keep_recent])]
        acts += [self._freeze, self._review, self._look_at_calibration, self._go_clinical]
        groups = [*([fault] for fault in FAULT_KINDS), ["full", "fb", "gt", "light"]]
        deal.shuffle(groups)
        faulty = [(group, deal.sample(acts, 2)) for group in groups]
        return [*deal.sample(features, len(features)), ([], deal.sample(acts, len(acts))), *faulty]

    def _episode(self, faults: Sequence[str], meanwhile: Sequence[_Activity]) -> Steps:
        user, captures = self.user, self._captures
        user.doing = "recording"
        user.dismiss_notices()
        yield from captures.start_recording()
        for fault in faults:
            user.doing = f"meeting a {FAULT_KINDS[fault]} fault"
            yield from self._faults.begin(fault)
            if cause := self._faults.why_recording_stops:
                yield from captures.end_recording(cause)
        for activity in meanwhile:
            user.doing = activity.__name__.strip("_").replace("_", " ")
            yield from activity()
            yield from user.visit("live")
            # The soak's disk holds under two minutes of video.
            yield from captures.end_recording()
        yield from self._recover()
        self._tally.update(FAULT_KINDS[fault] for fault in faults)
        # A loaded computer may have no current picture just then, which the window says.
        for _ in range(5):
            if not (refusal := (yield from captures.save("snapshot", user.press("F7")))):
                break
            yield from pause(0.5)
        assert not refusal, refusal
        user.doing = "reading the captures back"
        yield from self._close_case()

    def _recover(self) -> Steps:
        user, live = self.user, self.user.live
        user.doing = "recovering"
        yield from user.visit("live")
        while self._faults.active:
            yield from self._faults.end_last()
        yield from user.wait_for(
            "a lit picture", lambda: live.shown and live.shown.raw.brightness.peak > _LIT
        )
        yield from user.wait_for("the chosen method", partial(user.shows, user.window.session.method))

    def _close_case(self) -> Steps:
        user = self.user
        yield from user.wait_for("the end of saving", lambda: not user.live.captures.unfinished_work())
        yield from user.in_thread(self._captures.read_back)
        user.window.change_case(None)
        yield from user.settle()
        yield from user.in_thread(
            partial(shutil.rmtree, user.window.session.cases_folder, ignore_errors=True)
        )

    def _end_round(self) -> Steps:
        user = self.user
        if self._seconds:
            user.doing, rig = "opening the rig again", user.rig
            # This happens only now and then, so that one rig's leaks add up too.
            if len(self._usages) % 4 == 1:
                yield from user.menu("Use the simulated rig")
                yield from user.wait_for("the new rig", lambda: user.window.session.rig not in (rig, None))
            del rig
            yield from user.wait_for("a picture", partial(user.shows, DEFAULT_METHOD))
            user.live.column.fusion.setChecked(False)
            user.dismiss_notices()
            # This is long enough for idle threads to end, with no last seconds building up.
            yield from user.visit("train")
            for _ in range(24):
                user.window.change_case(None)
                yield from pause(0.25)
            yield from user.settle()
        self._most_resident_mb = max(self._most_resident_mb, psutil.Process().memory_info().rss / 1e6)
        self._usages.append(usage := _resources_in_use(user))
        tell(f"Round {len(self._usages)}: " + "; ".join(f"{key} {value:.0f}" for key, value in usage.items()))
        user.ticked_s = time.perf_counter()
        self.report()
        yield from user.visit("live")

    def _switch_methods(self) -> Steps:
        user, live = self.user, self.user.live

        def has_tried(method: str) -> bool:
            shown = live.shown
            has_ended = shown and shown.outcome is not Outcome.PREPARING
            return bool(shown and has_ended and shown.selection.method == method)

        tries_all = self._seconds and not self._faults.active
        for method in (*(_METHODS if tries_all else self._random.sample(_METHODS[:3], 1)), DEFAULT_METHOD):
            live.panel.method.setCurrentIndex(index := live.panel.method.findData(method))
            live.panel.method.activated.emit(index)
            yield from user.click("Fusion")
            yield from self._if_working(f"a picture by {method}", partial(has_tried, method))

    def _tour_pages(self) -> Steps:
        pages = list(self.user.window.rail.pages)
        for page in self._random.sample(pages, len(pages)):
            yield from self.user.visit(page)
            yield from pause(0.3 if self._seconds else 0.05)
        yield from self._captures.save("snapshot", self.user.press("F7"))

    def _make_mosaic(self) -> Steps:
        user, pane = self.user, self.user.live.mosaic
        yield from user.click("Mosaic")
        yield from self._if_working("a mosaic", lambda: pane.has_picture)
        yield from pause(1 if self._seconds else 0)
        if pane.has_picture:
            refusal = yield from self._captures.save("mosaic", user.click("Save mosaic"))
            self._tally["mosaic"] += not refusal
        yield from user.click("Start afresh")
        yield from user.click("Mosaic")

    def _keep_last_seconds(self) -> Steps:
        yield from self._captures.save("recent", self.user.press("F9"))

    def _freeze(self) -> Steps:
        yield from self.user.click("Freeze")
        yield from self._captures.save("snapshot", self.user.press("F7"))
        yield from pause(1.6)
        yield from self.user.click("Freeze")
        yield from pause(0.3)

    def _review(self) -> Steps:
        yield from self.user.visit("review")
        yield from pause(0.5)
        yield from self.user.settle()
        yield from self.user.click("Share")
        yield from self.user.click("Export clip", "Export")
        yield from self.user.settle()

    def _look_at_calibration(self) -> Steps:
        user = self.user
        yield from user.menu("Calibrate…")
        yield from pause(0.3)
        yield from user.click("Close", within=user.window.calibration)
        user.window.activateWindow()
        yield from user.wait_for("the focus", user.window.isActiveWindow)

    def _go_clinical(self) -> Steps:
        for _ in range(2):
            yield from self.user.menu("Clinical mode")
            yield from pause(0.3)

    def _if_working(self, what: str, condition: Callable[[], bool]) -> Steps:
        """Waits for the condition, unless the window may rightly have nothing to show."""
        is_blind = "fb" in self._faults.active or "light" in self._faults.active
        yield from pause(0.2) if is_blind else self.user.wait_for(what, condition)


def growth(usages: Sequence[dict[str, float]]) -> dict[str, float]:
    """Returns how far each resource's median over the last third of the rounds is above the first third's."""
    settled = usages[_WARM_UP_ROUNDS:]
    first, last = settled[: (third := max(1, len(settled) // 3))], settled[-third:]
    return {
        key: statistics.median_low(each[key] for each in last)
        - statistics.median_high(each[key] for each in first)
        for key in (settled[0] if len(settled) > 1 else ())
    }


def _resources_in_use(user: ScriptedUser) -> dict[str, float]:
    """Collects garbage and trims the heap first. The window does so on timers, which no round keeps to."""
    gc.collect()
    trim_heap()
    process = psutil.Process()
    return {
        "memory, MB": process.memory_info().rss / 1e6,
        "Python's allocations": sys.getallocatedblocks(),
        "threads": process.num_threads(),
        "open files": getattr(process, "num_handles" if psutil.WINDOWS else "num_fds")(),
        "Qt objects": len({*user.window.findChildren(QObject), *QApplication.allWidgets()}),
    }
