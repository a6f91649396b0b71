"""How well a step explains two small pictures, which tells the tissue's motion from the dirt's rest."""

from typing import NamedTuple

import cv2
import numpy as np

from uncomb.models.arrays import Floats, Mask
from uncomb.models.registration.filters import blur, erode
from uncomb.models.registration.rigid import Pose
from uncomb.models.runtime.backend import TINY

_BAND = (0.8, 3.0)
"""In pixels, of which there are a little over one to a core spacing. Finer detail is aliased."""
RIM = 3
"""So many pixels from the rim, the filters are no longer lopsided."""


class StepFit(NamedTuple):
    """What a step leaves unexplained."""

    errors: Floats
    """Their squares, at the pixels of the new picture."""
    overlap: Mask
    """The pixels that both pictures show."""


def detail(picture: Floats, inside: Mask) -> Floats:
    """Returns one scale of a picture's detail as a share of its mean, and 0 at the rim."""
    level = cv2.mean(picture, inside.view(np.uint8))[0] + TINY
    contrast = np.where(inside, picture / level - 1, np.float32(0))
    return np.asarray((blur(contrast, _BAND[0]) - blur(contrast, _BAND[1])) * erode(inside, RIM), np.float32)


def fit_step(new: Floats, old: Floats, step: Pose, shown: Mask) -> StepFit:
    """Compares the `shown` pixels of two details, under a step from the new one's pixels to the old one's."""
    return StepFit(np.square(new - step.pull(old)), shown & (step.pull(shown.astype(np.float32)) > 0.999))
