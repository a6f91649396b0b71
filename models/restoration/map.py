"""The maximum a posteriori estimate of Shao 2018, rebuilt from its description: its settings are unpublished.

It minimises sum_k |A_k x - y_k|^2 + weight |L x|^2, where y_k holds frame k's core values, A_k has a Gaussian
for each core at the place that it saw in that frame, and L is the five-point Laplacian.
"""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse.linalg import LinearOperator, cg

from uncomb.models.arrays import Doubles, Floats, Image
from uncomb.models.bundle.sampler import CoreSampler, LocatedFrame
from uncomb.models.errors import FrameMismatchError
from uncomb.models.interpolation.grid import POINTS_PER_PITCH, Grid, to_blocks
from uncomb.models.interpolation.upsampler import Upsampler
from uncomb.models.optics.spots import Spots
from uncomb.models.restoration.method import CoreReading, MethodSetup
from uncomb.models.restoration.on_cores import CoreReconstructor

_CORE_SIGMA = 0.33
"""In pitches. Like the prior's weight, it was tuned on validation slides at three light levels."""
_TOLERANCE = 0.01
"""Of the first guess's residual."""
_MOST_STEPS = 100
"""This bounds the time for a frame that converges slowly."""


def load_map(setup: MethodSetup) -> CoreReconstructor:
    return CoreReconstructor(MapPath(CoreSampler(setup.require_bundle())))


class MapPath:
    """Solves on the grid in pitches, so that one prior serves every magnification."""

    device = "CPU"

    def __init__(self, sampler: CoreSampler) -> None:
        self._sampler, bundle = sampler, sampler.bundle
        self._grid = Grid.over(bundle.mask, bundle.pitch_px)
        self._upsampler = Upsampler(self._grid, bundle.mask)
        self._still = self._spots_at(bundle.centres)

    def run(self, cores: CoreReading, ceiling: float) -> Image:
        """Returns (channels, height, width), of the same type as the frame's planes."""
        return self._restore(cores.located, self._still, cores.values, ceiling)

    def run_several(
        self, frames: Sequence[LocatedFrame], motions: ArrayLike, ceiling: float = np.inf
    ) -> Image:
        """Restores frames as one. `motions`, (frames, 2, 3), take each one's (x, y) to the result's."""
        moves = np.asarray(motions, np.float64)
        if not frames or moves.shape != (len(frames), 2, 3) or not np.isfinite(moves).all():
            raise FrameMismatchError("The frames and motions do not match: give one 2 x 3 matrix a frame.")
        bundle = self._sampler.bundle
        places = np.concatenate([bundle.centres @ move[:, :2].T + move[:, 2] for move in moves])
        values = np.concatenate([self._sampler.values(frame) for frame in frames], axis=1)
        # A spot that the grid's edge cuts off would read too dark.
        first = np.array(self._grid.corner) + bundle.pitch_px
        seen = ((places > first) & (places < first + self._grid.size_px - 2 * bundle.pitch_px)).all(axis=1)
        if not seen.any():
            raise FrameMismatchError("The motions move every frame out of view: give them in pixels.")
        return self._restore(frames[0], self._spots_at(places[seen]), values[:, seen], ceiling)

    def _spots_at(self, places: Doubles) -> Spots:
        grid = self._grid
        points = (places - grid.corner + 0.5) / grid.step_px - 0.5
        return Spots.at(grid.shape, points, _CORE_SIGMA * POINTS_PER_PITCH)

    def _restore(self, first: LocatedFrame, spots: Spots, values: Floats, ceiling: float) -> Image:
        planes = np.zeros(first.planes.shape, first.planes.dtype)
        for channel, peak, plane in zip(values, first.layout.peak, planes, strict=True):
            image = solve(spots, channel, _prior_weight(channel, first.noise))
            self._upsampler.upsample(np.ascontiguousarray(to_blocks(image)), peak, ceiling, plane)
        return planes


def solve(spots: Spots, values: Floats, weight: float) -> Floats:
    """Returns the x that minimises |spots.gather(x) - values|^2 + weight |L x|^2, by conjugate gradient."""

    def normal(flat: Floats) -> Floats:
        image = flat.reshape(spots.shape)
        smoothing = _laplacian(_laplacian(image))
        return np.asarray(
            cv2.scaleAdd(smoothing, weight, spots.draw(spots.gather(image))), np.float32
        ).ravel()

    guess = _interpolate(spots, values).ravel()
    operator = LinearOperator((guess.size, guess.size), normal, dtype=np.float32)
    correction, _ = cg(
        operator, spots.draw(values).ravel() - normal(guess), rtol=_TOLERANCE, maxiter=_MOST_STEPS
    )
    return np.asarray((guess + correction).reshape(spots.shape), np.float32)


def _prior_weight(values: Floats, noise: float) -> float:
    """It grows with the share of the values' variance that is noise."""
    return 0.004 + 0.5 * (noise / max(float(values.std()), noise, 1e-9)) ** 2


def _laplacian(image: Floats) -> Floats:
    """With repeated edges, it is its own transpose."""
    return np.asarray(cv2.Laplacian(image, -1, borderType=cv2.BORDER_REPLICATE))


def _interpolate(spots: Spots, values: Floats) -> Floats:
    """A weighted mean of nearby cores, which widens over gaps and ends at the mean of them all."""
    mean = values.mean()
    totals, weights = (
        drawn + 0.02 * cv2.blur(cv2.blur(drawn, (9, 9)), (9, 9))
        for drawn in (spots.draw(values - mean), spots.draw(np.ones_like(values)))
    )
    return np.asarray(mean + totals / (weights + 1e-5), np.float32)
