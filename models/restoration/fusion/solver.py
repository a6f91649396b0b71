"""The canvas that best explains the samples: weighted least squares with a penalty on curvature."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Protocol

import cv2
import numpy as np

from uncomb.models.arrays import Floats, Indices
from uncomb.models.restoration.fusion.cells import CELL, to_points
from uncomb.models.restoration.fusion.samples import add_misfit, power_seen
from uncomb.models.runtime.jit import kernel
from uncomb.models.runtime.parallel import run_together

LEAST = 1e-20
"""Keeps a step finite once nothing is left to improve."""
_FOUR = np.float32(4)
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
    steps: int

    @property
    def tension(self) -> np.float32:
        return np.float32(_TENSION * self.stiffness.min())

    @property
    def resistance(self) -> Floats:
        """A map of cells: how hard the samples and the penalty hold each point. Steps are divided by it."""
        return np.asarray(self.density / CELL**2 + 40 * self.stiffness + 0.3, np.float32)


class Solver(Protocol):
    def improve(self, canvas: Floats, problem: Problem) -> None:
        """Brings the canvas nearer to the answer, in place."""


class CpuSolver:
    """Conjugate gradients. A few steps are enough, because each frame starts from the last one's answer."""

    def __init__(self, side: int, taps: Floats) -> None:
        self._taps = taps
        self._residual, self._direction, self._moments, *self._parts = np.zeros((5, side, side), np.float32)

    def improve(self, canvas: Floats, problem: Problem) -> None:
        stiffness, scales, tension = (
            to_points(problem.stiffness),
            to_points(problem.resistance),
            problem.tension,
        )
        np.reciprocal(scales, out=scales)
        # The border has no curvature, so it stays as it is.
        scales[:2] = scales[-2:] = scales[:, :2] = scales[:, -2:] = 0
        residual, direction, (first, second) = self._residual, self._direction, self._parts
        # The thread that also has the penalties takes fewer samples.
        split = max(0, len(problem.places) // 2 - canvas.size // 20)

        parts = slice(split), slice(split, None)

        def gradient(image: Floats, wanted: Floats) -> None:
            def add(part: slice, out: Floats) -> None:
                if out is first:
                    _penalise(image, stiffness, tension, self._moments, out)
                else:
                    out[:] = 0
                add_misfit(image, self._taps, problem.places[part], wanted[part], problem.weights[part], out)

            run_together([partial(add, *each) for each in zip(parts, (first, second), strict=True)])

        def power(part: slice) -> float:
            return power_seen(direction, self._taps, problem.places[part], problem.weights[part])

        def with_penalties() -> float:
            return _penalty(direction, stiffness, tension) + power(parts[0])

        gradient(canvas, problem.values)
        residual[:] = direction[:] = 0
        size = _advance(canvas, residual, direction, first, second, scales, np.float32(1))
        _turn(direction, residual, scales, np.float32(0))
        for _ in range(problem.steps - 1):
            gradient(direction, np.zeros_like(problem.values))
            last, length = size, size / max(_dot_sum(direction, first, second), LEAST)
            size = _advance(canvas, residual, direction, first, second, scales, np.float32(length))
            _turn(direction, residual, scales, np.float32(size / max(last, LEAST)))
        # The last step needs only its length, which takes half the time of a gradient.
        jobs: list[Callable[[], float]] = [with_penalties, partial(power, parts[1])]
        curvature = sum(run_together(jobs))
        cv2.scaleAdd(direction, size / max(curvature, LEAST), canvas, canvas)


@kernel
def _penalty(image: Floats, stiffness: Floats, tension: np.float32) -> float:
    """The image times `_penalise` of it, if its border is zero."""
    total = 0.0
    for y in range(len(image) - 2):
        row = np.float32(0)
        for x in range(len(image) - 2):
            middle = image[y + 1, x + 1]
            around = image[y, x + 1] + image[y + 2, x + 1] + image[y + 1, x] + image[y + 1, x + 2]
            curve = around - _FOUR * middle
            row += curve * (stiffness[y + 1, x + 1] * curve - tension * middle)
        total += float(row)
    return total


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
