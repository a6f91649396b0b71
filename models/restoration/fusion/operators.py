"""The operations of fusion that need a loop of their own, as the CPU runs them. `gpu` has the others."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from uncomb.models.arrays import Floats
from uncomb.models.interpolation.grid import POINTS_PER_PITCH
from uncomb.models.interpolation.linear import WEIGHT_UNIT
from uncomb.models.restoration.fusion import kernels, stencils
from uncomb.models.restoration.fusion.geometry import Geometry
from uncomb.models.restoration.fusion.network import CpuPrior
from uncomb.models.restoration.fusion.taps import design_taps
from uncomb.models.runtime.backend import Array
from uncomb.models.runtime.parallel import run_together

ACCEPTANCE = 0.22
"""The usual `CoreResponse.acceptance`."""
_WARP_REACH = 14
"""A canvas is warped again and again, so its filter is fitted closely at the frequencies that it holds."""
LAYERS = 4
MOST_WEIGHT = 4.0
"""No sample counts for more than this many of the newest frame's, however much brighter its own was."""


class CoreSamples(NamedTuple):
    """The cores of some frames, where they now lie on the canvas."""

    places: Array
    """(frames, 2, cores), as x and y in points."""
    streaks: Array
    """(frames, 2): from a sample's place to one end of its motion blur, in points."""
    weights: Array
    """(frames, cores), where a core of the newest frame has 1."""
    values: Array
    """(frames, channels, cores), in the newest frame's light."""

    def part(self, frames: slice) -> "CoreSamples":
        """Returns views of some consecutive frames."""
        return CoreSamples(*(array[frames] for array in self))


class Removal(NamedTuple):
    """What takes the fixed layer out of some consecutive channels of the samples' values."""

    offsets: Array
    """(channels, cores), to subtract."""
    scales: Array
    """(channels, cores), to multiply by after that."""
    first_channel: int = 0

    def part(self, channels: slice) -> "Removal":
        """Returns the same for fewer channels, given a slice with a start."""
        return Removal(self.offsets[channels], self.scales[channels], self.first_channel + channels.start)

    def apply(self, values: Array) -> Array:
        """Returns these channels of (..., channels, cores) values, without the layer."""
        channels = slice(self.first_channel, self.first_channel + len(self.offsets))
        return (values[..., channels, :] - self.offsets) * self.scales


