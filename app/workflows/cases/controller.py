"""Every change to a case. The session changes at once, and the disk follows in the order of the calls."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Protocol, TypeVar

from uncomb.app.storage.audit import AuditAction, audit
from uncomb.app.storage.capture_notes import LONGEST_TEXTS, CaptureNotes, update_notes
from uncomb.app.storage.cases import (
    RECORD,
    Case,
    CaseDetails,
    CaseError,
    Patient,
    list_clips,
    read_case,
    tidy_text,
)
from uncomb.app.storage.clip.progress import RecordingProgress
from uncomb.app.storage.removal import finish_removals, remove_folder
from uncomb.app.workflows.cases.index import CaseIndex
from uncomb.app.workflows.faults import explain
from uncomb.models.errors import UncombError

# Clips are read with pydantic, which the window's start does without, so those imports are local.

T = TypeVar("T")
IDLE_S = 10 * 60
"""A case with no capture for this long may have been left open: it is about the time between two patients."""
_LOOK_BACK_S = 60
"""More than the last seconds that a capture can hold from before its pedal was pressed."""
_PATIENCE_S = 60
"""The longest wait for a capture that is still being written."""


class RunningRecording(Protocol):
    """What any page may ask of the recording that is under way."""

    @property
    def is_taking_frames(self) -> bool: ...

    def progress(self) -> RecordingProgress: ...

    def stop(self) -> None: ...


class CaseState(Protocol):
    """The part of the session that the controller reads and changes."""

    cases_folder: Path
    case: Case | None
    recording: RunningRecording | None


@dataclass(frozen=True)
class PendingCapture:
    """A capture that may still be on its way to the disk."""

    case: str
    wait: Callable[[float], bool]
    """Waits up to some seconds for it to end, and returns whether it has."""
    folder: Callable[[], Path | None] = lambda: None
    """Returns its folder, if that is known."""


@dataclass(frozen=True)
class LeftOpen:
    """A case that was open when Uncomb last stopped."""

    case: Case
    recording: str
    """A sentence on what became of a recording that was cut off, or empty."""


class CaseController:
    """The cases of a session. One thread calls it, and none of its calls waits for a write.

    A future's text is a sentence for the user on copies that are out of reach, or empty.
    """

    def __init__(self, session: CaseState) -> None:
        self._session, self.index = session, CaseIndex()
        self.faults: list[str] = []
        """Why the open case's record could not be kept up to date. Its reader empties it."""
        self._last: Future[Any] | None = None
        self._pending: list[PendingCapture] = []
        # By the wall clock, which runs on while the computer sleeps.
        self._active_at = time.time()
        self._captured_at = 0.0
        self._doubted_since: float | None = None
        self._erased: set[str] = set()

    def new_case(self, details: CaseDetails) -> Case:
        """Returns a case that is not yet open or saved."""
        return Case.new(self._session.cases_folder, details.patient).with_details(details)

    def case_for_capture(self) -> Case:
        """Returns the open case, after starting an unnamed one if there is none."""
        session = self._session
        if session.case is None:
            session.case = self.new_case(CaseDetails())
            self.record_change(None, session.case)
        self.is_in_doubt()
        self._active_at = self._captured_at = time.time()
        return session.case

    def expect(self, capture: PendingCapture) -> None:
        """Notes a capture that is being written, so that nothing is moved or erased from under it."""
        self._pending = [*(each for each in self._pending if not each.wait(0)), capture]

    def record_change(self, closed: Case | None, opened: Case | None) -> None:
        """Stores that one case has been closed and another opened. Either may be None."""
        self.confirm_patient()
        if closed:
            self._keep_up(lambda: _mark(closed, False, "case closed"))
        if opened:
            # Asked now, since a capture may save a new case before its turn comes.
            action: AuditAction = "case reopened" if opened.folder.exists() else "case started"
            self._keep_up(lambda: _mark(opened, True, action))

    def is_in_doubt(self) -> bool:
        """Returns whether the open case has lain idle, and nobody has since said whose it is."""
        now = time.time()
        if self._session.recording:
            self._active_at = now
        if self._session.case and self._doubted_since is None and now - self._active_at > IDLE_S:
            self._doubted_since = self._active_at + IDLE_S - _LOOK_BACK_S
        return self._doubted_since is not None

    def confirm_patient(self) -> None:
        self._active_at, self._doubted_since = time.time(), None

    def next_patient(
        self, change_case: Callable[[Case | None], object], details: CaseDetails | None = None
    ) -> None:
        """Closes the open case through `change_case`, and starts one with `details` if they are given.

        Captures that were made while the case was in doubt are the next patient's. They go to the new case,
        which starts unnamed if need be.
        """
        closed, since = self._session.case, self._doubted_since
        # Closing saves what is unsaved, which may be the next patient's too.
        change_case(self.new_case(details) if details else None)
        if closed and since and self._captured_at > since:
            ended = time.time()
            if (opened := self._session.case) is None:
                change_case(opened := self.new_case(CaseDetails()))
            self._keep_up(partial(self._move_between, closed, opened, since, ended))

    def set_site(self, site: str) -> None:
        """Sets the site that the open case's captures are given from now on."""
        site = tidy_text(site)[: LONGEST_TEXTS["site"]]
        if (case := self._session.case) and site != case.site:
            self._session.case = replace(case, site=site)
            self._keep_up(lambda: case.update(lambda stored: replace(stored, site=site)))

    def correct(self, case: Case, details: CaseDetails) -> Future[str]:
        """Gives a case other details. It keeps the old ones, so that this can be undone."""

        def change(old: Case) -> Case:
            return replace(old.with_details(details), former=(*old.former, old.details))

        return self._change_details(case, change, "details changed")

    def undo_correction(self, case: Case) -> Future[str]:
        """Gives a case the details that it had before their last change."""

        def change(old: Case) -> Case:
            return replace(old.with_details(old.former[-1]), former=old.former[:-1]) if old.former else old

        return self._change_details(case, change, "details change undone")

    def edit_notes(
        self, case: Case | None, clip: Path, change: Callable[[CaptureNotes], CaptureNotes]
    ) -> Future[CaptureNotes]:
        """Saves a change to the notes of a clip, which may lie in no case."""

        def work() -> CaptureNotes:
            notes = update_notes(clip, change)
            if case:
                audit(case, "notes changed", _clip_id(clip))
            return notes

        return self._in_turn(work)

    def move(self, source: Case, clip: Path, target: Case) -> Future[str]:
        """Moves a clip from the case that it lies in to another, which may be a new one."""
        self._require_stopped(clip)
        return self._in_turn(lambda: self._move(source, clip, target))

    def delete(self, case: Case, clip: Path) -> Future[str]:
        """Deletes a clip for good, with its exports in the case's folder."""
        from uncomb.app.workflows.cases.withdrawal import withdraw

        def work() -> str:
            self._await_captures(case, clip)
            remark, identity = withdraw(case, [clip], "deleted"), _clip_id(clip)
            remove_folder(clip)
            audit(case, "capture deleted", identity)
            return remark

        self._require_stopped(clip)
        return self._in_turn(work)

    def erase(self, case: Case, change_case: Callable[[Case | None], object]) -> Future[str]:
        """Erases a case for good. If it is the open one, it is first closed through `change_case`."""
        from uncomb.app.workflows.cases.withdrawal import withdraw

        def work() -> str:
            self._await_captures(case)
            clips, stored = list_clips(case.folder), read_case(case.folder) or case
            remark = withdraw(stored, clips, "erased")
            self._forget_elsewhere(stored)
            remove_folder(case.folder)
            self._erased.add(case.id)
            audit(case, "case erased", count=len(clips))
            return remark

        if self.is_open(case):
            change_case(None)
        elif (current := self._session.case) and case.patient.title:
            self._session.case = _without_former(current, case)
        return self._in_turn(work)

    def is_open(self, case: Case | None) -> bool:
        """Returns whether this is the case that captures now go into."""
        return bool(case and self._session.case and self._session.case.id == case.id)

    def find_left_open(self) -> Future[LeftOpen | None]:
        """Finds the newest case that was never closed. Any older ones are closed now."""
        root = self._session.cases_folder

        def work() -> LeftOpen | None:
            finish_removals(root)
            found = [case for case in self.index.cases(root) if case.is_open and not self.is_open(case)]
            for older in found[1:]:
                _mark(older, False, "case closed")
            return LeftOpen(found[0], _fate_of_recording(found[0])) if found else None

        return self._in_turn(work)

    def close_left_open(self, case: Case) -> None:
        def work() -> None:
            # It may have been erased meanwhile, and must not come back.
            if (case.folder / RECORD).exists():
                _mark(case, False, "case closed")

        self._keep_up(work)

    def wait(self) -> None:
        """Blocks until every change so far is on the disk, or has failed."""
        if self._last:
            wait([self._last])

    def _change_details(self, case: Case, change: Callable[[Case], Case], action: AuditAction) -> Future[str]:
        from uncomb.app.workflows.cases.withdrawal import withdraw

        def work() -> str:
            if case.id in self._erased:
                raise CaseError("That case has been erased.")
            remark = withdraw(read_case(case.folder) or case, list_clips(case.folder), "details changed")
            case.update(change)
            audit(case, action)
            return remark

        if self._session.case and self.is_open(case):
            self._session.case = change(self._session.case)
            self.confirm_patient()
        return self._in_turn(work)

    def _move(self, source: Case, clip: Path, target: Case) -> str:
        from uncomb.app.storage.case_contents import move_capture
        from uncomb.app.workflows.cases.withdrawal import withdraw

        self._await_captures(source, clip)
        remark, is_new = withdraw(source, [clip], "moved"), not (target.folder / RECORD).exists()
        moved = move_capture(clip, target)
        if is_new:
            audit(target, "case started")
        audit(source, "capture moved", _clip_id(moved), to_case=target)
        return remark

    def _move_between(self, source: Case, target: Case, since: float, until: float) -> None:
        from uncomb.app.storage.case_contents import list_captures

        self._await_captures(source)
        for capture in list_captures(source.folder, source).captures:
            if since <= capture.header.started.timestamp() <= until:
                self._move(source, capture.folder, target)
                # The site was the last patient's.
                update_notes(target.folder / capture.folder.name, lambda notes: replace(notes, site=""))

    def _forget_elsewhere(self, erased: Case) -> None:
        """Drops a patient from the former details of other cases, which were once given theirs by mistake."""
        for case in self.index.cases(erased.folder.parent):
            if case.id != erased.id and _without_former(case, erased) != case:
                case.update(lambda stored: _without_former(stored, erased))

    def _require_stopped(self, clip: Path) -> None:
        if (recording := self._session.recording) and recording.progress().folder == clip:
            raise CaseError("This recording is still running: stop it first.")

    def _await_captures(self, case: Case, clip: Path | None = None) -> None:
        for pending in self._pending:
            is_concerned = pending.case == case.id and (clip is None or pending.folder() in (None, clip))
            if is_concerned and not pending.wait(_PATIENCE_S):
                raise CaseError("A capture of this case is still being saved: try again when it has ended.")

    def _keep_up(self, work: Callable[[], object]) -> None:
        """Queues a change that no caller waits for, so that its failure goes to `faults`."""

        def report(done: Future[object]) -> None:
            if isinstance(error := done.exception(), Exception):
                self.faults.append(explain(error))

        self._in_turn(work).add_done_callback(report)

    def _in_turn(self, work: Callable[[], T]) -> Future[T]:
        """Runs `work` after all earlier work, on a thread that the program waits for when it ends."""
        future: Future[T] = Future()
        earlier, self._last = self._last, future

        def run() -> None:
            if earlier:
                wait([earlier])
            try:
                future.set_result(work())
            except OSError as error:
                # Not its path, which the user may have given a patient's name.
                cause = f"The disk cannot be written to ({error.strerror}): check it, and try again."
                future.set_exception(CaseError(cause))
            except Exception as error:
                future.set_exception(error)

        threading.Thread(target=run, name="case-writer", daemon=False).start()
        return future


