"""What `uncomb send` sends: DICOM files as they are, and cases and their clips as the window would."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from pydicom import dcmread
from pydicom.dataelem import RawDataElement
from pydicom.dataset import Dataset
from pydicom.misc import is_dicom
from pydicom.uid import DeflatedExplicitVRLittleEndian

from uncomb.app.storage.archive.settings import ArchiveError
from uncomb.app.storage.audit import audit
from uncomb.app.storage.case_contents import list_captures
from uncomb.app.storage.cases import Case, case_of, read_case
from uncomb.app.storage.clip.reader import read_header
from uncomb.app.storage.clip.records import is_clip
from uncomb.app.storage.images.metadata import SIMULATED_COMMENT
from uncomb.app.workflows.sharing.delivery import deliver, list_sendables, require_patient_id
from uncomb.app.workflows.sharing.link import ArchiveUnavailableError, DicomLink
from uncomb.app.workflows.sharing.report import PdfRenderer
from uncomb.models.errors import UncombError, is_wrong_call

_NOT_LIVE = (SIMULATED_COMMENT, "Source: replay")
_HELD_BACK = "It is simulated or replayed: name it, or add --simulated, to send it."
_DAMAGED = "It is damaged or cut short: copy or export it again."
_UNDEFINED_LENGTH = 0xFFFFFFFF
_LARGEST_READ_BYTES = 1 << 16
"""Larger elements stay on the disk while a file is examined."""


@dataclass
class SendOutcome:
    """What became of each file, capture or report, by its path."""

    sent: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    """Those that the archive has already confirmed, and copies of another that was given."""
    failed: dict[str, str] = field(default_factory=dict)
    """Why each of the rest is not known to be in the archive."""
    not_audited: list[str] = field(default_factory=list)
    """The files among `sent` that could not be entered in the audit trail."""


class SendPlan:
    """All that the given paths hold. Nothing connects until `run`."""

    def __init__(
        self, paths: Sequence[Path], link: DicomLink, render: PdfRenderer, with_simulated: bool
    ) -> None:
        """Simulated and replayed images are sent only if their own path is given, or `with_simulated`."""
        self._link, self._render, self._with_simulated = link, render, with_simulated
        self._steps: dict[str, tuple[str, Callable[[], object]]] = {}
        self._outcome = SendOutcome()
        self._seen: set[Path] = set()
        for path in paths:
            if not path.exists():
                raise ArchiveError(f"{path} does not exist: check its name.")
            if path.is_file() and not is_dicom(path):
                raise ArchiveError(f"{path} is not a DICOM file: make one with `uncomb export`.")
        # What is named comes first, since it is asked for even if a folder holds it too.
        for path in sorted(paths, key=lambda path: not (path.is_file() or is_clip(path))):
            self._add(path, is_named=True)
        if not (self._steps or self._outcome.failed):
            raise ArchiveError("There is no DICOM file or capture there: make one with `uncomb export`.")

    def __len__(self) -> int:
        return len(self._steps)

    def run(self, on_step: Callable[[], object] = lambda: None) -> SendOutcome:
        """Sends each in turn. It goes on after a refusal, but not if the archive is out of reach or full."""
        outcome, unavailable = self._outcome, ""
        for name, send in self._steps.values():
            try:
                if unavailable:
                    outcome.failed[name] = unavailable
                else:
                    (outcome.skipped if send() is False else outcome.sent).append(name)
            except (UncombError, OSError) as error:
                outcome.failed[name] = str(error)
                unavailable = str(error) if isinstance(error, ArchiveUnavailableError) else ""
            on_step()
        return outcome

    def _add(self, path: Path, is_named: bool) -> None:
        if (resolved := path.resolve()) in self._seen:
            return
        self._seen.add(resolved)
        try:
            if path.is_file():
                if is_dicom(path) and path.name.upper() != "DICOMDIR":
                    self._add_file(path, is_named)
            elif is_clip(path):
                header = read_header(path)
                if (case := case_of(path, header.case)) is None:
                    raise ArchiveError("It is in no patient's case: send what `uncomb export` makes of it.")
                self._add_case(case, is_named, header.id)
            elif case := read_case(path):
                # Its exports are left alone, since they would double its captures.
                self._add_case(case, is_named=False)
            else:
                for child in _visible_children(path):
                    self._add(child, is_named=False)
        except (UncombError, OSError) as error:
            self._outcome.failed[str(path)] = str(error)

    def _add_file(self, path: Path, is_named: bool) -> None:
        instance, is_live = _examine(path)
        self._add_step(instance, str(path), partial(self._send_file, path, instance), is_live or is_named)

    def _send_file(self, path: Path, instance: str) -> None:
        self._link.store(path)
        try:
            case = next(filter(None, map(read_case, path.resolve().parents)), None)
            audit(case, "sent to the archive", file=instance)
        except (UncombError, OSError):
            self._outcome.not_audited.append(str(path))

    def _add_case(self, case: Case, is_named: bool, only: str | None = None) -> None:
        require_patient_id(case)
        listing = list_captures(case.folder, case)
        if only is None:
            self._outcome.failed |= {str(folder): cause for folder, cause in listing.unreadable.items()}
        elif all(each.header.id != only for each in listing.captures):
            raise ArchiveError("Its notes cannot be read: open it in Review.")
        for each in list_sendables(case, listing.captures):
            if only in (None, each.capture_id):
                item = each.item(case, str(self._link.address), is_named or self._with_simulated)
                name = str(each.capture.folder) if each.capture else f"The report of {case.folder}"
                send = partial(deliver, item, self._link, self._render, lambda: None)
                self._add_step(each.series.hex, name, send, each.is_live or is_named)

    def _add_step(self, identity: str, name: str, send: Callable[[], object], is_asked: bool) -> None:
        if identity in self._steps:
            self._outcome.skipped.append(name)
        elif is_asked or self._with_simulated:
            self._steps[identity] = name, send
        else:
            self._outcome.failed[name] = _HELD_BACK


def _visible_children(folder: Path) -> Iterator[Path]:
    for child in sorted(folder.iterdir()):
        if not child.name.startswith(".") and (child.is_file() or child.is_dir()):
            yield child


def _examine(path: Path) -> tuple[str, bool]:
    """Returns a DICOM file's instance UID, and whether it has no mark of being simulated or replayed."""
    try:
        with warnings.catch_warnings(action="ignore"):
            data = dcmread(path, defer_size=_LARGEST_READ_BYTES)
            if _is_whole(data, path.stat().st_size):
                described = f"{data.get('ImageComments')} {data.get('SeriesDescription')}"
                return str(data.SOPInstanceUID), not any(mark in described for mark in _NOT_LIVE)
    except PermissionError as error:
        raise ArchiveError("It is held by another program, or you may not read it.") from error
    except Exception as error:
        if is_wrong_call(error):
            raise
        # pydicom raises errors of many kinds for a damaged file.
        raise ArchiveError(_DAMAGED) from error
    raise ArchiveError(_DAMAGED)


def _is_whole(data: Dataset, file_bytes: int) -> bool:
    last, meta = data.get_item(max(data.keys()), keep_deferred=True), data.file_meta
    is_deflated = meta.TransferSyntaxUID == DeflatedExplicitVRLittleEndian
    end = 0
    if isinstance(last, RawDataElement) and last.length != _UNDEFINED_LENGTH:
        end = last.value_tell + last.length
    if end > file_bytes and not is_deflated:
        return False
    # A file that was cut before its image can end at the end of an element.
    lacks_image = "Image" in meta.MediaStorageSOPClassUID.name and not data.dir("PixelData")
    return bool(meta.MediaStorageSOPInstanceUID and data.SOPInstanceUID) and not lacks_image
