"""Whitening, and the two lines that give the GT's brightness back. Levels are shares of the white level."""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from uncomb.models.arrays import Doubles, Floats, Image, Mask

_LEAST_DEVIATION = 1e-9
_FADES_BELOW = 0.2
"""Of the faintest training frame's deviation."""
_LEAST_SPREAD = 0.1


class MeanAndDeviation(NamedTuple):
    """The two figures by which an image is whitened."""

    mean: float
    deviation: float

    @classmethod
    def of(cls, plane: Image, mask: Mask | None = None) -> "MeanAndDeviation":
        mean, deviation = cv2.meanStdDev(plane, mask=None if mask is None else mask.astype(np.uint8))
        return cls(float(mean[0, 0]), max(float(deviation[0, 0]), _LEAST_DEVIATION))

    def times(self, factor: float) -> "MeanAndDeviation":
        return MeanAndDeviation(factor * self.mean, factor * self.deviation)

    def whiten(self, plane: Image) -> Floats:
        whitened = np.subtract(plane, self.mean, dtype=np.float32)
        whitened *= np.float32(1 / self.deviation)
        return whitened

    def undo(self, whitened: Floats) -> Floats:
        plane = whitened * np.float32(self.deviation)
        plane += np.float32(self.mean)
        return plane


@dataclass(frozen=True)
class Line:
    """A fitted straight line from a figure of the FB frame to the same figure of the GT."""

    slope: float
    intercept: float
    lowest: float
    """The least FB value that it was fitted to."""

    @classmethod
    def fit(cls, fb: Doubles, gt: Doubles) -> "Line":
        """Through the origin if the frames are too alike to settle a slope, as with one light level."""
        slope, intercept = 0.0, 0.0
        if fb.std() > _LEAST_SPREAD * abs(fb.mean()):
            slope, intercept = np.polyfit(fb, gt, 1)
        if slope <= 0:
            slope, intercept = gt.mean() / max(fb.mean(), _LEAST_DEVIATION), 0.0
        return cls(float(slope), float(intercept), max(float(fb.min()), _LEAST_DEVIATION))

    def at(self, fb: float) -> float:
        return self.slope * fb + self.intercept

    def in_proportion(self, fb: float) -> float:
        """Returns the value on the line from the origin to the fitted line's low end."""
        return self.at(self.lowest) * fb / self.lowest


@dataclass(frozen=True)
class Whitening:
    """For one channel."""

    mean: Line
    deviation: Line

    @classmethod
    def fit(cls, points: Doubles) -> "Whitening":
        """Each row is one pair's FB mean, GT mean, FB deviation and GT deviation."""
        return cls(Line.fit(points[:, 0], points[:, 1]), Line.fit(points[:, 2], points[:, 3]))

    def expected(self, fb: MeanAndDeviation) -> MeanAndDeviation:
        """The GT's levels. Whitening blows a dark frame's noise up to full contrast, so far below the
        training frames the picture fades out, whatever the lines' intercepts say.
        """
        mean, deviation = self.mean.at(fb.mean), self.deviation.at(fb.deviation)
        if fb.deviation < self.deviation.lowest:
            deviation = self.deviation.in_proportion(fb.deviation)
        trust = min(1, fb.deviation / (_FADES_BELOW * self.deviation.lowest)) ** 2
        mean = trust * mean + (1 - trust) * min(mean, self.mean.in_proportion(fb.mean))
        return MeanAndDeviation(mean, max(trust * deviation, _LEAST_DEVIATION))
