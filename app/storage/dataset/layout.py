"""Where things lie in a dataset's folder. Records hold no paths, so the folder can be moved or copied."""

from pathlib import Path

from uncomb.app.storage.dataset.records import Role

HEADER = "dataset.json"
REGIONS = "regions"
UNDONE = "undone"
SHELVES = (REGIONS, UNDONE)
SETUPS = "setups"
STAGING = ".staging"
LOCK = ".lock"

REGION_RECORD = "region.json"
SETUP_RECORD = "setup.json"
PREVIEW = "preview.png"


def region_folder(root: Path, number: int, subfolder: str = REGIONS) -> Path:
    return root / subfolder / f"{number:06d}"


def setup_folder(root: Path, identifier: str) -> Path:
    return root / SETUPS / identifier


def frame_name(role: Role, level: int) -> str:
    return f"{role}_L{level}.ome.tif"


def used_numbers(root: Path) -> list[int]:
    return sorted({number for subfolder in SHELVES for number in region_numbers(root, subfolder)})


def region_numbers(root: Path, subfolder: str) -> list[int]:
    """In order, and without what people and their file managers leave in a folder."""
    if not (root / subfolder).is_dir():
        return []
    names = (path.name for path in (root / subfolder).iterdir())
    return sorted(int(name) for name in names if len(name) == 6 and name.isascii() and name.isdecimal())
