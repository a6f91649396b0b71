"""How far two frames of a real clip overlap, by a method that shares nothing with the tracker's."""

from collections.abc import Sequence

import cv2
import numpy as np

from uncomb.models.arrays import Doubles, Floats
from uncomb.models.registration.filters import blur, erode, shrink

_BAND = (1.0, 12.0)
"""The sigmas of the band-pass filter, in pixels of frames at half size, like all lengths here."""
_MOST_TILT = 2
_RATIO = 0.9
"""A feature's best match must be this much nearer than its second."""
_TOLERANCE_PX, _CELL_PX = 6, 12
_LEAST_CELLS = 10
"""Matches must agree in this many separate cells. Between unrelated frames of colon, up to 9 do."""


class FeatureOverlap:
    """Matches affine-invariant SIFT features of the original frames, and fits an affine map by RANSAC."""

    def __init__(self, views: Sequence[Floats]) -> None:
        """Takes a clip's square frames, from 0 to 1, each filled by a round field."""
        self._views = [shrink(view, 2) for view in views]
        mean = np.mean(self._views, axis=0)
        self._scratches = (mean / (blur(mean, 6) + 1e-6)).clip(0.2, 2)
        radius = len(mean) / 2
        self._field = np.hypot(*(np.indices(mean.shape) - radius)) < radius - 3
        self._detector = cv2.AffineFeature.create(cv2.SIFT.create(contrastThreshold=0.02), _MOST_TILT)

    def overlap(self, first: int, second: int) -> float:
        """Returns the share of the `first` frame that the `second` shows, or 0 if few features agree."""
        (here, ours), (there, theirs) = self._features(first), self._features(second)
        nearest = cv2.BFMatcher().knnMatch(ours, theirs, 2)
        matches = [best for best, other in nearest if best.distance < _RATIO * other.distance]
        here, there = here[[each.queryIdx for each in matches]], there[[each.trainIdx for each in matches]]
        matrix, agree = cv2.estimateAffine2D(
            here, there, ransacReprojThreshold=_TOLERANCE_PX, maxIters=20_000
        )
        cells = (np.unique(places[agree.ravel() > 0] // _CELL_PX, axis=0) for places in (here, there))
        if min(map(len, cells)) < _LEAST_CELLS:
            return 0.0
        seen = cv2.warpAffine(
            self._field.view(np.uint8), matrix, self._field.shape, flags=cv2.WARP_INVERSE_MAP
        )
        return float(seen[self._field].mean())

    def _features(self, number: int) -> tuple[Doubles, cv2.typing.MatLike]:
        """Returns a frame's (n, 2) places of features and their descriptors."""
        light = np.log(self._views[number] / self._scratches + 0.03)
        detail = (blur(light, _BAND[0], self._field) - blur(light, _BAND[1], self._field)) * self._field
        picture = (128 + 40 * detail / detail[self._field].std()).clip(0, 255).astype(np.uint8)
        points, descriptors = self._detector.detectAndCompute(picture, erode(self._field, 5).view(np.uint8))
        return np.array([point.pt for point in points]), descriptors
