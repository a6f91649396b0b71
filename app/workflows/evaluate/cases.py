"""A dataset's pairs, in the form that training and scoring take."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from uncomb.app.storage.dataset import Dataset, DatasetError, Region, Split
from uncomb.models.arrays import Image
from uncomb.models.evaluation.cases import Case, Pixels, Splits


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
    return Pixels(pair.fb, pair.gt, pair.mask, fb_white, gt_white)


def _top(image: Image) -> float:
    return 1 if image.dtype.kind == "f" else np.iinfo(image.dtype).max
