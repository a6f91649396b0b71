"""The rate and latency of the pictures that reach the screen."""

import statistics
import time
from collections import deque

_WINDOW_S = 2.0
"""How far back the readings look: long enough for their digits to stand still."""


class PaintMeter:
    def __init__(self) -> None:
        self.paints: deque[tuple[float, float]] = deque(maxlen=1024)
        """For each picture, when its frame arrived and when it was on the screen."""

    def add(self, arrived_s: float) -> None:
        self.paints.append((arrived_s, time.perf_counter()))

    def read(self) -> tuple[float, float] | None:
        """Returns the recent frames a second and median latency in ms, or None if too little was painted."""
        since_s = time.perf_counter() - _WINDOW_S
        recent = [paint for paint in self.paints if paint[1] > since_s]
        if len(recent) < 2:
            return None
        rate = (len(recent) - 1) / (recent[-1][1] - recent[0][1])
        return rate, 1000 * statistics.median(painted - arrived for arrived, painted in recent)
