"""Placing a new frame's cores on the canvas to a small part of their spacing, and matching its light."""

from dataclasses import dataclass

import numpy as np

from uncomb.models.interpolation.grid import BLOCK
from uncomb.models.registration.flow import FlowModes
from uncomb.models.registration.rigid import Pose
from uncomb.models.registration.thumbnails import ThumbnailFit
from uncomb.models.restoration.fusion.operators import CoreSamples, Operators
from uncomb.models.restoration.fusion.reading import Reading
from uncomb.models.runtime.backend import TINY, Array, grey

_HALF_WAVES = 11
"""The finest bending across the field. Finer deformation is left to the innovation."""
_LEAST_LOOSENESS = 0.003
"""Tissue that has been rigid may start to deform by this much, as a share of the loosest prior."""
_LEAST_ERROR = 0.14
"""In points. No core places the tissue better than this, so that a strong edge has no more than one vote."""
_SETTLED = 0.3
"""In points. After a smaller step, another would change little."""
_LEAST_MOTION = 2.5
"""A flow with less power, over its noise's, is a probe at rest. A creep adds up until it passes this."""
_MOST_STEPS = 3
_STRIDE = 8
"""The whole field's light and its typical error are taken from one core in so many."""
_LARGEST_LIGHT_CHANGE = 2.0
"""Between one part of the field and the whole."""


@dataclass(frozen=True)
class Alignment:
    """How a frame lies on the canvas."""

    frame: CoreSamples
    """The frame's cores at their places on the canvas, weighted by whether it has seen them."""
    flow: Array
    """Maps of x and y in blocks, from each place in the frame to where its tissue lies on the canvas."""
    light: Array
    """A map of the frame's brightness over the canvas's."""
    evidence: Array
    """A map of how precisely each block places the tissue."""
    step: complex
    """The mean flow, as x + iy in points."""
    travel: float
    """The root mean square of the flow, in points."""
    blur: complex
    """The frame's blur beyond its streak and the canvas's, as `exposure` counts it."""
    match: float
    """The correlation of the thumbnails."""


