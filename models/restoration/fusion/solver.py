"""The canvas that best explains the samples: weighted least squares with a penalty on curvature."""

from dataclasses import dataclass
from functools import partial
from typing import Protocol

import numpy as np

from uncomb.models.arrays import Floats, Indices
from uncomb.models.jit import kernel
from uncomb.models.parallel import run_together
from uncomb.models.restoration.fusion.cells import CELL, to_points
from uncomb.models.restoration.fusion.samples import add_misfit

_FOUR = np.float32(4)
STEPS = 3
_TENSION = 0.3
"""The penalty on slope, as a share of the least penalty on curvature."""


@dataclass(frozen=True)
class Problem:
    places: Indices
    values: Floats
    weights: Floats
    stiffness: Floats
    """A map of cells: the penalty on curvature."""
    density: Floats
    """A map of cells: the samples' smoothed total weight."""

    @property
    def tension(self) -> np.float32:
        return np.float32(_TENSION * self.stiffness.min())

    @property
    def scales(self) -> Floats:
        """A map of cells: the size of step that suits the local weight of the samples and the penalty."""
        return np.asarray(1 / (self.density / CELL**2 + 10 * self.stiffness + 0.05), np.float32)


class Solver(Protocol):
    def improve(self, canvas: Floats, problem: Problem) -> None:
        """Brings the canvas nearer to the answer, in place."""


class CpuSolver:
    """Conjugate gradients. A few steps are enough, because each frame starts from the last one's answer."""

    def __init__(self, side: int, taps: Floats) -> None:
        self._taps = taps
        self._residual, self._direction, self._moments, *self._parts = np.zeros((5, side, side), np.float32)

    def improve(self, canvas: Floats, problem: Problem) -> None:
        stiffness, scales, tension = to_points(problem.stiffness), to_points(problem.scales), problem.tension
        # The border has no curvature, so it stays as it is.
        scales[:2] = scales[-2:] = scales[:, :2] = scales[:, -2:] = 0
        residual, direction, (first, second) = self._residual, self._direction, self._parts
        # The thread that also has the penalties takes fewer samples.
        split = max(0, len(problem.places) // 2 - canvas.size // 20)

        def gradient(image: Floats, wanted: Floats) -> None:
            def misfit(part: slice, out: Floats) -> None:
                add_misfit(image, self._taps, problem.places[part], wanted[part], problem.weights[part], out)

            def with_penalties() -> None:
                _penalise(image, stiffness, tension, self._moments, first)
                misfit(slice(split), first)

            second[:] = 0
            run_together([with_penalties, partial(misfit, slice(split, None), second)])

        gradient(canvas, problem.values)
        residual[:] = direction[:] = 0
        size = _advance(canvas, residual, direction, first, second, scales, np.float32(1))
        nothing, carried = np.zeros_like(problem.values), 0.0
        for _ in range(STEPS):
            _turn(direction, residual, scales, np.float32(carried))
            gradient(direction, nothing)
            curvature = _dot_sum(direction, first, second)
            if min(size, curvature) <= 1e-20:
                break
            last = size
            size = _advance(canvas, residual, direction, first, second, scales, np.float32(size / curvature))
            carried = size / last


@kernel
def _penalise(image: Floats, stiffness: Floats, tension: np.float32, moments: Floats, out: Floats) -> None:
    """The gradient of the penalties, but for the border."""
    side = len(image)
    # Indices from zero spare the test for negative ones, which would stop the loops being vectorised.
    for y in range(side - 2):
        for x in range(side - 2):
            middle = image[y + 1, x + 1]
            around = image[y, x + 1] + image[y + 2, x + 1] + image[y + 1, x] + image[y + 1, x + 2]
            moments[y + 1, x + 1] = stiffness[y + 1, x + 1] * (around - _FOUR * middle) - tension * middle
    for y in range(side - 2):
        for x in range(side - 2):
            around = moments[y, x + 1] + moments[y + 2, x + 1] + moments[y + 1, x] + moments[y + 1, x + 2]
            out[y + 1, x + 1] = around - _FOUR * moments[y + 1, x + 1]
    for at in range(side):
        out[0, at] = out[-1, at] = out[at, 0] = out[at, -1] = 0


@kernel
def _advance(
    canvas: Floats,
    residual: Floats,
    direction: Floats,
    first: Floats,
    second: Floats,
    scales: Floats,
    length: np.float32,
) -> float:
    """Steps along the direction, whose gradient is first + second. Returns the new residual's scaled size."""
    size = 0.0
    for y in range(len(canvas)):
        row = np.float32(0)
        for x in range(canvas.shape[1]):
            canvas[y, x] += length * direction[y, x]
            residual[y, x] -= length * (first[y, x] + second[y, x])
            row += scales[y, x] * residual[y, x] * residual[y, x]
        size += float(row)
    return size


@kernel
def _turn(direction: Floats, residual: Floats, scales: Floats, carried: np.float32) -> None:
    for y in range(len(direction)):
        for x in range(direction.shape[1]):
            direction[y, x] = scales[y, x] * residual[y, x] + carried * direction[y, x]


@kernel
def _dot_sum(direction: Floats, first: Floats, second: Floats) -> float:
    total = 0.0
    for y in range(len(direction)):
        row = np.float32(0)
        for x in range(direction.shape[1]):
            row += direction[y, x] * (first[y, x] + second[y, x])
        total += float(row)
    return total
