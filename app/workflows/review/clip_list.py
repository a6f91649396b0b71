"""The cases and captures there are to review, in words and thumbnails for a list."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from uncomb.app.storage.capture_notes import CaptureNotes, read_notes
from uncomb.app.storage.case_contents import StoredCapture, list_captures
from uncomb.app.storage.cases import Case, read_case
from uncomb.app.storage.clip.reader import Clip, open_clip
from uncomb.app.workflows.cases.index import CaseIndex, CaseMatch
from uncomb.app.workflows.live.contrast import SteadyLevels, measure_covered
from uncomb.models.arrays import Image
from uncomb.models.errors import UncombError

THUMBNAIL_PX = 72
MOST_CASES = 200
"""A longer drop-down list is no use. A search reaches the older cases."""
_KINDS = {"recording": "Recording", "recent": "Last seconds", "snapshot": "Snapshot", "mosaic": "Mosaic"}


@dataclass(frozen=True)
class FoundCases:
    """The newest cases that match a search."""

    titles: dict[Path, str]
    total: int
    """How many match in all."""


@dataclass(frozen=True)
class ListedCapture:
    """A row of the list of captures."""

    folder: Path
    title: str
    thumbnail_frame: int | None = None
    """The frame to show, or None for the middle one."""


@dataclass(frozen=True)
class OpenedFolder:
    """A case, or any other folder of clips."""

    case: Case | None
    captures: list[ListedCapture]
    """In time order, with any that cannot be read at the start."""


@dataclass(frozen=True)
class OpenedCapture:
    """A clip with its notes."""

    clip: Clip
    notes: CaptureNotes


def find_cases(index: CaseIndex, root: Path, query: str, hides_names: bool) -> FoundCases:
    """Searches the cases in `root`. With `hides_names`, a patient is named only if the query names them."""
    matches = index.search(root, query)
    titles = {each.folder: _case_title(each, hides_names) for each in matches[:MOST_CASES]}
    return FoundCases(titles, len(matches))


def open_folder(folder: Path) -> OpenedFolder:
    """Lists the clips in a folder. If it is a case whose record is damaged, its clips are still listed."""
    try:
        case = read_case(folder)
    except UncombError:
        case = None
    listing = list_captures(folder)
    rows = [ListedCapture(clip, f"{clip.name} (unreadable)") for clip in listing.unreadable]
    rows += [
        ListedCapture(each.folder, _capture_title(each, case), each.notes.key_frame)
        for each in listing.captures
    ]
    return OpenedFolder(case, rows)


def open_capture(folder: Path) -> OpenedCapture:
    return OpenedCapture(open_clip(folder), read_notes(folder))


def make_thumbnail(capture: ListedCapture) -> Image | None:
    """Returns a capture as 8-bit RGB of at most `THUMBNAIL_PX` a side, or None if it cannot be read.

    A raw frame will do, since shrinking by averaging hides the honeycomb.
    """
    try:
        clip = open_clip(capture.folder)
        index = len(clip) // 2 if capture.thumbnail_frame is None else capture.thumbnail_frame
        image = seen.image if (seen := clip.seen()) else clip.frame(min(index, len(clip) - 1))
    except (UncombError, OSError):
        return None
    shrink, white = THUMBNAIL_PX / max(image.shape[:2]), clip.header.white_level
    size = max(1, round(shrink * image.shape[1])), max(1, round(shrink * image.shape[0]))
    small = cv2.resize(image, size, interpolation=cv2.INTER_AREA)
    low, high = SteadyLevels().follow(measure_covered(small, white), 0)
    shown = np.clip((small / white - low) * 255 / (high - low), 0, 255).astype(np.uint8)
    return shown if shown.ndim == 3 else cv2.cvtColor(shown, cv2.COLOR_GRAY2RGB)


def _case_title(match: CaseMatch, hides_names: bool) -> str:
    if (case := match.case) is None:
        return f"{match.folder.name} (unreadable)"
    if not case.patient.title:
        whose = "Unnamed case"
    else:
        whose = "" if hides_names and not match.is_named else case.patient.title
    return f"{case.opened:%d %b %Y %H:%M}  {whose}".strip()


def _capture_title(capture: StoredCapture, case: Case | None) -> str:
    header, notes = capture.header, capture.notes
    lines = [
        f"{header.started:%H:%M:%S}  {_KINDS[header.kind] if header.case else capture.folder.name}",
        "▲ Not of this case" if case and header.case != case.id else "",
        " · ".join(filter(None, (notes.site, notes.biopsy and f"Biopsy {notes.biopsy}"))),
        " · ".join(filter(None, ("" if notes.key_frame is None else "★ Key image", notes.finding))),
    ]
    return "\n".join(filter(None, lines))
