"""How the cores respond to tissue: the crosstalk between them, and the width of what each one gathers.

Both blur every frame alike, which alone would pass for softer tissue. Three things tell them from it:

- Light that strays on the sensor's side raises a core's reading, but hardly the curvature of its spot.
- Light that cores swap inside the fibre comes from where their neighbours lie, which is never quite regular.
- A core gathers light over about the patch that it shines from, so a narrow spot means a narrow acceptance.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from uncomb.models.arrays import Doubles
from uncomb.models.bundle.mapping import spot_sharpness
from uncomb.models.bundle.readout import CoreReader, to_places
from uncomb.models.bundle.sampler import LocatedFrame
from uncomb.models.interpolation.grid import POINTS_PER_PITCH
from uncomb.models.restoration.fusion.geometry import Geometry
from uncomb.models.restoration.fusion.operators import ACCEPTANCE, CoreSamples, Operators
from uncomb.models.runtime.backend import NEIGHBOURS, TINY, Array

_SAMPLED_CORES = 6000
_FARTHEST_NEIGHBOUR = 1.45
"""In pitches. A core with a neighbour beyond this lies at the rim, or beside a dead one."""
_EARLY_FRAMES, _LATER_INTERVAL = 12, 16
"""A run's first frames are all measured, and then one in so many, to follow the relay's focus."""
_MEMORY = 0.95
_LEAST_SHARPNESS = 0.05

_USUAL_SPOT_TERMS = np.array([0.23, 0.1, 0, 0, 0])
"""The regression of `read_spots` for a bundle like the simulator's, which holds where frames are noisy."""
_NOISE_IN_TERMS = np.pad([[7 / 6, 8 / 9, 1], [8 / 9, 53 / 72, 5 / 6], [1, 5 / 6, 1]], (0, 2))
"""The covariance of its terms on a hexagonal lattice, where all values are noise of unit variance."""
_NOISE_IN_VALUE = np.array([1, 5 / 6, 1, 0, 0])
_USUAL_WEIGHTS = np.diag([0.02, 0.2, 0.02, 0.02, 0.02])
"""Against the noise, which is not known well enough to part the first two terms where it is strong."""
_MISFIT = 0.006
"""In a texture of one grain the first two terms agree, so this much of their power counts as no cladding."""
_LEAST_NOISE, _UNCLIPPED = 1e-6, 0.999
_LEAST_DETAIL = 3.0
"""A frame counts only if the first term's power, without its noise, is this many times the noise's."""
_UNTANGLING = np.array([[1, -0.7], [-0.07, 1]])
"""Takes the first two terms to the part of the spots' skirts and that of the cladding. Each shows in both."""
_SKIRTS, _OVERLAPS = (0, 0.15, 0.65, 1.05, 2), (0, 0.03, 0.055, 0.2, 0.4)
"""The crosstalk that goes with that part, from sharp Gaussian spots, a real flat's and blurred ones."""
_SPOT_SIGMAS = np.linspace(0.1, 0.34, 25)
_LEAST_ACCEPTANCE, _ACCEPTANCE_PER_SPOT = 0.18, 0.95
"""The relay widens a spot a little. It may widen it much, so a wide spot proves no wide acceptance."""

_USUAL_COUPLING, _MOST_COUPLING, _COUPLING_DOUBT = 0.06, 0.35, 0.07
"""The share of light that is swapped inside the fibre. A measure this uncertain ties with the usual one."""
_SEEN_OF_COUPLING = 0.7
"""The canvas absorbs the rest of an error in the coupling, on simulated bundles and on a real one alike."""
_LEAST_FRAMES = 5
"""A canvas of fewer earlier frames holds too much of these same cores' own errors."""
_MOST_CROSSTALK = 0.6
"""Undoing more would raise the noise by more than it restores."""


@dataclass(frozen=True)
class CoreResponse:
    """The defaults are what a trained model's correction for its rig leaves of a bundle's blur."""

    crosstalk: float = 0.18
    """The light that a core's reading has from its neighbours, over its own."""
    acceptance: float = ACCEPTANCE
    """The sigma in pitches of what a core gathers, beyond the blur of the objective."""

    def unmix(self, geometry: Geometry, values: Array) -> Array:
        """Returns (k, cores) values with what leaked to their neighbours put back."""
        return values + self.crosstalk * (values - geometry.around(values))

    def mix(self, geometry: Geometry, values: Array) -> Array:
        """Returns (k, cores) values with their crosstalk again, as kriging expects them."""
        return values + self.crosstalk / (1 + self.crosstalk) * (geometry.around(values) - values)

    def beyond(self, other: "CoreResponse") -> "CoreResponse":
        """Returns the response that finishes unmixing values which `other` has unmixed."""
        return CoreResponse((self.crosstalk - other.crosstalk) / (1 + other.crosstalk))


