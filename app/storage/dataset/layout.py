"""Where things lie in a dataset's folder. Records hold no paths, so the folder can be moved or copied."""

from pathlib import Path

from uncomb.app.storage.dataset.records import Role

HEADER = "dataset.json"
SCAN = "scan.json"
REGIONS = "regions"
UNDONE = "undone"
AREAS = (REGIONS, UNDONE)
SETUPS = "setups"
STAGING = ".staging"
LOCK = ".lock"

REGION_RECORD = "region.json"
SETUP_RECORD = "setup.json"
PREVIEW = "preview.png"


def region_folder(root: Path, number: int, area: str = REGIONS) -> Path:
    return root / area / f"{number:06d}"


def setup_folder(root: Path, identifier: str) -> Path:
    return root / SETUPS / identifier


def frame_name(role: Role, level: int) -> str:
    return f"{role}_L{level}.ome.tif"


def used_numbers(root: Path) -> list[int]:
    return sorted({number for area in AREAS for number in region_numbers(root, area)})


def region_numbers(root: Path, area: str) -> list[int]:
    """Returns the numbers of the regions in `area`, in order, ignoring what file managers leave there."""
    if not (root / area).is_dir():
        return []
    names = (path.name for path in (root / area).iterdir())
    return sorted(int(name) for name in names if len(name) == 6 and name.isascii() and name.isdecimal())
