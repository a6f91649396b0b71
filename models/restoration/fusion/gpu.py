"""The solver's steps on a GPU: the same as in `solver`, in torch."""

from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from uncomb.models.arrays import Floats, Image
from uncomb.models.restoration.fusion.cells import CELL
from uncomb.models.restoration.fusion.samples import PHASE_BITS, PHASES
from uncomb.models.restoration.fusion.solver import LEAST, Problem
from uncomb.models.runtime.cuda_graph import CudaGraph


class GpuSolver:
    def __init__(self, side: int, taps: Floats, most_samples: int, device: str) -> None:
        self._side, self._most_samples, self._device = side, most_samples, torch.device(device)
        self._taps = torch.tensor(taps, device=self._device)
        offsets = torch.arange(taps.shape[1], device=self._device)
        self._window = (side * offsets[:, None] + offsets).flatten()
        self._replays: dict[int, CudaGraph] = {}

    def improve(self, canvas: Floats, problem: Problem) -> None:
        samples = (self._padded(each) for each in (problem.places, problem.values, problem.weights))
        arrays = [
            canvas,
            *samples,
            np.stack([problem.stiffness, problem.resistance]),
            np.array([problem.tension]),
        ]
        if problem.steps not in self._replays:
            self._replays[problem.steps] = CudaGraph(
                partial(self._solve, problem.steps), arrays, self._device
            )
        canvas[:] = self._replays[problem.steps](*arrays)

    def _padded(self, array: Image) -> Image:
        """A graph has fixed shapes, so a window that is still filling gets samples of no weight."""
        missing = self._most_samples - len(array)
        return (
            np.concatenate([array, np.zeros((missing, *array.shape[1:]), array.dtype)]) if missing else array
        )

    def _solve(
        self,
        steps: int,
        canvas: Tensor,
        places: Tensor,
        values: Tensor,
        weights: Tensor,
        maps: Tensor,
        tension: Tensor,
    ) -> Tensor:
        stiffness, resistance = functional.interpolate(maps[None], scale_factor=CELL, mode="bilinear")[0]
        scales = functional.pad(resistance[2:-2, 2:-2].reciprocal(), (2, 2, 2, 2))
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
        for _ in range(steps):
            change = gradient(direction, 0)
            length = size / (direction * change).sum().clamp(min=LEAST)
            canvas, residual = canvas + length * direction, residual - length * change
            scaled, last = scales * residual, size
            size = (scaled * residual).sum()
            direction = scaled + size / last.clamp(min=LEAST) * direction
        return canvas


def _laplacian(image: Tensor) -> Tensor:
    around = image[:-2, 1:-1] + image[2:, 1:-1] + image[1:-1, :-2] + image[1:-1, 2:]
    return functional.pad(around - 4 * image[1:-1, 1:-1], (1, 1, 1, 1))
