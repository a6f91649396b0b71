"""A case: one patient's captures in one folder. The patient's details are in its case.json alone."""

import json
import re
import threading
import unicodedata
import uuid
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from datetime import date, datetime
from itertools import count
from pathlib import Path
from typing import Any

from uncomb.app.storage.clip.records import is_clip
from uncomb.app.storage.documents import read_json
from uncomb.app.storage.home import home_folder
from uncomb.models.atomic import atomic_path
from uncomb.models.errors import UncombError

FORMAT_VERSION = 2
OWNER_ONLY = 0o600
"""The mode of any file with a patient's details."""
RECORD = "case.json"
_STAMP = "%Y%m%d-%H%M%S"
_SAVING = threading.RLock()
_LONGEST_BYTES = 64
"""DICOM's limit for a name, an id or a UID."""
_LONGEST_ACCESSION_BYTES = 16
"""DICOM's limit for an accession number."""


class CaseError(UncombError):
    """A case that cannot be used. The message never quotes a patient's details."""


@dataclass(frozen=True, repr=False)
class Patient:
    """A patient's details, any of which may be empty. It has no repr, so that it cannot reach a log."""

    family_name: str = ""
    given_name: str = ""
    id: str = ""
    birth_date: str = ""
    """YYYY-MM-DD."""
    sex: str = ""
    """F, M or O."""

    @property
    def name(self) -> str:
        return ", ".join(filter(None, (self.family_name, self.given_name)))

    @property
    def title(self) -> str:
        return " · ".join(filter(None, (self.name, self.id)))

    def checked(self) -> "Patient":
        """Returns the details tidied, or raises CaseError if DICOM cannot hold them."""
        tidy = Patient(*map(tidy_text, vars(self).values()))
        name = f"{tidy.family_name}^{tidy.given_name}"
        if set(tidy.family_name + tidy.given_name) & set("\\^=") or "\\" in tidy.id:
            raise CaseError("A name cannot hold \\, ^ or =, nor an ID a \\: take them out.")
        if _has_control_character(name + tidy.id):
            raise CaseError("The name or the ID holds an invisible control character: type it again.")
        if max(len(name.encode()), len(tidy.id.encode())) > _LONGEST_BYTES:
            raise CaseError("The name or the ID is too long for DICOM: shorten it.")
        if tidy.sex not in ("", "F", "M", "O"):
            raise CaseError("The sex must be F, M, O or empty.")
        return replace(tidy, birth_date=tidy.birth_date and _birth_date(tidy.birth_date))


@dataclass(frozen=True, repr=False)
class CaseDetails:
    """Whose case it is and who ordered it, as typed into the form or taken from a worklist."""

    patient: Patient = Patient()
    accession: str = ""
    study_uid: str = ""
    """The worklist's Study Instance UID, or empty for a case that no worklist gave."""

    def checked(self) -> "CaseDetails":
        """Returns the details tidied, or raises CaseError if DICOM cannot hold them."""
        accession = tidy_text(self.accession)
        if "\\" in accession or _has_control_character(accession):
            raise CaseError("An accession number cannot hold \\ or a control character: type it again.")
        if len(accession.encode()) > _LONGEST_ACCESSION_BYTES:
            raise CaseError("The accession number is too long for DICOM: give at most 16 characters.")
        if not re.fullmatch(rf"[0-9.]{{0,{_LONGEST_BYTES}}}", self.study_uid):
            raise CaseError("The study's UID is not a DICOM UID: type the details instead.")
        return CaseDetails(self.patient.checked(), accession, self.study_uid)


