"""What the clinician's buttons and pedals do. One thread calls it, and runs the work that it hands back."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from uncomb.app.storage.cases import Case, Patient
from uncomb.app.storage.clip.records import ClipError, View
from uncomb.app.workflows.live.engine import LiveEngine, Snapshot, is_stale
from uncomb.app.workflows.live.mapper import Mapper
from uncomb.app.workflows.live.recipes import FALLBACK, Recipe
from uncomb.app.workflows.record import captures
from uncomb.app.workflows.record.recording import Progress, Recording
from uncomb.app.workflows.session import Session

if TYPE_CHECKING:
    from uncomb.app.workflows.record.tape import Tape

RECENT_S = 10
Work = Callable[[], Progress]
"""It has its frames and its case already, so a later change of case does not touch it."""


class CaptureDesk:
    """A capture with no case open starts an unnamed one, so that a pedal never waits for typing."""

    def __init__(self, session: Session, engine: LiveEngine) -> None:
        self._session, self._engine = session, engine
        self._tape: Tape | None = None
        self._recordings: list[Recording] = []

    @property
    def is_writing(self) -> bool:
        return bool(self._recordings)

    def follow(self) -> None:
        """Call it when the rig or the case has changed. It ends a recording and forgets the last seconds."""
        session, tape = self._session, self._tape
        if tape and (tape.rig, tape.cleared_s) != (session.rig, session.cleared_s):
            self._drop_tape()
        if self._tape is None and (rig := session.rig):
            # It needs the rig's heavy imports, which are in by now.
            from uncomb.app.workflows.record.tape import Tape

            self._tape = Tape(session, rig, self._recipe, RECENT_S)

    def snapshot(self, shown: Snapshot | None, frozen: bool) -> Work:
        """Keeps the picture on the screen with its raw frame. With none shown, the camera's newest frame."""
        tape = self._current_tape()
        if shown and shown.rig is tape.rig and self._session.admits(shown.frame):
            moments = [tape.describe(shown.frame, shown.bundle, shown.restoration.recipe, shown.light)]
            seen = shown.restoration.image
        else:
            moments, seen = tape.recent()[-1:], None
        if not moments or (not frozen and is_stale(moments[0].frame)):
            raise ClipError("There is no current picture.")
        case = self._case()
        return partial(captures.save_clip, case, tape.origin("snapshot", case.id), moments, seen)

    def hold(self, shown: Snapshot | None) -> None:
        """Sets aside the seconds that led up to a frozen picture. None lets them go."""
        if self._tape:
            self._tape.hold(shown.frame if shown else None)

    def keep_recent(self, frozen: bool) -> Work:
        tape = self._current_tape()
        if not (moments := tape.held if frozen else tape.recent()):
            raise ClipError("There is no video to keep yet.")
        case = self._case()
        return partial(captures.save_clip, case, tape.origin("recent", case.id), moments)

    def keep_mosaic(self, mapper: Mapper, um_per_px: float | None) -> Work:
        case = self._case()
        origin = self._current_tape().origin("mosaic", case.id)
        return partial(captures.save_mosaic, case, origin, mapper, um_per_px)

    def start_recording(self) -> None:
        tape = self._current_tape()
        tape.rig.fb.require_no_fault()
        case = self._case()
        self._session.recording = Recording(tape, partial(captures.new_capture, case, "recording"), case.id)
        self._recordings.append(self._session.recording)

    def stop_recording(self) -> None:
        if recording := self._session.recording:
            recording.stop()
        self._session.recording = None

    def take_ended(self) -> list[tuple[Progress, bool]]:
        """Each recording that has stopped by itself, with False, or whose clip is closed, with True."""
        news = []
        if (recording := self._session.recording) and not recording.is_taking_frames:
            self.stop_recording()
            news.append((recording.progress(), False))
        for closed in [each for each in self._recordings if each.wait(0)]:
            self._recordings.remove(closed)
            news.append((closed.progress(), True))
        return news

    def close(self) -> None:
        self._drop_tape()
        for recording in self._recordings:
            recording.wait()

    def _drop_tape(self) -> None:
        self.stop_recording()
        if self._tape:
            self._tape.close()
        self._tape = None

    def _current_tape(self) -> "Tape":
        self.follow()
        if self._tape is None:
            raise ClipError("No camera is open.")
        return self._tape

    def _case(self) -> Case:
        session = self._session
        session.case = session.case or Case.new(session.cases_folder, Patient())
        return session.case

    def _recipe(self) -> Recipe:
        shown = self._engine.newest()
        # While Live is out of view nothing is seen, and smoothing that it last showed must not stick.
        if shown is None or (shown.restoration.is_smoothed and shown.is_stale()):
            return Recipe(View(FALLBACK))
        return shown.restoration.recipe
