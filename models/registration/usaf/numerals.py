"""Reads the numeral above a pair of groups, which alone tells that pair from the next.

It reads the odd group's: through a bundle, a 6 looks like an 8.
"""

from functools import cache

import cv2
import numpy as np

from uncomb.models.arrays import Floats
from uncomb.models.optics.usaf import bar_width_um, usaf_target
from uncomb.models.registration.filters import blur
from uncomb.models.registration.usaf.patches import TargetImage, correlate

_EVEN_GROUPS = (2, 4, 6, 8)
_DENSITY = 8
_SIDE = 44
"""The side of the drawn pair, in bar widths of its first element."""
_SLACK = 2 * _DENSITY
_LEAST_SCORE, _LEAST_LEAD = 0.8, 0.1  # A misread makes the scale fourfold wrong, so doubt gives none.
# Makers' typefaces differ.
_STRETCHES = [(wide, tall) for wide in (0.7, 0.85, 1, 1.15) for tall in (0.85, 1, 1.15)]


def read_even_group(
    picture: TargetImage, origin: complex, per_um: complex, even: int, mirrored: bool, negative: bool
) -> int | None:
    """Returns the true number of the group that the layout calls `even`, or None if it is in doubt."""
    upright = picture.patch(origin, per_um * bar_width_um(even, 1), (_SIDE, _SIDE), _DENSITY)
    window, candidates = _numerals()
    seen = (upright[::-1] if mirrored else upright)[window] * (1 if negative else -1)
    scores = [max(correlate(seen, each, picture.faint).max() for each in shapes) for shapes in candidates]
    second, best = sorted(scores)[-2:]
    return _EVEN_GROUPS[scores.index(best)] if best > _LEAST_SCORE and best - second > _LEAST_LEAD else None


@cache
def _numerals() -> tuple[tuple[slice, slice], list[list[Floats]]]:
    """Returns where to look, and how each candidate may look."""
    side = _SIDE * _DENSITY
    drawn = [
        usaf_target((side, side), bar_width_um(even, 1) / _DENSITY, negative=True, groups=[even + 1])
        for even in _EVEN_GROUPS
    ]
    # The groups differ in nothing but this numeral.
    left, top, width, height = cv2.boundingRect((np.ptp(drawn, axis=0) > 0.9).astype(np.uint8))
    glyphs = [
        blur(np.pad(each[top : top + height, left : left + width], 3), 0.22 * _DENSITY) for each in drawn
    ]
    window = slice(top - _SLACK, top + height + _SLACK), slice(left - _SLACK, left + width + _SLACK)
    return window, [
        [np.asarray(cv2.resize(glyph, None, fx=x, fy=y), np.float32) for x, y in _STRETCHES]
        for glyph in glyphs
    ]
