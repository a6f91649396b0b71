"""Following the bundle as it drifts on the sensor, and noticing a frame that the calibration does not fit."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import cKDTree

from uncomb.models.arrays import Doubles, Floats, Image, Indices
from uncomb.models.bundle.bundle import Bundle
from uncomb.models.bundle.cores import NEIGHBOUR_REACH
from uncomb.models.bundle.honeycomb import honeycomb_match
from uncomb.models.bundle.readout import SUBPIXELS, CoreReader, Shape, to_places
from uncomb.models.errors import FrameMismatchError
from uncomb.models.jit import kernel

LARGEST_DRIFT = 0.6
"""In pitches; half a pitch with room for error."""

_LARGEST_TWIST = 0.15
"""In pitches at the rim, from rotation or a change of scale, which are not followed."""
_PROBE_PAIRS = 400
_SURE = 0.9
_RECALIBRATE = "take a new flat and calibrate again."


@dataclass(frozen=True)
class Lock:
    shift: tuple[int, int]
    """The drift as (x, y) in 1/32 px."""
    noise: float
    """The deviation of a core's value, where the flat's value is 1."""


@dataclass(frozen=True)
class _Fit:
    shift: Doubles
    """In 1/32 px, like the two below."""
    error: float
    twist: float
    """The part of the twist at the rim that noise cannot explain."""
    coherence: float
    """1 when every lit core peaks where it should, 0 when the places are unrelated to the cores."""
    shapes: Floats


class DriftTracker:
    """Checks a few hundred cores in each frame, and all of them only when those leave doubt."""

    def __init__(self, bundle: Bundle, reader: CoreReader) -> None:
        self._bundle, self._reader = bundle, reader
        self._pitch = bundle.pitch_px * SUBPIXELS
        self._all = to_places(bundle.centres)
        self._black = float(bundle.dark.mean())
        readings = bundle.flat_readings.mean(axis=0)
        self._typical = float(np.median(readings))
        pairs, order = _probe_pairs(bundle, readings)
        self._probes = np.ascontiguousarray(self._all[pairs.ravel()])
        self._pair_contrast = _contrast(readings[pairs])
        # A regular lattice looks the same one core along; only the pattern of gains tells them apart.
        telling = np.abs(self._pair_contrast).mean() > 3 * bundle.flat_noise / self._typical
        self._check_gains = order > 0.5 and telling
        axis = np.linspace(-1, 1, 9) * 0.7 * self._pitch
        self._search = np.array([(x, y) for x in axis for y in axis if np.hypot(x, y) <= 0.75 * self._pitch])
        self._last = np.zeros(2)

    def locate(self, plane: Image) -> Lock:
        """Raises FrameMismatchError unless the frame shows the calibrated cores, or is dark."""
        fit = self._refine(plane, self._probes, self._last)
        if fit.coherence > 0.7 and not self._check_gains and not self._is_sure(fit):
            fit = self._refine(plane, self._all, fit.shift)
        if not self._is_sure(fit):
            candidates = [
                self._refine(plane, self._probes, start) for start in self._starts(plane, self._probes)
            ]
            sure = [candidate for candidate in candidates if self._is_sure(candidate)]
            fit = min(sure, key=lambda one: np.hypot(*one.shift)) if sure else self._look_closely(plane)
        if fit.twist > _LARGEST_TWIST * self._pitch:
            raise FrameMismatchError(f"The bundle has turned or changed scale on the sensor: {_RECALIBRATE}")
        significant = np.hypot(*fit.shift) > max(3 * fit.error, 1.5)
        self._last = np.round(fit.shift) if significant else np.zeros(2)
        return Lock((int(self._last[0]), int(self._last[1])), self._noise(fit.shapes))

    def _is_sure(self, fit: _Fit) -> bool:
        near = np.hypot(*fit.shift) <= LARGEST_DRIFT * self._pitch
        return bool(
            fit.coherence > _SURE
            and near
            and fit.error < 0.012 * self._pitch
            and self._same_gains(fit.shapes)
        )

    def _same_gains(self, shapes: Floats) -> bool:
        if not self._check_gains:
            return True
        values = np.maximum(shapes[Shape.VALUE].reshape(-1, 2) - self._black, 1e-6 * self._typical)
        # Dark and saturated cores have no peak, and say nothing of their gains.
        peaks = np.maximum(-shapes[Shape.DXX] - shapes[Shape.DYY], 0).reshape(-1, 2)
        weights = peaks.sum(axis=1) * self._pair_contrast
        return bool(weights @ _contrast(values) > 0.35 * weights @ self._pair_contrast)

    def _starts(self, plane: Image, places: Indices) -> list[Doubles]:
        """The best few shifts of a coarse search, no two on the same peak."""
        scores = np.array([self._peakiness(plane, places + shift.astype(np.int32)) for shift in self._search])
        starts: list[Doubles] = []
        for index in np.argsort(-scores):
            apart = all(np.hypot(*(self._search[index] - start)) > 0.5 * self._pitch for start in starts)
            if not starts or (apart and scores[index] > 0.5 * scores.max() > 0):
                starts.append(self._search[index])
        return starts[:3]

    def _peakiness(self, plane: Image, places: Indices) -> float:
        return -float(self._reader.shapes(plane, places)[Shape.DXX : Shape.DYY + 1].sum())

    def _refine(self, plane: Image, places: Indices, shift: Doubles) -> _Fit:
        for _ in range(8):
            shift = np.round(shift)
            shapes = self._reader.shapes(plane, places + shift.astype(np.int32))
            dx, dy, error, twist, coherence = _fit_motion(shapes, places, self._black, self._reader.sigma_px)
            size = np.hypot(dx, dy)
            shift = shift + np.array([dx, dy]) * min(1, 0.15 * self._pitch / max(size, 1e-9))
            if size < max(0.7, error):
                break
        return _Fit(shift, error, twist, coherence, shapes)

    def _look_closely(self, plane: Image) -> _Fit:
        """For a frame that is dim, sparse, dark or wrong."""
        bundle = self._bundle
        fits = [self._refine(plane, self._all, start) for start in self._starts(plane, self._all[::7].copy())]
        fits = [fit for fit in fits if np.hypot(*fit.shift) <= LARGEST_DRIFT * self._pitch] or fits
        if self._check_gains:
            at_probes = [
                self._reader.shapes(plane, self._probes + fit.shift.astype(np.int32)) for fit in fits
            ]
            fits = [
                fit for fit, shapes in zip(fits, at_probes, strict=True) if self._same_gains(shapes)
            ] or fits
        fit = max(fits, key=lambda one: one.coherence)
        places = self._all + np.round(fit.shift).astype(np.int32)
        near = np.hypot(*fit.shift) <= LARGEST_DRIFT * self._pitch
        gains_differ = fit.coherence > _SURE and not self._same_gains(
            self._reader.shapes(plane, self._probes + fit.shift.astype(np.int32))
        )
        if fit.coherence > _SURE and near and not gains_differ:
            return fit
        match = honeycomb_match(plane, bundle.mask, self._reader, places, bundle.pitch_px)
        if match is not None and match > 0.6 * bundle.flat_match and near and not gains_differ:
            return fit
        if match is not None:
            raise FrameMismatchError(
                "The frame's cores are not where the calibration has them, so this is another probe or it "
                f"has moved by over half a core spacing: {_RECALIBRATE}"
            )
        values = fit.shapes[Shape.VALUE]
        low, high = np.quantile(values, [0.02, 0.995])
        if max(high - low, (low - self._black) / 3) > 0.12 * self._typical and fit.coherence < 0.6:
            raise FrameMismatchError(
                "The frame is lit but shows no cores: check the focus, the exposure and that it is raw."
            )
        # Darkness says nothing about where the bundle is.
        return _Fit(fit.shift if fit.coherence >= 0.6 and near else np.zeros(2), fit.error, 0, 0, fit.shapes)

    def _noise(self, shapes: Floats) -> float:
        """The frame's own, less what sharp spots leak into its estimate, plus what the flat put in the gains."""
        noise, values = shapes[Shape.NOISE], shapes[Shape.VALUE] - self._black
        from_flat = (self._bundle.flat_noise**2 - self._bundle.flat_leak**2) / self._typical**2
        variance = (self._reader.noise_gain**2 * (noise @ noise) + from_flat * (values @ values)) / len(
            values
        )
        return float(max(variance, 0) ** 0.5 / self._typical)


