"""Telling the user that the probe's tip needs cleaning."""

import numpy as np

from uncomb.models.interpolation.grid import BLOCK
from uncomb.models.restoration.checks.boxes import boxes_around
from uncomb.models.restoration.fusion.geometry import Geometry
from uncomb.models.restoration.fusion.layer import FixedLayer
from uncomb.models.restoration.restored import PictureWarning, WarningKind

_DIRTY_SHARE = 0.005
"""The share of the cores from which marks are worth cleaning off. A few lone cores change on any probe."""
_CELL_BLOCKS = 2


def check_tip(geometry: Geometry, layer: FixedLayer) -> tuple[PictureWarning, ...]:
    """Returns a warning, with boxes around the marks, if enough of them stay put while the tissue passes."""
    # Without a flat, an error in the gains cannot be told from dirt.
    if geometry.bundle.self_calibrated or float(layer.marks.mean()) < _DIRTY_SHARE:
        return ()
    backend, grid = geometry.backend, geometry.grid
    cells = backend.to_numpy(backend.shrink(geometry.total(layer.marks[None]), _CELL_BLOCKS))[0] > 0
    cell_px = _CELL_BLOCKS * BLOCK * float(np.mean(grid.step_px))
    boxes = boxes_around(cells, cell_px, geometry.bundle.shape, grid.corner)
    detail = "Marks stay put while the tissue moves: clean the probe's tip, or else take a new flat."
    return (PictureWarning(WarningKind.DIRTY_TIP, boxes, detail),)
