"""The GT's brightness for methods that never learned it. Without it they lose to a mismatch of gain."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass

import numpy as np

from uncomb.models.arrays import Doubles, Floats, Mask

_PULL_TO_BLACK = 0.01
"""The weight of an imagined black pair, which settles the line when the real ones are equally bright."""


@dataclass(frozen=True)
class Moments:
    """Of one image and its truth inside the mask, for each channel."""

    mean: Doubles
    truth_mean: Doubles
    variance: Doubles
    covariance: Doubles

    @classmethod
    def of(cls, image: Floats, truth: Floats, mask: Mask) -> "Moments":
        def of_plane(ours: Floats, theirs: Floats) -> tuple[float, ...]:
            x, y = ours[mask].astype(np.float64), theirs[mask].astype(np.float64)
            return x.mean(), y.mean(), x.var(), np.mean((x - x.mean()) * y)

        # A plane at a time, since numpy masks and sums interleaved channels several times more slowly.
        planes = np.broadcast_arrays(*(np.moveaxis(np.atleast_3d(each), 2, 0) for each in (image, truth)))
        return cls(*np.transpose(list(map(of_plane, *planes))))

    @staticmethod
    def stack(pairs: Sequence["Moments"]) -> Doubles:
        """(fields, pairs, channels)."""
        return np.array([astuple(pair) for pair in pairs]).swapaxes(0, 1)


@dataclass(frozen=True)
class BrightnessMap:
    """A line from the image's mean to the truth's, as the networks have, and a gain for the detail about it.

    Both are least-squares fits, for each channel.
    """

    slope: Doubles
    offset: Doubles
    detail_gain: Doubles

    @classmethod
    def fit(cls, pairs: Sequence[Moments]) -> "BrightnessMap":
        means, truths, variances, covariances = Moments.stack(pairs).swapaxes(1, 2)
        weights = np.sqrt([1] * len(pairs) + [_PULL_TO_BLACK])
        lines = [
            np.linalg.lstsq(np.vander(np.r_[x, 0], 2) * weights[:, None], np.r_[y, 0] * weights)[0]
            for x, y in zip(means, truths, strict=True)
        ]
        slope, offset = np.transpose(lines)
        return cls(slope, offset, covariances.sum(axis=1) / np.maximum(variances.sum(axis=1), 1e-30))

    def apply(self, image: Floats, mask: Mask) -> Floats:
        mean = image[mask].mean(axis=0, dtype=np.float64)
        shift = (self.slope - self.detail_gain) * mean + self.offset
        return np.asarray(self.detail_gain.astype(np.float32) * image + shift.astype(np.float32))
