"""The canvas that best explains the samples: weighted least squares with a penalty on curvature."""

from dataclasses import dataclass

from uncomb.models.interpolation.grid import POINTS
from uncomb.models.restoration.fusion.geometry import CORES_PER_BLOCK
from uncomb.models.restoration.fusion.operators import IDENTITY, LAPLACIAN, CoreSamples, Operators, Removal
from uncomb.models.runtime.backend import Array

_TENSION = 0.3
"""The penalty on slope, as a share of the least penalty on curvature."""
_SHARPENING = IDENTITY - 0.3 * LAPLACIAN
"""Cores see fine detail faintly, so steps are lengthened for it."""
_PENALTY_RESISTANCE, _LEAST_RESISTANCE = 25, 0.1
"""With the samples' density, these make the preconditioner: how hard each point is held."""
_NEWEST_GAIN, _NEWEST_RESISTANCE = 5, 0.15
"""The newest frame alone pulls this much harder than its share, which is about right for fine detail."""
_LENGTH_FRAMES = 4
"""So many frames stand for all in choosing the last step's length."""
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
    geometry, samples = operators.geometry, problem.samples
    density = problem.coverage * (CORES_PER_BLOCK / POINTS)
    resistance = density + _PENALTY_RESISTANCE * problem.stiffness + _LEAST_RESISTANCE
    tension = _TENSION * problem.stiffness.min()
    stiffness, scales = geometry.at_points(geometry.backend.xp.stack([problem.stiffness, resistance**-0.5]))
    scales *= geometry.free

    def penalty_gradient(images: Array) -> Array:
        moments = operators.filter(images, LAPLACIAN)
        moments *= stiffness
        moments -= tension * images
        return operators.filter(moments, LAPLACIAN)

    def preconditioned(gradients: Array) -> Array:
        return scales * operators.filter(scales * gradients, _SHARPENING)

    def dot(first: Array, second: Array) -> Array:
        return geometry.backend.xp.einsum("cyx,cyx->c", first, second)[:, None, None]

    gradient = operators.add_misfit(canvases, samples, problem.layer, penalty_gradient(canvases))
    direction = preconditioned(gradient)
    size = dot(direction, gradient)
    for _ in range(steps - 1):
        change = operators.add_misfit(direction, samples, None, penalty_gradient(direction))
        length = size / (dot(direction, change) + _LEAST)
        canvases, gradient = canvases - length * direction, gradient - length * change
        scaled, last = preconditioned(gradient), size
        size = dot(scaled, gradient)
        direction = scaled + size / (last + _LEAST) * direction
    # The last step needs only its length, which takes far less time than a gradient.
    some = samples.part(slice(_LENGTH_FRAMES))
    share = (some.weights.sum() + 1) / (samples.weights.sum() + 1)
    curvature = operators.power_seen(direction, some)[:, None, None] / share
    return canvases - size / (curvature + dot(direction, penalty_gradient(direction)) + _LEAST) * direction


def add_newest(operators: Operators, canvases: Array, problem: Problem) -> None:
    """Takes one step in place for the newest frame's samples alone, as if the canvases fitted all others."""
    geometry = operators.geometry
    held = problem.coverage * (CORES_PER_BLOCK / POINTS) + 2 * _PENALTY_RESISTANCE * problem.stiffness
    steps = operators.add_misfit(
        canvases, problem.samples, problem.layer, geometry.backend.xp.zeros_like(canvases)
    )
    steps *= geometry.at_points(geometry.active / (held / _NEWEST_GAIN + _NEWEST_RESISTANCE))
    canvases -= steps
