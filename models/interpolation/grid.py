"""The grid that methods work on: a fixed number of points a pitch, whatever the magnification.

Points are stored in blocks of 4 x 4, as (rows, columns, 16). A block fills one vector of the CPU,
shares one set of cores, and is one position of the network.
"""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from uncomb.models.arrays import Doubles, Floats, Image, Indices, Mask

BLOCK = 4
POINTS = BLOCK * BLOCK
POINTS_PER_PITCH = 2.6
SHORTEST_RUN = 6
"""With a block on either side, a row then fills a vector of the eight blocks that kernels take at once."""


@dataclass(frozen=True)
class Grid:
    """The points over a bundle at which pictures are computed, before they are enlarged to pixels."""

    corner: tuple[int, int]
    """The first sensor pixel that the grid covers, as (x, y). It may lie outside the frame."""
    size_px: tuple[int, int]
    """(width, height) on the sensor."""
    columns: int
    runs: Indices
    """(rows, 2): in each row, the start and stop of the blocks that the picture depends on.

    A run is empty or at least `SHORTEST_RUN` long, and never touches the grid's edge. The first two rows
    and the last two are empty.
    """

    @classmethod
    def over(cls, mask: Mask, pitch_px: float) -> "Grid":
        """Returns the grid that covers a bundle's outline."""
        block_px = BLOCK * pitch_px / POINTS_PER_PITCH
        left, top, width, height = cv2.boundingRect(mask.astype(np.uint8))
        reach = int(np.ceil(block_px / 2))  # of the cubic filter that enlarges the grid
        margin = reach + int(np.ceil(2.2 * block_px)) + 1
        # A narrow bundle's grid must still hold the shortest run, and a block on either side.
        margin = max(margin, int(np.ceil(((SHORTEST_RUN + 2) * block_px - width) / 2)))
        padded = np.pad(mask[top : top + height, left : left + width], margin).astype(np.uint8)
        inside: Image = cv2.dilate(padded, np.ones((2 * reach + 1,) * 2, np.uint8))
        active = inside
        for axis in (0, 1):
            side = inside.shape[axis]
            starts = np.linspace(0, side, round(side / block_px), endpoint=False).round().astype(int)
            active = np.maximum.reduceat(active, starts, axis=axis)
        stop = np.maximum(active.shape[1] - active[:, ::-1].argmax(axis=1), 1 + SHORTEST_RUN)
        start = np.minimum(active.argmax(axis=1), stop - SHORTEST_RUN)
        runs = (np.c_[start, stop] * active.any(axis=1, keepdims=True)).astype(np.int32)
        return cls((left - margin, top - margin), (inside.shape[1], inside.shape[0]), active.shape[1], runs)

    @cached_property
    def active(self) -> Mask:
        """(rows, columns): the blocks in the runs."""
        columns = np.arange(self.columns)
        return np.asarray((columns >= self.runs[:, :1]) & (columns < self.runs[:, 1:]))

    @property
    def shape(self) -> tuple[int, int]:
        """In points."""
        return BLOCK * self.active.shape[0], BLOCK * self.active.shape[1]

    @property
    def step_px(self) -> Doubles:
        return np.asarray(np.divide(self.size_px, self.shape[::-1]))

    @property
    def filled(self) -> Mask:
        """The active blocks and their neighbours, which the network's first layer reads."""
        return np.asarray(cv2.dilate(self.active.astype(np.uint8), np.ones((3, 3), np.uint8)) > 0)

    def points(self, blocks: Mask) -> Doubles:
        """Returns where the chosen blocks' points lie on the sensor, as (blocks, 16, 2)."""
        within = np.indices((BLOCK, BLOCK)).reshape(2, POINTS).T
        index = (BLOCK * np.argwhere(blocks)[:, None] + within)[..., ::-1]
        return np.asarray((index + 0.5) * self.step_px - 0.5 + self.corner)

    def enlarge(self, image: Floats) -> Floats:
        """Interpolates from the grid's points to the sensor pixels that it covers."""
        return np.asarray(cv2.resize(image, self.size_px, interpolation=cv2.INTER_CUBIC), np.float32)

    def sample(self, image: Image, border: int = cv2.BORDER_REFLECT) -> Floats:
        """Takes a mono image on the sensor's pixels to the grid's points, such that `enlarge` undoes it."""
        width, height = self.size_px
        move = np.array([[1.0, 0, -self.corner[0]], [0, 1, -self.corner[1]]])
        covered = cv2.warpAffine(
            np.asarray(image, np.float32),
            move,
            (width, height),
            flags=cv2.INTER_NEAREST,
            borderMode=border,
        )
        shrunk = cv2.resize(covered, self.shape[::-1], interpolation=cv2.INTER_AREA)
        correction = cv2.resize(
            covered - self.enlarge(np.asarray(shrunk, np.float32)),
            self.shape[::-1],
            interpolation=cv2.INTER_AREA,
        )
        return np.asarray(shrunk + correction, np.float32)

    def overlap(self, shape: tuple[int, int]) -> tuple[tuple[slice, slice], tuple[slice, slice]]:
        """Returns the pixels that a frame and the enlarged grid share, as slices of the one and the other."""
        in_frame, in_grid = [], []
        for first, size, side in zip(self.corner[::-1], self.size_px[::-1], shape, strict=True):
            start, stop = max(first, 0), min(first + size, side)
            in_frame.append(slice(start, stop))
            in_grid.append(slice(start - first, stop - first))
        return (in_frame[0], in_frame[1]), (in_grid[0], in_grid[1])


def to_blocks(image: Floats) -> Floats:
    """Rearranges an image on the grid's points as (rows, columns, 16)."""
    rows, columns = image.shape[0] // BLOCK, image.shape[1] // BLOCK
    return image.reshape(rows, BLOCK, columns, BLOCK).swapaxes(1, 2).reshape(rows, columns, POINTS)
