"""The captures in a case: listing them, and moving one to another case."""

import json
import uuid
from dataclasses import dataclass
from pathlib import Path

from uncomb.app.storage.capture_notes import CaptureNotes, read_notes
from uncomb.app.storage.cases import Case, list_clips
from uncomb.app.storage.clip.reader import read_header
from uncomb.app.storage.clip.records import HEADER, ClipHeader
from uncomb.app.storage.durable import move_folder
from uncomb.models.atomic import atomic_path
from uncomb.models.errors import UncombError

EXPORTS = "exports"
"""The name of the folder in a case that its exports go into by default."""


@dataclass(frozen=True)
class StoredCapture:
    """A clip's folder with its header and notes. Its frames are not read."""

    folder: Path
    header: ClipHeader
    notes: CaptureNotes


@dataclass(frozen=True)
class CaptureListing:
    """The clips in a folder."""

    captures: list[StoredCapture]
    """In the order of their first frames."""
    unreadable: dict[Path, str]
    """Why each of the others cannot be used, by its folder."""


def list_captures(folder: Path, case: Case | None = None) -> CaptureListing:
    """Lists the clips in `folder`. Given its `case`, one that belongs to another counts as unreadable."""
    captures, unreadable = [], {}
    for clip in list_clips(folder):
        try:
            capture = StoredCapture(clip, read_header(clip), read_notes(clip))
        except (UncombError, OSError) as error:
            unreadable[clip] = str(error)
            continue
        if case and capture.header.case != case.id:
            unreadable[clip] = f"{clip.name} was not captured under this case: move it to its own in Review."
        else:
            captures.append(capture)
    return CaptureListing(sorted(captures, key=lambda each: each.header.started.timestamp()), unreadable)


def move_capture(clip: Path, target: Case) -> Path:
    """Gives a closed clip to another case on the same disk, and returns its new folder.

    If it is cut short, the clip belongs to neither case, and can be moved again.
    """
    header = read_header(clip)
    target.save_if_new()
    moved = clip
    if clip.parent != target.folder:
        moved = target.folder / clip.name
        if moved.exists():
            stamp, _, kind = clip.name.rpartition("-")
            moved = moved.with_name(f"{stamp}_{uuid.uuid4().hex[:4]}-{kind}")
        move_folder(clip, moved)
    if header.case != target.id:
        stored = json.loads((moved / HEADER).read_bytes()) | {"case": target.id}
        with atomic_path(moved / HEADER) as partial:
            partial.write_text(json.dumps(stored, indent=1), encoding="utf-8")
    return moved
