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

    def align(self, frame: CoreSamples, reading: Reading, canvas: Array, start: ThumbnailFit) -> Alignment:
        """Refines the flow of one frame against a grey canvas.

        Args:
            frame: The frame's tissue values, with no axis of frames, at the places from which the flow leads.
            reading: The frame whose noise they have.
            canvas: The mean of the channels' canvases.
            start: The first guess.
        """
        backend, geometry, xp, modes = self._backend, self._geometry, self._backend.xp, self.modes
        measured, known, weights = grey(frame.values), frame.weights, modes.padded(start.weights)
        flow, places = self._places(frame, weights)
        shapes = self._operators.read(canvas, places, frame.streaks, 5)
        light = self.light(measured[None], shapes[:1], known, reading.variance)
        factors = geometry.at_cores(light)
        shapes *= factors
        votes = known * self._votes(known * (measured - shapes[0]) ** 2, shapes[1:3], reading.noise)
        # Dirt on the tip misleads both where it is and where the canvas holds it.
        trust = start.trust * backend.sample(start.trust[None], geometry.block_places + flow)
        votes *= geometry.at_cores(trust * trust)[0]
        by_x, by_y = BLOCK**2 * votes * shapes[1:3]
        products = geometry.total(xp.stack([by_x * shapes[1], by_x * shapes[2], by_y * shapes[2]]))
        matrix, assumed = modes.normal_matrix(products), self._looseness.clip(_LEAST_LOOSENESS, None)
        stepper = modes.stepper(matrix, assumed)
        for step in range(_MOST_STEPS):
            if step:
                shapes = factors * self._operators.read(canvas, places, frame.streaks, 5)
            residuals = measured - shapes[0]
            weights = stepper(weights, modes.project(geometry.total(BLOCK * votes * residuals * shapes[1:3])))
            last, (flow, places) = places, self._places(frame, weights)
            moves = places - last
            if float((known * moves * moves).sum() - _SETTLED**2 * known.sum()) <= 0:
                break
        # Doubled, so that deformation which grows is not held back by its own past.
        self._looseness = 2 * modes.measure_looseness(weights, matrix, assumed)
        if float(modes.significance(weights, matrix, assumed)) < _LEAST_MOTION:
            weights = 0 * weights
            flow, places = self._places(frame, weights)
            moves = places - last

        # A blur of covariance C adds half of C times the second derivatives.
        residuals -= moves[0] * shapes[1] + moves[1] * shapes[2]
        bending = votes * shapes[3:]
        blur = 4 * (bending * residuals).sum(axis=1) / ((bending * shapes[3:]).sum(axis=1) + TINY)
        power = (flow * flow * geometry.inside).sum() / geometry.inside.sum()
        x, y, *blurs, power = backend.to_numpy(xp.concatenate([weights[:, 0], blur, power[None]])).tolist()
        motion = BLOCK * complex(x, y), BLOCK * power**0.5, complex(*blurs), start.match
        return Alignment(frame._replace(places=places), flow, light, products[0] + products[2], *motion)

    def light(self, measured: Array, predicted: Array, known: Array, variance: Array) -> Array:
        """Returns smooth maps of the (channels, cores) measured values over the predicted ones."""
        geometry, floor = self._geometry, variance**0.5
        now, before = (
            (known * (abs(each) + floor)).sum(axis=1, keepdims=True) + TINY for each in (measured, predicted)
        )
        predicted = now / before * predicted
        errors = known * (measured - predicted)
        squares = errors * errors
        # Something that moves on its own is no change of light.
        usual = 9 * self._backend.median(squares[:, ::16]) + variance + 0.01 * predicted * predicted
        calm = known * usual / (usual + squares)
        totals = geometry.total(
            self._backend.xp.concatenate([calm * errors, calm * (abs(predicted) + 3 * floor)])
        )
        extra, total = totals[: len(errors)], totals[len(errors) :]
        # Pooling flattens a shadow, so what is left of it is pooled again.
        usual_total = geometry.broad(total) + floor
        change = geometry.broad(extra) / usual_total
        change += geometry.broad(extra - change * total) / usual_total
        change = (1 + change).clip(1 / _LARGEST_LIGHT_CHANGE, _LARGEST_LIGHT_CHANGE)
        return (now / before)[:, :, None] * change

    def rigid_part(self, alignment: Alignment) -> Pose:
        """Returns the shift and turn closest to the flow, from the frame's pixels to the last one's."""
        grid, trust = self._geometry.grid, alignment.evidence + 1e-6 * self._geometry.inside
        middle = complex(*(np.add(grid.corner, np.divide(grid.size_px, 2)) - 0.5))
        return self.modes.rigid_part(alignment.flow, trust, tuple(BLOCK * grid.step_px), middle)

    def _places(self, frame: CoreSamples, weights: Array) -> tuple[Array, Array]:
        flow, geometry = self.modes.field(weights), self._geometry
        return flow, frame.places + self._backend.sample(BLOCK * flow, geometry.map_places)

    def _votes(self, squares: Array, slopes: Array, noise: Array) -> Array:
        """Returns each residual's inverse variance, under Student's t so that outliers count little."""
        geometry = self._geometry
        nearby = geometry.at_cores(geometry.narrow(geometry.total(squares[None])))[0]
        steepness = slopes[0] * slopes[0] + slopes[1] * slopes[1]
        return 1 / (0.5 * (noise + nearby) + 0.15 * squares + _LEAST_ERROR**2 * steepness)
