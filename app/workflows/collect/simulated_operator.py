"""What stands in for the operator's hands on the simulated rig."""

import hashlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from uncomb.app.storage.dataset import Region, Sample
from uncomb.app.storage.dataset.records import StagePlace
from uncomb.app.workflows.rig import Rig


class SimulatedOperator:
    def __init__(self, rig: Rig) -> None:
        assert rig.simulator
        self._simulator, self._options = rig.simulator, rig.config.simulator
        self.place: StagePlace | None = None

    @property
    def shows_images(self) -> bool:
        return not isinstance(self._simulator.specimen, str)

    def clear(self) -> None:
        self._simulator.adjust(sample_in=False, capped=False)

    def put_back(self) -> None:
        self._simulator.adjust(sample_in=True)

    def let_go(self) -> None:
        """Lets the specimen sway again, as fusion and the mosaic need."""
        self._simulator.adjust(moving=True)

    def park(self) -> None:
        if self._simulator.bench.moving:
            self._simulator.go_to_region(self._simulator.region.index)

    @contextmanager
    def showing_target(self) -> Iterator[None]:
        """Swaps in a specimen that can be registered from cold."""
        specimen = self._simulator.specimen
        self._simulator.set_specimen("tissue")
        try:
            self._simulator.go_to_region(0)
            yield
        finally:
            self._simulator.set_specimen(specimen)

    def advance(self, saved: Iterable[Region]) -> None:
        """Moves to a region of the specimen past all that the dataset holds, and past the last one shown."""
        specimen = self._specimen()
        places = [self.place, *(region.stage for region in saved)]
        used = [place.index for place in places if place and place.specimen == specimen]
        self.place = StagePlace(specimen=specimen, index=1 + max(used, default=-1))
        self._simulator.go_to_region(self.place.index)
        self._simulator.adjust(capped=False)

    def is_in_place(self) -> bool:
        """Returns whether it still shows the region that it last moved to. Other pages work the bench too."""
        place, simulator = self.place, self._simulator
        return place is not None and (place.specimen, place.index) == (
            self._specimen(),
            simulator.region.index,
        )

    def describe(self, sample: Sample) -> Sample:
        """Fills in what the operator left blank."""
        specimen, folder = self._simulator.specimen, self._options.images
        kind = specimen if isinstance(specimen, str) else folder.name if folder else "images"
        known = {
            "sample_type": sample.sample_type or kind,
            "slide": sample.slide or self._simulator.region.slide,
        }
        return sample.model_copy(update=known)

    def _specimen(self) -> str:
        specimen = self._simulator.specimen
        if isinstance(specimen, str):
            return f"{specimen}, seed {self._options.seed}"
        names = "\n".join(slide.name for slide in specimen)
        return f"images {hashlib.sha256(names.encode(errors='replace')).hexdigest()[:12]}"
