"""Standing in for all that could identify a patient, before any format sees it.

Pseudonyms, ids and date shifts are keyed digests (HMAC-SHA-256). They are the same at each export, and
without this computer's key they cannot be worked out from a patient's ID.
"""

import base64
import hmac
import json
import secrets
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from uncomb.app.storage.cases import OWNER_ONLY, Case, CaseError, Patient
from uncomb.app.storage.clip.records import ClipHeader
from uncomb.app.storage.documents import read_json
from uncomb.app.storage.home import home_folder
from uncomb.models.atomic import atomic_path

FORMAT_VERSION = 1
KEY_FILE = "pseudonym-key.json"
DEIDENTIFIED = "deidentified"
"""The word with which the name of a de-identified file or folder begins."""
_KEY_BYTES = 32
_PSEUDONYM_LETTERS = 12
"""That is 60 bits, so two patients of a million share a pseudonym with a chance under one in a million."""
_LEAST_SHIFT, _SHIFT_SPAN = timedelta(days=365), timedelta(days=3650)


@dataclass(frozen=True)
class Deidentifier:
    """Replaces the details of one patient."""

    key: bytes = field(repr=False)
    subject: str = field(repr=False)
    """The patient's ID, or where there is none the id of the case or the clip."""

    @classmethod
    def of(cls, case: Case | None, clip_id: str = "") -> "Deidentifier":
        """Returns the one for the patient of `case`, or without a case for a lone clip."""
        if case and case.patient.id:
            return cls(_read_key(), f"patient {case.patient.id.casefold()}")
        return cls(_read_key(), f"unnamed {case.id if case else clip_id}")

    @property
    def pseudonym(self) -> str:
        return base64.b32encode(self._digest("pseudonym")).decode()[:_PSEUDONYM_LETTERS]

    def name_for(self, real_id: str) -> str:
        """Returns the name of the file or folder for the clip or the case that has this id."""
        return f"{DEIDENTIFIED}-{self.pseudonym}-{self._new_id(real_id)[:8]}"

    def header(self, real: ClipHeader) -> ClipHeader:
        started = self._shift(real.started)
        return replace(
            real, id=self._new_id(real.id), started=started, camera="", software="", case=None, seen=None
        )

    def case(self, real: Case | None, clip: ClipHeader) -> Case:
        """Returns a case that has only a pseudonym, a new id and a shifted time."""
        real_id, opened = (real.id, real.opened) if real else (clip.id, clip.started)
        patient = Patient(self.pseudonym, id=self.pseudonym)
        return Case(Path(), self._new_id(f"study {real_id}"), self._shift(opened), patient)

    def _new_id(self, real_id: str) -> str:
        return self._digest(f"id {real_id}").hex()[:32]

    def _shift(self, time: datetime) -> datetime:
        """Moves all of a patient's times back alike, so that intervals stay true. The time zone is lost."""
        share = int.from_bytes(self._digest("shift")[:6]) / 2**48
        return time.astimezone(UTC) - _LEAST_SHIFT - share * _SHIFT_SPAN

    def _digest(self, purpose: str) -> bytes:
        return hmac.digest(self.key, json.dumps([purpose, self.subject]).encode(), "sha256")


def _read_key() -> bytes:
    """Returns this user's key, which is made at its first use. A damaged one is never replaced."""
    path = home_folder() / KEY_FILE
    if not path.exists():
        with suppress(FileExistsError), atomic_path(path, overwrite=False) as partial:
            partial.touch(OWNER_ONLY)
            stored = {"version": FORMAT_VERSION, "key": secrets.token_hex(_KEY_BYTES)}
            partial.write_text(json.dumps(stored), encoding="utf-8")
    remedy = "restore it from a copy, or delete it to give every patient a new pseudonym"
    return read_json(path, FORMAT_VERSION, _parse_key, CaseError, remedy)


def _parse_key(stored: dict[str, Any]) -> bytes:
    if len(key := bytes.fromhex(stored["key"])) != _KEY_BYTES:
        raise ValueError("not a key")
    return key
