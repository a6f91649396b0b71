"""Hiding the honeycomb with no calibration."""

import cv2
import numpy as np

from uncomb.models.arrays import Image, drop_unused_channels
from uncomb.models.bundle.pitch import find_pitch

_USUAL_PITCH_PX = 5.0
"""Most cameras are set up for about this pitch. It serves until a frame shows its own."""
_PITCH_LASTS_FRAMES = 60
"""Measuring the pitch costs as much as smoothing several frames, and it changes only with the probe."""


def smooth_honeycomb(frame: Image, pitch_px: float) -> Image:
    """Returns a Gaussian blur just wide enough to merge the cores. Their unequal gains remain."""
    if frame.dtype in (np.uint8, np.uint16, np.float32):
        return np.asarray(cv2.GaussianBlur(frame, (0, 0), 0.5 * pitch_px))
    smoothed = smooth_honeycomb(frame.astype(np.float32), pitch_px)
    return smoothed if frame.dtype.kind == "f" else np.asarray(np.rint(smoothed).astype(frame.dtype))


class PlainSmoother:
    """Smooths a run of frames, by the pitch that it measures in them."""

    def __init__(self) -> None:
        self._pitch_px, self._frames = _USUAL_PITCH_PX, 0

    def __call__(self, frame: Image) -> Image:
        frame = drop_unused_channels(frame)
        if self._frames % _PITCH_LASTS_FRAMES == 0:
            self._pitch_px = find_pitch(frame) or self._pitch_px
        self._frames += 1
        return smooth_honeycomb(frame, self._pitch_px)
