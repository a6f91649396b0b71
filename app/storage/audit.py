"""The audit trail: who did what to which case, and when. Lines are only ever appended.

An entry holds a fixed word, random ids and a count. It takes no free text, so it cannot name a patient.
"""

import getpass
import json
import os
import uuid
from contextlib import suppress
from dataclasses import asdict, dataclass
from datetime import datetime
from pathlib import Path
from typing import Literal

from uncomb.app.storage.cases import OWNER_ONLY, Case, default_cases_folder

FORMAT_VERSION = 1
TRAIL = "audit.jsonl"

AuditAction = Literal[
    "case started",
    "case closed",
    "case reopened",
    "case erased",
    "details changed",
    "details change undone",
    "capture made",
    "capture moved",
    "capture deleted",
    "notes changed",
    "exported",
    "exported de-identified",
    "report made",
    "queued for the archive",
    "sent to the archive",
    "refused by the archive",
    "taken off the queue",
]


@dataclass(frozen=True)
class AuditEntry:
    """One line of the trail."""

    time: str
    """Local time with its offset, in ISO 8601."""
    user: str
    """The computer account that did it."""
    action: AuditAction
    case: str | None = None
    """The case's id, which a file that lies in no case lacks."""
    capture: str | None = None
    to_case: str | None = None
    """The id of the case that a capture was moved to."""
    count: int | None = None
    """How many captures or files were concerned."""
    file: str | None = None
    """A digest of the SOP Instance UID of a DICOM file that was sent as it is."""


def audit(
    case: Case | None,
    action: AuditAction,
    capture: str | None = None,
    *,
    to_case: Case | None = None,
    count: int | None = None,
    file: str | None = None,
) -> None:
    """Appends a line to the trail beside the case's folder, and waits for the disk. Any thread may call it.

    Args:
        case: The case concerned. With none, the line goes to the trail in the default folder of cases.
        action: What was done.
        capture: The id in a clip's header, if one capture is concerned.
        to_case: The case that the capture was moved to.
        count: How many captures or files were concerned.
        file: The SOP Instance UID of a DICOM file, if one is concerned.
    """
    from filelock import FileLock

    entry = AuditEntry(
        datetime.now().astimezone().isoformat(timespec="milliseconds"),
        _user(),
        action,
        case.id if case else None,
        capture and _as_id(capture),
        to_case.id if to_case else None,
        count,
        file and _digest(file),
    )
    fields = {name: value for name, value in asdict(entry).items() if value is not None}
    line = json.dumps({"version": FORMAT_VERSION} | fields).encode() + b"\n"
    path = (case.folder.parent if case else default_cases_folder()) / TRAIL
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_name(f".{TRAIL}.lock")):
        path.touch(OWNER_ONLY)
        with path.open("ab+") as trail:
            if size := trail.tell():
                trail.seek(size - 1)
                # A line torn by a power cut must not spoil the next.
                line = line if trail.read(1) == b"\n" else b"\n" + line
            trail.write(line)
            trail.flush()
            os.fsync(trail.fileno())


def read_trail(root: Path) -> list[AuditEntry]:
    """Returns the entries for the cases in `root`, oldest first, without any line that a power cut tore."""
    path, entries = root / TRAIL, []
    for line in path.read_bytes().splitlines() if path.is_file() else ():
        with suppress(ValueError, TypeError, KeyError):
            stored = json.loads(line)
            del stored["version"]
            entries.append(AuditEntry(**stored))
    return entries


def _as_id(text: str) -> str:
    """Returns a clip's id, or a digest of it if someone has edited words into it."""
    try:
        return uuid.UUID(text).hex
    except ValueError:
        return _digest(text)


def _digest(text: str) -> str:
    return uuid.uuid5(uuid.NAMESPACE_OID, text).hex


def _user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return "unknown"
