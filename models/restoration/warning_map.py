"""Where the warnings of many pictures fall in a mosaic."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import product

import numpy as np
from numpy.typing import NDArray

from uncomb.models.arrays import Doubles
from uncomb.models.registration.rigid import Pose
from uncomb.models.restoration.checks.boxes import boxes_around
from uncomb.models.restoration.restored import Box, PictureWarning, WarningKind

_CELL_PX = 16
"""Places are kept on a grid, so that memory follows the area covered and not the number of pictures."""


class WarningMap:
    """Gathers warnings in the pixels of a run's first picture."""

    def __init__(self) -> None:
        self._found: dict[WarningKind, tuple[PictureWarning, set[tuple[int, int]]]] = {}

    def add(self, warnings: Iterable[PictureWarning], pose: Pose, outline: Doubles) -> None:
        """Marks one picture's warnings. One with no boxes covers `outline`, the placed rim as (points, 2)."""
        for warning in warnings:
            _, cells = self._found.setdefault(warning.kind, (warning, set()))
            for points in [pose(_corners(box)) for box in warning.boxes] or [outline @ np.array([1, 1j])]:
                columns, rows = (
                    range(int(axis.min() // _CELL_PX), int(axis.max() // _CELL_PX) + 1)
                    for axis in (points.real, points.imag)
                )
                cells.update(product(columns, rows))

    def warnings(self, to_image: Pose, shape: tuple[int, ...]) -> tuple[PictureWarning, ...]:
        """Returns one warning of each kind, for an image that `to_image` shifts and shrinks the run into."""
        placed = []
        for warning, cells in self._found.values():
            places = np.array(list(cells))
            first = places.min(axis=0)
            marked = np.zeros(np.ptp(places, axis=0)[::-1] + 1, np.bool_)
            marked[*(places - first).T[::-1]] = True
            origin, cell_px = to_image(_CELL_PX * complex(*first)), _CELL_PX * abs(to_image.turn)
            boxes = boxes_around(marked, cell_px, shape, (origin.real, origin.imag))
            placed.append(replace(warning, boxes=boxes))
        return tuple(placed)


def _corners(box: Box) -> NDArray[np.complex128]:
    left, top, width, height = box
    return np.array([complex(x, y) for x in (left, left + width - 1) for y in (top, top + height - 1)])
