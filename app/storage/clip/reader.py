"""Reading a clip, whole or as a crash left it. No file stays open between calls."""

import json
import math
import re
import zlib
from bisect import bisect_left, bisect_right
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path

import numpy as np
from pydantic import TypeAdapter

from uncomb.app.storage.clip import records
from uncomb.app.storage.clip.codec import decode_frame
from uncomb.app.storage.clip.records import ClipError, ClipHeader, Conditions
from uncomb.app.storage.documents import read_json
from uncomb.app.storage.images import read_image
from uncomb.drivers.camera import DEFAULT_RATE_HZ
from uncomb.models.arrays import MAX_PIXELS, Image
from uncomb.models.restoration.restored import Provenance, Restored

_HEADER, _CONDITIONS = TypeAdapter(ClipHeader), TypeAdapter(Conditions)
_DIGEST = re.compile("[0-9a-f]{0,64}")
_REMEDY = "copy the clip again"
_INTERRUPTED = "The recording was cut off, or is still running."


@dataclass(frozen=True, slots=True)
class IndexEntry:
    """One frame's line in frames.jsonl."""

    id: int
    time_s: float
    crc32: int
    conditions: Conditions
    stored: range
    """The frame's bytes in the file of pixels."""


@dataclass(frozen=True, eq=False)
class Clip:
    """An opened clip, which reads its frames on demand."""

    folder: Path
    header: ClipHeader
    entries: list[IndexEntry]
    fault: str
    """Why the clip ends early, if it does."""

    def __len__(self) -> int:
        return len(self.entries)

    @property
    def is_unclosed(self) -> bool:
        return self.fault == _INTERRUPTED

    @property
    def frame_rate_hz(self) -> float:
        """The mean frame rate, from the frames' own times."""
        if len(self) == 1:
            return self.entries[0].conditions.camera.frame_rate_hz or DEFAULT_RATE_HZ
        return (len(self) - 1) / (self.entries[-1].time_s - self.entries[0].time_s)

    @property
    def seconds(self) -> float:
        return len(self) / self.frame_rate_hz

    @property
    def lost(self) -> int:
        """How many frames the camera exposed and never delivered."""
        return sum(records.frames_lost(last.id, entry.id) for last, entry in pairwise(self.entries))

    @property
    def warnings(self) -> list[str]:
        lost = self.lost
        return [text for text in (self.fault, lost and f"Frames lost by the camera: {lost:,}.") if text]

    def index_at(self, time_s: float) -> int:
        """Returns the index of the first frame at or after `time_s`, or else that of the last frame."""
        return min(bisect_left(self.entries, time_s, key=lambda entry: entry.time_s), len(self) - 1)

    def frame(self, index: int) -> Image:
        """Reads the raw frame at `index`, counted from 0. Raises ClipError if it fails its checksum."""
        content = self._read(index)
        if content is None or (image := decode_frame(content, self.header)) is None:
            raise ClipError(f"Frame {index + 1} of {self.folder.name} is damaged: {_REMEDY}.")
        return image

    def seen(self) -> Restored | None:
        """Returns the very picture that a snapshot or a mosaic kept, or None for any other clip.

        Version 1 did not keep its warnings, and `header.seen` is then None.
        """
        path = self.folder / records.SEEN
        if self.header.kind != "mosaic" and not path.exists():
            return None
        image = self.frame(0) if self.header.kind == "mosaic" else read_image(path)
        if self.header.seen is None:
            view, calibration = self.entries[0].conditions.view, self.entries[0].conditions.calibration
            return Restored(image, Provenance(view.method, view.model, view.fuse, calibration=calibration))
        try:
            return Restored.from_record(image, self.header.seen)
        except ValueError:
            raise _damaged(self.folder / records.HEADER) from None

    def _read(self, index: int) -> bytes | None:
        """Returns a frame as it is stored, or None if it fails its checksum."""
        entry = self.entries[index]
        with records.pixels_path(self.folder, self.header).open("rb") as file:
            file.seek(entry.stored.start)
            content = file.read(len(entry.stored))
        return content if len(content) == len(entry.stored) and zlib.crc32(content) == entry.crc32 else None


