"""The JSON record in the description of a TIFF that Uncomb wrote, for what has no standard field."""

import json
from collections.abc import Sequence
from dataclasses import asdict, replace
from itertools import groupby
from typing import Any

from uncomb.app.storage.images.file import ImageFile, ImageFileError
from uncomb.app.storage.images.metadata import ImageMetadata, ImageSeries, Notes, PixelSize

SOFTWARE = "Uncomb"
"""The TIFF Software tag of the files that have such a record."""
_FIELDS = {
    "shape",
    "axes",
    "z_step_um",
    "white_level",
    "frame_rate_hz",
    "times_s",
    "series",
    "lossy",
    "composite",
    "frame_notes",
}
"""Every other key is a note on the whole file."""


def make_record(
    metadata: ImageMetadata,
    notes: Notes,
    frame_notes: Sequence[Notes],
    white_level: int | None,
    frame_rate_hz: float | None,
) -> dict[str, Any]:
    """Returns the record of a file. Frames that follow each other with equal notes share one entry."""
    runs = [{"frames": len(list(run)), "notes": each} for each, run in groupby(frame_notes)]
    partial = any(series.planes or series.number != place for place, series in enumerate(metadata.series))
    record = {
        "white_level": white_level,
        "frame_rate_hz": frame_rate_hz,
        "times_s": metadata.times_s,
        "simulated": metadata.simulated or None,
        "lossy": metadata.lossy or None,
        "composite": metadata.composite or None,
        # The file's own axes cannot say which part of a multi-file set it is.
        "series": [asdict(series) for series in metadata.series] if partial else None,
        "frame_notes": runs if any(frame_notes) else None,
    }
    return {key: value for key, value in (record | dict(notes)).items() if value is not None}


def parse_record(text: object) -> dict[str, Any]:
    """Returns the JSON object in `text`. Another program's description may be anything, and gives {}."""
    try:
        record = json.loads(str(text))
    except (ValueError, RecursionError):
        return {}
    return record if isinstance(record, dict) else {}


def with_record(file: ImageFile, record: Notes, *, is_own: bool) -> ImageFile:
    """Returns the file with what its record adds. Of another program's copy, only the marks are trusted."""
    metadata = replace(
        file.metadata,
        simulated=record.get("simulated") is True or record.get("source") == "simulated",
        lossy=record.get("lossy") is True or file.metadata.lossy,
    )
    file = replace(file, metadata=metadata)
    try:
        return _with_own_record(file, record) if is_own else file
    except (KeyError, TypeError) as error:
        raise ImageFileError(f"{file.path} has a damaged description: copy or save it again.") from error


def _with_own_record(file: ImageFile, record: Notes) -> ImageFile:
    """What no longer fits the file's number of frames is left out."""
    metadata = file.metadata
    if len(record.get("times_s", ())) == len(file):
        metadata = replace(metadata, times_s=tuple(record["times_s"]))
    series = tuple(map(_series, record.get("series", ())))
    if sum(map(len, series)) == len(file):
        metadata = replace(metadata, series=series)
    runs = record.get("frame_notes", ())
    if sum(run["frames"] for run in runs) != len(file):
        runs = ()
    return replace(
        file,
        metadata=metadata,
        notes={key: value for key, value in record.items() if key not in _FIELDS},
        frame_notes=tuple(run["notes"] for run in runs for _ in range(run["frames"])),
    )


def _series(stored: Notes) -> ImageSeries:
    return ImageSeries(
        stored["axes"],
        tuple(stored["shape"]),
        PixelSize(*stored["pixel_size_um"]),
        tuple(stored["channel_names"]),
        stored["number"],
        stored["planes"] and tuple(stored["planes"]),
    )
