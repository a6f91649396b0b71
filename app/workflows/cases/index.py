"""Finding cases. The index lives in memory alone, so that an erased case leaves no trace in it on disk."""

import threading
import unicodedata
from dataclasses import dataclass
from pathlib import Path

from uncomb.app.storage.cases import RECORD, Case, Patient, list_cases, read_case
from uncomb.models.errors import UncombError

_PLAIN_LETTERS = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "æ": "ae", "œ": "oe", ",": " ", "\u2019": "'"})
"""Letters that Unicode does not split into a plain one and an accent, and marks that are typed variously."""


@dataclass(frozen=True)
class CaseMatch:
    """A case that a search found."""

    folder: Path
    case: Case | None
    """The case, or None if its record cannot be read."""
    is_named: bool = False
    """Whether the query held the whole of a family name, an ID or an accession number of this case."""


@dataclass(frozen=True, repr=False)
class _IndexedCase:
    stamp: tuple[int, int, int]
    case: Case | None
    text: str
    identifiers: tuple[str, ...]


class CaseIndex:
    """Remembers each case's record until its file changes. Any thread may use it, and each call blocks."""

    def __init__(self) -> None:
        self._entries: dict[Path, _IndexedCase] = {}
        self._lock = threading.Lock()

    def cases(self, root: Path) -> list[Case]:
        """Returns the readable cases in `root`, newest first."""
        return [entry.case for entry in self._read(root).values() if entry.case]

    def search(self, root: Path, query: str) -> list[CaseMatch]:
        """Returns the cases that hold every word of `query`, newest first, ignoring accents and capitals.

        It looks in the name, ID, birth date, accession number and the case's date.
        """
        folded = _fold(query)
        words = folded.split()
        return [
            CaseMatch(folder, entry.case, any(f" {each} " in f" {folded} " for each in entry.identifiers))
            for folder, entry in self._read(root).items()
            if all(word in entry.text for word in words)
        ]

    def known_otherwise(self, root: Path, patient: Patient, but: Case | None) -> Case | None:
        """Returns the newest case, other than `but`, that has this ID with another name or birth date."""
        if not (wanted := _fold(patient.id)):
            return None
        for case in self.cases(root):
            is_other_case = but is None or case.id != but.id
            if is_other_case and _fold(case.patient.id) == wanted and _contradicts(case.patient, patient):
                return case
        return None

    def _read(self, root: Path) -> dict[Path, _IndexedCase]:
        with self._lock:
            entries = {}
            for folder in list_cases(root):
                try:
                    status = (folder / RECORD).stat()
                except OSError:
                    continue
                stamp, known = (status.st_mtime_ns, status.st_size, status.st_ino), self._entries.get(folder)
                entries[folder] = known if known and known.stamp == stamp else _index(folder, stamp)
            self._entries = entries
            return entries


def _index(folder: Path, stamp: tuple[int, int, int]) -> _IndexedCase:
    try:
        case = read_case(folder)
    except (UncombError, OSError):
        case = None
    if case is None:
        return _IndexedCase(stamp, None, folder.name, ())
    patient = case.patient
    identifiers = tuple(filter(None, map(_fold, (patient.family_name, patient.id, case.accession))))
    words = (*identifiers, _fold(patient.given_name if patient.title else "unnamed"), patient.birth_date)
    return _IndexedCase(stamp, case, " ".join((*words, f"{case.opened:%Y-%m-%d %b}".lower())), identifiers)


def _contradicts(one: Patient, other: Patient) -> bool:
    pairs = (
        (one.family_name, other.family_name),
        (one.given_name, other.given_name),
        (one.birth_date, other.birth_date),
    )
    return any(first and second and _fold(first) != _fold(second) for first, second in pairs)


def _fold(text: str) -> str:
    letters = unicodedata.normalize("NFKD", text).casefold().translate(_PLAIN_LETTERS)
    # Combining accents, and invisible marks that come with pasted text.
    return " ".join(
        "".join(each for each in letters if unicodedata.category(each) not in ("Mn", "Cf")).split()
    )
