"""Single pixels of a flat that are far brighter than any core could make them."""

import cv2
import numpy as np

from uncomb.models.arrays import Doubles, Floats

_AROUND = np.array([[1, 1, 1], [1, 0, 1], [1, 1, 1]], np.uint8)


def find_hot_pixels(grey: Floats, centres: Doubles, pitch_px: float) -> Floats:
    """How much too bright each pixel in or beside the bundle is; nearly all are 0."""
    x, y = np.round(centres).astype(int).T
    window = (2 * int(2 * pitch_px) + 1,) * 2
    light = cv2.blur(grey, window) - np.quantile(grey[::5, ::5], 0.01)
    light = np.maximum(light, max(float(np.median(light[y, x])), 1e-12))
    excess = (grey - cv2.dilate(grey, _AROUND)) / light
    near = np.zeros(grey.shape, np.uint8)
    near[y, x] = 1
    # A small core stands above the pixels around it too.
    hot = excess > max(4 * np.quantile(excess[y, x], 0.75), 1)
    hot &= cv2.dilate(near, np.ones(window, np.uint8)) > 0
    return np.asarray(np.where(hot, grey - cv2.medianBlur(grey, 3), 0), np.float32)
