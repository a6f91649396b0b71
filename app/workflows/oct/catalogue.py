"""Finding labelled scans, named CLASS-patient-index as in Kermany's data, and splitting them by patient."""

import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from uncomb.app.storage.images import IMAGE_SUFFIXES, open_file
from uncomb.models.errors import UncombError
from uncomb.models.oct.methods import CLASSES

_NAME = re.compile(rf"({'|'.join(CLASSES)})-0*([^-]+)-\d+", re.IGNORECASE)
_MOST_FILES = 2_000_000
_HELD_OUT = {"test": 0.25, "validation": 0.12}
"""The share of each class that is held out, until it reaches the paper's count."""
_PAPERS_COUNT = 1000


@dataclass(frozen=True)
class Scan:
    """A file with one B-scan, and the index of its class."""

    path: Path
    label: int
    patient: str
    """A digest of the patient's number alone, since one patient can occur in several classes."""


@dataclass(frozen=True)
class Splits:
    """Three sets of scans that have no patient in common."""

    train: list[Scan]
    validation: list[Scan]
    test: list[Scan]


def list_scans(folder: Path) -> list[Scan]:
    """Lists the labelled scans in a folder, at any depth. A name that is repeated counts once."""
    if not folder.is_dir():
        raise UncombError(f"{folder} is not a folder: give the unpacked folder of labelled scans.")
    found: dict[str, Scan] = {}
    for scan in _labelled(folder):
        key = scan.path.stem.upper()
        found[key] = min(scan, found[key], key=_preference) if key in found else scan
    if not found:
        raise UncombError(
            f"{folder} holds no labelled scans: name them like CNV-1016042-1.jpeg, "
            f"as CLASS-patient-index with the classes {', '.join(CLASSES)}."
        )
    return [found[key] for key in sorted(found)]


def has_labelled_scans(folder: Path) -> bool:
    """Whether a path is a folder with any labelled scan in it."""
    return folder.is_dir() and any(_labelled(folder))


def _labelled(folder: Path) -> Iterator[Scan]:
    for count, path in enumerate(folder.rglob("*")):
        if count > _MOST_FILES:
            raise UncombError(f"{folder} holds over {_MOST_FILES:,} files: give the folder of scans itself.")
        name = _NAME.fullmatch(path.stem)
        # Kermany's download also holds chest X-rays, with a NORMAL class of their own.
        if (
            name
            and path.suffix.lower() in IMAGE_SUFFIXES
            and "chest_xray" not in path.relative_to(folder).parts
        ):
            patient = hashlib.sha256(name[2].casefold().encode()).hexdigest()[:12]
            yield Scan(path, CLASSES.index(name[1].upper()), patient)


def _preference(scan: Scan) -> tuple[bool, Path]:
    """Sorts originals first, since a denoised result has the same name and is often in the same tree."""
    try:
        return scan.path.suffix == ".tif" and open_file(scan.path).is_result, scan.path
    except (UncombError, OSError):
        return True, scan.path


def split_scans(scans: Iterable[Scan]) -> Splits:
    """Splits scans by patient, in the order of their digests, whatever folders they came in."""
    patients: dict[str, list[Scan]] = defaultdict(list)
    for scan in scans:
        patients[scan.patient].append(scan)
    totals = Counter(scan.label for own in patients.values() for scan in own)
    wanted = {
        split: Counter({label: min(_PAPERS_COUNT, max(1, round(share * n))) for label, n in totals.items()})
        for split, share in _HELD_OUT.items()
    }
    assigned: dict[str, list[Scan]] = {"train": [], "validation": [], "test": []}
    for _, own in sorted(patients.items()):
        split = next((name for name in wanted if all(wanted[name][scan.label] > 0 for scan in own)), "train")
        assigned[split] += own
        wanted.get(split, Counter()).subtract(scan.label for scan in own)
    for own in assigned.values():
        if lacking := sorted(set(range(len(CLASSES))) - {scan.label for scan in own}):
            raise UncombError(
                f"Too few patients have {CLASSES[lacking[0]]} scans to give some to each of training, "
                "validation and test: add scans of more patients."
            )
    return Splits(**assigned)
