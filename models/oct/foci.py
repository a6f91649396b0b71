"""Keeping small bright foci, whose rims a network that is trained on squared error softens."""

import cv2
import numpy as np

from uncomb.models.arrays import Floats

_WIDEST_PX = 9
"""A focus is narrower than this along its row, and a layer is wider."""
_CORE, _WITH_RIM = np.ones((3, 3), np.uint8), np.ones((5, 5), np.uint8)
"""A spot is judged by the dimmest pixel of its core, which passes over most grains of speckle."""
_LEAST_CONTRAST = 1.25
"""A core counts from this many deviations of the noise, and in full from one more."""
_NOISE_CELL_PX = 8
_SOFTENING_SIGMA_PX = 0.4
"""This takes the finest noise out of what is put back, and little of a focus."""


def restore_foci(scan: Floats, denoised: Floats) -> Floats:
    """Returns a denoised scan with what was removed put back, at spots that still stand clear of the noise.

    The spots are found after denoising, when most grains of speckle are gone. Both scans are grey.
    """
    removed = scan - denoised
    cells = [max(1, side // _NOISE_CELL_PX) for side in scan.shape[::-1]]
    variance = cv2.blur(cv2.resize(np.square(removed), cells, interpolation=cv2.INTER_AREA), (3, 3))
    noise = cv2.resize(np.sqrt(variance.clip(1e-12)), scan.shape[::-1])
    spots = cv2.morphologyEx(denoised, cv2.MORPH_TOPHAT, np.ones((1, _WIDEST_PX), np.uint8))
    weights = cv2.dilate(cv2.erode(spots, _CORE) / noise - _LEAST_CONTRAST, _WITH_RIM).clip(0, 1)
    weights *= cv2.GaussianBlur(removed, (3, 3), _SOFTENING_SIGMA_PX)
    return np.asarray(denoised + weights, np.float32)
