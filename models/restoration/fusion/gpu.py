"""Fusion's loops in torch, for a GPU. Each method does what the one in `operators` does."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from uncomb.models.arrays import Floats, Image
from uncomb.models.interpolation.grid import BLOCK, POINTS
from uncomb.models.interpolation.linear import WEIGHT_UNIT
from uncomb.models.interpolation.torch_upsampler import TorchUpsampler
from uncomb.models.restoration.fusion.blending import DEEPER, Blend, BrightnessPatches
from uncomb.models.restoration.fusion.geometry import Geometry
from uncomb.models.restoration.fusion.kernels import LEAST_WEIGHT, WARP_LANES
from uncomb.models.restoration.fusion.operators import MOST_WEIGHT, CoreSamples, Operators, Removal
from uncomb.models.restoration.fusion.taps import PHASE_BITS, PHASES
from uncomb.models.runtime.backend import Array
from uncomb.models.runtime.cuda_graph import as_float, as_pixels, as_signed


def run_network(inputs: Tensor, layers: Iterable[tuple[Any, Any]], active: Tensor) -> Tensor:
    """Runs (batch, 32, rows, columns) through layers of filters and biases, in the `active` blocks."""
    features = inputs
    for index, (filters, biases) in enumerate(layers):
        features = functional.conv2d(
            features.relu() if index else features, filters, biases, padding=index % 2
        )
        features = features * active[..., : features.shape[2], : features.shape[3]]
    return features


class TorchOperators(Operators):
    """Keeps all its arrays on the geometry's device."""

    def __init__(self, geometry: Geometry) -> None:
        super().__init__(geometry)
        array, (blocks, cores, weights) = geometry.backend.array, self._kriging
        # Unfilled blocks get zero weights, which is quicker here than leaving them out.
        all_cores = np.zeros((geometry.grid.active.size, cores.shape[1]), np.int32)
        all_weights = np.zeros((*all_cores.shape, POINTS), np.float32)
        all_cores[blocks], all_weights[blocks] = cores, weights / WEIGHT_UNIT
        self._cores, self._weights = array(all_cores), array(all_weights)
        self._block_weights = self._weights.mean(2)
        self._points = array(np.indices(geometry.grid.shape, float)[::-1])
        self._free = _at_points(geometry.active)
        self._lanes = array(np.arange(WARP_LANES))
        self._signs = array([1.0, -1.0])

    def interpolate(self, values: Array, onto: Array | None = None, wanted: Array | None = None) -> Array:
        blocks = (values[:, self._cores, None] * self._weights).sum(2).transpose(1, 2)
        canvases = functional.pixel_shuffle(blocks.unflatten(2, self.geometry.map_shape), BLOCK)[:, 0]
        return canvases if onto is None else onto.add_(canvases)

    def thumbnail(self, values: Array) -> Array:
        return (values[self._cores] * self._block_weights).sum(1).reshape(self.geometry.map_shape)

    def read(self, canvas: Array, places: Array, streak: Array, terms: int = 1) -> Array:
        points, (x, y) = self._windows(self._ends(places, streak), self.taps.shape[2])
        # For each derivative along y and each along x, the mean over the streak's two ends.
        orders = slice((terms + 1) // 2)
        strips = (canvas.take(points) * self.taps[orders, y][..., None]).sum(-2)
        seen = (strips[:, None] * self.taps[orders, x]).sum(-1).mean(2)
        if terms == 1:
            return seen[0]
        slopes = [seen[0, 0], seen[0, 1], seen[1, 0]]
        return torch.stack(slopes if terms == 3 else [*slopes, seen[0, 2] - seen[2, 0], 2 * seen[1, 1]])

    def warp(self, canvases: Array, onto: Array, table: Array) -> None:
        table = _at_points(table)
        points, (x, y) = self._windows(_affine(table, self._points), WARP_LANES, centre=2)
        strips = (canvases.flatten(1)[:, points] * self._warp_taps[y][..., None]).sum(-2)
        onto.lerp_(table[7:] * (strips * self._warp_taps[x]).sum(-1), table[6] * self._free)

    def carry(self, samples: CoreSamples, table: Array) -> Array:
        places, (rows, columns) = samples.places.transpose(0, 1), self.geometry.map_shape
        x, y = ((places + 0.5) / BLOCK).long()
        blocks = y.clamp(0, rows - 1) * columns + x.clamp(0, columns - 1)
        table = table.flatten(1)[:, blocks]
        places.copy_(_affine(table, places))
        weights = (samples.weights * table[6]).clamp(max=MOST_WEIGHT)
        samples.weights.copy_(weights * (weights > LEAST_WEIGHT))
        samples.values.mul_(table[7:].transpose(0, 1))
        totals = self.geometry.backend.sum_by(
            blocks.flatten(), samples.weights.reshape(1, -1), rows * columns
        )
        return totals.reshape(rows, columns)

    def together(self, *jobs: Callable[[], Any]) -> list[Any]:
        # The first job waits for the picture, so the device is given the others' work before it.
        others = [job() for job in jobs[1:]]
        return [jobs[0](), *others]

    def laplacian(self, canvases: Array) -> Array:
        # A convolution would round to TF32 on CUDA, which is coarser than the curvature of faint tissue.
        along_x = canvases[:, 1:-1].diff(2, dim=2)
        return functional.pad(along_x + canvases[:, :, 1:-1].diff(2, dim=1), (1, 1, 1, 1))

    def penalty_gradient(self, canvases: Array, stiffness: Array, tension: Array) -> tuple[Array, Array]:
        gradients = self.laplacian(_at_points(stiffness) * self.laplacian(canvases) - tension * canvases)
        return gradients, (gradients * canvases).sum((1, 2), keepdim=True)

    def sharpen(self, canvases: Array, scales: Array, strength: float) -> tuple[Array, Array]:
        scales = _at_points(scales)
        scaled = scales * canvases
        sharp = scales * (scaled - strength * self.laplacian(scaled))
        return sharp, (sharp * canvases).sum((1, 2), keepdim=True)

    def network(self, layers: Sequence[tuple[Floats, Floats]]) -> Callable[..., Array]:
        array = self.geometry.backend.array
        tensors = [(array(filters.transpose(3, 2, 0, 1)), array(biases)) for filters, biases in layers]
        return partial(self._predict, tensors)

    def _predict(
        self, layers: Sequence[tuple[Array, Array]], inputs: Array, features: Array, scale: Array, onto: Array
    ) -> Array:
        active = self.geometry.active
        blocks = functional.pixel_unshuffle(inputs[:, None], BLOCK) * (active / scale)
        blocks = torch.cat([blocks, features.expand(len(inputs), -1, -1, -1)], 1)
        outputs = run_network(blocks, layers, active)
        onto += functional.pixel_shuffle(outputs[:, :POINTS] * scale, BLOCK)[:, 0]
        return outputs[:, POINTS]

    def add_misfit(
        self, canvases: Array, samples: CoreSamples, layer: Removal | None, gradients: Array | None
    ) -> Array:
        ends = self._ends(samples.places.transpose(0, 1), samples.streaks.T)
        points, (x, y) = self._windows(ends, self.taps.shape[2])
        shares = 0.5 * self.taps[0][y][..., None] * self.taps[0][x][..., None, :]
        errors = (canvases.flatten(1)[:, points] * shares).sum((1, 4, 5))
        if layer:
            errors -= layer.apply(samples.values).transpose(0, 1)
        weighted = samples.weights * errors
        if gradients is not None:
            amounts = weighted[:, None, :, :, None, None] * shares
            gradients.view(len(canvases), -1).index_add_(1, points.flatten(), amounts.flatten(1))
        return (weighted * errors).sum((1, 2), keepdim=True)

    def _ends(self, places: Tensor, streaks: Tensor) -> Tensor:
        """Returns (2, ends, ..., cores), from (2, ..., cores) places and (2, ...) streaks."""
        signs: Tensor = self._signs.view(2, *[1] * (places.ndim - 1))
        return places[:, None] + signs * streaks[:, None, ..., None]

    def _windows(self, places: Tensor, size: int, centre: int = 1) -> tuple[Tensor, tuple[Tensor, Tensor]]:
        """Returns the flat indices of the (..., size, size) windows at (2, ...) places, and their phases."""
        height, width = self.geometry.grid.shape
        firsts = ((places - centre) * PHASES + 0.5).nan_to_num().clamp(0, 2**30).long()
        x, y = firsts[0].clamp(max=(width - size) * PHASES), firsts[1].clamp(max=(height - size) * PHASES)
        corners, lanes = (y >> PHASE_BITS) * width + (x >> PHASE_BITS), self._lanes[:size]
        return corners[..., None, None] + (width * lanes[:, None] + lanes), (x & PHASES - 1, y & PHASES - 1)


class TorchBlender:
    """Does what `Blender` does. Only the finished picture leaves the device."""

    def __init__(self, geometry: Geometry) -> None:
        self._backend, self._device = geometry.backend, geometry.places.device
        self._patches = BrightnessPatches(geometry.bundle, geometry.backend)
        self._upsampler = TorchUpsampler(geometry.interpolator, geometry.bundle.mask, self._device)

    def prepare(self, planes: Image, values: Floats, peaks: Floats, ceiling: float) -> Blend:
        picture = torch.from_numpy(as_signed(planes).copy()).to(self._device, non_blocking=True)
        upsampler, single, cores = self._upsampler, as_float(picture), self._backend.array(values)
        channels = zip(single, cores, peaks.tolist(), strict=True)
        levels = torch.stack([self._brightness(*channel, ceiling) for channel in channels], 1)
        (gains, offsets), floors = levels[..., None, None], DEEPER * cores

        def blend(canvases: Tensor, shares: Tensor) -> Image:
            blocks = functional.pixel_unshuffle(canvases[:, None], BLOCK)
            fused = (gains * upsampler(blocks, floors, upsampler.nearby(floors)) + offsets).clamp(0, ceiling)
            shares = upsampler.enlarge(shares, "bilinear") * upsampler.inside
            blended = single[:, *upsampler.in_frame].lerp(fused, shares)
            picture[:, *upsampler.in_frame] = as_pixels(blended, picture)
            return self._backend.to_numpy(picture).view(planes.dtype)

        return blend

    def _brightness(self, plane: Tensor, values: Tensor, peak: float, ceiling: float) -> Tensor:
        patches, shown = self._patches, plane.take(self._patches.pixels)
        measured = values.where(shown < ceiling, values.clamp(max=ceiling / peak)).double()
        amounts = torch.stack([shown.double(), measured, measured * measured])
        return torch.stack(
            patches.fit(self._backend.sum_by(patches.numbers, amounts, len(patches.sizes)), peak)
        ).float()


def _at_points(maps: Tensor) -> Tensor:
    return maps.repeat_interleave(BLOCK, -2).repeat_interleave(BLOCK, -1)


def _affine(table: Tensor, places: Tensor) -> Tensor:
    return table[0:6:3] * places[0] + table[1:6:3] * places[1] + table[2:6:3]
