"""Specks on the probe's tip, which may have ten times the tissue's contrast and would hold a tracker still.

The pictures here are small and grey, with a little over one pixel to a core spacing.
"""

import cv2
import numpy as np

from uncomb.models.arrays import Floats, Mask
from uncomb.models.registration.filters import blur, erode, quantile, shrink
from uncomb.models.registration.rigid import Pose
from uncomb.models.registration.step_fit import RIM, detail, fit_step
from uncomb.models.runtime.backend import TINY

_LEAST_CONTRAST = 5.0
"""In medians of the field's contrast, which is over three deviations."""
_STEADINESS = 3.0
"""A speck stands out by this many times its change from one picture to the other."""
_LEAST_POWER = 0.05
"""Specks with less than this share of the power of the field's contrast are outvoted by the tissue."""
_PASSES = 3
"""Specks darken their own background, so faint ones and clusters show only once the others are left out."""
_BACKGROUND_STEP, _BACKGROUND_SIGMA = 4, 1.2
_NEAR_SIGMA, _FAR_SHARE = 0.8, 0.02
"""A hole is filled from its edge, and the middle of a large one from the background."""
_MOST_ERROR = 0.6
"""The tissue's step must leave less than this share of its change, which a chance match of noise does not."""
_LEAST_MISFIT = 8.0
"""It must multiply the marks' change by this. Those that rest within deforming tissue reach about 6."""


def find_specks(first: Floats, second: Floats, inside: Mask) -> Mask | None:
    """Returns the pixels at and next to strong marks that lie alike in two pictures, or None if few do.

    While the probe rests, the tissue's own strong features pass for specks too.
    """
    levels = [cv2.mean(picture, inside.view(np.uint8))[0] for picture in (first, second)]
    if min(levels) <= 0:
        return None
    first, second = first / levels[0], second / levels[1]
    both, change = (first + second) / 2, blur(np.abs(first - second), 1)
    specks = np.zeros_like(inside)
    for _ in range(_PASSES):
        sizes = np.abs(both - _background(both, inside & ~specks)) * inside
        marks = sizes > _LEAST_CONTRAST * quantile(sizes[inside][::5], 0.5) + _STEADINESS * change
        if np.square(sizes[marks]).sum() <= _LEAST_POWER * np.square(sizes).sum():
            return None
        specks = ~erode(~marks, 1) & inside
    return specks


def stay_put(marks: Mask, new: Floats, old: Floats, step: Pose, inside: Mask) -> bool:
    """Returns whether the marks rest while all else takes a step, from the new picture's pixels to the old.

    Bright spots in dim tissue take it too, however little they change.
    """
    clean, judged = inside & ~marks, erode(inside, RIM)

    def error_left(pictures: tuple[Floats, ...], shown: Mask, among: Mask) -> float:
        now, before = (detail(picture, inside) for picture in pictures)
        errors, overlap = fit_step(now, before, step, shown)
        return float(errors[overlap & among].sum() / (np.square(now - before)[overlap & among].sum() + TINY))

    filled = fill_holes(new, clean), fill_holes(old, clean)
    has_moved = 0 < error_left(filled, judged & clean, clean) < _MOST_ERROR
    return has_moved and error_left((new, old), judged, marks) > _LEAST_MISFIT


def fill_holes(picture: Floats, clean: Mask) -> Floats:
    """Returns the picture, with what lies outside the `clean` pixels filled in from them."""
    total = blur(picture * clean, _NEAR_SIGMA) + _FAR_SHARE * _background(picture, clean)
    return np.where(clean, picture, total / (blur(clean.astype(np.float32), _NEAR_SIGMA) + _FAR_SHARE))


def _background(picture: Floats, clean: Mask) -> Floats:
    """Returns the mean of the `clean` pixels within about six of each, or of all where there are none."""
    total, share = (
        blur(shrink(each, _BACKGROUND_STEP), _BACKGROUND_SIGMA)
        for each in (picture * clean, clean.astype(np.float32))
    )
    mean = total.sum() / (share.sum() + TINY)
    background = (total + _FAR_SHARE * mean) / (share + _FAR_SHARE)
    return np.asarray(cv2.resize(background, picture.shape[::-1]), np.float32)
