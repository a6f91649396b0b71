"""Following a slight deformation: the smooth shift that is left once the probe's own motion is taken out."""

from collections.abc import Sequence

import cv2
import numpy as np

from uncomb.models.arrays import Floats
from uncomb.models.registration.filters import blur, quantile
from uncomb.models.restoration.fusion.agreement import WIDE, ResidualMoments
from uncomb.models.restoration.fusion.cells import TINY, Cells, to_cells, to_points

_LEAST, _MOST = 0.1, 1.5
"""In canvas points. A slope predicts no further than the second."""
_SLOPES = slice(1, 3)


def measure_bend(
    blocks: Cells, moments: Sequence[ResidualMoments], shapes: Sequence[Floats]
) -> Floats | None:
    """(2, rows, columns), in points: where on the canvas each cell's tissue lay. None if nothing has moved.

    `moments` and `shapes` have an item for each channel.
    """
    x, y = np.sum([each.pulls[_SLOPES] for each in moments], axis=0)
    xx, yy = np.sum([each.powers[_SLOPES] for each in moments], axis=0)
    xy = blocks.around(np.sum([each[:, 1] * each[:, 2] for each in shapes], axis=0), WIDE)
    chance, steepness = np.sum([each.chance[_SLOPES] for each in moments], axis=(0, 1)), xx + yy + TINY
    # The shifts' variance nearby, beyond chance, says how far to believe each. On rigid tissue it is nil.
    variance = blur((x * x + y * y - 2 * chance) / steepness, 2.5 * WIDE) / blur(steepness, 2.5 * WIDE)
    ridge = chance / steepness / np.maximum(2 * variance, 1e-6) + 0.02 * (
        steepness + quantile(steepness, 0.5)
    )
    xx, yy = xx + ridge, yy + ridge
    bend = np.stack([yy * x - xy * y, xx * y - xy * x]) / (xx * yy - xy * xy + TINY**2)
    if np.count_nonzero(blocks.read(np.abs(bend).max(axis=0)) > _LEAST) <= 0.02 * len(blocks.index):
        return None
    return np.stack([to_cells(each) for each in np.clip(bend, -_MOST, _MOST)])


def bent(canvas: Floats, bend: Floats) -> Floats:
    """The canvas as the tissue now lies."""
    points = np.arange(len(canvas), dtype=np.float32)
    x, y = to_points(bend[0]), to_points(bend[1])
    x += points
    y += points[:, None]
    return np.asarray(cv2.remap(canvas, x, y, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE), np.float32)