class Aligner:
    """Fits a smooth flow by Gauss-Newton, and learns from frame to frame how much the tissue bends."""

    def __init__(self, operators: Operators) -> None:
        self._operators, self._geometry = operators, operators.geometry
        self._backend = self._geometry.backend
        self.modes = FlowModes(self._backend, self._geometry.map_shape, _HALF_WAVES)
        self._looseness = self.modes.loosest
        self._last_weights = self.modes.from_pose(Pose())
        self._shares = self._geometry.inside / self._geometry.inside.sum()

    def align(self, frame: CoreSamples, reading: Reading, canvas: Array, start: ThumbnailFit) -> Alignment:
        """Refines the flow of one frame against a grey canvas.

        Args:
            frame: The frame's tissue values, with no axis of frames, at the places from which the flow leads.
            reading: The frame whose noise they have.
            canvas: The mean of the channels' canvases.
            start: The first guess.
        """
        backend, geometry, xp, modes = self._backend, self._geometry, self._backend.xp, self.modes
        measured, known = grey(frame.values), frame.weights
        weights = modes.extended(start.weights, self._last_weights)
        flow = modes.field(weights)
        places = self._places(frame, flow)
        shapes = self._operators.read(canvas, places, frame.streaks, 5)
        light = self.light(measured[None], shapes[:1], known, reading.variance)
        factors = geometry.at_cores(light)[0]
        residuals, squares = backend.each(_residuals, measured, shapes[0], factors, known)
        # Dirt on the tip misleads both where it is and where the canvas holds it.
        trust = start.trust * backend.sample(start.trust[None], geometry.block_places + flow)
        maps = xp.concatenate([geometry.narrow(geometry.total(squares[None])), trust * trust])
        evidence = known, reading.noise, *geometry.at_cores(maps)
        terms = backend.each(_normal_terms, residuals, shapes[1], shapes[2], factors, *evidence)
        totals, votes = geometry.total(terms[:5]), terms[5]
        products, pulls = totals[:3], totals[3:]
        matrix, assumed = modes.normal_matrix(products), self._looseness.clip(_LEAST_LOOSENESS, None)
        stepper = modes.stepper(matrix, assumed)
        for step in range(_MOST_STEPS):
            if step:
                places = self._places(frame, flow)
                shapes = self._operators.read(canvas, places, frame.streaks, 5)
                residuals = measured - factors * shapes[0]
                pulls = geometry.total(BLOCK * factors * votes * residuals * shapes[1:3])
            weights = stepper(weights, modes.project(pulls))
            last, flow = flow, modes.field(weights)
            if self._travel(flow - last) <= _SETTLED:
                break
        # Doubled, so that deformation which grows is not held back by its own past.
        self._looseness = 2 * modes.measure_looseness(weights, matrix, assumed)
        if float(modes.significance(weights, matrix, assumed)) < _LEAST_MOTION:
            weights, flow = 0 * weights, 0 * flow
        self._last_weights = weights

        moved = self._places(frame, flow)
        terms = backend.each(_blur_terms, residuals, *(moved - places), *shapes[1:], factors, votes)
        sums = terms.sum(axis=1)
        # A blur of covariance C adds half of C times the second derivatives.
        blur = 4 * sums[:2] / (sums[2:] + TINY)
        x, y, *blurs = backend.to_numpy(xp.concatenate([weights[:, 0], blur])).tolist()
        motion = BLOCK * complex(x, y), self._travel(flow), complex(*blurs), start.match
        return Alignment(frame._replace(places=moved), flow, light, products[0] + products[2], *motion)

    def light(self, measured: Array, predicted: Array, known: Array, variance: Array) -> Array:
        """Returns smooth maps of the (channels, cores) measured values over the predicted ones."""
        backend, geometry, floor = self._backend, self._geometry, variance**0.5
        sample = np.s_[..., ::_STRIDE]
        now, before = (
            (known[sample] * (abs(each[sample]) + floor)).sum(axis=1, keepdims=True) + TINY
            for each in (measured, predicted)
        )
        ratio = now / before
        errors = known[sample] * (measured[sample] - ratio * predicted[sample])
        usual = 9 * backend.median(errors * errors) + variance
        terms = backend.each(_light_terms, measured, predicted, known, ratio, usual, floor)
        totals = geometry.total(terms.reshape(2 * len(measured), -1))
        pooled, channels = geometry.broad(totals), len(measured)
        usual_total = pooled[channels:] + floor
        change = pooled[:channels] / usual_total
        # Pooling flattens a shadow, so what is left of it is pooled again.
        change += geometry.broad(totals[:channels] - change * totals[channels:]) / usual_total
        return ratio[:, :, None] * (1 + change).clip(1 / _LARGEST_LIGHT_CHANGE, _LARGEST_LIGHT_CHANGE)

    def rigid_part(self, alignment: Alignment) -> Pose:
        """Returns the shift and turn closest to the flow, from the frame's pixels to the last one's."""
        grid, trust = self._geometry.grid, alignment.evidence + 1e-6 * self._geometry.inside
        middle = complex(*(np.add(grid.corner, np.divide(grid.size_px, 2)) - 0.5))
        return self.modes.rigid_part(alignment.flow, trust, tuple(BLOCK * grid.step_px), middle)

    def _places(self, frame: CoreSamples, flow: Array) -> Array:
        return frame.places + self._backend.sample(BLOCK * flow, self._geometry.map_places)

    def _travel(self, flow: Array) -> float:
        """Returns the root mean square of a flow within the bundle, in points."""
        return float(BLOCK * (flow * flow * self._shares).sum() ** 0.5)


def _residuals(measured: Array, seen: Array, light: Array, known: Array) -> tuple[Array, Array]:
    residual = measured - light * seen
    return residual, known * residual * residual


def _normal_terms(
    residual: Array,
    slope_x: Array,
    slope_y: Array,
    light: Array,
    known: Array,
    noise: Array,
    nearby: Array,
    trust: Array,
) -> tuple[Array, ...]:
    """Returns a core's xx, xy and yy of the normal matrix, its pulls along x and y, and its vote.

    The vote is its inverse variance under Student's t, given the mean square of the residuals `nearby`.
    """
    x, y = light * slope_x, light * slope_y
    variance = 0.5 * (noise + nearby) + 0.15 * residual * residual + _LEAST_ERROR**2 * (x * x + y * y)
    vote = known * trust / variance
    by_x, by_y = BLOCK * vote * x, BLOCK * vote * y
    return BLOCK * by_x * x, BLOCK * by_x * y, BLOCK * by_y * y, by_x * residual, by_y * residual, vote


def _blur_terms(
    residual: Array,
    move_x: Array,
    move_y: Array,
    slope_x: Array,
    slope_y: Array,
    straight: Array,
    diagonal: Array,
    light: Array,
    vote: Array,
) -> tuple[Array, ...]:
    """Returns the terms that regress what is left after a last move on the two kinds of curvature."""
    left = vote * light * (residual - light * (move_x * slope_x + move_y * slope_y))
    weight = vote * light * light
    return left * straight, left * diagonal, weight * straight * straight, weight * diagonal * diagonal


def _light_terms(
    measured: Array, predicted: Array, known: Array, ratio: Array, usual: Array, floor: Array
) -> tuple[Array, Array]:
    """Returns a core's light beyond the prediction, and the prediction, both weighted."""
    expected = ratio * predicted
    error = known * (measured - expected)
    # Something that moves on its own is no change of light.
    spread = usual + 0.01 * expected * expected
    calm = known * spread / (spread + error * error)
    return calm * error, calm * (abs(expected) + 3 * floor)
