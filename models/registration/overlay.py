"""Ways to show two pictures on one grid, so that the eye finds where they differ."""

from typing import Literal

import cv2
import numpy as np

from uncomb.models.arrays import Image, Mask
from uncomb.models.bundle.pitch import to_grey

Blend = Literal["colour", "checkerboard", "difference"]

_SQUARES = 12
_HEADROOM = 1.15
_LEAST_RANGE = 0.3
"""The least range shown, as a share of white, so that an even field is not stretched into its noise."""


def stretch(image: Image, mask: Mask | None = None) -> Image:
    """Returns grey uint8 that spans what lies in the mask, and is black outside it."""
    grey = image if image.ndim == 2 and image.dtype in (np.uint8, np.uint16) else to_grey(image)
    stride = max(1, min(grey.shape) // 110)
    values = grey[::stride, ::stride] if mask is None else grey[::stride, ::stride][mask[::stride, ::stride]]
    low, high = np.percentile(values, [0.5, 99.5]).tolist() if values.size else (0, 0)
    if (bright := values[values > (low + high) / 2]).size:
        # Overshoot at edges, which one picture has and the other lacks, would tint a clear ground.
        high = _HEADROOM * float(np.percentile(bright, 85))
    # A few counts in darkness stay dark.
    high = max(high, 1e-9 if image.dtype.kind == "f" else 16)
    low = min(low, (1 - _LEAST_RANGE) * high)
    gain = 255 / (high - low)
    shown = cv2.addWeighted(grey, gain, grey, 0, -low * gain, dtype=cv2.CV_8U)
    return np.asarray(shown if mask is None else shown * mask)


def blend(fb: Image, gt: Image, how: Blend = "colour") -> Image:
    """Blends two pictures from `stretch`. In colour, FB is magenta and GT is green, and agreement is grey."""
    if how == "colour":
        return np.asarray(cv2.merge([fb, gt, fb]))
    if how == "difference":
        return np.asarray(cv2.absdiff(fb, gt))
    rows, columns = ((np.arange(side) * _SQUARES // max(fb.shape) % 2).astype(np.bool_) for side in fb.shape)
    return np.where(rows[:, None] ^ columns, gt, fb)
