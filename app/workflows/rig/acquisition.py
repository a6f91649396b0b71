"""One stretch of streaming at fixed settings: takes frames from a driver and labels them."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace

from uncomb.app.workflows.rig.status import FrameCounts
from uncomb.app.workflows.rig.trigger import TriggerClock
from uncomb.drivers.camera import BUFFERS, DEFAULT_RATE_HZ, Camera, CameraInfo, Frame, IncompleteFrameError

_POLL_S = 0.05
# With the poll and a slow frame's own time, this names a silent camera within 2 s.
_SILENCE_S = 1.5
_TRIGGER_REPLY_S = 0.7


@dataclass(frozen=True)
class Change:
    generation: int
    time_s: float


def frame_time_s(info: CameraInfo) -> float:
    """Returns how long a working camera takes between frames."""
    settings = info.settings
    return max((settings.exposure_ms or 0) / 1e3, 1 / (settings.frame_rate_hz or DEFAULT_RATE_HZ))


def silence_limit_s(info: CameraInfo) -> float:
    return _SILENCE_S + frame_time_s(info)


class Acquisition:
    def __init__(
        self,
        role: str,
        camera: Camera,
        info: CameraInfo,
        clock: TriggerClock,
        counts: FrameCounts,
        latest_change: Callable[[], Change],
        publish: Callable[[Frame], None],
    ) -> None:
        self._role, self._camera, self._info, self._clock = role, camera, info, clock
        self._counts, self._latest_change, self._publish = counts, latest_change, publish
        self._change = latest_change()
        self._generation = self._change.generation
        self._in_flight = 0
        self._pending_trigger: tuple[int, float] | None = None
        self._unanswered_s = 0.0
        self.awaits_turn = False
        """Whether the software trigger is holding the camera back, as for a slower partner."""
        if info.settings.trigger != "software":
            clock.leave(role)
        self._start()

    def step(self) -> float:
        """Waits briefly for one frame. Returns how long the camera has now been waited on in vain."""
        if self._info.settings.trigger == "software":
            self._step_triggered()
        else:
            self._step_free()
        return self._unanswered_s

    def _start(self) -> None:
        self._counts.restart()
        self._camera.start()

    def _step_free(self) -> None:
        if (change := self._latest_change()) != self._change:
            if self._info.frames_in_flight:
                # Queued frames predate the change, and so may the next few to arrive.
                for _ in range(BUFFERS):
                    if not self._take(0):
                        break
            self._change, self._in_flight = change, self._info.frames_in_flight
        self._take(_POLL_S)

    def _step_triggered(self) -> None:
        if self._pending_trigger is None:
            period_s = 1 / (self._info.settings.frame_rate_hz or DEFAULT_RATE_HZ)
            self._clock.join(self._role, _TRIGGER_REPLY_S + 2 * frame_time_s(self._info))
            count = self._clock.next_count(self._role, period_s, _POLL_S)
            self.awaits_turn = count is None
            if count is None:
                return
            self._change = self._latest_change()
            self._generation = self._change.generation
            self._camera.trigger()
            self._pending_trigger = count, time.perf_counter()
        count, fired_s = self._pending_trigger
        overdue = time.perf_counter() - fired_s > _TRIGGER_REPLY_S + frame_time_s(self._info)
        if self._take(_POLL_S, count):
            self._pending_trigger = None
        elif overdue:
            # Restarting discards the frame, which could otherwise answer the next trigger.
            self._counts.dropped += 1
            self._pending_trigger = None
            self._camera.stop()
            self._start()

    def _take(self, timeout_s: float, trigger_count: int | None = None) -> bool:
        """Returns whether anything came, whole or not."""
        try:
            frame = self._camera.grab(timeout_s)
        except IncompleteFrameError:
            self._counts.add_incomplete()
        else:
            if frame is None:
                self._unanswered_s += timeout_s
                return False
            if self._in_flight == 0 and frame.time_s >= self._change.time_s:
                self._generation = self._change.generation
            self._counts.add(frame)
            self._publish(
                replace(
                    frame,
                    white_level=frame.white_level or self._info.white_level,
                    settings=self._info.settings,
                    generation=self._generation,
                    trigger_count=trigger_count,
                )
            )
        self._in_flight = max(0, self._in_flight - 1)
        self._unanswered_s = 0.0
        return True
