"""The operations of fusion that need a loop of their own, as the CPU runs them. `gpu` has the others."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

import cv2
import numpy as np

from uncomb.models.arrays import Image
from uncomb.models.interpolation.grid import POINTS, POINTS_PER_PITCH
from uncomb.models.interpolation.linear import interpolate
from uncomb.models.restoration.fusion import kernels
from uncomb.models.restoration.fusion.geometry import Geometry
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
LAPLACIAN = np.array([[0, 1, 0], [1, -4, 1], [0, 1, 0]], np.float32)
IDENTITY = np.array([[0, 0, 0], [0, 1, 0], [0, 0, 0]], np.float32)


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
        self._ones = np.ones(geometry.map_shape, np.float32)
        self._kriged = interpolator.new_blocks()
        self._layers = np.zeros((LAYERS + 1, *geometry.map_shape, kernels.WIDTH), np.float32)
        self._nothing = np.zeros((0, 0), np.float32)

    def set_acceptance(self, acceptance: float) -> None:
        """Has each sample gather a Gaussian of this sigma in pitches, from now on."""
        self.taps = self._taps_for(acceptance * POINTS_PER_PITCH)

    def interpolate(self, values: Array, onto: Array | None = None) -> Array:
        """Returns canvases by kriging from (channels, cores) values, or adds them `onto` others in place."""
        if onto is None:
            onto = np.zeros((len(values), *self.geometry.grid.shape), np.float32)
        blocks, cores, weights = self._kriging
        for channel, canvas in zip(values, onto, strict=True):
            run_together(
                [
                    partial(interpolate, channel, blocks[part], cores[part], weights[part], self._kriged)
                    for part in _halves(len(blocks))
                ]
            )
            kernels.add_blocks(self._kriged, self._ones, canvas)
        return onto

    def read(self, canvas: Array, places: Array, streak: Array, terms: int = 1) -> Array:
        """Returns (terms, n): what cores at (2, n) places see of one canvas, as in `kernels.read`."""
        return kernels.read(canvas, self.taps, places, streak, terms)

    def move(self, canvases: Array, onto: Array, warp: Array, samples: CoreSamples, carry: Array) -> Array:
        """Blends the canvases `onto` others, and carries the samples along. Both change in place.

        `warp` and `carry` are stacks of maps, which make the tables of `kernels.warp` and `kernels.carry`.
        Returns a map of the samples' new weights, in the blocks where they lay before.
        """
        warp, carry = (np.ascontiguousarray(each.transpose(1, 2, 0)) for each in (warp, carry))

        def move_half(frames: slice, rows: slice) -> Array:
            for channel, (canvas, out) in enumerate(zip(canvases, onto, strict=True)):
                kernels.warp(canvas, self._warp_taps, warp, channel, self._runs[rows], out)
            places, _, weights, values = samples.part(frames)
            return kernels.carry(places, weights, values, carry, MOST_WEIGHT)

        halves = zip(_halves(len(samples.weights)), _halves(len(self._runs)), strict=True)
        return np.add(*run_together([partial(move_half, *half) for half in halves]))

    def together(self, first: Callable[[], Any], second: Callable[[], Any]) -> list[Any]:
        """Runs two jobs that share nothing that either changes, at once if the device gains by that."""
        return run_together([first, second])

    def add_misfit(
        self, canvases: Array, samples: CoreSamples, layer: Removal | None, gradients: Array
    ) -> Array:
        """Adds half the gradient of the samples' weighted squared error to `gradients`, and returns them.

        The samples' values count without the `layer`. With None, they count as 0.
        """
        self._misfit(canvases, samples, layer, gradients)
        return gradients

    def power_seen(self, canvases: Array, samples: CoreSamples) -> Array:
        """Returns (channels,): the weighted sum of the squares of what the samples see."""
        return self._misfit(canvases, samples, None, None)

    def filter(self, canvases: Array, taps: Image) -> Array:
        """Returns the canvases correlated with a small square of `taps`, and zero beyond their borders."""
        filtered = np.empty_like(canvases)
        for canvas, out in zip(canvases, filtered, strict=True):
            cv2.filter2D(canvas, -1, taps, out, borderType=cv2.BORDER_CONSTANT)
        return filtered

    def predict(
        self, inputs: Array, features: Array, scale: Array, layers: Sequence[tuple[Array, Array]], onto: Array
    ) -> Array:
        """Runs the network of `prior`, adds its corrections `onto` canvases, and returns its shares' logits.

        Args:
            inputs: Canvases, which enter divided by `scale`.
            features: 16 maps, which enter as they are.
            scale: A map. The corrections are multiplied by it.
            layers: Filters of (2, 2, 32, 32) and their biases.
            onto: Canvases, which change in place.
        """
        lasts = []
        for canvas, out in zip(inputs, onto, strict=True):
            kernels.to_blocks(canvas, self.geometry.active / scale, features, self._layers[0])
            for index, (filters, biases) in enumerate(layers):
                source, target = self._layers[index], self._layers[index + 1]
                least = -np.inf if index == len(layers) - 1 else 0.0
                convolve = partial(kernels.convolve, source, filters, biases, -(index % 2), least)
                run_together(
                    [partial(convolve, self._runs[part], target) for part in _halves(len(self._runs))]
                )
            kernels.add_blocks(target, scale, out)
            lasts.append(target[..., POINTS].copy())
        return np.stack(lasts)

    def _misfit(
        self, canvases: Array, samples: CoreSamples, layer: Removal | None, gradients: Array | None
    ) -> Array:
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

        return np.array([of_channel(channel) for channel in range(len(canvases))], np.float32)


def _halves(count: int) -> tuple[slice, slice]:
    """Splits work in two whatever the machine, so that sums are rounded alike everywhere."""
    return slice(0, count // 2), slice(count // 2, count)
