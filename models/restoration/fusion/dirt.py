"""Asking for the probe's tip to be cleaned, from the marks in the layer that fusion has learned."""

import numpy as np

from uncomb.models.interpolation.grid import BLOCK
from uncomb.models.restoration.checks.boxes import boxes_around
from uncomb.models.restoration.checks.tracked_dirt import ADVICE, DIRTY_SHARE
from uncomb.models.restoration.fusion.geometry import Geometry
from uncomb.models.restoration.fusion.layer import FixedLayer
from uncomb.models.restoration.restored import PictureWarning, WarningKind

_CELL_BLOCKS = 2


def check_tip(geometry: Geometry, layer: FixedLayer) -> tuple[PictureWarning, ...]:
    """Returns a warning, with boxes around the marks, if enough of them stay put while the tissue passes."""
    # Without a flat, an error in the gains cannot be told from dirt.
    if geometry.bundle.self_calibrated or float(layer.marks.mean()) < DIRTY_SHARE:
        return ()
    # Lone cores change on any probe.
    marks = layer.marks[None] * (geometry.around(layer.marks[None]) > 0)
    if float(marks.mean()) < DIRTY_SHARE:
        return ()
    backend, grid = geometry.backend, geometry.grid
    cells = backend.to_numpy(backend.shrink(geometry.total(marks), _CELL_BLOCKS))[0] > 0
    cell_px = _CELL_BLOCKS * BLOCK * float(np.mean(grid.step_px))
    boxes = boxes_around(cells, cell_px, geometry.bundle.shape, grid.corner)
    return (PictureWarning(WarningKind.DIRTY_TIP, boxes, ADVICE),)
