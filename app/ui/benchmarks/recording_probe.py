"""Records in the real window while it shows video, then dies in the middle of a second recording."""

import os

from uncomb.app.ui.benchmarks.probe import Probe, pause, until
from uncomb.app.ui.benchmarks.user import Steps
from uncomb.app.workflows.benchmarks.stopwatch import CAMERA_HZ


class RecordingProbe(Probe):
    def _script(self) -> Steps:
        window, figures = self.window, self._figures
        yield from until(lambda: self._shows_restored("simulated"))
        yield from self._play_recording()
        rig, captures = self.rig, self.live.captures
        yield from self._watch(CAMERA_HZ, 0.1)

        sent: list[float] = []
        captures.controller.start_recording()
        stop, self.doing = rig.fb.listen(lambda frame: sent.append(frame.time_s)), "recording"
        figures["live_rate"], _ = yield from self._watch(None, self._seconds)
        stop()
        figures["sent"] = len(sent)
        # A frame that is being handed out has reached the recording by the time the next one has.
        newest = rig.fb.newest()
        yield from until(lambda: rig.fb.newest() is not newest)
        captures.controller.stop_recording()
        figures["stall_ms"] = self.stalls_ms[self.doing]
        yield from until(lambda: not captures.unfinished_work())

        sent.clear()
        captures.controller.start_recording()
        rig.fb.listen(lambda frame: sent.append(frame.time_s))
        yield from pause(min(3, self._seconds))
        yield from until(
            lambda: bool(window.session.recording and window.session.recording.progress().frames)
        )
        figures["sent_before_crash_s"] = sent[-1] - sent[0]
        self._save()
        os._exit(0)


if __name__ == "__main__":
    RecordingProbe.main()
