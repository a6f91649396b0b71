"""Whether restoring keeps up with the camera."""

import statistics

from uncomb.drivers.camera import Frame

_TRIAL_S = 2.0
_LEAST_PICTURES = 5
"""A trial lasts this long and this many pictures, so that one slow picture cannot be its median."""
_FEWER_FRAMES = (5, 3)
"""The frames to fuse, in turn, on a computer that lags. With fewer still, fusion gains too little."""


def fewer_frames(frames: int) -> int | None:
    """Returns how many frames to fuse once `frames` have proved too slow, or None to give fusion up."""
    return next((fewer for fewer in _FEWER_FRAMES if fewer < frames), None)


class Pace:
    """Judges by the median picture of each trial, so that neither a stall nor lost frames sway it."""

    def __init__(self) -> None:
        self.lags = False
        self._last: Frame | None = None
        self._loads: list[float] = []
        self._elapsed_s = 0.0

    def add(self, frame: Frame, busy_s: float) -> None:
        last, self._last = self._last, frame
        # Ids start again when the camera's settings change.
        if not (last and frame.id > last.id and frame.time_s > last.time_s):
            return
        step_s = frame.time_s - last.time_s
        self._loads.append(busy_s * (frame.id - last.id) / step_s)
        self._elapsed_s += step_s
        if self._elapsed_s >= _TRIAL_S and len(self._loads) >= _LEAST_PICTURES:
            self.lags = statistics.median(self._loads) > 1
            self._loads, self._elapsed_s = [], 0.0
