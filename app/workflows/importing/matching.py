"""Pairing two folders' files by name."""

import re
import unicodedata
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from uncomb.app.storage.images import list_images
from uncomb.models.errors import UncombError

_NAME = re.compile(r"(?P<region>.+?)(?:_L(?P<level>[0-9]{1,4}))?(?:\.ome)?", re.IGNORECASE | re.DOTALL)


class FilePair(NamedTuple):
    level: int
    fb: Path
    gt: Path


@dataclass(frozen=True)
class Matches:
    regions: dict[str, list[FilePair]]
    """By the region's name, each dimmest first."""
    unmatched: list[Path]


def match_folders(fb_folder: Path, gt_folder: Path) -> Matches:
    """Names match whatever their case or extension. A name with no level is level 1."""
    fb, gt = _index(fb_folder), _index(gt_folder)
    if fb_folder.samefile(gt_folder):
        raise UncombError("The FB and GT folders are the same: give each camera's own folder.")
    names: dict[str, str] = {}
    regions: dict[str, list[FilePair]] = {}
    for (key, level), path in fb.items():
        if (key, level) in gt:
            name = names.setdefault(key, _parse(path)[0])
            regions.setdefault(name, []).append(FilePair(level, path, gt[key, level]))
    if not regions:
        first, second = (next(iter(files.values())).name for files in (fb, gt))
        raise UncombError(
            f"No name is in both folders, which hold files like {first} and {second}: "
            "give each pair's two files the same name."
        )
    unmatched = [path for own, other in ((fb, gt), (gt, fb)) for key, path in own.items() if key not in other]
    return Matches({name: sorted(pairs) for name, pairs in regions.items()}, unmatched)


def _parse(path: Path) -> tuple[str, int]:
    # macOS stores accents apart from their letters.
    match = _NAME.fullmatch(unicodedata.normalize("NFC", path.stem))
    assert match
    return match["region"], int(match["level"] or 1)


def _index(folder: Path) -> dict[tuple[str, int], Path]:
    files: dict[tuple[str, int], Path] = {}
    for path in list_images(folder):
        name, level = _parse(path)
        if (other := files.setdefault((name.casefold(), level), path)) != path:
            raise UncombError(f"{other} and {path.name} are both level {level} of {name}: move one away.")
    return files
