"""What the clinician's buttons and pedals do. One thread calls it, and runs the work that it hands back."""

import threading
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from uncomb.app.storage.cases import Case
from uncomb.app.storage.clip.progress import RecordingProgress
from uncomb.app.storage.clip.records import ClipError
from uncomb.app.workflows.cases.controller import PendingCapture
from uncomb.app.workflows.live.engine import LiveEngine, LiveSnapshot, is_stale
from uncomb.app.workflows.live.mapper import Mapper
from uncomb.app.workflows.record import captures
from uncomb.app.workflows.record.recording import Recording
from uncomb.app.workflows.session import Session
from uncomb.models.restoration.registry import SMOOTHING

if TYPE_CHECKING:
    from uncomb.app.workflows.record.ring_buffer import RingBuffer
    from uncomb.models.restoration.pinned import PinnedMethod

RECENT_S = 10
"""How many seconds of video are always in memory: enough to see a thing and then find the pedal."""
Work = Callable[[], RecordingProgress]
"""A save that has its frames and its case already, so that a later change of case does not touch it."""


class CaptureController:
    """Takes captures. With no case open it starts an unnamed one, so that a pedal never waits for typing."""

    def __init__(self, session: Session, engine: LiveEngine) -> None:
        self._session, self._engine = session, engine
        self._ring_buffer: RingBuffer | None = None
        self._recordings: list[Recording] = []

    @property
    def is_writing(self) -> bool:
        return bool(self._recordings)

    def follow(self) -> None:
        """Ends a recording and forgets the last seconds, if the rig or the case has changed."""
        session, ring_buffer = self._session, self._ring_buffer
        if ring_buffer and (ring_buffer.rig, ring_buffer.cleared_s) != (session.rig, session.cleared_s):
            self._drop_ring_buffer()
        if self._ring_buffer is None and (rig := session.rig):
            # It needs the rig's heavy imports, which are in by now.
            from uncomb.app.workflows.record.ring_buffer import RingBuffer

            self._ring_buffer = RingBuffer(
                session, rig, self._method_in_use, RECENT_S, self._engine.bundle_of
            )

    def snapshot(self, shown: LiveSnapshot | None, frozen: bool) -> Work:
        """Keeps the picture on the screen with its raw frame. With none shown, the camera's newest frame."""
        ring_buffer = self._current_ring_buffer()
        if shown and shown.rig is ring_buffer.rig and self._session.admits(shown.frame):
            records = [ring_buffer.describe(shown.frame, shown.bundle, shown.method, shown.fuse, shown.light)]
            seen = shown.result
        else:
            records, seen = ring_buffer.recent()[-1:], None
        if not records or (not frozen and is_stale(records[0].frame)):
            raise ClipError("There is no current picture.")
        case = self._session.cases.case_for_capture()
        return self._work(captures.save_clip, case, ring_buffer.origin("snapshot", case.id), records, seen)

    def hold(self, shown: LiveSnapshot | None) -> None:
        """Sets aside the seconds that led up to a frozen picture. None lets them go."""
        if self._ring_buffer:
            self._ring_buffer.hold(shown.frame if shown else None)

    def keep_recent(self, frozen: bool) -> Work:
        ring_buffer = self._current_ring_buffer()
        if not (records := ring_buffer.held if frozen else ring_buffer.recent()):
            raise ClipError("There is no video to keep yet.")
        case = self._session.cases.case_for_capture()
        return self._work(captures.save_clip, case, ring_buffer.origin("recent", case.id), records)

    def keep_mosaic(self, mapper: Mapper, um_per_px: float | None) -> Work:
        case = self._session.cases.case_for_capture()
        origin = self._current_ring_buffer().origin("mosaic", case.id)
        return self._work(captures.save_mosaic, case, origin, mapper, um_per_px)

    def start_recording(self) -> None:
        ring_buffer = self._current_ring_buffer()
        ring_buffer.rig.fb.require_no_fault()
        case = self._session.cases.case_for_capture()
        recording = Recording(
            ring_buffer,
            partial(captures.new_capture, case, "recording"),
            case.id,
            on_begun=partial(captures.register_capture, case),
        )
        self._session.cases.expect(
            PendingCapture(case.id, recording.wait, lambda: recording.progress().folder)
        )
        self._session.recording = recording
        self._recordings.append(recording)

    def stop_recording(self) -> None:
        if recording := self._session.recording:
            recording.stop()
        self._session.recording = None

    def take_ended(self) -> list[tuple[RecordingProgress, bool]]:
        """Returns the recordings that have newly stopped or closed, and whether each one's clip is closed."""
        news = []
        if (recording := self._session.recording) and not recording.is_taking_frames:
            self.stop_recording()
            news.append((recording.progress(), False))
        for closed in [each for each in self._recordings if each.wait(0)]:
            self._recordings.remove(closed)
            news.append((closed.progress(), True))
        return news

    def close(self) -> None:
        self._drop_ring_buffer()
        for recording in self._recordings:
            recording.wait()

    def _drop_ring_buffer(self) -> None:
        self.stop_recording()
        if self._ring_buffer:
            self._ring_buffer.close()
        self._ring_buffer = None

    def _current_ring_buffer(self) -> "RingBuffer":
        self.follow()
        if self._ring_buffer is None:
            raise ClipError("No camera is open.")
        return self._ring_buffer

    def _work(self, save: Callable[..., RecordingProgress], case: Case, *arguments: object) -> Work:
        """Binds a save to its case, which then cannot be erased until the save has ended."""
        ended = threading.Event()
        self._session.cases.expect(PendingCapture(case.id, ended.wait))

        def work() -> RecordingProgress:
            try:
                return save(case, *arguments)
            finally:
                ended.set()

        return work

    def _method_in_use(self) -> "tuple[PinnedMethod, int] | None":
        shown = self._engine.newest()
        # While Live is out of view nothing is seen, and smoothing that it last showed must not stick.
        if shown is None or (shown.method.name == SMOOTHING and shown.is_stale()):
            return None
        return shown.method, shown.fuse
