"""Telling the user that the probe's tip needs cleaning."""

import numpy as np

from uncomb.models.bundle.bundle import Bundle
from uncomb.models.interpolation.grid import BLOCK
from uncomb.models.optics.packing import CELL_AREA
from uncomb.models.registration.motion import MotionTracker
from uncomb.models.restoration.checks.boxes import boxes_around
from uncomb.models.restoration.fusion.geometry import Geometry
from uncomb.models.restoration.fusion.layer import FixedLayer
from uncomb.models.restoration.restored import PictureWarning, WarningKind

_DIRTY_SHARE = 0.005
"""The share of the cores from which marks are worth cleaning off. A few lone cores change on any probe."""
_CELL_BLOCKS = 2
_DETAIL = "Marks stay put while the tissue moves: clean the probe's tip, or else take a new flat."


def check_tip(geometry: Geometry, layer: FixedLayer) -> tuple[PictureWarning, ...]:
    """Returns a warning, with boxes around the marks, if enough of them stay put while the tissue passes."""
    # Without a flat, an error in the gains cannot be told from dirt.
    if geometry.bundle.self_calibrated or float(layer.marks.mean()) < _DIRTY_SHARE:
        return ()
    backend, grid = geometry.backend, geometry.grid
    cells = backend.to_numpy(backend.shrink(geometry.total(layer.marks[None]), _CELL_BLOCKS))[0] > 0
    cell_px = _CELL_BLOCKS * BLOCK * float(np.mean(grid.step_px))
    boxes = boxes_around(cells, cell_px, geometry.bundle.shape, grid.corner)
    return (PictureWarning(WarningKind.DIRTY_TIP, boxes, _DETAIL),)


def check_tracked_dirt(bundle: Bundle, tracker: MotionTracker) -> tuple[PictureWarning, ...]:
    """Returns the same warning from the tracker, which finds dirt so strong that it holds fusion still."""
    if bundle.self_calibrated:
        return ()
    if tracker.specks is None:
        return (PictureWarning(WarningKind.DIRTY_TIP, detail=_DETAIL),) if tracker.is_under_film else ()
    cells, cell_px = tracker.specks
    # The mask has a margin around each speck, which about doubles its area.
    if (
        np.count_nonzero(cells) * cell_px**2
        < 2 * _DIRTY_SHARE * bundle.cores * CELL_AREA * bundle.pitch_px**2
    ):
        return ()
    return (PictureWarning(WarningKind.DIRTY_TIP, boxes_around(cells, cell_px, bundle.shape), _DETAIL),)
