"""Brings a camera's block ids and clock to ours. Two cameras' raw clocks are never comparable."""

import math
import time
from collections import deque

from uncomb.drivers.genicam.link import Link

_GIGE_LAST_ID = 65535
_INVALID_ID = 2**64 - 1
_LATCHES = {"TimestampLatch": "TimestampLatchValue", "GevTimestampControlLatch": "GevTimestampValue"}
# Crystals differ by under 100 ppm, so an offset this old is good to 0.3 ms.
_OFFSET_LIFE_S = 3.0


class FrameIds:
    """Unwraps block ids, and counts instead where the camera gives none."""

    def __init__(self) -> None:
        self._id = -1
        self._block_id: int | None = None

    def next(self, block_id: int | None) -> int:
        step, last = 1, self._block_id
        if block_id is None or block_id == _INVALID_ID:
            block_id = None if last is None else last + 1
        elif last is not None and block_id > last:
            step = block_id - last
        elif last is not None and _GIGE_LAST_ID // 2 < last - block_id <= _GIGE_LAST_ID:
            step = max(1, (block_id - last) % _GIGE_LAST_ID)
        self._block_id = block_id
        self._id += step
        return self._id


class DeviceClock:
    """Tells when an exposure began, however long its frame then waited in a queue."""

    def __init__(self, link: Link) -> None:
        self._link = link
        frequency = link.readable("GevTimestampTickFrequency") and link.get("GevTimestampTickFrequency")
        self._tick_s = 1 / (frequency or 1e9)
        self._latch = next((name for name in _LATCHES if link.writable(name)), None)
        self._latched_s, self._offset_s = -math.inf, 0.0
        self._least_delays: deque[tuple[float, float]] = deque()

    def exposure_start_s(self, ticks: int | None, latest_s: float) -> float:
        """Returns when an exposure began: at the latest `latest_s`, its arrival less the exposure."""
        if not ticks:
            return latest_s
        device_s = ticks * self._tick_s
        offset_s = (
            self._latched_offset_s(self._latch) if self._latch else self._least_delay_s(device_s, latest_s)
        )
        return min(device_s + offset_s, latest_s)

    def _latched_offset_s(self, latch: str) -> float:
        if time.perf_counter() - self._latched_s > _OFFSET_LIFE_S:
            # The quickest of a few is the one least likely to have been interrupted.
            self._offset_s = min(self._read_offset(latch) for _ in range(3))[1]
            self._latched_s = time.perf_counter()
        return self._offset_s

    def _read_offset(self, latch: str) -> tuple[float, float]:
        before_s = time.perf_counter()
        self._link.execute(latch)
        took_s = time.perf_counter() - before_s
        return took_s, before_s + took_s / 2 - self._link.get(_LATCHES[latch]) * self._tick_s

    def _least_delay_s(self, device_s: float, latest_s: float) -> float:
        """Returns the shortest delay of late, which shows the clocks' offset best."""
        delays = self._least_delays
        while delays and delays[-1][1] >= latest_s - device_s:
            delays.pop()
        delays.append((latest_s, latest_s - device_s))
        while delays[0][0] < latest_s - _OFFSET_LIFE_S:
            delays.popleft()
        return delays[0][1]
