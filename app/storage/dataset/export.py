"""Plain registered folders and a table, for tools that know nothing of Uncomb.

The rest of the dataset goes beside them, under records/, so that importing an export loses nothing.
"""

import re
import shutil
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import numpy as np

from uncomb.app.storage.dataset import layout
from uncomb.app.storage.dataset.reader import Dataset, RegisteredPair, read_regions
from uncomb.app.storage.dataset.records import DatasetError, Document, Record, Region
from uncomb.app.storage.dataset.splits import splits_by_number
from uncomb.app.storage.dataset.writer import write_frame
from uncomb.app.storage.durable import atomic_folder, is_vacant
from uncomb.app.storage.images import write_tiff
from uncomb.app.storage.spreadsheet import write_csv

TABLE = "pairs.csv"
RECORDS = "records"
INDEX = "export.json"
_UNSAFE_IN_NAMES = re.compile(r'[\x00-\x1f<>:"/\\|?*]|^\.')


class ExportedRegion(Record):
    name: str
    """The name of its files in fb/ and gt/, without the level."""
    gt_sha256: dict[int, str]
    """The checksum of its file in gt/, by level."""


class ExportIndex(Document):
    goal: int | None
    regions: dict[int, ExportedRegion]
    """The regions by their numbers."""


def export_dataset(dataset: Dataset, folder: Path, on_region: Callable[[], None] = lambda: None) -> None:
    """Makes `folder`, whole or not at all, with fb/, gt/, mask/, bundles/, records/ and pairs.csv."""
    if dataset.damaged or not dataset.regions:
        raise DatasetError(next(iter(dataset.damaged), f"{dataset.folder} has no regions: collect some."))
    if not is_vacant(folder):
        raise DatasetError(f"{folder} is not empty: choose a new or empty folder.")
    if folder.resolve().is_relative_to(dataset.folder.resolve()):
        raise DatasetError(f"{folder} is inside the dataset: choose a folder outside it.")
    splits = splits_by_number(dataset.regions)
    rows, index = [], {}
    with atomic_folder(folder) as partial:
        for kind in ("fb", "gt"):
            (partial / kind).mkdir()
        for region, name in zip(dataset.regions, _file_names(dataset.regions), strict=True):
            bundle, checksums = _copy_bundle(dataset, region, partial), {}
            lighting = dataset.setup(region.setup).lighting
            for level in region.levels:
                pair = dataset.registered(region, level)
                files = {kind: f"{kind}/{name}_L{level}.tif" for kind in ("fb", "gt")}
                files["mask"] = f"mask/{name}.tif"
                shutil.copyfile(
                    dataset.path_of(region, layout.frame_name("fb", level)), partial / files["fb"]
                )
                checksums[level] = _write_registered_gt(partial / files["gt"], pair)
                if level == region.levels[0]:
                    write_tiff(partial / files["mask"], pair.mask * np.uint8(255))
                rows.append(_describe(pair) | {"split": splits[region.number], **files, "bundle": bundle})
                rows[-1]["um_per_px"] = region.pair(level).fb.um_per_px
                rows[-1]["light_channel"] = lighting and lighting.channel
            index[region.number] = ExportedRegion(name=name, gt_sha256=checksums)
            on_region()
        write_csv(partial / TABLE, rows)
        _copy_records(dataset, partial / RECORDS)
        (partial / RECORDS / INDEX).write_bytes(
            ExportIndex(goal=dataset.header.goal, regions=index).to_bytes()
        )


def _write_registered_gt(path: Path, registered: RegisteredPair) -> str:
    pair = registered.region.pair(registered.level)
    on_fb_grid = pair.gt.model_copy(update={"um_per_px": pair.fb.um_per_px})
    return write_frame(path, registered.gt, on_fb_grid, registered.region.simulated)


def _copy_records(dataset: Dataset, folder: Path) -> None:
    """Copies all of the dataset but the FB frames that are in fb/."""
    undone, _ = read_regions(dataset.folder, layout.UNDONE)
    for area, regions in ((layout.REGIONS, dataset.regions), (layout.UNDONE, undone)):
        for region in regions:
            source, target = (
                layout.region_folder(root, region.number, area) for root in (dataset.folder, folder)
            )
            _copy_files(source, target, without="fb_L" if area == layout.REGIONS else ".")
    for setup in (dataset.folder / layout.SETUPS).glob(f"*/{layout.SETUP_RECORD}"):
        _copy_files(setup.parent, layout.setup_folder(folder, setup.parent.name))
    if (dataset.folder / layout.SCAN).exists():
        shutil.copyfile(dataset.folder / layout.SCAN, folder / layout.SCAN)


def _copy_files(source: Path, target: Path, without: str = ".") -> None:
    """Copies the files whose names don't start with `without`, but not their permissions."""
    target.mkdir(parents=True)
    for path in source.iterdir():
        if path.is_file() and not path.name.startswith((".", without)):
            shutil.copyfile(path, target / path.name)


def _file_names(regions: tuple[Region, ...]) -> list[str]:
    """Returns the regions' own names if they are all distinct, and otherwise puts each after its number."""
    names = [_UNSAFE_IN_NAMES.sub("_", region.name) for region in regions]
    if max(Counter(name.casefold() for name in names).values()) == 1:
        return names
    return [f"{region.number:04d}_{name}" for region, name in zip(regions, names, strict=True)]


def _copy_bundle(dataset: Dataset, region: Region, folder: Path) -> str:
    bundle = dataset.bundle(region)
    if bundle is None:
        return ""
    name = f"bundles/{bundle.fingerprint}.npz"
    if not (folder / name).exists():
        (folder / name).parent.mkdir(exist_ok=True)
        shutil.copyfile(layout.setup_folder(dataset.folder, region.setup) / "bundle.npz", folder / name)
    return name


def _describe(registered: RegisteredPair) -> dict[str, object]:
    region = registered.region
    pair = region.pair(registered.level)
    fb, gt = pair.fb.settings, pair.gt.settings
    return {
        "number": region.number,
        "region": region.name,
        "level": pair.level,
        **dict(region.sample),
        "simulated": region.simulated,
        "time": (pair.fb.time or region.created).isoformat(timespec="milliseconds"),
        "light_percent": pair.light_percent,
        "fb_exposure_ms": fb.exposure_ms if fb else None,
        "gt_exposure_ms": gt.exposure_ms if gt else None,
        "fb_white_level": pair.fb.white_level,
        "gt_white_level": pair.gt.white_level,
        "overrides": " ".join(override.check for override in region.overrides),
    }
