"""A dataset's pairs, in the form that training and scoring take."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from typing import Literal

import numpy as np

from uncomb.app.storage.dataset import Dataset, DatasetError, Region, Split
from uncomb.models.arrays import Image, Mask
from uncomb.models.evaluation.cases import Case, Pixels, Splits
from uncomb.models.registration.refusal import CannotMeasureError
from uncomb.models.registration.views import Decomber

_FILLED = 0.98
_CONTAINER = 2**16 - 1
_SURVEYED_REGIONS = 32


def splits_of(dataset: Dataset, regions: Mapping[Split, Sequence[Region]] | None = None) -> Splits:
    """`regions` defaults to the dataset's own splits."""
    # A score that silently lacks regions would not be the dataset's.
    if dataset.damaged:
        raise DatasetError(dataset.damaged[0])
    return {
        split: [case for region in members for case in _cases(dataset, region)]
        for split, members in (regions or dataset.splits()).items()
    }


def _cases(dataset: Dataset, region: Region) -> list[Case]:
    bundle, sample_type = dataset.bundle(region), region.sample.sample_type
    return [
        Case(
            region.id,
            region.name,
            sample_type,
            level,
            region.simulated,
            bundle,
            partial(_read, dataset, region, level),
        )
        for level in region.levels
    ]


def _read(dataset: Dataset, region: Region, level: int) -> Pixels:
    pair = dataset.registered(region, level)
    fb_white, gt_white = pair.fb_white_level or _top(pair.fb), pair.gt_white_level or _top(pair.gt)
    # Two cameras that both leave it unsaid share a scale. One alone would be 16 times off the other.
    if fb_white == _CONTAINER != gt_white and not pair.fb_white_level:
        fb_white = _top_in_use(dataset, region.setup, "fb")
    elif gt_white == _CONTAINER != fb_white and not pair.gt_white_level:
        gt_white = _top_in_use(dataset, region.setup, "gt")
    field = _lit_field(dataset, region.number) if dataset.bundle(region) is None else None
    return Pixels(pair.fb, pair.gt, pair.mask if field is None else pair.mask & field, fb_white, gt_white)


@lru_cache(maxsize=8)
def _lit_field(dataset: Dataset, number: int) -> Mask | None:
    """The bundle's outline, from the light. Beyond it the GT shows a scene that no method could restore.

    None if the bundle fills the frame, or no level shows its outline.
    """
    region = next(region for region in dataset.regions if region.number == number)
    for level in reversed(region.levels):
        with suppress(CannotMeasureError):
            field = Decomber(None)(dataset.raw(region, level, "fb")).field
            margin = round(3 * field.pitch_px)
            return None if field.mask[margin:-margin, margin:-margin].mean() > _FILLED else field.mask
    return None


@lru_cache(maxsize=64)
def _top_in_use(dataset: Dataset, setup: str, role: Literal["fb", "gt"]) -> int:
    """Of 16-bit files with no white level: the least usual depth that holds the first regions' frames."""
    regions = [region for region in dataset.regions if region.setup == setup][:_SURVEYED_REGIONS]
    peak = max(dataset.raw(region, max(region.levels), role).max() for region in regions)
    return next((2**bits - 1 for bits in (8, 10, 12, 14) if peak < 2**bits), _CONTAINER)


def _top(image: Image) -> float:
    return 1 if image.dtype.kind == "f" else np.iinfo(image.dtype).max
