"""Asking for the probe's tip to be cleaned, from the dirt that the motion tracker has had to leave out."""

import numpy as np

from uncomb.models.bundle.bundle import Bundle
from uncomb.models.optics.packing import CELL_AREA
from uncomb.models.registration.motion import MotionTracker
from uncomb.models.restoration.checks.boxes import boxes_around
from uncomb.models.restoration.restored import PictureWarning, WarningKind

DIRTY_SHARE = 0.005
"""The share of the cores from which marks are worth cleaning off."""
ADVICE = "Marks stay put while the tissue moves: clean the probe's tip, or else take a new flat."


def check_tracked_dirt(bundle: Bundle, tracker: MotionTracker) -> tuple[PictureWarning, ...]:
    """Returns a warning if the tracker has found a film, or enough specks, which it then outlines."""
    # Without a flat, an error in the gains cannot be told from dirt.
    if bundle.self_calibrated:
        return ()
    if tracker.specks is None:
        return (PictureWarning(WarningKind.DIRTY_TIP, detail=ADVICE),) if tracker.is_under_film else ()
    cells, cell_px = tracker.specks
    field_area = bundle.cores * CELL_AREA * bundle.pitch_px**2
    # The mask has a margin around each speck, which about doubles its area.
    if np.count_nonzero(cells) * cell_px**2 < 2 * DIRTY_SHARE * field_area:
        return ()
    return (PictureWarning(WarningKind.DIRTY_TIP, boxes_around(cells, cell_px, bundle.shape), ADVICE),)
