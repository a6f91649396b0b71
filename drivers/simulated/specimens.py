"""What lies on the simulated stage, as numbered regions that share no pixel."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import count, islice
from typing import Literal, get_args

import cv2
import numpy as np

from uncomb.models.arrays import Floats, Image, drop_unused_channels, require_image
from uncomb.models.errors import UncombError
from uncomb.models.optics.specimens import fluorescence, lens_tissue
from uncomb.models.optics.usaf import usaf_target

SpecimenName = Literal["tissue", "fluorescence", "usaf", "usaf-negative"]
SPECIMENS: tuple[SpecimenName, ...] = get_args(SpecimenName)

_MARGIN = 1.45
"""A generated region over the field of view: room to move, and to turn, before it repeats."""


@dataclass(frozen=True)
class Slide:
    """One of the user's images. It is read when the stage first reaches it."""

    name: str
    load: Callable[[], Image]


Specimen = SpecimenName | Sequence[Slide]


@dataclass(frozen=True, eq=False)
class StageRegion:
    index: int
    slide: str
    picture: Floats
    """The specimen on the FB sensor's scale, where 1 is an empty field."""
    border: int
    """How OpenCV extends the picture past its edges."""


RegionSource = Callable[[int], StageRegion]


def region_source(specimen: Specimen, field: tuple[int, int], um_per_px: float, seed: int) -> RegionSource:
    """Does no work until a region is asked for. The same index always gives the same region."""
    if not isinstance(specimen, str):
        return _Slides(specimen, field)
    if specimen not in SPECIMENS:
        raise UncombError(f"There is no simulated specimen {specimen!r}: choose from {', '.join(SPECIMENS)}.")

    def generated(index: int) -> StageRegion:
        generate = lens_tissue if specimen == "tissue" else fluorescence
        shape = (round(_MARGIN * field[0]), round(_MARGIN * field[1]))
        picture = generate(shape, um_per_px, np.random.default_rng([seed, index]))
        return StageRegion(index, specimen, picture, cv2.BORDER_WRAP)

    def target(index: int) -> StageRegion:
        if index:
            raise UncombError("The USAF target has only one region: choose another specimen to collect from.")
        picture = usaf_target((2 * field[0], 2 * field[1]), um_per_px, negative=specimen == "usaf-negative")
        return StageRegion(index, specimen, picture, cv2.BORDER_REPLICATE)

    return target if specimen.startswith("usaf") else generated


class _Slides:
    """Cuts each image into as many whole fields as fit, and takes one from each image in turn."""

    def __init__(self, slides: Sequence[Slide], field: tuple[int, int]) -> None:
        if not slides:
            raise UncombError("The simulated specimen has no images: choose a folder that holds some.")
        self._slides, self._field = slides, field
        self._tiles = lru_cache(maxsize=1)(self._cut)
        self._counts: dict[int, int] = {}

    def __call__(self, index: int) -> StageRegion:
        place = next(islice(self._places(), index, None), None)
        if place is None:
            raise UncombError(
                f"The specimen's images hold only {sum(self._counts.values())} separate regions: "
                "add images, or use a generated specimen."
            )
        slide, tile = place
        return StageRegion(
            index, self._slides[slide].name, self._tiles(slide)[tile].copy(), cv2.BORDER_REFLECT
        )

    def _places(self) -> Iterator[tuple[int, int]]:
        """Yields each (slide, tile) in turn. Every image has a first tile, so the first round opens none."""
        slides = list(range(len(self._slides)))
        for tile in count():
            slides = [slide for slide in slides if tile == 0 or tile < self._count(slide)]
            if not slides:
                return
            yield from ((slide, tile) for slide in slides)

    def _count(self, slide: int) -> int:
        if slide not in self._counts:
            self._counts[slide] = len(self._tiles(slide))
        return self._counts[slide]

    def _cut(self, slide: int) -> list[Floats]:
        image = self._slides[slide].load()
        require_image(image, f"image {self._slides[slide].name}", UncombError)
        grey = drop_unused_channels(image).astype(np.float32)
        if grey.ndim == 3:
            grey = np.asarray(cv2.cvtColor(grey, cv2.COLOR_RGB2GRAY), np.float32)
        # Deeper files seldom fill their range, so their brightest pixel stands for the empty field.
        grey /= 255 if image.dtype == np.uint8 else max(float(grey.max()), 1e-30)
        np.maximum(grey, 0, out=grey)
        rows, columns = (max(1, size // field) for size, field in zip(grey.shape, self._field, strict=True))
        return [tile for band in np.array_split(grey, rows) for tile in np.array_split(band, columns, axis=1)]
