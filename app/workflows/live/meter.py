"""The rate and latency of the pictures that reach the screen."""

import statistics
import time
from collections import deque

_WINDOW_S = 2.0


class PaintMeter:
    def __init__(self) -> None:
        self.paints: deque[tuple[float, float]] = deque(maxlen=1024)
        """(when its frame arrived, when it was on the screen) for each picture."""

    def add(self, arrived_s: float) -> None:
        self.paints.append((arrived_s, time.perf_counter()))

    def read(self) -> tuple[float, float] | None:
        """(frames a second, median latency in ms) of late; None if too little was painted to tell."""
        since_s = time.perf_counter() - _WINDOW_S
        recent = [paint for paint in self.paints if paint[1] > since_s]
        if len(recent) < 2:
            return None
        rate = (len(recent) - 1) / (recent[-1][1] - recent[0][1])
        return rate, 1000 * statistics.median(painted - arrived for arrived, painted in recent)
