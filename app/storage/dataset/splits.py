"""Which regions train, validate and test.

Slides are dealt within each sample type, and a type with only one slide is split by region. Each region and
each slide is dealt once, when it is saved, so that later ones change nothing.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence

from uncomb.app.storage.dataset.records import Region, Sample, Split
from uncomb.models.evaluation.names import name_key

HELD_OUT_SHARE = 1 / 7
"""The share of regions in each of test and validation: 13 of 92, as Shao 2019 tested on."""
_DEALT_BY_TYPE_FROM = 2
"""Regions of earlier format versions were dealt with no regard to type, and keep those splits."""
_MOST_NAMED = 3


class SplitAssigner:
    """Knows the splits of the regions so far. Adding one takes the same time however many there are.

    A slide has the type and the split of its first region.
    """

    def __init__(self, regions: Iterable[Region], undone: Iterable[Region] = ()) -> None:
        self._firsts: dict[str, Region] = {}
        self._set_aside = {name_key(region.sample.slide): region.slide_split for region in undone}
        self._slides_of_type: dict[str, Counter[Split]] = defaultdict(Counter)
        self._regions_of_type: dict[str, Counter[Split]] = defaultdict(Counter)
        self._slides_dealt_together: set[str] = set()
        for region in regions:
            self.add(region)

    def add(self, region: Region) -> None:
        slide, kind = name_key(region.sample.slide), self.type_of(region.sample)
        if slide not in self._firsts:
            self._firsts[slide] = region
            self._slides_of_type[kind][region.slide_split] += 1
        self._regions_of_type[kind][region.region_split] += 1
        if region.version < _DEALT_BY_TYPE_FROM:
            self._slides_dealt_together.add(slide)

    def type_of(self, sample: Sample) -> str:
        """Returns the key of the type that a sample's slide is dealt with."""
        first = self._firsts.get(name_key(sample.slide))
        return name_key((first.sample if first else sample).sample_type)

    def next_region_split(self, sample: Sample) -> Split:
        return _most_underfilled(self._regions_of_type[self.type_of(sample)])

    def known_slide_split(self, sample: Sample) -> Split | None:
        slide = name_key(sample.slide)
        return first.slide_split if (first := self._firsts.get(slide)) else self._set_aside.get(slide)

    def next_slide_split(self, sample: Sample) -> Split:
        """A type's first slide trains, so the coming of its second moves no trained region into test."""
        return self.known_slide_split(sample) or _most_underfilled(self._slides_of_type[self.type_of(sample)])

    def keeps_slide_whole(self, region: Region) -> bool:
        together = self._slides_dealt_together
        return self._slides_of_type[self.type_of(region.sample)].total() > 1 or (
            len(together) > 1 and name_key(region.sample.slide) in together
        )

    def split_of(self, region: Region) -> Split:
        """Returns the split of one of the regions that were added."""
        if self.keeps_slide_whole(region):
            return self._firsts[name_key(region.sample.slide)].slide_split
        return region.region_split


def splits_by_number(regions: Sequence[Region]) -> dict[int, Split]:
    assigner = SplitAssigner(regions)
    return {region.number: assigner.split_of(region) for region in regions}


def describe_weaknesses(regions: Sequence[Region]) -> list[str]:
    """Returns a sentence for each way in which the splits cannot show what a reader would assume."""
    assigner = SplitAssigner(regions)
    names: dict[str, str] = {}
    splits: dict[str, set[Split]] = defaultdict(set)
    by_region: dict[str, set[Split]] = defaultdict(set)
    for region in regions:
        kind = name_key(region.sample.sample_type)
        names.setdefault(kind, region.sample.sample_type.strip() or "the unnamed type")
        splits[kind].add(assigner.split_of(region))
        if not assigner.keeps_slide_whole(region):
            by_region[kind].add(region.region_split)
    weaknesses = {
        "Training never sees {}, so its scores are for a type that the model has not learned": [
            kind for kind, own in splits.items() if "train" not in own
        ],
        "No test region is of {}, so the scores say nothing of it": [
            kind for kind, own in splits.items() if "train" in own and "test" not in own
        ],
        "Training and test share the one slide of {}, so a new slide may score lower": [
            kind for kind, own in by_region.items() if {"train", "test"} <= own
        ],
    }
    return [
        f"{sentence.format(_listed([names[kind] for kind in kinds]))}: add a slide of that type."
        for sentence, kinds in weaknesses.items()
        if kinds
    ]


def describe_moves(before: Mapping[int, Split], after: Mapping[int, Split]) -> list[str]:
    """Returns sentences on the regions that change split, given each one's split by its number."""
    moves = Counter((split, after[number]) for number, split in before.items() if number in after)
    sentences = [
        f"{count:,} {'region moves' if count == 1 else 'regions move'} from {old} to {new}."
        for (old, new), count in moves.items()
        if old != new
    ]
    if moves["train", "test"] or moves["validation", "test"] or moves["train", "validation"]:
        sentences.append(
            "A model trained before this has seen regions that are now held out: train it again."
        )
    return sentences


def _listed(names: list[str]) -> str:
    if len(names) > _MOST_NAMED:
        names = [*names[: _MOST_NAMED - 1], f"{len(names) - _MOST_NAMED + 1} other types"]
    return " or ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def _most_underfilled(counts: Counter[Split]) -> Split:
    wanted = max(1, round((counts.total() + 1) * HELD_OUT_SHARE))
    if not counts["train"]:
        return "train"
    if counts["test"] < wanted:
        return "test"
    return "validation" if counts["validation"] < wanted else "train"
