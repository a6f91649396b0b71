"""Whether fusion keeps up with the camera, and how many frames it should draw on."""

import statistics
from dataclasses import dataclass

from uncomb.drivers.camera import Frame

FUSED_FRAMES = 8
"""The most frames that the window's Fusion button draws on, which is an eighth of a second at 60 frames/s."""

_STEPS = (3, 5, FUSED_FRAMES)
"""The numbers of frames to choose among. With fewer, fusion gains too little."""
_TRIAL_S = 2.0
_LEAST_PICTURES = 5
"""A trial lasts this long and this many pictures, so that one slow picture cannot be its median."""
_LIGHT_LOAD = 0.6
"""Below this the next step up still fits, even if the time grows in proportion to the frames."""


@dataclass(frozen=True)
class FusionLoad:
    """The time that fused pictures took in one trial, as shares of the time between the camera's frames."""

    frames: int
    """The most frames that they drew on."""
    median: float
    high: float
    """The 90th percentile."""

    def frames_to_fuse(self) -> int | None:
        """Returns how many frames to fuse from now on, or None to give fusion up."""
        fewer = [step for step in _STEPS if step < self.frames]
        more = [step for step in _STEPS if step > self.frames]
        # A late picture delays the next too, so frames are spared well before the median is late.
        if self.high > 1 and fewer:
            return fewer[-1]
        if self.high < _LIGHT_LOAD and more:
            return more[0]
        return None if self.median > 1 else self.frames


class Pace:
    """Times pictures that fuse a number of `frames`, in trials that no stall or lost frame can sway."""

    def __init__(self, frames: int) -> None:
        self.frames = frames
        self.load: FusionLoad | None = None
        """The result of the last whole trial."""
        self._last: Frame | None = None
        self._loads: list[float] = []
        self._elapsed_s = 0.0

    def add(self, frame: Frame, busy_s: float) -> None:
        """Notes how long this frame's picture took to make."""
        last, self._last = self._last, frame
        # Ids start again when the camera's settings change.
        if not (last and frame.id > last.id and frame.time_s > last.time_s):
            return
        step_s = frame.time_s - last.time_s
        self._loads.append(busy_s * (frame.id - last.id) / step_s)
        self._elapsed_s += step_s
        if self._elapsed_s >= _TRIAL_S and len(self._loads) >= _LEAST_PICTURES:
            high = statistics.quantiles(self._loads, n=10, method="inclusive")[-1]
            self.load = FusionLoad(self.frames, statistics.median(self._loads), high)
            self._loads, self._elapsed_s = [], 0.0
