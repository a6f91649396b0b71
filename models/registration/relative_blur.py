"""How much softer one camera's view is than the other's.

Both see the same scene, so its own softness or sparseness cancels, which it cannot in an edge width.
"""

import cv2
import numpy as np

from uncomb.models.arrays import Floats, Image
from uncomb.models.bundle.pitch import to_grey
from uncomb.models.registration.filters import blur, erode, shrink, shrink_mask
from uncomb.models.registration.geometry import Registration, warp
from uncomb.models.registration.views import FbView

_BLOCK_PITCHES = 0.5
_FINE_PITCHES, _COARSE_PITCHES = 0.6, 1.2
"""The band that is compared: below the cores' aliasing, and above uneven light and most of the glare."""
_MARGIN_PITCHES = 4  # The filters' reach from the field's rim.
_LARGEST_PITCHES = 2.0
_ROUNDS = 4
_SETTLED_PITCHES2 = 0.02
_FEWEST_BLOCKS = 400
_LEAST_CORRELATION = 0.7  # Below it, noise decides the figure.


def relative_blur_px2(view: FbView, gt: Image, registration: Registration) -> float | None:
    """Returns the variance of the FB's blur less that of the GT's, in square FB pixels.

    It is negative if the GT is the softer, and None if the two views share too little detail to tell.

    Args:
        view: The FB frame with no honeycomb.
        gt: The same scene from the GT camera, as (height, width) or (height, width, 3).
        registration: Where the GT lies on the FB grid.
    """
    field = view.field
    step = max(1, round(_BLOCK_PITCHES * field.pitch_px))
    pitch = field.pitch_px / step
    warped, valid = warp(to_grey(gt), registration.matrix, field.shape)
    mask = erode(shrink_mask(valid & field.mask, step), round(_MARGIN_PITCHES * pitch))
    if np.count_nonzero(mask) < _FEWEST_BLOCKS:
        return None
    fb_small, gt_small = shrink(view.image, step), shrink(warped, step)

    def band(picture: Floats, extra_variance: float) -> Floats:
        fine, coarse = (
            blur(picture, np.sqrt((pitches * pitch) ** 2 + max(extra_variance, 0)))
            for pitches in (_FINE_PITCHES, _COARSE_PITCHES)
        )
        return fine - coarse

    variance, largest = 0.0, (_LARGEST_PITCHES * pitch) ** 2
    for _ in range(_ROUNDS):
        # The sharper view is blurred to match, and what is left shows as a share of the Laplacian.
        fb_band, gt_band = band(fb_small, -variance), band(gt_small, variance)
        fb_band, gt_band = (each / np.float32(each[mask].std() or 1) for each in (fb_band, gt_band))
        mean = (fb_band + gt_band) / 2
        covariance = np.cov([(fb_band - gt_band)[mask], mean[mask], cv2.Laplacian(mean, cv2.CV_32F)[mask]])
        change = 2 * float(np.linalg.lstsq(covariance[1:, 1:], covariance[1:, 0], rcond=None)[0][1])
        variance = float(np.clip(variance + change, -largest, largest))
        if abs(change) < _SETTLED_PITCHES2 * pitch**2:
            break
    correlation = 1 - covariance[0, 0] / 2
    return variance * step**2 if correlation > _LEAST_CORRELATION and covariance[1, 1] > 0 else None