def read_header(folder: Path) -> ClipHeader:
    if not records.is_clip(folder):
        raise ClipError(f"{folder} is not a clip: choose the folder that holds {records.HEADER}.")
    return read_json(folder / records.HEADER, records.FORMAT_VERSION, _parse_header, ClipError, _REMEDY)


def _parse_header(stored: object) -> ClipHeader:
    header = _HEADER.validate_python(stored)
    height, width, *channels = header.shape
    sound = min(height, width) > 0 and height * width <= MAX_PIXELS and channels in ([], [3])
    if not (sound and 0 < header.white_level <= np.iinfo(header.dtype).max):
        raise ValueError("impossible frames")
    return header


def open_clip(folder: Path) -> Clip:
    """Opens the clip in `folder`, with as many frames as are whole. Raises ClipError if there are none."""
    header = read_header(folder)
    pixels = records.pixels_path(folder, header)
    for path in (folder / records.INDEX, pixels):
        if not path.is_file():
            raise _damaged(path)
    entries, end = _read_index(folder / records.INDEX, header)
    stored = bisect_right(entries, pixels.stat().st_size, key=lambda entry: entry.stored.stop)
    clip = Clip(folder, header, entries[:stored], _INTERRUPTED if end is None else end)
    if end is None and len(clip):
        clip = replace(clip, entries=clip.entries[: _first_torn(clip)])
    elif stored < len(entries):
        clip = replace(clip, fault=f"Only {stored:,} of its {len(entries):,} frames are here: copy it again.")
    if not len(clip):
        raise ClipError(f"{folder.name} holds no whole frame: copy it again, if there is another copy.")
    return clip


def _read_index(path: Path, header: ClipHeader) -> tuple[list[IndexEntry], str | None]:
    """Returns the entries and the closing line's fault, which is None if the clip was never closed."""
    entries: list[IndexEntry] = []
    with path.open("rb") as lines:
        try:
            for line in filter(bytes.strip, lines):
                stored = json.loads(line)
                if "end" in stored:
                    return entries, str(stored["end"])
                entries.append(_parse(stored, entries[-1] if entries else None, header))
        except (ValueError, KeyError, TypeError, OverflowError) as error:
            # A crash tears the end of a file, and leaves no closing line after the tear.
            if any(line.startswith(b'{"end"') for line in lines):
                raise _damaged(path) from error
    return entries, None


def _parse(stored: dict[str, float], last: IndexEntry | None, header: ClipHeader) -> IndexEntry:
    if last and "conditions" not in stored:
        conditions = last.conditions
    else:
        conditions = _CONDITIONS.validate_python(stored["conditions"])
        # These become file names.
        if not all(_DIGEST.fullmatch(name or "") for name in (conditions.calibration, conditions.view.model)):
            raise ValueError("not a digest")
        if not 0 <= (conditions.um_per_px or 0) < math.inf:
            raise ValueError("not a scale")
    start = last.stored.stop if last else 0
    size = header.frame_bytes if header.codec == "raw" else int(stored["bytes"])
    if size <= 0:
        raise ValueError("not a size")
    entry = IndexEntry(
        int(stored["id"]),
        float(stored["time_s"]),
        int(stored["crc32"]),
        conditions,
        range(start, start + size),
    )
    if not (last.time_s if last else -1) < entry.time_s < math.inf:
        raise ValueError("out of order")
    return entry


def _first_torn(clip: Clip) -> int:
    first = clip.index_at(clip.entries[-1].time_s - records.LONGEST_UNSYNCED_S - 1)
    return next((index for index in range(first, len(clip)) if clip._read(index) is None), len(clip))


def _damaged(path: Path) -> ClipError:
    return ClipError(f"{path} is missing or damaged: {_REMEDY}.")
