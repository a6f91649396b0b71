"""The pictures by which a person judges a saved pair."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from uncomb.app.storage.dataset import Dataset, Region, RegisteredPair
from uncomb.models.arrays import Floats, Image, Mask
from uncomb.models.bundle.pitch import to_grey
from uncomb.models.errors import UncombError
from uncomb.models.registration.views import Decomber

_decomber = lru_cache(maxsize=2)(Decomber)


@dataclass(frozen=True, eq=False)
class Review:
    pair: RegisteredPair
    overlay: Image
    """The de-combed FB in magenta and the GT in green, so grey where they agree."""


def review(dataset: Dataset, region: Region, level: int) -> Review:
    """For one thread at a time."""
    pair = dataset.registered(region, level)
    try:
        fb = _decomber(dataset.bundle(region))(pair.fb).image
    except UncombError:
        # A clipped or ill-fitting frame that was kept on purpose must still show.
        fb = to_grey(pair.fb)
    fb, gt = (_stretch(image, pair.mask) for image in (fb, to_grey(pair.gt)))
    return Review(pair, np.dstack([fb, gt, fb]))


def _stretch(image: Floats, mask: Mask) -> Image:
    low, high = np.quantile(image[mask][::7], [0.005, 0.995]) if mask.any() else (0, 1)
    return np.asarray(np.clip((image - low) * (255 / max(high - low, 1e-9)), 0, 255) * mask, np.uint8)
