"""Matches the two cameras' frames by trigger count or by time, never by their place in a queue."""

import itertools
import statistics
import threading
from collections import deque
from dataclasses import dataclass

from uncomb.app.workflows.rig.feed import Feed
from uncomb.drivers.camera import BUFFER_BYTES, CameraSettings, Frame, buffers_for

# Free-running cameras always have a frame within half a period, give or take jitter.
_FREE_SHARE = 0.53
# On a shared trigger line, a frame half a period away belongs to another pulse.
_WIRED_SHARE = 0.4
_WIRED_LIMIT_S = 0.05
_TRANSFER_S = 0.2  # Room for a partner's frame to cross a slow link.


def wired_tolerance_s(period_s: float) -> float:
    """Returns how far apart in time two frames of one trigger pulse may be."""
    return min(_WIRED_SHARE * period_s, _WIRED_LIMIT_S)


def stamp_of(frame: Frame) -> float:
    """Returns the camera's own date of a frame, in seconds on our clock."""
    return frame.time_s if frame.stamp_s is None else frame.stamp_s


@dataclass(frozen=True)
class StampLag:
    """How much later the GT camera dates a trigger pulse than the FB camera does.

    Attributes:
        fixed_s: The part that does not depend on the exposures.
        fb_stamps_end: Whether the FB camera dates a frame by the end of its exposure.
        gt_stamps_end: Whether the GT camera does.
        serials: The serials of the FB and GT cameras that were measured.
    """

    fixed_s: float = 0.0
    fb_stamps_end: bool = False
    gt_stamps_end: bool = False
    serials: tuple[str, ...] = ()

    @property
    def is_measured(self) -> bool:
        return bool(self.serials)

    def for_cameras(self, serials: tuple[str, ...]) -> "StampLag":
        """Returns the lag for these FB and GT cameras: turned round if they swapped roles, else no lag."""
        if serials == self.serials:
            return self
        if serials == self.serials[::-1]:
            return StampLag(-self.fixed_s, self.gt_stamps_end, self.fb_stamps_end, serials)
        return StampLag()

    def between(self, fb: Frame, gt: Frame) -> float:
        """Returns how much of the difference in two frames' `time_s` is only in how the cameras date them."""
        if not (self.is_measured and "hardware" in (fb.settings.trigger, gt.settings.trigger)):
            return 0.0
        # The lag is between the raw stamps. A driver moves a late one back, by an amount that varies.
        moved_s = (gt.time_s - stamp_of(gt)) - (fb.time_s - stamp_of(fb))
        return self.at(fb.settings, gt.settings) + moved_s

    def at(self, fb: CameraSettings, gt: CameraSettings) -> float:
        """Returns the lag in seconds at these settings, which is zero without a hardware trigger."""
        if "hardware" not in (fb.trigger, gt.trigger):
            return 0.0
        late_ms = self.gt_stamps_end * (gt.exposure_ms or 0) - self.fb_stamps_end * (fb.exposure_ms or 0)
        return self.fixed_s + late_ms / 1e3


@dataclass(frozen=True, eq=False)
class FramePair:
    fb: Frame
    gt: Frame
    stamp_lag_s: float = 0.0
    """How much of the difference between the frames' times is only in how the cameras date them."""

    @property
    def skew_s(self) -> float:
        """How much later the GT exposure began. No trigger makes it exactly zero."""
        return self.gt.time_s - self.fb.time_s - self.stamp_lag_s


class _FrameQueue:
    def __init__(self) -> None:
        self.waiting: deque[Frame] = deque()
        self.exposure_s = 0.0
        self._recent: deque[tuple[int, float]] = deque(maxlen=9)

    def add(self, frame: Frame) -> None:
        if self._recent and frame.id <= self._recent[-1][0]:
            self._recent.clear()
        self._recent.append((frame.id, frame.time_s))
        self.waiting.append(frame)
        self.exposure_s = (frame.settings.exposure_ms or 0) / 1e3

    def is_overfull(self, partner: "_FrameQueue") -> bool:
        """Tells whether to drop a frame. One waits at least for its partner's exposure, if memory allows."""
        count, frame_bytes = len(self.waiting), self.waiting[-1].image.nbytes
        waited_s = self.waiting[-1].time_s - self.waiting[0].time_s
        return count > buffers_for(frame_bytes) and (
            waited_s > partner.exposure_s + _TRANSFER_S or count * frame_bytes > BUFFER_BYTES
        )

    def period_s(self) -> float | None:
        steps = [(t1 - t0) / (id1 - id0) for (id0, t0), (id1, t1) in itertools.pairwise(self._recent)]
        return statistics.median(steps) if steps else None


class Pairer(Feed[FramePair]):
    """A feed of matched frames. `by_id` is for two replays, whose ids are places in their recordings."""

    def __init__(self, by_id: bool = False) -> None:
        super().__init__(lambda pair: pair.fb.image.nbytes + pair.gt.image.nbytes)
        self._by_id = by_id
        self._fb, self._gt = _FrameQueue(), _FrameQueue()
        self._lock = threading.Lock()
        self.stamp_lag = StampLag()
        self.count = 0
        self.orphans = 0
        """The number of frames that found no partner."""

    def correct(self, lag: StampLag) -> None:
        """Pairs by this lag from now on, and counts afresh, since earlier pairs may have been wrong."""
        with self._lock:
            self.stamp_lag, self.count, self.orphans = lag, 0, 0

    def add_fb(self, frame: Frame) -> None:
        self._add(self._fb, frame)

    def add_gt(self, frame: Frame) -> None:
        self._add(self._gt, frame)

    def _add(self, side: _FrameQueue, frame: Frame) -> None:
        with self._lock:
            side.add(frame)
            while side.is_overfull(self._gt if side is self._fb else self._fb):
                self._orphan(side)
            while self._fb.waiting and self._gt.waiting:
                lead = self._lead(self._fb.waiting[0], self._gt.waiting[0])
                if lead == 0:
                    self.count += 1
                    self.publish(self._pair(self._fb.waiting.popleft(), self._gt.waiting.popleft()))
                else:
                    self._orphan(self._fb if lead > 0 else self._gt)

    def _pair(self, fb: Frame, gt: Frame) -> FramePair:
        return FramePair(fb, gt, self.stamp_lag.between(fb, gt))

    def _orphan(self, side: _FrameQueue) -> None:
        side.waiting.popleft()
        self.orphans += 1

    def _lead(self, fb: Frame, gt: Frame) -> float:
        """Returns zero for partners, and a positive number if the FB frame is the older."""
        if self._by_id:
            return gt.id - fb.id
        if fb.trigger_count is not None and gt.trigger_count is not None:
            return gt.trigger_count - fb.trigger_count
        periods_s = [period for side in (self._fb, self._gt) if (period := side.period_s())]
        if "hardware" in (fb.settings.trigger, gt.settings.trigger):
            tolerance_s = wired_tolerance_s(min(periods_s, default=0.005))
        else:
            tolerance_s = _FREE_SHARE * min(periods_s, default=0.005)
        skew_s = self._pair(fb, gt).skew_s
        return 0 if abs(skew_s) <= tolerance_s else skew_s
