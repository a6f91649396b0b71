"""The images that the shipped network learns from and is judged on, split by slide or by experiment."""

import csv
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
from PIL import Image as Picture

from uncomb.models.arrays import Floats
from uncomb.models.errors import UncombError

Split = Literal["train", "validation", "test"]

_HELD_OUT: dict[str, Split | None] = {
    "tnbc_06": "validation",
    "tnbc_07": "validation",
    "tnbc_08": "test",
    "tnbc_09": "test",
    "tnbc_10": "test",
    "tnbc_11": "test",
    "nuinsseg_human_tonsil": None,  # The unseen tissue of the cross-type experiment.
}
_HELD_OUT_FOLDERS: dict[str, Split] = {"320x256": "validation", "347x260": "validation", "640x512": "test"}
"""The fluorescence images of one size come from one microscope and experiment."""
FLUORESCENCE = "bbbc038"
_SHRINK = {"nuinsseg": 0.5, "brecahad": 0.6, FLUORESCENCE: 0.7}
"""These sets are soft, and need shrinking to have detail at the scale of cores."""


@dataclass(frozen=True)
class SlideTile:
    """An image file, and the name of the collection that it comes from."""

    path: Path
    collection: str

    def read(self, channel: str = "L") -> Floats:
        """Returns grey, or the "R", "G" or "B" channel, from 0 to 1 and with detail down to a pixel."""
        with Picture.open(self.path) as file:
            picture = file.convert("L") if channel == "L" else file.convert("RGB").getchannel(channel)
        shrink = _SHRINK.get(self.collection, 1)
        size = round(picture.width * shrink), round(picture.height * shrink)
        return np.asarray(picture.resize(size, Picture.Resampling.LANCZOS), np.float32) / np.float32(255)


def list_tiles(histology: Path, split: Split) -> list[SlideTile]:
    """Lists the tiles of a folder whose manifest.csv has the columns file, set and group (the slide)."""
    manifest = histology / "manifest.csv"
    if not manifest.is_file():
        raise UncombError(f"There is no {manifest}: give the folder that holds bundle/ and histology/.")
    with manifest.open(encoding="utf-8-sig", newline="") as file:
        rows = [row for row in csv.DictReader(file) if _HELD_OUT.get(row["group"], "train") == split]
    return [SlideTile(histology / row["file"], row["set"]) for row in rows]


def list_fluorescence(fluorescence: Path, split: Split) -> list[SlideTile]:
    """Lists the images of a folder that holds a folder of PNG files for each image size."""
    files = sorted(fluorescence.glob("*/*.png"))
    if not files:
        raise UncombError(f"There are no images in {fluorescence}: give the folder that holds fluorescence/.")
    chosen = (file for file in files if _HELD_OUT_FOLDERS.get(file.parent.name, "train") == split)
    return [SlideTile(file, FLUORESCENCE) for file in chosen]


def mirror_tile(image: Floats, shape: tuple[int, int]) -> Floats:
    """Returns the image, repeated in mirror to fill `shape`."""
    missing = [(0, max(0, wanted - side)) for wanted, side in zip(shape, image.shape, strict=True)]
    return np.ascontiguousarray(np.pad(image, missing, "symmetric")[: shape[0], : shape[1]])
