"""The canvas that best explains the samples: weighted least squares with a penalty on curvature."""

from dataclasses import dataclass

from uncomb.models.interpolation.grid import POINTS
from uncomb.models.restoration.fusion.geometry import CORES_PER_BLOCK, Geometry
from uncomb.models.restoration.fusion.operators import CoreSamples, Operators, Removal
from uncomb.models.runtime.backend import Array

_CORES_PER_POINT = CORES_PER_BLOCK / POINTS
_TENSION = 0.3
"""The penalty on slope, as a share of the least penalty on curvature."""
_SHARPENING = 0.3
"""Cores see fine detail faintly, so steps are lengthened for it."""
_PENALTY_RESISTANCE, _LEAST_RESISTANCE = 25, 0.1
"""With the samples' density, these make the preconditioner: how hard each point is held."""
_NEWEST_GAIN, _NEWEST_RESISTANCE = 5, 0.15
"""The newest frame alone pulls this much harder than its share, which is about right for fine detail."""
_LENGTH_FRAMES = 2
"""So many frames stand for all in choosing the last step's length."""
_OVERSHOOT = 1.25
"""Lone steps, one in each frame, converge sooner if each goes a little past the best length."""
_COUNTED_CORES = 250
"""About so many of each frame's cores stand for all in measuring those frames' share of the weight."""
_LEAST = 1e-30
"""Keeps a step finite once nothing is left to improve."""


@dataclass(frozen=True)
class Problem:
    """What the canvases are solved for."""

    samples: CoreSamples
    layer: Removal
    stiffness: Array
    """A map of the penalty on curvature."""
    coverage: Array
    """A map of how many frames' worth of samples there are."""


def improve(operators: Operators, canvases: Array, problem: Problem, steps: int) -> Array:
    """Returns better (channels, rows, columns) canvases, after some steps of conjugate gradients.

    One or two steps are enough for live video, because each frame starts from the last one's answer.
    """
    backend, samples = operators.geometry.backend, problem.samples
    stiffness, tension = problem.stiffness, _TENSION * problem.stiffness.min()
    (scales,) = backend.each(_preconditioner, problem.coverage, stiffness, operators.geometry.active)

    gradient, _ = operators.penalty_gradient(canvases, stiffness, tension)
    operators.add_misfit(canvases, samples, problem.layer, gradient)
    direction, size = operators.sharpen(gradient, scales, _SHARPENING)
    for _ in range(steps - 1):
        change, curvature = operators.penalty_gradient(direction, stiffness, tension)
        length = size / (curvature + operators.add_misfit(direction, samples, None, change) + _LEAST)
        (canvases,) = backend.each(_add_scaled, canvases, -length, direction)
        (gradient,) = backend.each(_add_scaled, gradient, -length, change)
        (scaled, size), last = operators.sharpen(gradient, scales, _SHARPENING), size
        (direction,) = backend.each(_add_scaled, scaled, size / (last + _LEAST), direction)

    # The last step needs only its length, which takes far less time than a gradient.
    weights = samples.weights[:, :: samples.weights.shape[1] // _COUNTED_CORES + 1].sum(axis=1)
    share = (weights[:_LENGTH_FRAMES].sum() + 1) / (weights.sum() + 1)
    _, curvature = operators.penalty_gradient(direction, stiffness, tension)
    curvature += operators.add_misfit(direction, samples.part(slice(_LENGTH_FRAMES)), None, None) / share
    length = (_OVERSHOOT if steps == 1 else 1) * size / (curvature + _LEAST)
    return backend.each(_add_scaled, canvases, -length, direction)[0]


def newest_gains(geometry: Geometry, coverage: Array, stiffness: Array) -> Array:
    """Returns (cores,): how hard the newest frame's cores pull canvases that already fit all other samples.

    `coverage` and `stiffness` are maps, as in `Problem`.
    """
    return geometry.at_cores(geometry.backend.each(_newest_gain, coverage, stiffness))[0]


def add_newest(operators: Operators, canvases: Array, newest: CoreSamples, layer: Removal) -> None:
    """Takes one step in place for one frame's samples, whose weights are multiplied by `newest_gains`."""
    operators.add_misfit(canvases, newest._replace(weights=-newest.weights), layer, canvases)


def _preconditioner(coverage: Array, stiffness: Array, active: Array) -> tuple[Array]:
    resistance = coverage * _CORES_PER_POINT + _PENALTY_RESISTANCE * stiffness + _LEAST_RESISTANCE
    return (active / resistance**0.5,)


def _newest_gain(coverage: Array, stiffness: Array) -> tuple[Array]:
    held = coverage * _CORES_PER_POINT + 2 * _PENALTY_RESISTANCE * stiffness
    return (1 / (held / _NEWEST_GAIN + _NEWEST_RESISTANCE),)


def _add_scaled(first: Array, factor: Array, second: Array) -> tuple[Array]:
    return (first + factor * second,)
