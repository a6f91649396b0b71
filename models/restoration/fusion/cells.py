"""Coarse maps over the canvas, for what varies slowly: agreement, coverage and light."""

import cv2
import numpy as np

from uncomb.models.arrays import Floats, Indices
from uncomb.models.jit import kernel
from uncomb.models.lanes import peek
from uncomb.models.restoration.fusion.samples import PHASE_BITS, PHASES

_CELL_BITS = 2
CELL = 1 << _CELL_BITS
"""A cell's side, in canvas points."""
TINY = np.float32(1e-12)
"""Keeps a ratio finite where there are no samples, or no light."""


class Cells:
    """Which cell each of some samples lies in. Those beyond the canvas count as in its border."""

    def __init__(self, places: Indices, side: int) -> None:
        """`side` is the canvas's, in points."""
        self._side = side // CELL
        self._index = _locate(places, self._side)

    def total(self, amounts: Floats) -> Floats:
        """A map of the sum in each cell."""
        return _total(amounts, self._index, self._side)

    def read(self, cell_map: Floats) -> Floats:
        """The map's value at each sample."""
        return _read(cell_map, self._index)

    def scale(self, amounts: Floats, cell_map: Floats) -> None:
        """Multiplies each sample's amount by the map, in place. `amounts` may have room for more samples."""
        _scale(amounts.reshape(-1), cell_map, self._index)

    def move(self, places: Indices, steps: Floats) -> None:
        """Moves the samples by a (2, rows, columns) map in points, in place."""
        _move(places, np.rint(PHASES * steps).astype(np.int32), self._index)


def to_points(cell_map: Floats) -> Floats:
    return np.asarray(cv2.resize(cell_map, None, fx=CELL, fy=CELL), np.float32)


def scroll(image: Floats, step: complex) -> Floats:
    """Moves the content by a whole step, repeating the border."""
    move = np.array([[1, 0, step.real], [0, 1, step.imag]])
    moved = cv2.warpAffine(image, move, image.shape, flags=cv2.INTER_NEAREST, borderMode=cv2.BORDER_REPLICATE)
    return np.asarray(moved, np.float32)


def ramp(values: Floats, zero_at: float, one_at: float) -> Floats:
    return np.asarray(np.clip((values - zero_at) * (1 / (one_at - zero_at)), 0, 1), np.float32)


@kernel
def _locate(places: Indices, side: int) -> Indices:
    index = np.empty(len(places), np.int32)
    for sample in range(len(places)):
        x = (peek(places, 2 * sample) + PHASES // 2) >> (PHASE_BITS + _CELL_BITS)
        y = (peek(places, 2 * sample + 1) + PHASES // 2) >> (PHASE_BITS + _CELL_BITS)
        index[sample] = min(max(y, 0), side - 1) * side + min(max(x, 0), side - 1)
    return index


@kernel
def _total(amounts: Floats, index: Indices, side: int) -> Floats:
    totals = np.zeros(side * side, np.float32)
    for sample in range(len(index)):
        totals[np.uint32(index[sample])] += peek(amounts, sample)
    return totals.reshape(side, side)


@kernel
def _read(cell_map: Floats, index: Indices) -> Floats:
    values = np.empty(len(index), np.float32)
    for sample in range(len(index)):
        values[sample] = peek(cell_map, index[sample])
    return values


@kernel
def _scale(amounts: Floats, cell_map: Floats, index: Indices) -> None:
    for sample in range(len(index)):
        amounts[sample] *= peek(cell_map, index[sample])


@kernel
def _move(places: Indices, steps: Indices, index: Indices) -> None:
    for sample in range(len(index)):
        places[sample, 0] += peek(steps, index[sample])
        places[sample, 1] += peek(steps, steps.size // 2 + index[sample])
