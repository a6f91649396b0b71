"""Starts the window, and watches it from inside. Its arguments: the folder, seconds, the time of launch."""

import json
import math
import sys
import time
from collections.abc import Callable, Generator
from pathlib import Path

import numpy as np

from uncomb.app.ui.benchmarks.user import Steps, User
from uncomb.app.workflows.benchmarks.stopwatch import CAMERA_HZ
from uncomb.app.workflows.live.restorers import Outcome
from uncomb.models.arrays import Doubles

_FASTEST_HZ = 200
_IN_TIME_MS = 40


class Probe(User):
    def __init__(self, folder: Path, seconds: float, launched_s: float) -> None:
        super().__init__()
        self._folder, self._seconds, self._launched_s = folder, seconds, launched_s
        self._figures: dict[str, float] = {}

    @classmethod
    def main(cls) -> None:
        probe = cls(Path(sys.argv[1]), *map(float, sys.argv[2:]))

        def script() -> Steps:
            # These figures are plain corenet's. Fusion has a benchmark of its own.
            probe.live.column.fusion.click()
            yield from probe._script()

        sys.exit(probe.run(script()))

    def _script(self) -> Steps:
        window, figures = self.window, self._figures
        yield from until(window.windowHandle().isExposed)
        figures["shown_s"] = time.time() - self._launched_s
        yield from until(lambda: self._shows_restored("simulated"))
        figures["restored_s"] = time.time() - self._launched_s
        figures["start_stall_ms"], self.doing = self.stalls_ms[self.doing], "watching"

        yield from self._play_recording()
        for mode in ("restored", "split"):
            self.live.mode.buttons[mode].click()
            rate, latencies_ms = yield from self._watch(CAMERA_HZ, self._seconds)
            painted = latencies_ms[np.isfinite(latencies_ms)]
            figures[f"{mode}_rate"] = rate
            figures[f"{mode}_in_time"] = 100 * float(np.mean(latencies_ms <= _IN_TIME_MS))
            figures[f"{mode}_median_ms"], figures[f"{mode}_p99_ms"] = np.percentile(painted, (50, 99))
        figures["live_stall_ms"] = self.stalls_ms[self.doing]
        self.live.mode.buttons["restored"].click()
        figures["fastest_rate"], _ = yield from self._watch(_FASTEST_HZ, self._seconds / 2)
        self._save()

    def _save(self) -> None:
        (self._folder / "figures.json").write_text(json.dumps(self._figures), encoding="utf-8")

    def _play_recording(self) -> Steps:
        self.window.open_recording(self._folder / "recording")
        yield from until(lambda: self._shows_restored("replay"))

    def _shows_restored(self, source: str) -> bool:
        shown = self.live.shown
        if shown and shown.restoration.cause:
            raise RuntimeError(shown.restoration.cause)
        return bool(shown and shown.rig.source == source and shown.restoration.outcome is Outcome.RESTORED)

    def _watch(self, camera_hz: float | None, seconds: float) -> Generator[None, None, tuple[float, Doubles]]:
        """Frames painted a second, and each camera frame's latency in ms: infinite if it was skipped."""
        rig = self.rig
        if camera_hz:
            yield from until(rig.fb.change(frame_rate_hz=camera_hz).done)
        yield from pause(min(seconds, 0.5))
        arrivals_s: list[float] = []
        painted_s: dict[float, float] = {}

        def collect(steps: Steps) -> Steps:
            for step in steps:
                assert self._shows_restored("replay")
                assert not self.live.engine.fuse
                while self.live.meter.paints:
                    painted_s.setdefault(*self.live.meter.paints.popleft())
                yield step

        stop, start_s = rig.fb.listen(lambda frame: arrivals_s.append(frame.arrived_s)), time.perf_counter()
        yield from collect(pause(seconds))
        yield from collect(until(lambda: any(arrived in painted_s for arrived in arrivals_s)))
        stop()
        elapsed_s = time.perf_counter() - start_s
        yield from collect(pause(0.2))
        latencies_ms = np.array([1000 * (painted_s.get(each, math.inf) - each) for each in arrivals_s])
        return float(np.isfinite(latencies_ms).sum() / elapsed_s), latencies_ms


def until(condition: Callable[[], bool]) -> Steps:
    while not condition():
        yield


def pause(seconds: float) -> Steps:
    end_s = time.perf_counter() + seconds
    return until(lambda: time.perf_counter() > end_s)


if __name__ == "__main__":
    Probe.main()