class Operators:
    """Canvases are (channels, rows, columns), and maps are as in `Geometry`."""

    def __init__(self, geometry: Geometry) -> None:
        self.geometry, array = geometry, geometry.backend.array
        self._taps_for = cache(lambda sigma: array([design_taps(sigma, order) for order in range(3)]))
        self.set_acceptance(ACCEPTANCE)
        warp_taps = design_taps(0, count=kernels.WARP_TAPS, reach=_WARP_REACH)
        self._warp_taps = array(np.pad(warp_taps, ((0, 0), (0, kernels.WARP_LANES - kernels.WARP_TAPS))))
        interpolator, grid = geometry.interpolator, geometry.grid
        self._kriging = interpolator.blocks, geometry.rank[interpolator.cores], interpolator.weights
        rows = np.flatnonzero(grid.runs[:, 1])
        self._runs = np.ascontiguousarray(np.c_[rows, grid.runs[rows]], np.int32)
        self._mean_weights = interpolator.weights.mean(axis=2, dtype=np.float32) / WEIGHT_UNIT
        self._nothing = np.zeros((0, 0), np.float32)

    def set_acceptance(self, acceptance: float) -> None:
        """Has each sample gather a Gaussian of this sigma in pitches, from now on."""
        self.taps = self._taps_for(acceptance * POINTS_PER_PITCH)

    def interpolate(self, values: Array, onto: Array | None = None, wanted: Array | None = None) -> Array:
        """Returns canvases by kriging from (channels, cores) values, or adds them `onto` others in place.

        Blocks that are False in the map `wanted` may be left out.
        """
        if onto is None:
            onto = np.zeros((len(values), *self.geometry.grid.shape), np.float32)
        blocks = self._kriging[0]
        chosen = np.arange(len(blocks)) if wanted is None else np.flatnonzero(wanted.take(blocks))
        add = partial(stencils.add_kriged, np.ascontiguousarray(values), self._kriging)
        run_together([partial(add, chosen[part], onto) for part in _parts(len(chosen), 2)])
        return onto

    def thumbnail(self, values: Array) -> Array:
        """Returns a map of each block's mean in what `interpolate` would make of (cores,) values."""
        means = np.zeros(self.geometry.map_shape, np.float32)
        stencils.block_means(values, *self._kriging[:2], self._mean_weights, means.reshape(-1))
        return means

    def read(self, canvas: Array, places: Array, streak: Array, terms: int = 1) -> Array:
        """Returns (terms, n): what cores at (2, n) places see of one canvas, as in `kernels.read`."""
        return kernels.read(canvas, self.taps, places, streak, terms)

    def read_each(self, canvases: Array, places: Array, streak: Array) -> Array:
        """Returns (channels, n): what cores at (2, n) places see of each canvas."""
        seen = self.together(*(partial(self.read, canvas, places, streak) for canvas in canvases))
        return self.geometry.backend.xp.concatenate(seen)

    def warp(self, canvases: Array, onto: Array, table: Array) -> None:
        """Blends the canvases `onto` others in place, by a stack of maps as in `kernels.warp`."""
        run_together(
            [
                partial(kernels.warp, canvases, self._warp_taps, table, self._runs[part], onto)
                for part in _parts(len(self._runs), 4)
            ]
        )

    def carry(self, samples: CoreSamples, table: Array) -> Array:
        """Carries the samples in place, by a stack of maps as in `kernels.carry`.

        Returns a map of the samples' new weights, in the blocks where they lay before.
        """
        return kernels.carry(samples.places, samples.weights, samples.values, table, MOST_WEIGHT)

    def together(self, *jobs: Callable[[], Any]) -> list[Any]:
        """Runs jobs that share nothing that any changes, at once if the device gains by that."""
        return run_together(jobs)

    def add_misfit(
        self, canvases: Array, samples: CoreSamples, layer: Removal | None, gradients: Array | None
    ) -> Array:
        """Returns the samples' weighted squared error as (channels, 1, 1), and adds half its gradient.

        Args:
            canvases: What the samples are compared with.
            samples: Their values count without the `layer`.
            layer: With None, the values count as 0.
            gradients: Canvases that change in place, or None. For one frame, they may be `canvases`.
        """

        def of_channel(channel: int) -> float:
            wanted = 0, self._nothing.ravel(), self._nothing.ravel()
            if layer:
                wanted = layer.first_channel + channel, layer.offsets[channel], layer.scales[channel]
            return kernels.misfit(
                canvases[channel],
                self.taps[0],
                (samples.places, samples.streaks, samples.weights),
                (samples.values, *wanted),
                self._nothing if gradients is None else gradients[channel],
            )

        powers = run_together([partial(of_channel, channel) for channel in range(len(canvases))])
        return np.array(powers, np.float32).reshape(-1, 1, 1)

    def laplacian(self, canvases: Array) -> Array:
        """Returns the sum of each point's four neighbours, less four times its own value."""
        filtered = np.empty_like(canvases)
        for canvas, out in zip(canvases, filtered, strict=True):
            stencils.laplacian(canvas, out)
        return filtered

    def penalty_gradient(self, canvases: Array, stiffness: Array, tension: Array) -> tuple[Array, Array]:
        """Returns half the gradient of the penalty on curvature and slope, and the (channels, 1, 1) penalty.

        The map `stiffness` weighs the squares of the Laplacian, and the number `tension` those of the slope.
        """
        return _filter_each(stencils.penalty_gradient, canvases, stiffness, tension)

    def sharpen(self, canvases: Array, scales: Array, strength: float) -> tuple[Array, Array]:
        """Multiplies by the map `scales`, subtracts `strength` times the Laplacian, and multiplies again.

        Returns the results, and their (channels, 1, 1) dot products with the canvases.
        """
        return _filter_each(stencils.sharpen, canvases, scales, strength)

    def network(self, layers: Sequence[tuple[Floats, Floats]]) -> Callable[..., Array]:
        """Returns what runs the layers of `prior` on this device, and is called as a `CpuPrior` is."""
        return CpuPrior(layers, self.geometry.grid)


def _filter_each(
    stencil: Callable[..., np.float32], canvases: Floats, factors: Floats, number: float
) -> tuple[Floats, Floats]:
    filtered, dots = np.empty_like(canvases), np.empty((len(canvases), 1, 1), np.float32)
    for channel, canvas in enumerate(canvases):
        dots[channel] = stencil(canvas, factors, np.float32(number), filtered[channel])
    return filtered, dots


def _parts(size: int, count: int) -> list[slice]:
    """Splits work for `run_together`, where a thread that comes late still finds some left."""
    return [slice(size * index // count, size * (index + 1) // count) for index in range(count)]
