"""The recent frames' samples, in the slots of arrays that keep their size."""

import statistics
from dataclasses import dataclass

import numpy as np

from uncomb.models.restoration.fusion.exposure import MotionBlur, Steps
from uncomb.models.restoration.fusion.geometry import Geometry
from uncomb.models.restoration.fusion.operators import CoreSamples
from uncomb.models.runtime.backend import TINY, Array

_SAME_PLACE = 0.15
"""In points. Frames this close are averaged in one slot, so that a probe that stops keeps its past."""
MOST_MERGED = 4
"""How many frames one slot may hold."""


@dataclass
class Slot:
    """What is known of a slot's frame besides its samples. Steps are x + iy in points."""

    number: int
    before: complex
    after: complex
    merged: int = 1
    place: complex = 0


class SampleWindow:
    """Holds up to `frames` slots. The first `len(slots)` rows of its arrays are in use, in no order."""

    def __init__(self, geometry: Geometry, channels: int, frames: int) -> None:
        self._geometry, self._backend = geometry, geometry.backend
        self._shapes = (
            (2, geometry.bundle.cores),
            (2,),
            (geometry.bundle.cores,),
            (channels, geometry.bundle.cores),
        )
        self._arrays = CoreSamples(
            *(self._backend.array(np.zeros((frames, *shape))) for shape in self._shapes)
        )
        self.slots: list[Slot] = []
        self._newest, self._strayed = 0, 0.0

    @property
    def samples(self) -> CoreSamples:
        """Views of the slots in use."""
        return self._arrays.part(slice(len(self.slots)))

    @property
    def frames(self) -> int:
        """The number of slots that there is room for."""
        return len(self._arrays.weights)

    @property
    def newest(self) -> int:
        """The slot that holds the newest frame."""
        return self._newest

    @property
    def steps(self) -> Steps:
        """The steps before and after each slot's frame, as (slots, 2)."""
        return np.array([(slot.before, slot.after) for slot in self.slots], complex)

    @property
    def spread(self) -> float:
        """How far the frames typically lie from the newest, in points."""
        newest = self.slots[self.newest].place
        return statistics.median(abs(slot.place - newest) for slot in self.slots)

    def resize(self, frames: int) -> None:
        """Makes room for another number of frames, and keeps the newest."""
        kept, old = self._by_age()[:frames], self._arrays
        self._arrays = CoreSamples(
            *(self._backend.array(np.zeros((frames, *shape))) for shape in self._shapes)
        )
        for array, source in zip(self._arrays, old, strict=True):
            array[: len(kept)] = source[kept]
        self.slots, self._newest = [self.slots[index] for index in kept], 0

    def add(
        self, values: Array, weights: Array, step: complex, furthest: float, exposure: MotionBlur
    ) -> bool:
        """Adds the newest frame, once the others have been carried to its view. Returns whether one left.

        Args:
            values: (channels, cores).
            weights: (cores,).
            step: How far the middle of the field moved since the last frame.
            furthest: How far any part of it did, in points.
            exposure: Gives the frames' motion blur.
        """
        ages, arrays = self._by_age(), self._arrays
        last = self.slots[ages[0]] if ages else Slot(0, 0, 0, MOST_MERGED)
        self._strayed += furthest
        if self._strayed < _SAME_PLACE * last.merged**0.5 and last.merged < MOST_MERGED:
            last.merged += 1
            arrays.weights[ages[0]] += weights
            share = weights / (arrays.weights[ages[0]] + TINY)
            arrays.values[ages[0]] += share * (values - arrays.values[ages[0]])
            arrays.places[ages[0]] += share * (self._geometry.places - arrays.places[ages[0]])
            return False
        self._strayed, last.after = 0.0, step
        if last.number == 1:
            last.before = step
        index = len(ages) if len(ages) < len(arrays.weights) else ages[-1]
        self._newest = index
        self.slots[index : index + 1] = [Slot(last.number + 1, step, step, place=last.place + step)]
        arrays.places[index], arrays.weights[index], arrays.values[index] = (
            self._geometry.places,
            weights,
            values,
        )
        streaks = exposure.streaks(self.steps)
        arrays.streaks[: len(streaks)] = self._backend.array(streaks.view(float).reshape(-1, 2))
        return index < len(ages)

    def _by_age(self) -> list[int]:
        return sorted(range(len(self.slots)), key=lambda index: -self.slots[index].number)
