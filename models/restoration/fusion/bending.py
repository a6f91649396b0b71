"""Following a slight deformation: the smooth shift that is left once the probe's own motion is taken out."""

from collections.abc import Sequence

import cv2
import numpy as np

from uncomb.models.arrays import Floats
from uncomb.models.registration.filters import blur
from uncomb.models.restoration.fusion.cells import TINY, Cells, to_points

_REACH = 2.2
"""In cells."""
_LEAST, _MOST = 0.1, 1.5
"""In canvas points. A slope foretells no further than the second."""


def measure_bend(cells: Cells, misses: Sequence[Floats], slopes: Sequence[Floats]) -> Floats | None:
    """(2, rows, columns), in points: where on the canvas each cell's tissue lay. None if nothing has moved.

    For each channel, `misses` has the cores' errors, and `slopes` the canvas's along x and y.
    """
    errors, (across, down) = np.array(misses), np.stack(slopes, axis=1)

    def local(products: Floats, reach: float = _REACH) -> Floats:
        return blur(cells.total(products.sum(axis=0)), reach)

    xx, xy, yy = local(across * across), local(across * down), local(down * down)
    pulls = errors * across, errors * down
    x, y, steepness = local(pulls[0]), local(pulls[1]), xx + yy + TINY
    chance = local(pulls[0] ** 2 + pulls[1] ** 2, _REACH / 2**0.5) / (4 * np.pi * _REACH**2)
    # The shifts' variance nearby, beyond chance, says how far to believe each. On rigid tissue it is nil.
    variance = blur((x * x + y * y - 2 * chance) / steepness, 2.5 * _REACH) / blur(steepness, 2.5 * _REACH)
    ridge = chance / steepness / np.maximum(2 * variance, 1e-6) + 0.02 * (steepness + np.median(steepness))
    xx, yy = xx + ridge, yy + ridge
    bend = np.stack([yy * x - xy * y, xx * y - xy * x]) / (xx * yy - xy * xy + TINY**2)
    moved = np.mean(cells.read(np.abs(bend).max(axis=0)) > _LEAST)
    return np.clip(bend, -_MOST, _MOST) if moved > 0.02 else None


def bent(canvas: Floats, bend: Floats) -> Floats:
    """The canvas as the tissue now lies."""
    points = np.arange(len(canvas), dtype=np.float32)
    x, y = to_points(bend[0]), to_points(bend[1])
    x += points
    y += points[:, None]
    return np.asarray(cv2.remap(canvas, x, y, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE), np.float32)
