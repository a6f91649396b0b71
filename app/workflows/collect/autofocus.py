"""Finding the height at which the GT camera's picture is sharpest."""

import math
from collections.abc import Callable

import numpy as np

from uncomb.models.arrays import Image
from uncomb.models.bundle.pitch import to_grey
from uncomb.models.registration.filters import blur, shrink, slopes

_SMALL_SIDE_PX = 400  # Larger frames are shrunk to about this, which also hides their noise.
_LEAST_DROP = 0.02
"""How far the score must fall beside a peak, as a share of it, to tell the peak from noise."""


def focus_score(gt: Image) -> float:
    """Returns a picture's slope energy over its squared brightness, which rises toward focus from far off."""
    small = blur(shrink(to_grey(gt), max(1, min(gt.shape[:2]) // _SMALL_SIDE_PX)), 1)
    energy = sum(float(np.mean(slope**2)) for slope in slopes(small))
    return energy / max(float(small.mean()), 1e-9) ** 2


def find_focus(
    score_at: Callable[[float], float], start_um: float, step_um: float, limits_um: tuple[float, float]
) -> float | None:
    """Climbs from `start_um` to the best score, and returns its height, or None if none is within the limits.

    Args:
        score_at: Goes to a height and returns the focus score there.
        start_um: The height to begin at.
        step_um: The distance between the heights that are tried.
        limits_um: The lowest and highest height that may be tried.
    """
    scores: dict[int, float] = {}
    best = 0
    while True:
        for steps in (best - 1, best, best + 1):
            if not limits_um[0] <= start_um + steps * step_um <= limits_um[1]:
                return None
            if steps not in scores:
                scores[steps] = math.log(max(score_at(start_um + steps * step_um), 1e-30))
        if (highest := max(scores, key=scores.__getitem__)) == best:
            break
        best = highest
    below, peak, above = (scores[best + steps] for steps in (-1, 0, 1))
    if peak - min(scores.values()) < _LEAST_DROP:
        return None
    return start_um + step_um * (best + (above - below) / (2 * (2 * peak - below - above)))
