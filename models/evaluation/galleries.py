"""Panels like Figs. 4 and 5 of Shao 2019."""

from collections.abc import Sequence

from uncomb.models.evaluation.candidates import MAPPED_RAW, RAW, TRUTH
from uncomb.models.evaluation.figures import Gallery, GalleryTile
from uncomb.models.evaluation.scoring import Evaluation, Example, to_bytes, viewing_white
from uncomb.models.restoration.registry import REGISTRY

_NOTE = "The middle of the frame, with the whole frame's PSNR. Each type's first test region is shown."


def galleries(evaluation: Evaluation) -> list[Gallery]:
    """Returns one region at every light level and, with several sample types, each at its brightest."""
    left_out = [RAW, MAPPED_RAW, *(name for name, method in REGISTRY.items() if method.is_basic)]
    columns = [RAW, TRUTH, *(label for label in evaluation.labels if label not in left_out)]
    examples = sorted(evaluation.examples, key=lambda example: (example.sample_type, example.level))
    first = [example for example in examples if example.sample_type == examples[0].sample_type]
    levels = {f"Level {example.level}": _tiles(example, columns, first) for example in first}
    panels = [
        Gallery(
            f"{first[0].name} at each light level",
            columns,
            levels,
            f"{_NOTE} All share one grey scale.",
        )
    ]
    brightest = {example.sample_type: example for example in examples}
    if len(brightest) > 1:
        types = {
            f"{name}: {example.name}, level {example.level}": _tiles(example, columns, [example])
            for name, example in brightest.items()
        }
        panels.append(Gallery("Each sample type", columns, types, _NOTE))
    return panels


def _tiles(example: Example, columns: Sequence[str], scaled_with: Sequence[Example]) -> list[GalleryTile]:
    white = max(viewing_white(other.crops[TRUTH]) for other in scaled_with)
    return [
        GalleryTile(
            to_bytes(example.crops[label], white),
            "" if label == TRUTH else f"{example.psnr_db[label]:.1f} dB",
        )
        for label in columns
    ]
