"""The addresses of the DICOM archive and worklist. With none set, nothing connects."""

import re
from dataclasses import asdict, dataclass, replace
from typing import Any

from uncomb.app.storage.cases import write_private_json
from uncomb.app.storage.documents import read_json
from uncomb.app.storage.home import home_folder
from uncomb.models.errors import UncombError

FORMAT_VERSION = 1
SETTINGS = "archive.json"
DEFAULT_TITLE = "UNCOMB"
_TITLE = r"[ -\[\]-~]{1,16}"
"""DICOM allows an AE title up to 16 printable ASCII characters other than a backslash."""
_ADDRESS = re.compile(
    rf"(?P<title>{_TITLE})@\s*(?P<host>\[[0-9a-f:.]+\]|([\w-]{{1,63}}\.)*[\w-]{{1,63}}\.?)\s*:\s*(?P<port>\d{{1,5}})",
    re.ASCII | re.IGNORECASE,
)
_LONGEST_ADDRESS = 300


class ArchiveError(UncombError):
    """A failure to use an archive or a worklist. The message never quotes a patient's details."""


@dataclass(frozen=True)
class DicomAddress:
    """A DICOM server."""

    title: str
    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> "DicomAddress":
        """Reads AE_TITLE@HOST:PORT, where an IPv6 host is in square brackets."""
        parts = _ADDRESS.fullmatch(text.strip()) if len(text) <= _LONGEST_ADDRESS else None
        if not (parts and 0 < int(parts["port"]) < 2**16):
            raise ArchiveError(
                "That is not a DICOM address: give AE_TITLE@HOST:PORT, as in ORTHANC@127.0.0.1:4242, "
                "with a title of up to 16 plain characters."
            )
        return cls(parts["title"].strip(), parts["host"].strip("[]").lower(), int(parts["port"]))

    def __str__(self) -> str:
        return f"{self.title}@{f'[{self.host}]' if ':' in self.host else self.host}:{self.port}"


@dataclass(frozen=True)
class ArchiveSettings:
    """How to reach the servers. An empty address means that there is no such server."""

    archive: str = ""
    worklist: str = ""
    title: str = DEFAULT_TITLE
    """This computer's AE title."""
    modality: str = "ES"
    """The modality whose orders the worklist gives, or empty for all."""
    tls: bool = False
    authority: str = ""
    """A PEM file of the certificates to trust, or empty for those that the system trusts."""
    certificate: str = ""
    """A PEM file with this computer's certificate, for a server that asks for one."""
    key: str = ""
    """A PEM file with that certificate's private key, unless the same file holds it."""

    def checked(self) -> "ArchiveSettings":
        """Returns the settings tidied, or raises ArchiveError."""
        archive, worklist = (
            text.strip() and str(DicomAddress.parse(text)) for text in (self.archive, self.worklist)
        )
        title, modality = self.title.strip() or DEFAULT_TITLE, self.modality.strip().upper()
        if not re.fullmatch(_TITLE, title):
            raise ArchiveError("This computer's AE title is not allowed: give up to 16 plain characters.")
        if not re.fullmatch("[A-Z0-9_]{0,16}", modality):
            raise ArchiveError("That is not a modality: give a code such as ES, or leave it empty for all.")
        if self.key and not self.certificate:
            raise ArchiveError("A private key needs its certificate: give both.")
        return replace(self, archive=archive, worklist=worklist, title=title, modality=modality)

    def save(self) -> None:
        write_private_json(home_folder() / SETTINGS, {"version": FORMAT_VERSION} | asdict(self.checked()))


def read_archive_settings() -> ArchiveSettings:
    path = home_folder() / SETTINGS
    if not path.is_file():
        return ArchiveSettings()
    return read_json(path, FORMAT_VERSION, _parse, ArchiveError, "save the archive's settings again")


def _parse(stored: dict[str, Any]) -> ArchiveSettings:
    defaults = asdict(ArchiveSettings())
    if any(not isinstance(stored[name], type(value)) for name, value in defaults.items()):
        raise TypeError("not a setting")
    return ArchiveSettings(**{name: stored[name] for name in defaults}).checked()
