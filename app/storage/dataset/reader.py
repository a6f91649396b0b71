"""Reading a dataset. It takes no lock, so training can read while an operator collects."""

import hashlib
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np

from uncomb import models
from uncomb.app.storage.dataset import layout
from uncomb.app.storage.dataset.records import (
    DatasetError,
    DatasetHeader,
    NewerDatasetError,
    Region,
    Role,
    Setup,
    SetupFile,
    SlideScan,
    Split,
    read_document,
)
from uncomb.app.storage.dataset.splits import SplitAssigner, describe_weaknesses, splits_by_number
from uncomb.app.storage.images import read_image
from uncomb.models.arrays import Floats, Image, Mask


@dataclass(frozen=True, eq=False)
class RegisteredPair:
    """One level of a region, on the FB camera's pixel grid."""

    region: Region
    level: int
    fb: Image
    """The raw frame, untouched."""
    gt: Image
    """The GT frame, warped, in its own type and counts, and zero where the GT camera does not reach."""
    mask: Mask
    """Where the GT camera reaches and, given a calibration, the bundle does too."""
    fb_white_level: int | None
    gt_white_level: int | None


@dataclass(frozen=True, eq=False)
class Dataset:
    """The records as they stood on opening. Pixels are read on request, and their checksums verified."""

    folder: Path
    header: DatasetHeader
    regions: tuple[Region, ...]
    damaged: tuple[str, ...]
    """A sentence for each region that is left out because its record cannot be read."""

    @property
    def pairs(self) -> int:
        return sum(len(region.pairs) for region in self.regions)

    @property
    def simulated(self) -> bool:
        return any(region.simulated for region in self.regions)

    @property
    def split_by_slide(self) -> bool:
        """Whether any slide is kept whole. A type with only one slide is split by region all the same."""
        return any(map(SplitAssigner(self.regions).keeps_slide_whole, self.regions))

    def splits(self) -> dict[Split, list[Region]]:
        """Splits each type by slide where it has several, else by region.

        Validation is empty until there is a third.
        """
        splits: dict[Split, list[Region]] = {"train": [], "validation": [], "test": []}
        by_number = splits_by_number(self.regions)
        for region in self.regions:
            splits[by_number[region.number]].append(region)
        return splits

    def split_notes(self) -> list[str]:
        """Returns a sentence for each weakness of the splits, such as a type that never trains."""
        return describe_weaknesses(self.regions)

    def scan(self) -> SlideScan | None:
        """Reads the record of the newest scan, if there has been one."""
        path = self.folder / layout.SCAN
        return read_document(SlideScan, path) if path.exists() else None

    def setup(self, identifier: str) -> Setup:
        return read_document(Setup, layout.setup_folder(self.folder, identifier) / layout.SETUP_RECORD)

    def bundle(self, region: Region) -> "models.Bundle | None":
        """Returns the calibration that a region was taken with.

        Regions that share one get the same object.
        """
        return self.bundle_of(self.setup(region.setup))

    def bundle_of(self, setup: Setup) -> "models.Bundle | None":
        checksum = setup.files.get("bundle.npz")
        path = layout.setup_folder(self.folder, setup.id) / "bundle.npz"
        return None if checksum is None else _load_bundle(path, checksum)

    def reference(self, setup: Setup, name: SetupFile) -> Floats | None:
        """Returns one of a set-up's averaged flats and darks, or None if it has no such file."""
        if name not in setup.files:
            return None
        path = layout.setup_folder(self.folder, setup.id) / name
        require_intact(path, setup.files[name])
        return read_image(path).astype(np.float32)

    def path_of(self, region: Region, name: str) -> Path:
        return layout.region_folder(self.folder, region.number) / name

    def raw(self, region: Region, level: int, role: Role) -> Image:
        """Returns a region's untouched frame at a light level, from the "fb" or the "gt" camera."""
        checksum = region.pair(level).frame(role).sha256
        path = self.path_of(region, layout.frame_name(role, level))
        require_intact(path, checksum)
        return read_image(path)

    def preview(self, region: Region) -> Image:
        """Returns a small uint8 picture of the GT at the brightest level."""
        return read_image(self.path_of(region, layout.PREVIEW))

    def registered(self, region: Region, level: int) -> RegisteredPair:
        """Returns a region's pair at one of its light levels, with the GT warped onto the FB grid."""
        fb, gt, pair = self.raw(region, level, "fb"), self.raw(region, level, "gt"), region.pair(level)
        warped, mask = region.placement.warp(gt, fb.shape)
        if (bundle := self.bundle(region)) is not None:
            mask = mask & bundle.mask
        return RegisteredPair(region, level, fb, warped, mask, pair.fb.white_level, pair.gt.white_level)


def open_dataset(folder: Path) -> Dataset:
    """Reads the records of the dataset in `folder`, or raises DatasetError. Pixels are read on request."""
    return Dataset(folder, read_header(folder), *read_regions(folder, layout.REGIONS))


def read_header(folder: Path) -> DatasetHeader:
    if not (folder / layout.HEADER).is_file():
        cause = f"has no {layout.HEADER}" if folder.exists() else "does not exist"
        raise DatasetError(
            f"{folder} {cause}: give a folder made by `uncomb collect` or `uncomb dataset import`."
        )
    return read_document(DatasetHeader, folder / layout.HEADER)


def read_regions(folder: Path, area: str) -> tuple[tuple[Region, ...], tuple[str, ...]]:
    """Returns the regions that can be read, and what is wrong with the others."""
    regions, damaged = [], []
    for number in layout.region_numbers(folder, area):
        place = layout.region_folder(folder, number, area)
        try:
            region = read_document(Region, place / layout.REGION_RECORD)
            if region.number != number:
                raise DatasetError(
                    f"{place} holds region {region.number}: give the folder its old name back."
                )
        except NewerDatasetError:
            raise
        except (DatasetError, OSError) as error:
            # A folder that has just gone was undone by a writer while we listed.
            if place.exists():
                damaged.append(str(error))
        else:
            regions.append(region)
    return tuple(regions), tuple(damaged)


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def require_intact(path: Path, checksum: str) -> None:
    if not path.is_file():
        raise DatasetError(f"{path} is missing: restore it from a copy.")
    if sha256_of(path) != checksum:
        raise DatasetError(f"{path} has changed since it was saved: restore it from a copy.")


@lru_cache(maxsize=16)
def _load_bundle(path: Path, checksum: str) -> "models.Bundle":
    require_intact(path, checksum)
    return models.Bundle.load(path)
