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
_LEAST_SKEW = 0.25  # Tissue can lie near zero, where noise would swap the colours from frame to frame.


def stretch(image: Image, mask: Mask | None = None) -> Image:
    """Returns grey uint8 that spans what lies in the mask, and is black outside it."""
    grey = image if image.ndim == 2 and image.dtype in (np.uint8, np.uint16) else to_grey(image)
    stride = _stride(grey)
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


def has_dark_features(picture: Image, mask: Mask | None = None, before: bool = False) -> bool:
    """Returns whether a picture shows dark things on a bright ground, as a positive target does.

    Args:
        picture: (height, width), from `stretch`.
        mask: The part of it that shows the scene, or None for all.
        before: The last answer, which stands if the picture is neither kind.
    """
    coarse = np.s_[:: _stride(picture), :: _stride(picture)]
    values = (picture[coarse] if mask is None else picture[coarse][mask[coarse]]).astype(np.float32)
    deviations = values - values.mean()
    skew = np.mean(deviations**3) / max(deviations.std(), 1) ** 3
    return before if abs(skew) < _LEAST_SKEW else bool(skew < 0)


def blend(
    fb: Image, gt: Image, how: Blend = "colour", dark_features: bool = False, covered: Mask | None = None
) -> Image:
    """Blends two pictures. In colour, what only the FB shows is magenta, and what only the GT shows is green.

    Args:
        fb: (height, width), from `stretch`.
        gt: The same of the GT, on the FB grid.
        how: The kind of blend.
        dark_features: From `has_dark_features`. A dark bar takes the colour of the other view's ground, so
            the views swap channels.
        covered: Where there is any GT. With None, that is everywhere.
    """
    if how == "colour":
        if not dark_features:
            return np.asarray(cv2.merge([fb, gt, fb]))
        if covered is not None:
            fb, gt = fb * covered, np.where(covered, gt, fb)
        return np.asarray(cv2.merge([gt, fb, gt]))
    if how == "difference":
        return np.asarray(cv2.absdiff(fb, gt))
    rows, columns = ((np.arange(side) * _SQUARES // max(fb.shape) % 2).astype(np.bool_) for side in fb.shape)
    return np.where(rows[:, None] ^ columns, gt, fb)


def _stride(grey: Image) -> int:
    return max(1, min(grey.shape) // 110)
