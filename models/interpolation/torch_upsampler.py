"""From blocks of the grid to the sensor's pixels in torch, within the bounds that the CPU keeps."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from uncomb.models.arrays import Mask
from uncomb.models.interpolation.grid import BLOCK
from uncomb.models.interpolation.linear import Interpolator
from uncomb.models.interpolation.undershoot import RANGE_CORES, floors_in_torch, limit_undershoot_in_torch
from uncomb.models.interpolation.upsampler import blocks_of


class TorchUpsampler:
    """Gives the part of the frame that the grid covers, which is `in_frame`."""

    def __init__(self, interpolator: Interpolator, mask: Mask, device: torch.device) -> None:
        self._grid = grid = interpolator.grid
        self._sharpens = interpolator.neighbours is not None
        self.in_frame, self._in_grid = grid.overlap(mask.shape)
        cores = np.zeros((grid.active.size, interpolator.cores.shape[1]), np.int32)
        cores[interpolator.blocks] = interpolator.cores
        rows, columns = (
            blocks_of(mask.shape[1 - axis], grid, axis)[self.in_frame[1 - axis]] for axis in (1, 0)
        )
        self._cores, self._rows, self._columns, self._active, self._unfilled, self.inside = (
            torch.tensor(np.ascontiguousarray(each), device=device)
            for each in (cores, rows, columns, grid.active, ~grid.filled, mask[self.in_frame])
        )

    def nearby(self, values: Tensor) -> Tensor:
        """Returns (channels, blocks, k): each block's nearest among the (channels, cores) values."""
        return values.index_select(1, self._cores.flatten()).view(len(values), *self._cores.shape)

    def __call__(self, blocks: Tensor, values: Tensor, nearby: Tensor) -> Tensor:
        """Returns (channels, height, width) in core values, with no dark rings. Only `inside` counts.

        Args:
            blocks: (channels, 16, rows, columns).
            values: The (channels, cores) values that set the bounds.
            nearby: What `nearby` gives for them.
        """
        nearest = nearby[:, :, :RANGE_CORES].reshape(len(values), 1, *self._grid.active.shape, RANGE_CORES)
        lows, highs = nearest.amin(4).relu(), nearest.amax(4).relu()
        if self._sharpens:
            lows = floors_in_torch(lows, highs.masked_fill(self._unfilled, torch.inf), values)
            blocks = limit_undershoot_in_torch(blocks, lows, self._active)
        image = self.enlarge(functional.pixel_shuffle(blocks, BLOCK)[:, 0], "bicubic")
        if not self._sharpens:
            image = image.minimum(self._at_pixels(highs))
        return image.maximum(self._at_pixels(lows))

    def enlarge(self, images: Tensor, mode: str) -> Tensor:
        """Interpolates (channels, rows, columns) that span the grid, in torch's `mode`."""
        large = functional.interpolate(images[:, None].contiguous(), self._grid.size_px[::-1], mode=mode)
        return large[:, 0, *self._in_grid]

    def _at_pixels(self, limits: Tensor) -> Tensor:
        return limits[:, 0].index_select(1, self._rows).index_select(2, self._columns)
