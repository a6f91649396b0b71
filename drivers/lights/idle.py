"""Deciding when nobody is using the light."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import cv2
import numpy as np

from uncomb.models.arrays import Floats, Image

View = Callable[[], Image | None]
"""Returns the newest picture lit by the light, if there is one."""

WARNING_S = 60
_THUMBNAIL = (64, 64)
_MOVED = 0.015
"""The change in a thumbnail, over its mean, that counts as use."""
_SHARED = 0.2
"""The least share of that change, in variance, that must be more than noise."""


class IdleTimer:
    """Counts down to switching off. Any thread may report use; one thread calls `seconds_left`."""

    def __init__(self, limit_s: float, clock: Callable[[], float] = time.perf_counter) -> None:
        self._limit_s = limit_s
        self._warning_s = min(WARNING_S, limit_s / 2)
        self._clock = clock
        self._used_at = clock()
        self._warned_at = -np.inf
        self._holders: set[object] = set()
        self._seen: Floats | None = None
        self.view: View = lambda: None

    def touch(self) -> None:
        self._used_at = self._clock()

    @contextmanager
    def hold(self) -> Iterator[None]:
        holder = object()
        self._holders.add(holder)
        try:
            yield
        finally:
            self.touch()
            self._holders.remove(holder)

    def seconds_left(self) -> float | None:
        """Returns none until the warning is due, and 0 once it has run its course."""
        if not self._limit_s:
            return None
        if self._holders or self._scene_moved():
            self.touch()
        now, used_at = self._clock(), self._used_at
        if now - used_at < self._limit_s - self._warning_s:
            return None
        # The warning runs from when it is first given, so a computer that slept through it still warns.
        if self._warned_at < used_at:
            self._warned_at = now
        return max(0, self._warned_at + self._warning_s - now)

    def _scene_moved(self) -> bool:
        """Compares with the last picture that counted as a move, so slow movement adds up."""
        image = self.view()
        if image is None:
            return False
        now = np.stack([_thumbnail(image[0::2]), _thumbnail(image[1::2])])
        if self._seen is not None and self._seen.shape == now.shape:
            # A real change shows alike in the even and the odd rows. Noise, however strong, does not.
            (variance, shared), _ = np.cov(now - self._seen)
            if shared < max(_MOVED**2, _SHARED * variance):
                return False
        self._seen = now
        return True


def _thumbnail(image: Image) -> Floats:
    """Returns a small, flattened copy over its own mean, so that flicker is no change."""
    small = cv2.resize(image.astype(np.float32), _THUMBNAIL, interpolation=cv2.INTER_AREA).ravel() + 1
    return np.asarray(small / small.mean(), np.float32)