class _RunningMean:
    def __init__(self) -> None:
        self._mean: Doubles | None = None
        self._variance, self._count = 0.0, 0

    def update(self, values: Doubles, variance: float) -> tuple[Doubles, float]:
        """Adds values with noise of this variance. Returns them less the earlier mean, and that noise's."""
        mean = values if self._mean is None else self._mean
        changes, total = values - mean, variance + self._variance
        self._count += 1
        share = max(1 / self._count, 1 - _MEMORY)
        self._mean = mean + share * changes
        self._variance = (1 - share) ** 2 * self._variance + share**2 * variance
        return changes, total


class ResponseMeter:
    """Gathers the evidence on the cores' response from a run of frames, at a sample of the cores."""

    def __init__(self, operators: Operators) -> None:
        self._operators, self._geometry = operators, operators.geometry
        self._backend, self._bundle = self._geometry.backend, self._geometry.bundle
        self._reader, self._frames = CoreReader(self._bundle.pitch_px), -1
        self._spot_products = np.zeros((len(_USUAL_SPOT_TERMS), len(_USUAL_SPOT_TERMS) + 1))
        self._earlier_spots = _RunningMean()
        self._coupling_sums = np.zeros(3)
        geometry, to_numpy = self._geometry, self._backend.to_numpy
        neighbours, places = geometry.interpolator.neighbours, to_numpy(geometry.places)
        assert neighbours is not None
        steps = places[:, geometry.rank[neighbours[geometry.order]]] - places[..., None]
        is_regular = np.hypot(*steps).max(axis=1) < _FARTHEST_NEIGHBOUR * POINTS_PER_PITCH
        sharpness = spot_sharpness(self._bundle).mean(axis=0)[geometry.order]
        self._typical_sharpness = max(float(np.median(sharpness)), _LEAST_SHARPNESS)
        fit = np.flatnonzero(is_regular & (sharpness > 0.5 * self._typical_sharpness))
        sampled = fit[:: len(fit) // _SAMPLED_CORES + 1]
        self._sampled, self._cores = self._backend.array(sampled), geometry.order[sampled]
        self._steps = self._backend.array(steps[:, sampled].transpose(0, 2, 1))

    def next_frame(self) -> bool:
        """Counts a frame, and returns whether to measure it."""
        self._frames += 1
        return bool(len(self._cores)) and (self._frames < _EARLY_FRAMES or not self._frames % _LATER_INTERVAL)

    def gain_variance(self, response: CoreResponse) -> float:
        """Returns the error that the flat's noise leaves in each gain, once the values are unmixed."""
        flat_error = self._bundle.flat_noise / self._flat_reading
        return ((1 + response.crosstalk) * flat_error) ** 2

    def read_spots(self, located: LocatedFrame, values: Array, usable: Array) -> None:
        """Regresses what the spots' curvatures say of the light on how the values differ from those around.

        Args:
            located: The frame.
            values: Its (channels, cores) values as they were read, in fusion's order.
            usable: 1 for each core that measured something, and 0 for one that is clipped.
        """
        geometry, bundle, cores, backend = self._geometry, self._bundle, self._cores, self._backend
        if not located.cores_seen:
            return
        channel = len(values) // 2
        sharpness = self._sharpness[channel % len(self._sharpness)]
        shapes = self._reader.shapes(
            located.planes[channel], to_places(located.pose.apply(bundle.centres[cores]))
        )
        light = (
            self._reader.curvatures(shapes) * located.layout.scales[channel, cores] * located.gain / sharpness
        )
        own = backend.xp.stack([values[channel], usable])
        near = geometry.around(own)
        pooled = (
            own[:1],
            near[:1],
            geometry.around(near),
            geometry.at_cores(geometry.wide(geometry.total(own[:1]))),
        )
        picked = backend.pick(backend.xp.concatenate(pooled), self._sampled)
        own, near, far, unclipped, wide = backend.to_numpy(picked).astype(np.float64)
        level = float(np.abs(own).mean()) + TINY
        typical = self._typical_sharpness
        if not bundle.flat_curvatures.size:
            # A version 1 calibration holds no curvatures, so every spot is taken to have the frame's mean.
            typical = max(typical * float(light.mean()) / level, _LEAST_SHARPNESS)
            light = light * (self._typical_sharpness / typical)
        now = np.stack([own - near, own - far, own - wide, wide, light - own, level * unclipped]) / level
        # The change from the earlier frames is free of the flat's noise, and of all that stays with a core.
        changes, noise = self._earlier_spots.update(now, (located.noise / level) ** 2)
        terms = changes[:-1, (unclipped > _UNCLIPPED) & (changes[-1] < 1 - _UNCLIPPED)]
        # The third term takes up glare, and the next two any errors in the focus and the black level.
        terms, count = np.insert(terms, -1, 1, axis=0), terms.shape[1]
        products = np.einsum("in,jn->ij", terms[:-1], terms) / (noise + _LEAST_NOISE)
        # A pixel's noise is in the curvature too, and weighs more there.
        shared = (1 / typical - 1) * _NOISE_IN_VALUE
        usual = np.c_[_USUAL_WEIGHTS, _USUAL_WEIGHTS @ _USUAL_SPOT_TERMS]
        evidence = products - count * np.c_[_NOISE_IN_TERMS, shared]
        # Where the noise was overrated, taking it out may leave nothing to solve.
        if evidence[0, 0] > count * _LEAST_DETAIL and np.linalg.eigvalsh(evidence[:3, :3])[0] > 0:
            evidence[1, 1] += _MISFIT * evidence[0, 0]
            self._spot_products = _MEMORY * self._spot_products + evidence + count * usual

    def read_residuals(
        self, canvas: Array, frame: CoreSamples, residuals: Array, earlier: int, assumed: CoreResponse
    ) -> None:
        """Regresses a frame's residuals on the lopsided part of what each core's neighbours see.

        A blur of the tissue is symmetric, so it adds nothing to that part, and the canvas cannot absorb it.

        Args:
            canvas: The grey canvas of the earlier frames, in this frame's light.
            frame: Where its cores lie on that, and whether it holds them, with no axis of frames.
            residuals: (3, cores): each grey value less its prediction, the variance of that, and the value
                less the mean of its neighbours.
            earlier: The number of frames in the canvas.
            assumed: What the values were unmixed with.
        """
        if earlier < _LEAST_FRAMES:
            return
        backend, xp, read = self._backend, self._backend.xp, self._operators.read
        picked = backend.pick(xp.concatenate([frame.places, frame.weights[None], residuals]), self._sampled)
        places, (known, errors, variances, rough) = picked[:2], picked[2:]
        ring = xp.stack([places[:, None] + self._steps, places[:, None] - self._steps], 1)
        seen = read(canvas, ring.reshape(2, -1), frame.streaks).reshape(2, NEIGHBOURS, -1).mean(axis=1)
        # Close neighbours also pull at the centre that calibration finds, which the second term takes up.
        slopes = (read(canvas, places + 0, frame.streaks, 3)[1:] * self._steps.mean(axis=1)).sum(axis=0)
        terms = xp.stack([(seen[0] - seen[1]) / 2, slopes, errors, rough])
        products = backend.to_numpy((terms[:2, None] * terms * (known / variances)).sum(axis=2)).astype(float)
        power, _, pull, unmixed = products[0] - products[1] * products[0, 1] / (products[1, 1] + TINY)
        # Unmixing has a lopsided part of its own. The coupling is the amount that would leave no pull.
        leverage = -_SEEN_OF_COUPLING * unmixed / (1 + assumed.crosstalk)
        evidence = np.array([leverage, leverage * assumed.crosstalk + pull, power])
        self._coupling_sums = _MEMORY * self._coupling_sums + evidence

    def response(self) -> CoreResponse:
        """Returns the best estimate so far."""
        terms = _USUAL_SPOT_TERMS
        if self._spot_products.any():
            terms = np.linalg.solve(self._spot_products[:, :-1], self._spot_products[:, -1])
        skirts, cladding = (_UNTANGLING @ terms[:2]).clip(0)
        overlap = np.interp(skirts, _SKIRTS, _OVERLAPS)
        leverage, pull, power = self._coupling_sums
        weight, usual = max(leverage, 0) / (power + TINY), 1 / _COUPLING_DOUBT**2
        coupling = (weight * pull + usual * _USUAL_COUPLING) / (weight * leverage + usual)
        coupling = np.clip(coupling, 0, _MOST_COUPLING)
        crosstalk = (1 + coupling) * (1 + overlap) * (1 + cladding) - 1
        # Cladding light counts toward the spot here, so that only a plainly narrow one is believed.
        spot = np.interp(terms[0], self._gaussian_skirts, _SPOT_SIGMAS)
        acceptance = np.clip(_ACCEPTANCE_PER_SPOT * spot, _LEAST_ACCEPTANCE, ACCEPTANCE)
        return CoreResponse(min(float(crosstalk), _MOST_CROSSTALK), round(float(acceptance), 2))

    @cached_property
    def _sharpness(self) -> Doubles:
        return np.asarray(spot_sharpness(self._bundle)[:, self._cores].clip(_LEAST_SHARPNESS), np.float64)

    @cached_property
    def _flat_reading(self) -> float:
        return float(np.median(self._bundle.flat_readings))

    @cached_property
    def _gaussian_skirts(self) -> Doubles:
        """Holds the regression's first term for Gaussian spots of each of the sigmas."""
        steepness = 0.5 / (_SPOT_SIGMAS**2 + (self._reader.sigma_px / self._bundle.pitch_px) ** 2)
        overlaps = NEIGHBOURS * np.exp(-steepness)
        return np.asarray(overlaps * steepness / (1 + overlaps * (1 - steepness)).clip(_LEAST_SHARPNESS))
