"""Brings a camera's block ids and clock to ours. Two cameras' raw clocks are never comparable."""

import math
import time
from collections import deque
from contextlib import suppress

from uncomb.drivers.genicam.link import Link

_GIGE_LAST_ID = 65535
_INVALID_ID = 2**64 - 1
_LATCHES = (
    ("TimestampLatch", "TimestampLatchValue"),
    ("TimestampLatch", "Timestamp"),
    ("GevTimestampControlLatch", "GevTimestampValue"),
)
"""Each command that latches the clock, and the feature that then holds its time."""
# A latch by which a frame comes from the future, or waited over a minute, reads some other clock.
_FRAME_AGES_S = (-0.05, 60.0)
# Crystals differ by under 100 ppm, so an offset this old is good to 0.3 ms.
_OFFSET_LIFE_S = 3.0
# Giving up a latch shifts every later time, so one that has worked may fail this often in a row.
_LATCH_RETRIES = 3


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
    """Tells when a frame was stamped, however long it then waited in a queue."""

    def __init__(self, link: Link) -> None:
        self._link = link
        self._tick_s = 1e-9
        with suppress(*link.errors):
            if link.readable("GevTimestampTickFrequency"):
                self._tick_s = 1 / (link.get("GevTimestampTickFrequency") or 1e9)
        self._latches = list(_LATCHES)
        self._latched_s, self._offset_s = -math.inf, 0.0
        self._retries = 0
        self._least_delays: deque[tuple[float, float]] = deque()

    def stamp_s(self, ticks: int | None, latest_s: float) -> float:
        """Returns a frame's timestamp on our clock. `latest_s` is its arrival less its exposure."""
        if not ticks:
            return latest_s
        device_s = ticks * self._tick_s
        if (offset_s := self._latched_offset_s(device_s)) is None:
            offset_s = self._least_delay_s(device_s, latest_s)
        return device_s + offset_s

    def _latched_offset_s(self, device_s: float) -> float | None:
        """Returns None once no latch works. One that keeps failing is given up, and the stream goes on."""
        while self._latches and time.perf_counter() - self._latched_s > _OFFSET_LIFE_S:
            if self._try_latch(*self._latches[0], device_s):
                self._retries = _LATCH_RETRIES
            elif self._retries:
                self._retries, self._latched_s = self._retries - 1, time.perf_counter()
            else:
                del self._latches[0]
        return self._offset_s if self._latches else None

    def _try_latch(self, latch: str, value: str, device_s: float) -> bool:
        try:
            if not (self._link.writable(latch) and self._link.readable(value)):
                return False
            # The quickest of a few is the one least likely to have been interrupted.
            offset_s = min(self._read_offset(latch, value) for _ in range(3))[1]
        except self._link.errors:
            return False
        now_s = time.perf_counter()
        if not _FRAME_AGES_S[0] <= now_s - (device_s + offset_s) <= _FRAME_AGES_S[1]:
            return False
        self._offset_s, self._latched_s = offset_s, now_s
        return True

    def _read_offset(self, latch: str, value: str) -> tuple[float, float]:
        before_s = time.perf_counter()
        self._link.execute(latch)
        took_s = time.perf_counter() - before_s
        return took_s, before_s + took_s / 2 - self._link.get(value) * self._tick_s

    def _least_delay_s(self, device_s: float, latest_s: float) -> float:
        """Returns the shortest delay of late, which shows the clocks' offset best."""
        delays = self._least_delays
        while delays and delays[-1][1] >= latest_s - device_s:
            delays.pop()
        delays.append((latest_s, latest_s - device_s))
        while delays[0][0] < latest_s - _OFFSET_LIFE_S:
            delays.popleft()
        return delays[0][1]
