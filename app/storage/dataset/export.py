"""Plain registered folders and a table, for tools that know nothing of Uncomb."""

import re
import shutil
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import numpy as np

from uncomb.app.storage.dataset import layout
from uncomb.app.storage.dataset.reader import Dataset, RegisteredPair
from uncomb.app.storage.dataset.records import DatasetError, Region
from uncomb.app.storage.durable import atomic_folder, is_vacant
from uncomb.app.storage.images import write_tiff
from uncomb.app.storage.spreadsheet import write_csv

TABLE = "pairs.csv"
_UNSAFE_IN_NAMES = re.compile(r'[\x00-\x1f<>:"/\\|?*]|^\.')


def export_dataset(dataset: Dataset, folder: Path, on_region: Callable[[], None] = lambda: None) -> None:
    """Makes `folder`, whole or not at all, with fb/, gt/, mask/, bundles/ and pairs.csv."""
    if dataset.damaged or not dataset.regions:
        raise DatasetError(next(iter(dataset.damaged), f"{dataset.folder} has no regions: collect some."))
    if not is_vacant(folder):
        raise DatasetError(f"{folder} is not empty: choose a new or empty folder.")
    splits = {region.number: split for split, regions in dataset.splits().items() for region in regions}
    rows = []
    with atomic_folder(folder) as partial:
        for region, name in zip(dataset.regions, _file_names(dataset.regions), strict=True):
            bundle = _copy_bundle(dataset, region, partial)
            for level in region.levels:
                pair = dataset.registered(region, level)
                files = {kind: f"{kind}/{name}_L{level}.tif" for kind in ("fb", "gt")}
                files["mask"] = f"mask/{name}.tif"
                write_tiff(partial / files["fb"], pair.fb, white_level=pair.fb_white_level)
                write_tiff(partial / files["gt"], pair.gt, white_level=pair.gt_white_level)
                if level == region.levels[0]:
                    write_tiff(partial / files["mask"], pair.mask * np.uint8(255))
                rows.append(_describe(pair) | {"split": splits[region.number], **files, "bundle": bundle})
            on_region()
        write_csv(partial / TABLE, rows)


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
