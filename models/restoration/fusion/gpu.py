"""The solver's steps on a GPU: the same as in `solver`, in torch."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from uncomb.models.arrays import Floats, Image
from uncomb.models.restoration.fusion.cells import CELL
from uncomb.models.restoration.fusion.samples import PHASE_BITS, PHASES
from uncomb.models.restoration.fusion.solver import STEPS, Problem
from uncomb.models.restoration.replay import Replay


class GpuSolver:
    def __init__(self, side: int, taps: Floats, most_samples: int, device: str) -> None:
        self._side, self._most_samples, self._device = side, most_samples, torch.device(device)
        self._taps = torch.tensor(taps, device=self._device)
        steps = torch.arange(taps.shape[1], device=self._device)
        self._window = (side * steps[:, None] + steps).flatten()
        self._replay: Replay | None = None

    def improve(self, canvas: Floats, problem: Problem) -> None:
        samples = (self._padded(each) for each in (problem.places, problem.values, problem.weights))
        arrays = [
            canvas,
            *samples,
            np.stack([problem.stiffness, problem.scales]),
            np.array([problem.tension]),
        ]
        self._replay = self._replay or Replay(self._solve, arrays, self._device)
        canvas[:] = self._replay(*arrays)

    def _padded(self, array: Image) -> Image:
        """A graph has fixed shapes, so a window that is still filling gets samples of no weight."""
        missing = self._most_samples - len(array)
        return (
            np.concatenate([array, np.zeros((missing, *array.shape[1:]), array.dtype)]) if missing else array
        )

    def _solve(
        self, canvas: Tensor, places: Tensor, values: Tensor, weights: Tensor, maps: Tensor, tension: Tensor
    ) -> Tensor:
        stiffness, scales = functional.interpolate(maps[None], scale_factor=CELL, mode="bilinear")[0]
        scales = functional.pad(scales[2:-2, 2:-2], (2, 2, 2, 2))
        corners = (places.long() >> PHASE_BITS) - 1
        within = corners.clamp(0, self._side - self._taps.shape[1])
        weights = weights * (corners == within).all(dim=1)
        points = ((within[:, 1:] * self._side + within[:, :1]) + self._window).flatten()
        taps = self._taps.index_select(0, places.flatten() & (PHASES - 1)).view(len(places), 2, -1)
        shares = (taps[:, 1, :, None] * taps[:, 0, None]).flatten(1)

        def gradient(image: Tensor, wanted: Tensor | float) -> Tensor:
            seen = (image.flatten().index_select(0, points).view_as(shares) * shares).sum(dim=1)
            penalty = _laplacian(stiffness * _laplacian(image) - tension * image)
            amounts = (weights * (seen - wanted))[:, None] * shares
            return penalty.flatten().index_add_(0, points, amounts.flatten()).view_as(image)

        residual = -gradient(canvas, values)
        direction = scales * residual
        size = (direction * residual).sum()
        for _ in range(STEPS):
            change = gradient(direction, 0)
            length = size / (direction * change).sum().clamp(min=1e-20)
            canvas, residual = canvas + length * direction, residual - length * change
            scaled, last = scales * residual, size
            size = (scaled * residual).sum()
            direction = scaled + size / last.clamp(min=1e-20) * direction
        return canvas


def _laplacian(image: Tensor) -> Tensor:
    around = image[:-2, 1:-1] + image[2:, 1:-1] + image[1:-1, :-2] + image[1:-1, 2:]
    return functional.pad(around - 4 * image[1:-1, 1:-1], (1, 1, 1, 1))
