"""Hiding the honeycomb with no calibration."""

import cv2
import numpy as np

from uncomb.models.arrays import Image


def smooth_honeycomb(frame: Image, pitch_px: float) -> Image:
    """A Gaussian blur just wide enough to merge the cores. Their unequal gains remain."""
    return np.asarray(cv2.GaussianBlur(frame, (0, 0), 0.5 * pitch_px))
