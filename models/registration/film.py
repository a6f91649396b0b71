"""An even film on the probe's tip, which passes for a probe at rest once it has the tissue's own contrast.

The pictures here are small and grey, with a little over one pixel to a core spacing.
"""

from typing import NamedTuple

import cv2
import numpy as np

from uncomb.models.arrays import Floats, Mask
from uncomb.models.registration.filters import erode, quantile, shrink, shrink_mask
from uncomb.models.registration.rigid import Pose
from uncomb.models.registration.step_fit import RIM, detail, fit_step
from uncomb.models.runtime.backend import TINY

_MEMORY, _FEWEST = 4, 3
"""The film is the mean of about the first number of pictures, and is first used with the second.

A longer mean holds less tissue, but under a creeping probe what it holds lags, and shortens the travel.
"""
_ARRIVAL = 1.7
"""A film may just have arrived if a picture's detail has this many times the power of the last one's."""
_LEAST_TRANSMISSION = 0.1
"""As a share of the mean. Dividing by less would only raise the noise."""
_LEAST_LIKENESS = 0.3
"""A picture that correlates less with the mean of the earlier ones has too faint a film to be held by it."""
_LEAST_DENSITY = 0.45
"""The median size of what moves, over its root mean square. Cells that pass a resting probe have less."""
_PATCH = 8
_MOST_ERROR, _LEAST_SHARE = 0.7, 0.7
"""A film must leave less than this share of the error, in this share of the patches."""


class Pair(NamedTuple):
    """Two pictures, and the step from the pixels of the new one to those of the old."""

    new: Floats
    old: Floats
    step: Pose


class Film:
    """The mean of pictures of different tissue, which is what stays with the probe."""

    def __init__(self, inside: Mask) -> None:
        self._inside, self._judged = inside, erode(inside, RIM)
        self.transmission: Floats = np.ones(inside.shape, np.float32)
        """What a picture is divided by to take the film out. Learning replaces the array."""
        self._pictures, self._power = 0, 0.0

    @property
    def is_young(self) -> bool:
        """Whether the mean holds so few pictures that it should learn from each."""
        return self._pictures <= _MEMORY

    def learn(self, picture: Floats) -> None:
        """Takes one more picture into the mean, unless it is black."""
        level = cv2.mean(picture, self._inside.view(np.uint8))[0]
        if level > 0:
            self._pictures += 1
            passed = np.where(self._inside, (picture / level).clip(_LEAST_TRANSMISSION), np.float32(1))
            change = (passed - self.transmission) / min(self._pictures, _MEMORY)
            self.transmission = np.add(self.transmission, change, dtype=np.float32)

    def may_hold(self, picture: Floats) -> bool:
        """Returns whether a picture is like the earlier ones, as under a film but also at rest.

        If it has far more detail than the last, the mean starts again.
        """
        shown = detail(picture, self._inside)
        last_power, self._power = self._power, float((shown**2).sum())
        if self._power > _ARRIVAL * last_power:
            self._pictures = 0
        if self._pictures < _FEWEST:
            return False
        fixed = detail(self.transmission, self._inside)
        return bool((shown * fixed).sum() > _LEAST_LIKENESS * np.sqrt(self._power * (fixed**2).sum()))

    def has_gone(self, picture: Floats) -> bool:
        """Returns whether taking the film out of a picture adds detail to it."""
        shown, cleared = (detail(each, self._inside) for each in (picture, picture / self.transmission))
        return bool((cleared**2).sum() > (shown**2).sum())

    def fits_better(self, cleared: Pair, bare: Pair) -> bool:
        """Returns whether two pictures agree clearly better with the film taken out than they do bare."""
        sizes = np.abs(detail(cleared.new, self._inside)[self._judged])
        if not sizes.size or quantile(sizes, 0.5) < _LEAST_DENSITY * np.sqrt(np.square(sizes).mean()):
            return False
        under, without = (
            fit_step(detail(new, self._inside), detail(old, self._inside), step, self._judged)
            for new, old, step in (cleared, bare)
        )
        ratios = shrink(under.errors, _PATCH) / (shrink(without.errors, _PATCH) + TINY)
        ratios = ratios[shrink_mask(under.overlap & without.overlap, _PATCH)]
        return ratios.size > 0 and quantile(ratios, _LEAST_SHARE) < _MOST_ERROR
