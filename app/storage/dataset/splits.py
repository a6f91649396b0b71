"""Which regions train, validate and test.

Each region and each slide is dealt to a split once, when it is saved, so that later ones change nothing.
"""

from collections import Counter
from collections.abc import Iterable, Sequence

from uncomb.app.storage.dataset.records import Region, Split
from uncomb.models.evaluation.names import name_key

HELD_OUT_SHARE = 1 / 7
"""For each of test and validation: 13 of 92 regions, as Shao 2019 tested on."""


def has_several_slides(regions: Iterable[Region]) -> bool:
    return len({name_key(region.sample.slide) for region in regions}) > 1


def deal_region(regions: Sequence[Region]) -> Split:
    return _neediest(region.region_split for region in regions)


def deal_slide(slide: str, regions: Sequence[Region], undone: Sequence[Region]) -> Split:
    """The first slide trains, so the change from one slide to several moves no trained region into test."""
    dealt = {name_key(region.sample.slide): region.slide_split for region in regions}
    earlier = {name_key(region.sample.slide): region.slide_split for region in undone} | dealt
    return earlier.get(name_key(slide)) or _neediest(dealt.values())


def _neediest(dealt: Iterable[Split]) -> Split:
    counts = Counter(dealt)
    wanted = max(1, round((counts.total() + 1) * HELD_OUT_SHARE))
    if not counts["train"]:
        return "train"
    if counts["test"] < wanted:
        return "test"
    return "validation" if counts["validation"] < wanted else "train"