def _contrast(pairs: Floats) -> Floats:
    return np.asarray((pairs[:, 0] - pairs[:, 1]) / pairs.sum(axis=1))


def _probe_pairs(bundle: Bundle, readings: Floats) -> tuple[Indices, float]:
    """Neighbours of unlike gain from all over the face, and the lattice's overall sixfold order, 0 to 1."""
    pairs = cKDTree(bundle.centres).query_pairs(NEIGHBOUR_REACH * bundle.pitch_px, output_type="ndarray")
    links = np.diff(bundle.centres[pairs], axis=1)[:, 0] @ [1, 1j]
    order = float(np.abs(np.exp(6j * np.angle(links)).mean()))
    pairs = pairs[np.random.default_rng(0).permutation(len(pairs))[: 3 * _PROBE_PAIRS]]
    pairs = pairs[np.argsort(-np.abs(_contrast(readings[pairs])))[:_PROBE_PAIRS]]
    return pairs[np.argsort(pairs[:, 0])], order


@kernel
def _fit_motion(
    shapes: Floats, places: Indices, black: float, sigma: float
) -> tuple[float, float, float, float, float]:
    """One Newton step toward the cores' peaks, with bright cores counting for more.

    Returns the step in x and y, its standard error, the twist and the coherence, as in `_Fit`.
    """
    peak = size = spread = reach = lever = scatter = 0.0
    slope = middle = moment = 0j
    bends = -(shapes[Shape.DXX.value] + shapes[Shape.DYY.value]) / 2
    # The light in a ring around the place: unlike that at its centre, noise does not tie it to the bend.
    weights = np.maximum(shapes[Shape.VALUE.value] - sigma**2 * bends - black, 0)
    for core in range(len(places)):
        gradient = weights[core] * complex(shapes[Shape.DX.value, core], shapes[Shape.DY.value, core])
        peak += weights[core] * bends[core]
        size += weights[core] * abs(bends[core])
        slope += gradient
        spread += gradient.real**2 + gradient.imag**2
        middle += weights[core] * abs(bends[core]) * complex(places[core, 0], places[core, 1])
    if peak <= 1e-6 * (weights * weights).sum():
        return 0.0, 0.0, np.inf, 0.0, 0.0
    for core in range(len(places)):
        arm = complex(places[core, 0], places[core, 1]) - middle / size
        length = arm.real**2 + arm.imag**2
        gradient = weights[core] * complex(shapes[Shape.DX.value, core], shapes[Shape.DY.value, core])
        moment += gradient * arm.conjugate()
        lever += weights[core] * abs(bends[core]) * length
        scatter += (gradient.real**2 + gradient.imag**2) * length
        reach = max(reach, length)
    twist = max(abs(moment) - 3 * np.sqrt(scatter), 0) / lever * np.sqrt(reach)
    step = SUBPIXELS * slope / peak
    return step.real, step.imag, SUBPIXELS * np.sqrt(spread) / peak, SUBPIXELS * twist, peak / size
