"""Recording the camera into a clip, on threads of its own. It takes every frame, or stops and says why."""

import errno
import math
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from uncomb.app.storage.clip.progress import RecordingProgress
from uncomb.app.storage.clip.records import LONGEST_UNSYNCED_S, FrameRecord
from uncomb.app.storage.clip.writer import ClipWriter
from uncomb.app.workflows.faults import explain

if TYPE_CHECKING:
    from uncomb.app.workflows.record.ring_buffer import RingBuffer

_SYNC_EVERY_S = 0.25
"""Often enough that a power cut loses under a second."""
_POLL_S = 0.05
_TOO_SLOW = "The disk is too slow for this video: use a faster disk, or lower the frame rate."


def describe_failure(error: Exception) -> str:
    """Explains a failure to save without its path, which the user may have given a patient's name."""
    if not isinstance(error, OSError):
        return explain(error)
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        return "The disk is full: free some space."
    if error.errno == errno.EFBIG:
        return "The clip has reached the largest file that this disk can hold: start a new recording."
    return f"The disk cannot be written to ({error.strerror}): check it, or choose another folder."


class Recording:
    """A recording that starts at once.

    The writer's thread calls `make_folder` at the first frame, and `on_begun` once the folder is a clip.
    """

    def __init__(
        self,
        ring_buffer: "RingBuffer",
        make_folder: Callable[[], Path],
        case: str | None = None,
        seconds: float = math.inf,
        on_begun: Callable[[Path], object] = lambda _: None,
    ) -> None:
        self._on_begun = on_begun
        self._ring_buffer, self._make_folder = ring_buffer, make_folder
        self._case, self._seconds = case, seconds
        self._writer: ClipWriter | None = None
        self._fault = ""
        self._unsafe_s: deque[float] = deque()
        """When each frame arrived that is not yet synced."""
        self._stopping, self._drained = threading.Event(), threading.Event()
        self._forget = ring_buffer.listen(
            self._watch_backlog, on_error=lambda error: self.stop(describe_failure(error))
        )
        self._backlog = ring_buffer.subscribe()
        self._syncer = threading.Thread(target=self._sync, name="clip-sync", daemon=True)
        self._thread = threading.Thread(target=self._run, name="clip-writer", daemon=True)
        self._thread.start()

    @property
    def is_taking_frames(self) -> bool:
        return not self._stopping.is_set()

    def progress(self) -> RecordingProgress:
        if writer := self._writer:
            return RecordingProgress(
                writer.folder, writer.frames, writer.seconds, writer.lost, self._behind_s(), self._fault
            )
        return RecordingProgress(None, fault=self._fault)

    def stop(self, fault: str = "") -> None:
        """Takes no more frames. Those already taken are still written."""
        self._fault = self._fault or fault
        self._backlog.close()
        self._forget()
        self._stopping.set()

    def wait(self, timeout_s: float | None = None) -> bool:
        """Waits up to `timeout_s` for the clip to be closed, and returns whether it is."""
        self._thread.join(timeout_s)
        return not self._thread.is_alive()

    def _behind_s(self) -> float:
        with suppress(IndexError):
            return time.perf_counter() - self._unsafe_s[0]
        return 0

    def _watch_backlog(self, _: FrameRecord) -> None:
        """Runs on the camera's thread, since the other two may both be waiting for the disk."""
        self._unsafe_s.append(time.perf_counter())
        if self._behind_s() > LONGEST_UNSYNCED_S:
            self.stop(_TOO_SLOW)

    def _run(self) -> None:
        with ExitStack() as ending:
            ending.enter_context(self._ring_buffer.rig.light.in_use())
            ending.callback(self._close)
            try:
                self._write()
            except Exception as error:
                self.stop(describe_failure(error))

    def _write(self) -> None:
        end_s = math.inf
        while True:
            was_stopping = self._stopping.is_set()
            if (record := self._backlog.get(0 if was_stopping else _POLL_S)) is None:
                if was_stopping or self._ring_buffer.rig.fb.status().state == "closed":
                    return
                self._ring_buffer.rig.fb.require_no_fault()
                continue
            if self._writer is None:
                end_s = record.frame.time_s + self._seconds
                self._writer = ClipWriter(
                    self._make_folder(), self._ring_buffer.origin("recording", self._case), record
                )
                self._syncer.start()
                self._on_begun(self._writer.folder)
            elif record.frame.time_s >= end_s:
                return
            self._writer.add(record)

    def _sync(self) -> None:
        synced = 0
        while (writer := self._writer) and not self._drained.wait(_SYNC_EVERY_S):
            written = writer.frames
            try:
                writer.sync()
            except OSError as error:
                self.stop(describe_failure(error))
                return
            for _ in range(min(written - synced, len(self._unsafe_s))):
                self._unsafe_s.popleft()
            synced = written

    def _close(self) -> None:
        self.stop()
        self._drained.set()
        if self._writer:
            self._syncer.join()
            try:
                self._writer.close(self._fault)
            except OSError as error:
                self.stop(describe_failure(error))
