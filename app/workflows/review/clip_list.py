"""The cases and captures there are to review, in words for a list."""

from dataclasses import dataclass
from pathlib import Path

from uncomb.app.storage.cases import Case, case_of, list_cases, list_clips, read_case
from uncomb.app.storage.clip.reader import open_clip, read_header
from uncomb.app.workflows.review.player import Player
from uncomb.models.errors import UncombError

_MOST_CASES = 200
"""Each costs a file's read, and a longer drop-down list is no use. Older cases open as folders."""
_KINDS = {"recording": "Recording", "recent": "Last seconds", "snapshot": "Snapshot", "mosaic": "Mosaic"}


@dataclass(frozen=True)
class ClipList:
    """The titles of the cases, and of the chosen case's clips, by folder."""

    cases: dict[Path, str]
    chosen: Path | None
    clips: dict[Path, str]


def read_clip_list(root: Path, chosen: Path | None) -> ClipList:
    """Lists the newest cases in `root`, and the clips in `chosen`, which is a case or any other folder."""
    folders = list_cases(root)[:_MOST_CASES] + ([chosen] if chosen else [])
    clips = {folder: _clip_title(folder) for folder in list_clips(chosen)} if chosen else {}
    return ClipList({folder: _folder_title(folder) for folder in folders}, chosen, clips)


def open_for_review(folder: Path) -> tuple[Player, str, Case | None]:
    """Returns a player for the clip in `folder`, the patient's title and the clip's case."""
    clip = open_clip(folder)
    case = case_of(folder, clip.header.case)
    return Player(clip), _patient(case) if case else "No case", case


def _patient(case: Case) -> str:
    return case.patient.title or "Unnamed case"


def _folder_title(folder: Path) -> str:
    try:
        case = read_case(folder)
    except (UncombError, OSError):
        return f"{folder.name} (unreadable)"
    return f"{case.opened:%d %b %H:%M}  {_patient(case)}" if case else folder.name


def _clip_title(folder: Path) -> str:
    try:
        header = read_header(folder)
    except (UncombError, OSError):
        return f"{folder.name} (unreadable)"
    return f"{header.started:%H:%M:%S}  {_KINDS[header.kind] if header.case else folder.name}"
