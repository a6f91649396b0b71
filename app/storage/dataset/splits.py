"""Which regions train, validate and test.

Each region and each slide is assigned to a split once, when it is saved, so that later ones change nothing.
"""

from collections import Counter
from collections.abc import Iterable, Sequence

from uncomb.app.storage.dataset.records import Region, Split
from uncomb.models.evaluation.names import name_key

HELD_OUT_SHARE = 1 / 7
"""The share of regions in each of test and validation: 13 of 92, as Shao 2019 tested on."""


def has_several_slides(regions: Iterable[Region]) -> bool:
    return len({name_key(region.sample.slide) for region in regions}) > 1


def assign_region(regions: Sequence[Region]) -> Split:
    return _most_underfilled(region.region_split for region in regions)


def assign_slide(slide: str, regions: Sequence[Region], undone: Sequence[Region]) -> Split:
    """Returns a slide's split.

    The first slide trains, so the change from one slide to several moves no trained region into test.
    """
    assigned = {name_key(region.sample.slide): region.slide_split for region in regions}
    earlier = {name_key(region.sample.slide): region.slide_split for region in undone} | assigned
    return earlier.get(name_key(slide)) or _most_underfilled(assigned.values())


def _most_underfilled(assigned: Iterable[Split]) -> Split:
    counts = Counter(assigned)
    wanted = max(1, round((counts.total() + 1) * HELD_OUT_SHARE))
    if not counts["train"]:
        return "train"
    if counts["test"] < wanted:
        return "test"
    return "validation" if counts["validation"] < wanted else "train"
