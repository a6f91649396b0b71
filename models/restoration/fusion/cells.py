"""Coarse maps over the canvas, for what varies slowly: agreement, coverage and light.

A cell holds a few cores. Statistics that reach much further are kept in blocks of 2 x 2 cells.
"""

import cv2
import numpy as np

from uncomb.models.arrays import Floats, Indices
from uncomb.models.registration.filters import blur
from uncomb.models.restoration.fusion.samples import PHASE_BITS, PHASES
from uncomb.models.runtime.jit import kernel
from uncomb.models.runtime.simd import load_scalar

CELL, BLOCK = 4, 8
"""Their sides, in canvas points."""
TINY = np.float32(1e-12)
"""Keeps a ratio finite where there are no samples, or no light."""


class Cells:
    """Which cell, or block, each of some samples lies in. Those beyond the canvas count as in its border."""

    def __init__(self, places: Indices, side: int, size: int = CELL) -> None:
        """`side` is the canvas's, in points."""
        self.side = side // size
        self.index = _locate(places, self.side, PHASE_BITS + size.bit_length() - 1)

    def total(self, amounts: Floats) -> Floats:
        """A map of the sum in each cell."""
        return sum_by(self.index, amounts, self.side**2).reshape(self.side, self.side)

    def around(self, amounts: Floats, sigma: float) -> Floats:
        return blur(self.total(amounts), sigma)

    def read(self, cell_map: Floats) -> Floats:
        """The map's value at each sample."""
        return _read(cell_map, self.index)

    def move(self, places: Indices, steps: Floats) -> None:
        """Moves the samples by a (2, rows, columns) map in points, in place."""
        _move(places, np.rint(PHASES * steps).astype(np.int32), self.index)


def to_points(cell_map: Floats) -> Floats:
    return np.asarray(cv2.resize(cell_map, None, fx=CELL, fy=CELL), np.float32)


def to_cells(block_map: Floats) -> Floats:
    return np.asarray(cv2.resize(block_map, None, fx=BLOCK // CELL, fy=BLOCK // CELL), np.float32)


def scroll(image: Floats, step: complex) -> Floats:
    """Moves the content of a square by a whole step, repeating the border."""
    side = len(image)
    x, y = (int(min(max(each, 1 - side), side - 1)) for each in (step.real, step.imag))
    top, bottom, left, right = max(y, 0), max(-y, 0), max(x, 0), max(-x, 0)
    kept = image[bottom : side - top, right : side - left]
    return np.asarray(cv2.copyMakeBorder(kept, top, bottom, left, right, cv2.BORDER_REPLICATE), np.float32)


def ramp(values: Floats, zero_at: float, one_at: float) -> Floats:
    return _ramp(values, np.float32(zero_at), np.float32(1 / (one_at - zero_at)))


@kernel
def sum_by(index: Indices, amounts: Floats, count: int) -> Floats:
    totals = np.zeros(count, np.float32)
    for sample in range(len(index)):
        totals[np.uint32(index[sample])] += load_scalar(amounts, sample)
    return totals


@kernel
def _ramp(values: Floats, zero_at: np.float32, slope: np.float32) -> Floats:
    ramped, zero, one = np.empty(values.size, np.float32), np.float32(0), np.float32(1)
    for at in range(values.size):
        value = (load_scalar(values, at) - zero_at) * slope
        ramped[at] = (value if value < one else one) if value > zero else zero
    return ramped.reshape(values.shape)


@kernel
def _locate(places: Indices, side: int, bits: int) -> Indices:
    index = np.empty(len(places), np.int32)
    for sample in range(len(places)):
        x = (load_scalar(places, 2 * sample) + PHASES // 2) >> bits
        y = (load_scalar(places, 2 * sample + 1) + PHASES // 2) >> bits
        index[sample] = min(max(y, 0), side - 1) * side + min(max(x, 0), side - 1)
    return index


@kernel
def _read(cell_map: Floats, index: Indices) -> Floats:
    values = np.empty(len(index), np.float32)
    for sample in range(len(index)):
        values[sample] = load_scalar(cell_map, index[sample])
    return values


@kernel
def _move(places: Indices, steps: Indices, index: Indices) -> None:
    for sample in range(len(index)):
        places[sample, 0] += load_scalar(steps, index[sample])
        places[sample, 1] += load_scalar(steps, steps.size // 2 + index[sample])
