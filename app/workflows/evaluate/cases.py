"""A dataset's pairs, in the form that training and scoring take."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any

import numpy as np

from uncomb.app.storage.dataset import Dataset, DatasetError, Region, Split
from uncomb.app.storage.dataset.records import Role
from uncomb.models.arrays import Mask
from uncomb.models.evaluation.pairs import ImagePair, Pixels, Splits
from uncomb.models.levels import Levels
from uncomb.models.registration.refusal import CannotMeasureError
from uncomb.models.registration.views import HoneycombFilter

_FILLED = 0.98
"""A field that covers this share of the frame has no outline to find."""


def splits_of(dataset: Dataset, regions: Mapping[Split, Sequence[Region]] | None = None) -> Splits:
    """Returns the dataset's pairs by split, unread. `regions` defaults to the dataset's own splits."""
    # A score that silently lacks regions would not be the dataset's.
    if dataset.damaged:
        raise DatasetError(dataset.damaged[0])
    return {
        split: [pair for region in members for pair in _pairs(dataset, region)]
        for split, members in (regions or dataset.splits()).items()
    }


def _pairs(dataset: Dataset, region: Region) -> list[ImagePair]:
    bundle, sample_type = dataset.bundle(region), region.sample.sample_type
    return [
        ImagePair(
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
    fb_own = pair.fb_white_level or _guessed_white_level(dataset, "fb", pair.fb.dtype)
    gt_own = pair.gt_white_level or _guessed_white_level(dataset, "gt", pair.gt.dtype)
    fb_white, gt_white = (
        pair.fb_white_level or _shared(fb_own, gt_own),
        pair.gt_white_level or _shared(gt_own, fb_own),
    )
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
            field = HoneycombFilter(None)(dataset.raw(region, level, "fb")).field
            margin = round(3 * field.pitch_px)
            return None if field.mask[margin:-margin, margin:-margin].mean() > _FILLED else field.mask
    return None


@lru_cache(maxsize=8)
def _guessed_white_level(dataset: Dataset, role: Role, dtype: np.dtype[Any]) -> float:
    """Returns one white level for all of a camera's frames that state none."""
    if dtype == np.uint8:
        return 255  # This spares reading every frame.
    frames = (
        dataset.raw(region, pair.level, role)
        for region in dataset.regions
        for pair in region.pairs
        if not pair.frame(role).white_level
    )
    return Levels.of_all(frame for frame in frames if frame.dtype == dtype).white


def _shared(own: float, other: float) -> float:
    """A camera that uses two bits fewer than the other is more likely dimmer than of another depth."""
    return other if own < other < 5 * own else own
