"""Saving what is already in memory as clips of a case. Each call blocks, and may run beside any other."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from uncomb.app.storage.cases import Case
from uncomb.app.storage.clip.records import SEEN, ClipError, Conditions, FrameRecord, Kind
from uncomb.app.storage.clip.writer import ClipOrigin, ClipWriter
from uncomb.app.storage.images import write_tiff
from uncomb.app.workflows.live.mapper import Mapper
from uncomb.app.workflows.record.recording import RecordingProgress, describe_failure
from uncomb.models.arrays import Image

MOSAIC_FILE = "mosaic.tif"


def save_case(case: Case) -> None:
    with _naming_failure():
        case.save()


def new_capture(case: Case, kind: Kind) -> Path:
    case.save_if_new()
    return case.new_capture(kind, datetime.now())


def save_clip(
    case: Case, origin: ClipOrigin, frame_records: Sequence[FrameRecord], seen: Image | None = None
) -> RecordingProgress:
    with _naming_failure():
        folder = new_capture(case, origin.kind)
        try:
            writer = ClipWriter(folder, origin, frame_records[0])
        except OSError:
            with suppress(OSError):
                folder.rmdir()
            raise
        try:
            for frame_record in frame_records:
                writer.add(frame_record)
            if seen is not None:
                write_tiff(folder / SEEN, seen, white_level=frame_records[0].frame.white_level)
        except Exception as error:
            writer.close(describe_failure(error))
            raise
        writer.close()
    return RecordingProgress(folder, writer.frames, writer.seconds, writer.lost)


def save_mosaic(case: Case, origin: ClipOrigin, mapper: Mapper, um_per_px: float | None) -> RecordingProgress:
    """Each piece becomes a clip of one picture, for Review, with a TIFF in it. `frames` counts the pieces."""
    if (mosaic := mapper.pictures()) is None or not mosaic.images:
        raise ClipError("The mosaic is empty.")
    conditions = Conditions(mosaic.frame.settings, None, None, um_per_px, mosaic.view)
    for image in mosaic.images:
        folder = save_clip(
            case, origin, [FrameRecord(replace(mosaic.frame, image=image), conditions, None, None)]
        ).folder
        assert folder
        with _naming_failure():
            write_tiff(
                folder / MOSAIC_FILE,
                image,
                white_level=mosaic.frame.white_level,
                um_per_px=um_per_px,
                notes={"source": origin.source},
            )
    return RecordingProgress(folder, len(mosaic.images))


@contextmanager
def _naming_failure() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ClipError(describe_failure(error)) from error
