"""Whether the camera clipped part of the frame."""

import cv2
import numpy as np

from uncomb.models.arrays import Image
from uncomb.models.bundle.pose import BundlePose
from uncomb.models.levels import Levels
from uncomb.models.restoration.checks.boxes import boxes_around
from uncomb.models.restoration.restored import PictureWarning, WarningKind

_LEAST_SHARE = 0.0005
"""The share of a frame's pixels that must be clipped. A sensor's hot pixels stay well below it."""
_CELL_PX = 16
"""A cell spans a few cores, whose peaks clip first, so that a bright patch makes one box."""
_LEAST_IN_CELL = 2
"""One clipped pixel alone may be a hot one, which would draw a box around nothing."""


def check_saturation(frame: Image, levels: Levels, pose: BundlePose | None = None) -> PictureWarning | None:
    """Returns a warning with boxes around the clipped pixels, on the grid that `pose` leads from, or None."""
    colours = frame[..., :3] if frame.ndim == 3 else frame
    if colours.max() < levels.clipped_from:
        return None
    brightest = frame if frame.ndim == 2 else np.maximum.reduce(list(np.moveaxis(colours, 2, 0)))
    threshold = levels.clipped_from if frame.dtype.kind == "f" else int(np.ceil(levels.clipped_from))
    clipped = brightest >= threshold
    if np.count_nonzero(clipped) <= _LEAST_SHARE * clipped.size:
        return None
    if pose and not pose.is_shift:
        clipped, pose = pose.to_calibration(np.ascontiguousarray(clipped)), None
    x, y = pose.matrix[:, 2] if pose else (0.0, 0.0)
    totals = cv2.integral(np.ascontiguousarray(clipped).view(np.uint8))
    rows, columns = (np.append(np.arange(0, side, _CELL_PX), side) for side in clipped.shape)
    counts = np.diff(np.diff(totals[np.ix_(rows, columns)], axis=0), axis=1)
    cells = counts >= _LEAST_IN_CELL
    if not cells.any():
        return None
    return PictureWarning(
        WarningKind.SATURATED,
        boxes_around(cells, _CELL_PX, frame.shape, (-x, -y)),
        "The camera clipped the brightest parts, so detail is lost there: lower the light or the exposure.",
    )
