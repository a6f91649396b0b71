"""What is scored: registered pairs, read one at a time."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import cv2
import numpy as np

from uncomb.models.arrays import Floats, Image, Mask
from uncomb.models.bundle.bundle import Bundle
from uncomb.models.evaluation.names import name_key

UNNAMED_TYPE = "unspecified"


@dataclass(frozen=True, eq=False)
class Pixels:
    """On the FB camera's grid, each image in its own camera's counts."""

    fb: Image
    gt: Image
    mask: Mask
    fb_white_level: float
    gt_white_level: float

    @property
    def truth(self) -> Floats:
        """The GT as a share of its white level; grey unless both cameras see colour."""
        return self.comparable(self.gt, self.gt_white_level)

    def comparable(self, image: Image, white_level: float) -> Floats:
        """Returns either camera's image in the form of `truth`."""
        shares = np.divide(image, white_level, dtype=np.float32)
        in_colour = self.fb.ndim == self.gt.ndim == 3
        return np.asarray(shares.mean(axis=2) if image.ndim == 3 and not in_colour else shares)

    def middle(self, most_px: int) -> tuple[slice, slice]:
        """Returns the slices of a square to show, which fits inside a round mask."""
        left, top, width, height = cv2.boundingRect(self.mask.astype(np.uint8))
        side = min(most_px, int(0.7 * min(width, height)))
        left, top = left + (width - side) // 2, top + (height - side) // 2
        return slice(top, top + side), slice(left, left + side)


@dataclass(frozen=True, eq=False)
class ImagePair:
    """One light level of one region."""

    region: str
    """The region's id, as model files record it."""
    name: str
    sample_type: str
    level: int
    simulated: bool
    bundle: Bundle | None
    read: Callable[[], Pixels]


Splits = Mapping[Literal["train", "validation", "test"], Sequence[ImagePair]]


def type_key(sample_type: str) -> str:
    """Returns the same key for a sample type however it was typed."""
    return name_key(sample_type) or UNNAMED_TYPE


def sample_types(pairs: Iterable[ImagePair]) -> list[str]:
    return sorted({type_key(pair.sample_type) for pair in pairs})


def is_calibrated(pairs: Iterable[ImagePair]) -> bool:
    """Returns whether every pair has a calibration."""
    return all(pair.bundle is not None for pair in pairs)


def spread(pairs: Sequence[ImagePair], most: int) -> list[ImagePair]:
    """Returns up to `most` of the pairs in their order, chosen at random but the same each time."""
    return [pairs[index] for index in sorted(np.random.default_rng(0).permutation(len(pairs))[:most])]


def regions_of(pairs: Iterable[ImagePair]) -> set[str]:
    return {pair.region for pair in pairs}
