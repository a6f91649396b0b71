"""Quick measurements of brightness, contrast and motion. Collect makes each several times a second."""

from typing import NamedTuple

import cv2
import numpy as np

from uncomb.models.arrays import Floats, Image, Mask
from uncomb.models.levels import Levels
from uncomb.models.registration.filters import blur, slopes
from uncomb.models.registration.refine import motion_rows

STEP = 4
"""Frames are compared in blocks of this many pixels, which hides the noise but still shows a shift."""
BLUR_AREA = 2 * np.pi
"""How many of `compare`'s pixels count as one independent sample."""


class MotionEstimate(NamedTuple):
    shift: float
    """The worst over the field, in the pictures' pixels. Past one or two it reads low."""
    correlation: float
    """The pictures' correlation, which falls for shifts that are too large to read."""
    shift_error: float
    """The `shift` that noise alone would give."""


def brightness(image: Image) -> float:
    return float(np.mean(cv2.mean(image)[: 1 if image.ndim == 2 else 3]))


def peak(image: Image, share: float = 0.999) -> float:
    """Returns the level of the brightest parts, in any colour, ignoring hot pixels."""
    sample = image[::3, ::3]
    return float(np.quantile(sample if sample.ndim == 2 else sample.max(axis=2), share))


def share_at_white(image: Image, white_level: int) -> float:
    return np.count_nonzero(image >= Levels.of(image, white_level).clipped_from) / image.size


def contrast(picture: Floats, mask: Mask) -> float:
    """Returns the deviation of a flat-fielded picture over its mean, without slopes of light."""
    detail = blur(picture, 1, mask) - blur(picture, 8, mask)
    return float(detail[mask].std() / max(picture[mask].mean(), 1e-9))


def compare(reference: Floats, other: Floats, mask: Mask) -> MotionEstimate:
    """Compares two pictures of any brightness, by one linear step of shift, scale and rotation."""
    reference, other = blur(reference, 1), blur(other, 1)
    y, x = ((axis - axis.mean()).astype(np.float32) for axis in np.nonzero(mask))
    radius = max(np.hypot(x, y).max(), 1)
    across, down = (slope[mask] for slope in slopes(reference))
    columns = [other[mask], reference[mask], *motion_rows(across, down, x / radius, y / radius)[:4]]
    covariance = np.cov(columns)
    gain, *moves = np.linalg.lstsq(covariance[1:, 1:], covariance[1:, 0], rcond=None)[0]
    if gain <= 0:
        return MotionEstimate(0, 0, np.inf)
    unexplained = max(covariance[0, 0] - covariance[0, 1:] @ [gain, *moves], 0)
    errors = np.sqrt(np.diag(np.linalg.pinv(covariance[1:, 1:]))[1:] * unexplained * BLUR_AREA / len(x))
    shift, error = (float(np.hypot(*each[:2]) + np.hypot(*each[2:])) / gain for each in (moves, errors))
    return MotionEstimate(
        shift, float(covariance[0, 1] / np.sqrt(covariance[0, 0] * covariance[1, 1])), error
    )
