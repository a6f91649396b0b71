"""Whether the past still holds. The canvas foretells each new frame, and is judged by how well it does.

Lengths are in cells. The allowances were set on validation slides, generated specimens and real frames.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from uncomb.models.arrays import Floats
from uncomb.models.registration.filters import blur
from uncomb.models.restoration.fusion.cells import TINY, Cells

_LIGHT_REACH = 5
_WIDE, _NARROW = 2.4, 0.8


@dataclass(frozen=True)
class Reading:
    """A new frame. Each array has a number for each core."""

    cells: Cells
    values: Floats
    noise: Floats
    """The variance from the sensor."""
    pattern: Floats
    """The variance from errors in the gains."""
    detail: Floats
    """The power at the cores' own scale, which sets how far one frame alone can be off."""

    def detail_over(self, noise: Floats) -> Floats:
        """A map of the scene's detail over a variance, once that variance's own part is taken out."""
        detail, noise = (blur(self.cells.total(each), _WIDE) for each in (self.detail, noise))
        return np.asarray(detail / (noise + TINY) - 1.2, np.float32)


def change_of_light(reading: Reading, expected: Floats, known: Floats) -> Floats:
    """A smooth map of the new frame's brightness over the canvas's. `known` marks the cores to go by."""
    floor = np.sqrt(reading.noise.mean())
    now, before = (np.sum(known * (np.abs(each) + floor)) + TINY for each in (reading.values, expected))
    expected = now / before * expected
    errors = known * (reading.values - expected)
    squares = errors * errors
    # Something that moves on its own is no change of light.
    calm = known / (1 + squares / (9 * np.median(squares[::8]) + floor**2 + (0.1 * expected) ** 2))
    extra, usual = (
        blur(reading.cells.total(calm * each), _LIGHT_REACH)
        for each in (errors, np.abs(expected) + 3 * floor)
    )
    return np.asarray(now / before * np.clip(1 + extra / (usual + 10 * floor), 0.5, 2), np.float32)


def measure_surprise(
    reading: Reading, misses: Floats, shapes: Floats, known: Floats, frames: Floats
) -> Floats:
    """A map of the `misses` over the most that unchanged tissue gives, with a map of `frames` to go by.

    Real cores are not quite as modelled, but each errs in its own way, and fusion averages that out. So the
    strict test is for misses that go together, by following the canvas's `shapes`: its value, slopes and
    curvature, as when the light, the tissue's form or the focus changes. Other misses have to be larger,
    either over a wide area or over a few cores.
    """
    cells, scarcity = reading.cells, np.reciprocal(np.maximum(frames, 1))
    detail, noise = (cells.total(known * each) for each in (reading.detail, reading.noise + reading.pattern))
    allowed = np.asarray((0.25 + 0.3 * scarcity) * detail + (0.8 + scarcity) * noise, np.float32)
    excess = cells.total(misses * misses - known * reading.noise)
    allowed_widely = blur(allowed, _WIDE) + TINY
    widely = blur(excess, _WIDE) / allowed_widely
    narrowly = blur(excess, _NARROW) / (2.5 * (blur(allowed, _NARROW) + allowed_widely))
    following = sum(_power_along(cells, misses, shape) for shape in shapes)
    together = following / (blur((0.018 + 0.012 * scarcity) * detail + 0.3 * noise, _WIDE) + TINY)
    surprise = np.maximum(np.maximum(widely, narrowly), together)
    return blur(np.asarray(cv2.dilate(surprise, np.ones((3, 3), np.uint8)), np.float32), _NARROW)


def _power_along(cells: Cells, misses: Floats, shape: Floats) -> Floats:
    """A map of the misses' power that `shape` explains, beyond what it would by chance."""
    products = misses * shape
    # The square of a Gaussian window is a narrower one.
    chance = blur(cells.total(products * products), _WIDE / 2**0.5) / (4 * np.pi * _WIDE**2)
    explained = blur(cells.total(products), _WIDE) ** 2 - 1.3 * chance
    return np.asarray(explained / (blur(cells.total(shape * shape), _WIDE) + TINY), np.float32)