def _mark(case: Case, is_open: bool, action: AuditAction) -> None:
    case.update(lambda stored: replace(stored, is_open=is_open))
    audit(case, action)


def _without_former(case: Case, erased: Case) -> Case:
    """Blanks a patient's entries. They keep their place, since each change of details gives a new study."""

    def is_erased(patient: Patient) -> bool:
        name, identity = erased.patient.name, erased.patient.id
        return bool((name and patient.name == name) or (identity and patient.id == identity))

    return replace(
        case, former=tuple(CaseDetails() if is_erased(each.patient) else each for each in case.former)
    )


def _clip_id(clip: Path) -> str | None:
    from uncomb.app.storage.clip.reader import read_header

    try:
        return read_header(clip).id
    except UncombError:
        return None


def _fate_of_recording(case: Case) -> str:
    from uncomb.app.storage.case_contents import list_captures
    from uncomb.app.storage.clip.reader import open_clip

    recordings = [each for each in list_captures(case.folder).captures if each.header.kind == "recording"]
    if not recordings:
        return ""
    last = f"The recording of {recordings[-1].header.started:%H:%M}"
    try:
        clip = open_clip(recordings[-1].folder)
    except UncombError:
        return f"{last} was cut off before any of it was saved."
    length = RecordingProgress(clip.folder, seconds=clip.seconds).length
    return (
        f"{last} was cut off, and its first {length} are kept." if clip.is_unclosed else f"{last} is whole."
    )
