"""From the raw frame to the picture on a GPU: the same steps as `cpu`, in torch."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

from uncomb.models.arrays import Image
from uncomb.models.bundle.bundle import Bundle
from uncomb.models.bundle.sampler import CoreLayout
from uncomb.models.interpolation.grid import POINTS
from uncomb.models.interpolation.linear import (
    SHRINK_FLOOR,
    SHRINK_SLOPE,
    SHRINK_STRIDE,
    WEIGHT_UNIT,
    Interpolator,
)
from uncomb.models.interpolation.torch_upsampler import TorchUpsampler
from uncomb.models.restoration.corenet.network import CoreNet
from uncomb.models.restoration.method import CoreReading
from uncomb.models.runtime.cuda_graph import CudaGraph, as_float, as_pixels
from uncomb.models.runtime.devices import describe_device


class GpuBackend:
    """The network runs in half precision. The linear steps keep float32, which 16-bit frames need."""

    def __init__(
        self,
        bundle: Bundle,
        interpolator: Interpolator,
        corenet: Mapping[str, Image] | None,
        device: str,
    ) -> None:
        self.device = describe_device(device)
        self._device = torch.device(device)
        self._grid = grid = interpolator.grid
        # Unfilled blocks get zero weights, which is quicker here than leaving them out.
        weights = np.zeros((grid.active.size, *interpolator.weights.shape[1:]), np.float32)
        weights[interpolator.blocks] = interpolator.weights
        self._weights = self._tensor(weights / WEIGHT_UNIT)
        self._upsampler = TorchUpsampler(interpolator, bundle.mask, self._device)
        self._neighbours = None if interpolator.neighbours is None else self._tensor(interpolator.neighbours)
        self._network = None
        if corenet is not None:
            self._network = CoreNet.from_arrays(corenet).to(self._device, torch.float16)
            for filters in self._network.filters:
                filters.data = filters.data.contiguous(memory_format=torch.channels_last)
        self._active = self._tensor(grid.active).half()
        self._layout: CoreLayout | None = None
        self._kind: tuple[object, ...] | None = None

    def run(self, cores: CoreReading, ceiling: float) -> Image:
        """Returns planes like the frame's. The GPU reads the cores from the raw pixels, unless corrected."""
        located = cores.located
        if cores.corrected is not None:
            return self._run_corrected(cores, ceiling)
        planes, terms = (
            located.planes,
            np.array([located.noise, ceiling, located.gain, *located.black], np.float32),
        )
        if self._kind != (planes.dtype, len(planes)):
            self._tables = self._read_tables(cores)
            self._graph = CudaGraph(self._restore, [planes, terms], self._device)
            self._kind = planes.dtype, len(planes)
        elif located.layout is not self._layout:
            # In place, since the graph holds these tensors' addresses.
            for table, fresh in zip(self._tables, self._read_tables(cores), strict=True):
                table.copy_(fresh)
        self._layout = located.layout
        return self._graph(planes, terms)

    def _run_corrected(self, cores: CoreReading, ceiling: float) -> Image:
        planes = cores.located.planes
        terms = np.array([cores.located.noise, ceiling, *cores.located.layout.peak], np.float32)
        if self._kind != (planes.dtype, len(planes), "corrected"):
            like = self._tensor(planes)

            def restore(values: Tensor, terms: Tensor) -> Tensor:
                return self._from_values(values, terms, terms[2:, None, None], like)

            self._graph = CudaGraph(restore, [cores.values, terms], self._device)
            self._kind = planes.dtype, len(planes), "corrected"
        return self._graph(cores.values, terms)

    def _tensor(self, array: Image) -> Tensor:
        return torch.tensor(np.ascontiguousarray(array), device=self._device)

    def _read_tables(self, cores: CoreReading) -> list[Tensor]:
        layout, reader, width = cores.located.layout, cores.sampler.reader, cores.located.planes.shape[2]
        corners, x, y = self._tensor(layout.windows).T
        across, down = self._tensor(reader.across)[x], self._tensor(reader.down)[y]
        rows, columns = (torch.arange(taps.shape[1], device=self._device) for taps in (down, across))
        pixels = corners[:, None, None] + rows[:, None] * width + columns
        weights = down[:, :, None] * across[:, None]
        levels = (
            self._tensor(part) for part in (layout.offsets, layout.scales, layout.peak.reshape(-1, 1, 1))
        )
        return [pixels.flatten(1).int(), weights.flatten(1), *levels]

    def _restore(self, planes: Tensor, terms: Tensor) -> Tensor:
        pixels, weights, offsets, scales, peak = self._tables
        channels = len(planes)
        windows = as_float(planes.flatten(1).index_select(1, pixels.flatten())).view(channels, *pixels.shape)
        values = ((windows * weights).sum(2) - offsets - terms[3:, None]) * scales * terms[2]
        return self._from_values(values, terms, peak, planes)

    def _from_values(self, values: Tensor, terms: Tensor, peak: Tensor, planes: Tensor) -> Tensor:
        """`terms` start with the noise and the ceiling. `planes` only give the result's shape and type."""
        grid, channels = self._grid, len(planes)
        if self._neighbours is not None:
            differences = values - values[:, self._neighbours].mean(2)
            share = terms[0].square() / (
                differences[:, ::SHRINK_STRIDE].square().mean(1, keepdim=True) + 1e-20
            )
            values = values - (SHRINK_SLOPE * (share - SHRINK_FLOOR)).clamp(0, 1) * differences
        upsampler, nearby = self._upsampler, self._upsampler.nearby(values)
        blocks = (nearby[..., None] * self._weights).sum(2).view(channels, *grid.active.shape, POINTS)
        blocks = blocks.permute(0, 3, 1, 2)
        if self._network is not None:
            blocks = self._network(blocks, terms[:1], self._active)
        clipped = (upsampler(blocks, values, nearby) * peak).minimum(terms[1]) * upsampler.inside
        picture = torch.zeros_like(planes)
        picture[:, *upsampler.in_frame] = as_pixels(clipped, planes)
        return picture
