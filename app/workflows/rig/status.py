"""Frozen snapshots of the running rig, and the counting behind them."""

import math
import time
from collections import deque
from dataclasses import dataclass
from enum import StrEnum

from uncomb.drivers.camera import CameraInfo, Frame

ROLE_NAMES = {"fb_camera": "FB camera", "gt_camera": "GT camera"}
_RATE_WINDOW_S = 2.0


class CameraState(StrEnum):
    CONNECTING = "connecting"
    STREAMING = "streaming"
    WAITING = "waiting for trigger"
    IDLE = "idle"
    SILENT = "silent"
    MISSING = "not connected"
    BUSY = "in use"
    FAILED = "failed"
    CLOSED = "closed"

    @property
    def is_fault(self) -> bool:
        return self not in (
            CameraState.CONNECTING,
            CameraState.STREAMING,
            CameraState.WAITING,
            CameraState.IDLE,
        )


@dataclass(frozen=True)
class CameraStatus:
    state: CameraState
    message: str
    """The cause and the remedy, or empty when all is well."""
    info: CameraInfo | None
    frames: int
    dropped: int
    """The number of exposures that never became a frame, the incomplete ones included."""
    incomplete: int
    fps: float


@dataclass(frozen=True)
class RigStatus:
    fb: CameraStatus
    gt: CameraStatus | None
    pairs: int
    orphans: int
    skew_s: float | None
    """The time between the newest pair's exposures."""


class FrameCounts:
    """A camera's frame counts and rate. Only its own thread writes them."""

    def __init__(self) -> None:
        self.frames = self.dropped = self.incomplete = 0
        self._incomplete_s = -math.inf
        self._next_id: int | None = None
        self._arrivals_s: deque[float] = deque(maxlen=512)

    def restart(self) -> None:
        self._next_id = None
        self._arrivals_s.clear()

    def add(self, frame: Frame) -> None:
        if self._next_id is not None:
            self.dropped += max(0, frame.id - self._next_id)
        self._next_id = frame.id + 1
        self.frames += 1
        self._arrivals_s.append(frame.arrived_s)

    def add_incomplete(self) -> None:
        self._incomplete_s = time.perf_counter()
        self.incomplete += 1
        self.dropped += 1
        if self._next_id is not None:
            self._next_id += 1

    def had_incomplete(self, within_s: float) -> bool:
        return time.perf_counter() - self._incomplete_s < within_s

    def fps(self) -> float:
        arrivals_s = list(self._arrivals_s)
        since_s = time.perf_counter() - _RATE_WINDOW_S
        recent = [time_s for time_s in arrivals_s[:-2] if time_s > since_s] + arrivals_s[-2:]
        return (len(recent) - 1) / (recent[-1] - recent[0]) if len(set(recent)) > 1 else 0.0
