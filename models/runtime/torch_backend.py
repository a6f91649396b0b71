"""The operations of `backend` in torch, for a GPU."""

from collections.abc import Callable
from typing import Any

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from uncomb.models.arrays import Image
from uncomb.models.runtime.backend import Array, Backend, gaussian_taps
from uncomb.models.runtime.cuda_graph import as_float, as_signed
from uncomb.models.runtime.formulas import Formula


class TorchBackend(Backend):
    """Computes on one torch device. Each method does what `Backend`'s does."""

    xp = torch
    fft = torch.fft
    in_torch = True

    def __init__(self, device: str) -> None:
        self.device = torch.device(device)
        self._blurs: dict[tuple[float, int], Tensor] = {}
        self._wide_blurs: dict[tuple[float, int], Tensor] = {}

    def array(self, values: Any) -> Array:
        tensor = self._upload(super().array(values))
        return tensor if tensor.is_floating_point() else tensor.long()

    def pixels(self, image: Image) -> Array:
        return as_float(self._upload(as_signed(image)))

    def to_numpy(self, array: Array) -> Image:
        values: Image = array.contiguous().cpu().numpy()
        return values

    def each(self, formula: Formula, *arguments: Array) -> Array:
        return torch.stack([*torch.broadcast_tensors(*formula(*arguments))])

    def blur(self, maps: Array, sigma: float) -> Array:
        return self._blur_matrix(sigma, maps.shape[-2]) @ maps @ self._blur_matrix(sigma, maps.shape[-1]).T

    def wide_blur(self, image: Array, sigma: float) -> Array:
        down, across = (self._wide_blur_matrix(sigma, side) for side in image.shape)
        return down @ image @ across.T

    def shrink(self, maps: Array, factor: int) -> Array:
        return _as_stack(maps, lambda stack: functional.avg_pool2d(stack, factor))

    def resize(self, maps: Array, shape: tuple[int, int]) -> Array:
        return _as_stack(maps, lambda stack: functional.interpolate(stack, shape, mode="bilinear"))

    def sample(self, maps: Array, places: Array) -> Array:
        x, y = (
            2 * each.reshape(1, 1, -1) / (maps.shape[2 - axis] - 1) - 1 for axis, each in enumerate(places)
        )
        values = functional.grid_sample(maps[None], torch.stack([x, y], 3), "bilinear", "border", True)
        return values.reshape(len(maps), *places.shape[1:])

    def sum_by(self, index: Array, amounts: Array, count: int) -> Array:
        return amounts.new_zeros(len(amounts), count).index_add_(1, index, amounts)

    def pick(self, values: Array, index: Array) -> Array:
        return values[:, index]

    def mean_of(self, values: Array, indices: Array) -> Array:
        return values[:, indices].mean(2)

    def median(self, values: Array) -> Array:
        return values.median()

    def quantile_among(self, values: Array, among: Array, share: float) -> Array:
        # Picking the values out would wait for the device to count them.
        rank = (share * among.sum().double()).long()
        return values.where(among, torch.inf).sort().values.take(rank)

    def products(self, rows: Array) -> Array:
        rows = rows.double()
        return rows @ rows.T

    def matmul(self, first: Array, second: Array) -> Array:
        return first @ second

    def solver(self, matrix: Array) -> Callable[[Array], Array]:
        factor = torch.linalg.cholesky_ex(matrix.double()).L
        return lambda vector: torch.cholesky_solve(vector.double()[:, None], factor)[:, 0].float()

    def _upload(self, values: Image) -> Tensor:
        # A blocking copy would wait for all the device's work. CUDA has read the values when this returns.
        return torch.tensor(values).to(self.device, non_blocking=self.device.type == "cuda")

    def _wide_blur_matrix(self, sigma: float, side: int) -> Tensor:
        """A filter down the columns of the identity gives its own matrix."""
        if (sigma, side) not in self._wide_blurs:
            matrix = cv2.GaussianBlur(np.eye(side, dtype=np.float32), (1, 0), sigma)
            self._wide_blurs[sigma, side] = self.array(matrix)
        return self._wide_blurs[sigma, side]

    def _blur_matrix(self, sigma: float, side: int) -> Tensor:
        """Maps are small, so one product with a matrix is quicker than padding and convolving."""
        if (sigma, side) not in self._blurs:
            taps = torch.tensor(gaussian_taps(sigma)).T.expand(side, -1)
            columns = torch.arange(side)[:, None] + torch.arange(taps.shape[1]) - taps.shape[1] // 2
            matrix = torch.zeros(side, side).scatter_add_(1, columns.clamp(0, side - 1), taps)
            self._blurs[sigma, side] = matrix.to(self.device)
        return self._blurs[sigma, side]


def _as_stack(maps: Tensor, change: Callable[[Tensor], Tensor]) -> Tensor:
    changed = change(maps.reshape(1, -1, *maps.shape[-2:]))
    return changed.reshape(*maps.shape[:-2], *changed.shape[-2:])
