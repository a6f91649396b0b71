"""Starts the window, and watches it from inside. Its arguments: the folder, seconds, the time of launch."""

import json
import math
import sys
import time
from collections.abc import Callable, Generator, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, cast

import numpy as np
from PySide6.QtCore import Qt, QTimer

from uncomb.app.ui import launch
from uncomb.app.ui.window import Window
from uncomb.app.workflows.benchmarks.stopwatch import CAMERA_HZ
from uncomb.app.workflows.live.restorers import Outcome
from uncomb.models.arrays import Doubles

if TYPE_CHECKING:
    from uncomb.app.ui.workspaces.live.page import LivePage

TICK_MS = 5
_FASTEST_HZ = 200
_IN_TIME_MS = 40


class Probe:
    """The script is a generator that a timer steps, so the window's own event loop runs throughout."""

    def __init__(self, folder: Path, seconds: float, launched_s: float) -> None:
        self._folder, self._seconds, self._launched_s = folder, seconds, launched_s
        self._figures: dict[str, float] = {}
        self._ticked_s, self._stall_s = math.inf, 0.0

    def attach(self, window: Window) -> None:
        self._window, script = window, self._script()
        # These figures are plain corenet's. Fusion has a benchmark of its own.
        self._page.column.fusion.click()
        timer = QTimer(window, interval=TICK_MS, timerType=Qt.TimerType.PreciseTimer)

        def tick() -> None:
            now_s = time.perf_counter()
            self._ticked_s, self._stall_s = now_s, max(self._stall_s, now_s - self._ticked_s)
            # A script that has failed is exhausted too.
            if next(script, True):
                window.quit_now()

        timer.timeout.connect(tick)
        timer.start()

    @property
    def _page(self) -> "LivePage":
        return cast("LivePage", self._window.pages.current)

    def _script(self) -> Iterator[None]:
        window, figures = self._window, self._figures
        window.resize(1366, 768)
        yield from until(window.windowHandle().isExposed)
        figures["shown_s"] = time.time() - self._launched_s
        yield from until(lambda: self._shows_restored("simulated"))
        figures["restored_s"] = time.time() - self._launched_s
        figures["start_stall_ms"], self._stall_s = 1000 * self._stall_s, 0

        yield from self._play_recording()
        for mode in ("restored", "split"):
            self._page.mode.buttons[mode].click()
            rate, latencies_ms = yield from self._watch(CAMERA_HZ, self._seconds)
            painted = latencies_ms[np.isfinite(latencies_ms)]
            figures[f"{mode}_rate"] = rate
            figures[f"{mode}_in_time"] = 100 * float(np.mean(latencies_ms <= _IN_TIME_MS))
            figures[f"{mode}_median_ms"], figures[f"{mode}_p99_ms"] = np.percentile(painted, (50, 99))
        figures["live_stall_ms"] = 1000 * self._stall_s
        self._page.mode.buttons["restored"].click()
        figures["fastest_rate"], _ = yield from self._watch(_FASTEST_HZ, self._seconds / 2)
        (self._folder / "figures.json").write_text(json.dumps(figures), encoding="utf-8")

    def _play_recording(self) -> Iterator[None]:
        self._window.open_recording(self._folder / "recording")
        yield from until(lambda: self._shows_restored("replay"))

    def _shows_restored(self, source: str) -> bool:
        shown = self._page.shown if self._window.pages.current else None
        if shown and shown.restoration.cause:
            raise RuntimeError(shown.restoration.cause)
        return bool(shown and shown.rig.source == source and shown.restoration.outcome is Outcome.RESTORED)

    def _watch(self, camera_hz: float | None, seconds: float) -> Generator[None, None, tuple[float, Doubles]]:
        """Frames painted a second, and each camera frame's latency in ms: infinite if it was skipped."""
        rig = self._window.session.rig
        assert rig
        if camera_hz:
            yield from until(rig.fb.change(frame_rate_hz=camera_hz).done)
        yield from pause(min(seconds, 0.5))
        arrivals_s: list[float] = []
        painted_s: dict[float, float] = {}

        def collect(steps: Iterator[None]) -> Iterator[None]:
            for step in steps:
                assert self._shows_restored("replay")
                assert not self._page.engine.fuse
                while self._page.meter.paints:
                    painted_s.setdefault(*self._page.meter.paints.popleft())
                yield step

        stop, start_s = rig.fb.listen(lambda frame: arrivals_s.append(frame.arrived_s)), time.perf_counter()
        yield from collect(pause(seconds))
        yield from collect(until(lambda: any(arrived in painted_s for arrived in arrivals_s)))
        stop()
        elapsed_s = time.perf_counter() - start_s
        yield from collect(pause(0.2))
        latencies_ms = np.array([1000 * (painted_s.get(each, math.inf) - each) for each in arrivals_s])
        return float(np.isfinite(latencies_ms).sum() / elapsed_s), latencies_ms


def until(condition: Callable[[], bool]) -> Iterator[None]:
    while not condition():
        yield


def pause(seconds: float) -> Iterator[None]:
    end_s = time.perf_counter() + seconds
    return until(lambda: time.perf_counter() > end_s)


if __name__ == "__main__":
    sys.exit(launch.run(None, Probe(Path(sys.argv[1]), *map(float, sys.argv[2:])).attach))
