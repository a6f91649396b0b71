"""The pictures by which a person judges a saved pair."""

from dataclasses import dataclass
from functools import lru_cache

from uncomb.app.storage.dataset import Dataset, Region, RegisteredPair
from uncomb.models.arrays import Image
from uncomb.models.errors import UncombError
from uncomb.models.registration.overlay import blend, has_dark_features, stretch
from uncomb.models.registration.views import HoneycombFilter

_honeycomb_filter = lru_cache(maxsize=2)(HoneycombFilter)


@dataclass(frozen=True, eq=False)
class Review:
    pair: RegisteredPair
    overlay: Image
    """The filtered FB in magenta and the GT in green, so grey where they agree."""


def review(dataset: Dataset, region: Region, level: int) -> Review:
    """Loads a saved pair and makes its overlay. One thread at a time may call it."""
    pair = dataset.registered(region, level)
    try:
        fb = _honeycomb_filter(dataset.bundle(region))(pair.fb).image
    except UncombError:
        # A clipped or ill-fitting frame that was kept on purpose must still show.
        fb = pair.fb
    fb, gt = stretch(fb, pair.mask), stretch(pair.gt, pair.mask)
    return Review(pair, blend(fb, gt, dark_features=has_dark_features(fb, pair.mask)))
