"""Whether the past still holds. The canvas predicts each new frame, and is judged by how well it does.

The allowances were set on validation slides, generated specimens and real frames.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from uncomb.models.arrays import Floats, Indices
from uncomb.models.registration.filters import blur, quantile, shrink
from uncomb.models.restoration.fusion.cells import BLOCK, CELL, TINY, Cells, to_cells
from uncomb.models.runtime import simd
from uncomb.models.runtime.jit import kernel

WIDE, _LIGHT_REACH = 1.1, 2.5
"""In blocks."""
_NARROW = 0.8
"""In cells."""
_CELLS_PER_BLOCK = (BLOCK // CELL) ** 2


@dataclass(frozen=True)
class CoreMeasurement:
    """A new frame. Each array has a number for each core."""

    values: Floats
    """With the light that leaks between cores put back."""
    uncorrected: Floats
    """The same before the learned gains."""
    noise: Floats
    """The variance from the sensor."""
    pattern: Floats
    """The variance from errors in the gains."""
    detail: Floats
    """The power at the cores' own scale, which sets how far one frame alone can be off."""


@dataclass(frozen=True)
class ResidualMoments:
    """How the residuals go with the canvas's shapes nearby: its value, slopes along x and y, and curvature.

    Each is (4, rows, columns), in blocks.
    """

    pulls: Floats
    """Residual times shape."""
    chance: Floats
    """The variance that `pulls` would have if the residuals were unrelated."""
    powers: Floats
    """Shape squared."""

    @classmethod
    def of(cls, blocks: Cells, residuals: Floats, shapes: Floats) -> "ResidualMoments":
        pulls, squares, powers = _sum_moments(blocks.index, residuals, shapes, blocks.side)
        # The square of a Gaussian window is a narrower one.
        chance = blur(squares, WIDE / 2**0.5) / (4 * np.pi * WIDE**2)
        return cls(
            *(each.transpose(2, 0, 1).copy() for each in (blur(pulls, WIDE), chance, blur(powers, WIDE)))
        )


def change_of_light(blocks: Cells, reading: CoreMeasurement, expected: Floats, known: Floats) -> Floats:
    """A smooth map of the new frame's brightness over the canvas's. `known` marks the cores to go by."""
    floor = np.sqrt(reading.noise.mean())
    now, before = (np.sum(known * (np.abs(each) + floor)) + TINY for each in (reading.values, expected))
    expected = now / before * expected
    errors = known * (reading.values - expected)
    squares = errors * errors
    # Something that moves on its own is no change of light.
    calm = known / (1 + squares / (9 * quantile(squares[::8], 0.5) + floor**2 + (0.1 * expected) ** 2))
    extra, usual = (
        blocks.around(calm * each, _LIGHT_REACH) for each in (errors, np.abs(expected) + 3 * floor)
    )
    return to_cells(now / before * np.clip(1 + extra / (usual + 10 * _CELLS_PER_BLOCK * floor), 0.5, 2))


def measure_innovation(
    cells: Cells,
    reading: CoreMeasurement,
    residuals: Floats,
    moments: ResidualMoments,
    known: Floats,
    frames: Floats,
) -> Floats:
    """A map of cells: the `residuals` over the most that unchanged tissue gives, with `frames` to go by.

    Real cores are not quite as modelled, but each errs in its own way, and fusion averages that out. So the
    strict test is for residuals that go together, by following the canvas's shapes, as when the light, the
    tissue's form or the focus changes. Other residuals have to be larger, either over a wide area or over
    a few cores.
    """
    scarcity = np.reciprocal(np.maximum(frames, 1))
    detail, noise = (cells.total(known * each) for each in (reading.detail, reading.noise + reading.pattern))
    allowed = np.asarray((0.25 + 0.3 * scarcity) * detail + (0.8 + scarcity) * noise, np.float32)
    excess = cells.total(residuals * residuals - known * reading.noise)
    allowed_widely = _widely(allowed) + TINY
    narrowly = blur(excess, _NARROW) / (2.5 * (blur(allowed, _NARROW) + to_cells(allowed_widely)))
    following = ((moments.pulls**2 - 1.3 * moments.chance) / (moments.powers + TINY)).sum(axis=0)
    allowed_together = _widely((0.018 + 0.012 * scarcity) * detail + 0.3 * noise) + TINY
    widely = np.maximum(_widely(excess) / allowed_widely, following / (_CELLS_PER_BLOCK * allowed_together))
    innovation = cv2.dilate(np.maximum(to_cells(widely), narrowly), np.ones((3, 3), np.uint8))
    return blur(np.asarray(innovation, np.float32), _NARROW)


def _widely(cell_map: Floats) -> Floats:
    """A map of blocks: the mean of the cells nearby."""
    return blur(shrink(cell_map, BLOCK // CELL), WIDE)


@kernel
def _sum_moments(index: Indices, residuals: Floats, shapes: Floats, side: int) -> Floats:
    sums, each = np.zeros((3, side, side, 4), np.float32), 4 * side * side
    for sample in range(len(index)):
        shape, at = simd.load(shapes, 4 * sample, 4), 4 * index[sample]
        pull = simd.fma(shape, residuals[sample], 0)
        simd.store(sums, at, simd.fma(pull, 1, simd.load(sums, at, 4)))
        simd.store(sums, at + each, simd.fma(pull, pull, simd.load(sums, at + each, 4)))
        simd.store(sums, at + 2 * each, simd.fma(shape, shape, simd.load(sums, at + 2 * each, 4)))
    return sums
