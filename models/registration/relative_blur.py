"""How much softer one camera's view is than the other's.

Both see the same scene, so its own softness or sparseness cancels, which it cannot in an edge width.
"""

import cv2
import numpy as np

from uncomb.models.arrays import Floats, Image
from uncomb.models.bundle.pitch import to_grey
from uncomb.models.registration.filters import blur, erode, sample, shrink, shrink_mask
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


def relative_blur_px2(
    view: FbView, gt: Image, registration: Registration, gt_again: Image | None = None
) -> float | None:
    """Returns the variance of the FB's blur less that of the GT's, in square FB pixels.

    It is negative if the GT is the softer, and None if the two views share too little detail to tell.
    The width of an ideal core is left out of the FB's blur, as restoring takes it out.

    Args:
        view: The FB frame with no honeycomb.
        gt: The same scene from the GT camera, as (height, width) or (height, width, 3).
        registration: Where the GT lies on the FB grid.
        gt_again: Another GT frame of that scene, at any brightness. Without it, the GT's noise passes for
            sharpness, which matters on a faint sample.
    """
    field, cores = view.field, view.finest
    step = max(1, round(_BLOCK_PITCHES * field.pitch_px))
    pitch = field.pitch_px / step
    warped, valid = warp(to_grey(gt), registration.matrix, field.shape)
    mask = erode(shrink_mask(valid & field.mask, step), round(_MARGIN_PITCHES * pitch))
    if np.count_nonzero(mask) < _FEWEST_BLOCKS:
        return None
    x, y = cores.points.astype(np.float32).T
    column, row = (
        np.clip(axis // step, 0, size - 1).astype(int)
        for axis, size in ((x, mask.shape[1]), (y, mask.shape[0]))
    )

    def in_blocks(values: Floats) -> Floats:
        sums = np.bincount(row * mask.shape[1] + column, values, mask.size)
        return sums.reshape(mask.shape).astype(np.float32)

    def at_cores(picture: Floats) -> Floats:
        return in_blocks(sample(blur(picture, cores.sigma_px), x, y))

    # The cores' own values are compared, since a restored picture is smoothed more where it is fainter.
    counts, fb_small, gt_small = in_blocks(np.ones_like(x)), in_blocks(cores.values), at_cores(warped)
    again = warped if gt_again is None else warp(to_grey(gt_again), registration.matrix, field.shape)[0]
    unsampled = shrink(again, step)

    def band(picture: Floats, extra_variance: float, weights: Floats | None = None) -> Floats:
        blurred = []
        for pitches in (_FINE_PITCHES, _COARSE_PITCHES):
            sigma = np.sqrt((pitches * pitch) ** 2 + max(extra_variance, 0))
            total = 1 if weights is None else np.maximum(blur(weights, sigma), 1e-6)
            blurred.append(blur(picture, sigma) / total)
        return np.asarray(blurred[0] - blurred[1], np.float32)

    def with_laplacian(picture: Floats) -> list[Floats]:
        return [picture[mask], np.asarray(cv2.Laplacian(picture, cv2.CV_32F), np.float32)[mask]]

    variance, largest = 0.0, (_LARGEST_PITCHES * pitch) ** 2
    for _ in range(_ROUNDS):
        # The sharper view is blurred to match, and what is left shows as a share of the Laplacian.
        # The FB is the fitted side, so its noise does not bias the fit. The unsampled GT is an instrumental
        # variable: it shares neither the pattern that sampling leaves nor, if it is another frame, the noise.
        columns = with_laplacian(band(gt_small, variance, counts))
        instruments = with_laplacian(band(unsampled, variance))
        covariance = np.cov([band(fb_small, -variance, counts)[mask], *columns, *instruments])
        gain, curvature = np.linalg.lstsq(covariance[3:, 1:3], covariance[3:, 0], rcond=None)[0]
        if not gain > 0:
            return None
        change = 2 * float(curvature / gain)
        variance = float(np.clip(variance + change, -largest, largest))
        if abs(change) < _SETTLED_PITCHES2 * pitch**2:
            break
    correlation = covariance[0, 1] / np.sqrt(covariance[0, 0] * covariance[1, 1])
    return variance * step**2 if correlation > _LEAST_CORRELATION else None
