"""Saving what is already in memory as clips of a case. Each call blocks, and may run beside any other."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from uncomb.app.storage.audit import audit
from uncomb.app.storage.capture_notes import update_notes
from uncomb.app.storage.cases import Case
from uncomb.app.storage.clip.progress import RecordingProgress
from uncomb.app.storage.clip.records import ClipError, Conditions, FrameRecord, Kind, View
from uncomb.app.storage.clip.writer import ClipOrigin, ClipWriter
from uncomb.app.workflows.live.mapper import Mapper
from uncomb.app.workflows.record.recording import describe_failure
from uncomb.models.restoration.restored import Restored


def new_capture(case: Case, kind: Kind) -> Path:
    case.save_if_new()
    return case.new_capture(kind, datetime.now())


def register_capture(case: Case, clip: Path) -> None:
    """Gives a new clip the site that was chosen when it was taken, and enters it in the audit trail."""
    # It needs pydantic, which the window's start does without.
    from uncomb.app.storage.clip.reader import read_header

    if case.site:
        update_notes(clip, lambda notes: replace(notes, site=case.site))
    audit(case, "capture made", read_header(clip).id)


def save_clip(
    case: Case, origin: ClipOrigin, records: Sequence[FrameRecord], seen: Restored | None = None
) -> RecordingProgress:
    """Saves `records` as a new clip of `case`. `seen` is a snapshot's or a mosaic's picture."""
    with _naming_failure():
        folder = new_capture(case, origin.kind)
        try:
            writer = ClipWriter(folder, origin, records[0], seen)
        except OSError:
            with suppress(OSError):
                folder.rmdir()
            raise
        try:
            for record in records:
                writer.add(record)
        except Exception as error:
            writer.close(describe_failure(error))
            raise
        writer.close()
        register_capture(case, folder)
    return RecordingProgress(folder, writer.frames, writer.seconds, writer.lost)


def save_mosaic(case: Case, origin: ClipOrigin, mapper: Mapper, um_per_px: float | None) -> RecordingProgress:
    """Saves each piece as a clip of one picture. The result's `frames` counts the pieces."""
    if (mosaic := mapper.pictures()) is None or not mosaic.pieces:
        raise ClipError("The mosaic is empty.")
    for piece in mosaic.pieces:
        view = View(piece.provenance.method, piece.provenance.model, piece.provenance.fuse)
        conditions = Conditions(mosaic.frame.settings, None, None, um_per_px, view)
        record = FrameRecord(replace(mosaic.frame, image=piece.image), conditions, None, None)
        folder = save_clip(case, origin, [record], piece).folder
    return RecordingProgress(folder, len(mosaic.pieces))


@contextmanager
def _naming_failure() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ClipError(describe_failure(error)) from error
