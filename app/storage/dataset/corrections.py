"""Working out what a change of slide or type does to the splits, before anything is written."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from uncomb.app.storage.dataset.records import Region, Sample
from uncomb.app.storage.dataset.splits import SplitAssigner, describe_moves, splits_by_number
from uncomb.models.evaluation.names import name_key


@dataclass(frozen=True)
class Correction:
    basis: tuple[Region, ...]
    """The regions that it was worked out for."""
    changed: tuple[Region, ...]
    """The new records."""
    consequences: tuple[str, ...]
    """Sentences on the regions that change split, to be shown before it is applied."""


def plan_correction(
    regions: tuple[Region, ...], numbers: Collection[int], slide: str, sample_type: str
) -> Correction:
    """Plans giving the regions of these numbers one slide and type.

    They join that slide's split if it exists. A slide that is only renamed keeps its split, and one that is
    new, or now of another type, is dealt afresh.
    """
    typed = {"slide": slide.strip(), "sample_type": sample_type.strip()}
    relabelled = [
        region.model_copy(update={"sample": region.sample.model_copy(update=typed)})
        if region.number in numbers
        else region
        for region in regions
    ]
    chosen = [region for region in regions if region.number in numbers]
    others = [region for region in regions if region.number not in numbers]
    on_slide = [region for region in relabelled if name_key(region.sample.slide) == name_key(slide)]
    first = on_slide[0].sample
    before, remaining = SplitAssigner(regions), {name_key(region.sample.slide) for region in others}
    renamed = name_key(slide) not in remaining and name_key(chosen[0].sample.slide) not in remaining
    earlier = chosen[0].sample if renamed else Sample(slide=slide)
    split = before.known_slide_split(earlier)
    if split is None or before.type_of(earlier) != name_key(first.sample_type):
        split = SplitAssigner(_without_slide(relabelled, slide)).next_slide_split(first)
    dealt = {region.number: region.model_copy(update={"slide_split": split}) for region in on_slide}
    after = [dealt.get(region.number, region) for region in relabelled]
    changed = tuple(new for new, old in zip(after, regions, strict=True) if new != old)
    moves = describe_moves(splits_by_number(regions), splits_by_number(after))
    return Correction(regions, changed, tuple(moves))


def _without_slide(regions: Sequence[Region], slide: str) -> list[Region]:
    return [region for region in regions if name_key(region.sample.slide) != name_key(slide)]
