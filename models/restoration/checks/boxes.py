"""Saying where a warning applies."""

import cv2
import numpy as np

from uncomb.models.arrays import Mask
from uncomb.models.restoration.restored import Box

MOST_BOXES = 12
"""More outlines would hide the picture, and swell the record of every frame."""


def boxes_around(
    cells: Mask, cell_px: float, shape: tuple[int, ...], origin_px: tuple[float, float] = (0, 0)
) -> tuple[Box, ...]:
    """Returns at most `MOST_BOXES` boxes that cover every marked cell, joining neighbours as needed.

    Args:
        cells: A coarse map of the picture, true where the warning applies.
        cell_px: The side of a cell.
        shape: The picture's height and width, to which the boxes are cut.
        origin_px: The top left corner of the first cell, as (x, y).
    """
    marked = cells.astype(np.uint8)
    while True:
        count, _, stats, _ = cv2.connectedComponentsWithStats(marked)
        if count - 1 <= MOST_BOXES:
            break
        marked = np.asarray(cv2.dilate(marked, np.ones((3, 3), np.uint8)), np.uint8)
    corners = np.asarray(stats[1:, :2]) * cell_px + origin_px
    edges = np.floor(corners), np.ceil(corners + stats[1:, 2:4] * cell_px)
    first, last = (np.clip(edge, 0, shape[1::-1]).astype(int) for edge in edges)
    is_within = np.asarray(((first[:, None] >= first) & (last[:, None] <= last)).all(axis=2))
    is_nested = (is_within & ~is_within.T).any(axis=1)
    boxes = np.hstack([first, last - first])[~is_nested].tolist()
    return tuple((left, top, width, height) for left, top, width, height in boxes if width and height)
