"""Records in the real window while it shows video, then dies in the middle of a second recording."""

import json
import os
import sys
from collections.abc import Iterator
from pathlib import Path

from uncomb.app.ui import launch
from uncomb.app.ui.benchmarks.probe import Probe, pause, until
from uncomb.app.workflows.benchmarks.stopwatch import CAMERA_HZ


class RecordingProbe(Probe):
    def _script(self) -> Iterator[None]:
        window, figures = self._window, self._figures
        window.resize(1366, 768)
        yield from until(lambda: self._shows_restored("simulated"))
        yield from self._play_recording()
        rig, captures = window.session.rig, self._page.captures
        assert rig
        yield from self._watch(CAMERA_HZ, 0.1)

        sent: list[float] = []
        captures.desk.start_recording()
        stop, self._stall_s = rig.fb.listen(lambda frame: sent.append(frame.time_s)), 0
        figures["live_rate"], _ = yield from self._watch(None, self._seconds)
        stop()
        figures["sent"] = len(sent)
        # A frame that is being handed out has reached the recording by the time the next one has.
        newest = rig.fb.newest()
        yield from until(lambda: rig.fb.newest() is not newest)
        captures.desk.stop_recording()
        figures["stall_ms"] = 1000 * self._stall_s
        yield from until(lambda: not captures.unfinished_work())

        sent.clear()
        captures.desk.start_recording()
        rig.fb.listen(lambda frame: sent.append(frame.time_s))
        yield from pause(min(3, self._seconds))
        yield from until(
            lambda: bool(window.session.recording and window.session.recording.progress().frames)
        )
        figures["sent_before_crash_s"] = sent[-1] - sent[0]
        (self._folder / "figures.json").write_text(json.dumps(figures), encoding="utf-8")
        os._exit(0)


if __name__ == "__main__":
    sys.exit(launch.run(None, RecordingProbe(Path(sys.argv[1]), *map(float, sys.argv[2:])).attach))
