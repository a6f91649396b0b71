"""Whether a restored picture shows what the cores measured.

A network may sharpen detail finer than the cores, but any patch of a few cores must keep its brightness.
So the picture is compared, in such patches, with a linear estimate from the same frame.
"""

import cv2
import numpy as np

from uncomb.models.arrays import Floats, Image, Mask
from uncomb.models.registration.filters import blur, erode, shrink, shrink_mask

TOLERANCE = 0.15
_PATCH_PITCHES = 1.3
_RIM_PATCHES = 3
_LEAST_CONTRAST = 0.4
"""Of the field's peak. An even field's range is only its noise."""
_LEAST_RANGE = 0.08
"""Of the white level, for the same reason in the dark."""


class Agreement:
    def __init__(self, mask: Mask, pitch_px: float) -> None:
        self._step = max(1, round(_PATCH_PITCHES * pitch_px))
        self._inside = erode(shrink_mask(mask, self._step), _RIM_PATCHES)

    def discrepancy(self, restored: Image, linear: Image, white_level: float) -> float:
        """The worst patch's error as a share of the field's contrast. Above TOLERANCE, they disagree.

        A gain and an offset are allowed for, since a model may have learned another camera's brightness.
        """
        shown, measured = self._patches(restored), self._patches(linear)
        peak = measured.max(initial=0)
        # Clipping where the field is bright is saturation, which is told as such.
        usable = (np.maximum(shown, measured) < 0.9 * white_level) | (measured < 0.6 * peak)
        if usable.sum() < 16:
            return 0.0
        contrast = max(peak - measured.min(), _LEAST_CONTRAST * peak, _LEAST_RANGE * white_level)
        shown, measured = (each[usable] - each[usable].mean() for each in (shown, measured))
        gain = max(0.0, float(shown @ measured) / max(float(shown @ shown), 1e-12))
        return float(np.abs(gain * shown - measured).max() / contrast)

    def _patches(self, image: Image) -> Floats:
        grey = image if image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
        return np.asarray(blur(shrink(grey.astype(np.float32), self._step), 0.8)[self._inside])