@dataclass(frozen=True)
class Case:
    """One patient's visit. The fields with defaults are missing from version 1."""

    folder: Path
    """The folder of its captures, which is made at the first save."""
    id: str
    opened: datetime
    patient: Patient
    accession: str = field(default="", repr=False)
    study_uid: str = field(default="", repr=False)
    """The worklist's Study Instance UID, or empty for a case that no worklist gave."""
    site: str = field(default="", repr=False)
    """The site that new captures are given."""
    is_open: bool = False
    """Whether a window was capturing into it, and has not closed it since."""
    former: tuple[CaseDetails, ...] = ()
    """The details that it had before each change, oldest first, so that a change can be undone."""

    @classmethod
    def new(cls, root: Path, patient: Patient) -> "Case":
        identity, now = uuid.uuid4().hex, datetime.now().astimezone()
        return cls(root / f"{now:{_STAMP}}-{identity[:8]}", identity, now, patient)

    @property
    def details(self) -> CaseDetails:
        return CaseDetails(self.patient, self.accession, self.study_uid)

    def with_details(self, details: CaseDetails) -> "Case":
        return replace(
            self, patient=details.patient, accession=details.accession, study_uid=details.study_uid
        )

    def save(self) -> None:
        stored = {
            "version": FORMAT_VERSION,
            "id": self.id,
            "opened": self.opened.isoformat(),
            **asdict(self.details),
            "site": self.site,
            "is_open": self.is_open,
            "former": [asdict(details) for details in self.former],
        }
        with _SAVING:
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            write_private_json(self.folder / RECORD, stored)

    def update(self, change: "Callable[[Case], Case]") -> "Case":
        """Applies `change` to the case as it is on disk, so that no other change is lost, and saves it."""
        with _SAVING:
            changed = change(read_case(self.folder) or self)
            changed.save()
        return changed

    def save_if_new(self) -> None:
        """Saves a case that is not yet on disk, so that details entered meanwhile are never replaced."""
        with _SAVING:
            if not (self.folder / RECORD).exists():
                self.save()

    def new_capture(self, word: str, time: datetime) -> Path:
        """Makes an empty folder that no other capture has, even one of another process."""
        for number in count(1):
            # No name may begin with another, since a capture's exports are found by its name.
            folder = self.folder / f"{time:{_STAMP}}{f'_{number}' if number > 1 else ''}-{word}"
            try:
                folder.mkdir()
            except FileExistsError:
                continue
            break
        return folder


def default_cases_folder() -> Path:
    return home_folder() / "cases"


def read_case(folder: Path) -> Case | None:
    """Reads the case in `folder`, or returns None if the folder is not a case."""

    def parse_details(stored: dict[str, Any]) -> CaseDetails:
        patient = Patient(**stored["patient"])
        try:
            return CaseDetails(patient, stored.get("accession", ""), stored.get("study_uid", "")).checked()
        except CaseError as error:
            raise CaseError(f"{path} cannot be used. {error}") from None

    def parse(stored: dict[str, Any]) -> Case:
        details = parse_details(stored)
        return Case(
            folder,
            uuid.UUID(stored["id"]).hex,
            datetime.fromisoformat(stored["opened"]),
            details.patient,
            details.accession,
            details.study_uid,
            tidy_text(stored.get("site", "")),
            stored.get("is_open") is True,
            tuple(map(parse_details, stored.get("former", ()))),
        )

    path = folder / RECORD
    return read_json(path, FORMAT_VERSION, parse, CaseError) if path.is_file() else None


def case_of(clip: Path, case_id: str | None) -> Case | None:
    """Returns the case that a clip lies in, provided that it was captured under that case."""
    case = read_case(clip.resolve().parent) if case_id else None
    return case if case and case.id == case_id else None


def list_cases(root: Path) -> list[Path]:
    """Returns the folders of the cases in `root`, newest first."""
    return sorted((path.parent for path in root.glob(f"[!.]*/{RECORD}")), reverse=True)


def list_clips(folder: Path) -> list[Path]:
    return sorted(path for path in folder.glob("[!.]*") if is_clip(path))


def tidy_text(text: str) -> str:
    """Returns typed or pasted text on one line, with single spaces and composed accents."""
    return " ".join(unicodedata.normalize("NFC", text).split())


def write_private_json(path: Path, stored: object) -> None:
    """Replaces a JSON file that only its owner may read, since it may name a patient."""
    with atomic_path(path) as partial:
        partial.touch(OWNER_ONLY)
        partial.write_text(json.dumps(stored, indent=1, ensure_ascii=False), encoding="utf-8")


def _has_control_character(text: str) -> bool:
    return any(unicodedata.category(letter) in ("Cc", "Cs") for letter in text)


def _birth_date(text: str) -> str:
    """Accepts only the year first, since 03/04/1970 is one day in London and another in Boston."""
    parts = re.fullmatch(r"(\d{4})[-/. ](\d\d?)[-/. ](\d\d?)", text) or re.fullmatch(
        r"(\d{4})(\d\d)(\d\d)", text
    )
    try:
        day = date(*map(int, parts.groups() if parts else (0, 0, 0)))
    except ValueError:
        raise CaseError("Give the date of birth with the year first, as in 1970-04-23.") from None
    if not date(1880, 1, 1) <= day <= date.today():
        raise CaseError("The date of birth is in the future or too long ago: check its year.")
    return day.isoformat()
