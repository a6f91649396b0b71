"""Following the bundle as it drifts on the sensor, and noticing a frame that the calibration does not fit."""

from dataclasses import dataclass, replace

import numpy as np

from uncomb.models.arrays import Doubles, Floats, Image, Indices
from uncomb.models.bundle.bundle import Bundle
from uncomb.models.bundle.honeycomb import honeycomb_match
from uncomb.models.bundle.landmarks import find_landmarks
from uncomb.models.bundle.readout import SUBPIXELS, CoreReader, Shape, shifted, to_places
from uncomb.models.errors import FrameMismatchError
from uncomb.models.runtime.jit import kernel

LARGEST_DRIFT = 0.6
"""In pitches; half a pitch with room for error."""

_LARGEST_TWIST = 0.15
"""In pitches at the rim, from rotation or a change of scale, which are not followed."""
_PROBES = 800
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
        self._typical = float(np.median(bundle.flat_readings.mean(axis=0)))
        probes = np.sort(np.random.default_rng(0).permutation(bundle.cores)[:_PROBES])
        self._probes, self._probe_grain = self._all[probes], bundle.flat_grain[probes]
        self._landmarks = find_landmarks(bundle)
        axis = np.linspace(-1, 1, 9) * 0.7 * self._pitch
        self._search = np.array([(x, y) for x in axis for y in axis if np.hypot(x, y) <= 0.75 * self._pitch])
        self._last = np.zeros(2)

    def locate(self, plane: Image) -> Lock:
        """Raises FrameMismatchError unless the frame shows the calibrated cores, or is dark."""
        fit = self._refine(plane, self._probes, self._last)
        if fit.coherence > 0.7 and not self._is_precise(fit):
            fit = self._refine_on_all(plane, fit)
        sure = self._is_sure(plane, fit)
        if not sure and self._is_black(plane):
            fit = replace(fit, shift=np.zeros(2), twist=0)
        elif not sure:
            fits = [self._refine(plane, self._probes, start) for start in self._starts(plane, self._probes)]
            fits = [fit for fit in fits if self._is_sure(plane, fit)]
            fit = min(fits, key=lambda one: np.hypot(*one.shift)) if fits else self._look_closely(plane)
        if fit.twist > _LARGEST_TWIST * self._pitch:
            raise FrameMismatchError(f"The bundle has turned or changed scale on the sensor: {_RECALIBRATE}")
        significant = np.hypot(*fit.shift) > max(3 * fit.error, 1.5)
        self._last = np.round(fit.shift) if significant else np.zeros(2)
        return Lock((int(self._last[0]), int(self._last[1])), self._noise(fit.shapes))

    def _is_sure(self, plane: Image, fit: _Fit) -> bool:
        return self._is_precise(fit) and self._is_plausible(plane, fit)

    def _is_precise(self, fit: _Fit) -> bool:
        return fit.coherence > _SURE and fit.error < 0.012 * self._pitch

    def _is_plausible(self, plane: Image, fit: _Fit) -> bool:
        """Whether the shift is small, and has not put each core in the place of a neighbour."""
        if np.hypot(*fit.shift) > LARGEST_DRIFT * self._pitch:
            return False
        shift = np.round(fit.shift).astype(np.int32)
        return all(landmarks.agree(plane, self._reader, shift) for landmarks in self._landmarks)

    def _is_black(self, plane: Image) -> bool:
        """A short cut past the search, for the light being off."""
        values, bundle = self._reader.values(plane, self._all), self._bundle
        unlit = max(np.ptp(values), values.max() - self._bundle.black) < 0.04 * self._typical
        return bool(
            unlit and honeycomb_match(plane, bundle.mask, self._reader, self._all, bundle.pitch_px) is None
        )

    def _starts(self, plane: Image, places: Indices) -> list[Doubles]:
        """The best few shifts of a coarse search, no two on the same peak."""
        scores = np.array([self._peakiness(plane, shifted(places, shift)) for shift in self._search])
        starts: list[Doubles] = []
        for index in np.argsort(-scores):
            apart = all(np.hypot(*(self._search[index] - start)) > 0.5 * self._pitch for start in starts)
            if not starts or (apart and scores[index] > 0.5 * scores.max() > 0):
                starts.append(self._search[index])
        return starts[:3]

    def _peakiness(self, plane: Image, places: Indices) -> float:
        return -float(self._reader.shapes(plane, places)[Shape.DXX : Shape.DYY + 1].sum())

    def _refine(self, plane: Image, places: Indices, shift: Doubles) -> _Fit:
        sigma = self._reader.sigma_px
        for _ in range(8):
            shift = np.round(shift)
            shapes = self._reader.shapes(plane, shifted(places, shift))
            bends = -(shapes[Shape.DXX] + shapes[Shape.DYY]) / 2
            # The light in a ring around the place: unlike at its centre, noise does not tie it to the bend.
            rings = np.maximum(shapes[Shape.VALUE] - sigma**2 * bends - self._bundle.black, 0)
            dx, dy, error, twist, coherence = _fit_motion(
                shapes[Shape.DX : Shape.DY + 1], bends, rings, places, sigma
            )
            size = np.hypot(dx, dy)
            shift = shift + np.array([dx, dy]) * min(1, 0.15 * self._pitch / max(size, 1e-9))
            if size < max(0.7, error):
                break
        return _Fit(shift, error, twist, coherence, shapes)

    def _refine_on_all(self, plane: Image, rough: _Fit) -> _Fit:
        """Where few cores are lit, they say as much as all would, in a fifth of the time."""
        light = self._reader.values(plane, shifted(self._all, np.round(rough.shift))) - self._bundle.black
        lit = np.flatnonzero(light > 0.05 * light.max())
        if 0 < len(lit) < len(light) // 4:
            fit = self._refine(plane, self._all[lit], rough.shift)
            if self._is_precise(fit):
                return replace(fit, shapes=rough.shapes)
        return self._refine(plane, self._all, rough.shift)

    def _look_closely(self, plane: Image) -> _Fit:
        """For a frame that is dim, sparse, dark or wrong."""
        bundle = self._bundle
        # The search samples the cores, and may miss the few that are lit.
        starts = [self._last, *self._starts(plane, self._all[::11].copy())]
        fits = [self._refine(plane, self._all, start) for start in starts]
        plausible = [fit for fit in fits if self._is_plausible(plane, fit)]
        fit = max(plausible or fits, key=lambda one: one.coherence)
        if plausible and fit.coherence > _SURE:
            return fit
        places = shifted(self._all, np.round(fit.shift))
        match = honeycomb_match(plane, bundle.mask, self._reader, places, bundle.pitch_px)
        if plausible and match and match.strength > 0.6 * bundle.flat_match:
            return fit
        if match and (match.same_pitch or not plausible or fit.coherence <= 0.6):
            raise FrameMismatchError(
                "The frame's cores are not where the calibration has them, so this is another probe or it "
                f"has moved by over half a core spacing: {_RECALIBRATE}"
            )
        if plausible and fit.coherence > 0.6:
            return fit
        low, high = np.quantile(fit.shapes[Shape.VALUE], [0.02, 0.995])
        if max(high - low, (low - self._bundle.black) / 3) > 0.12 * self._typical:
            raise FrameMismatchError(
                "The frame is lit but shows no cores: check the focus, the exposure and that it is raw."
            )
        # Darkness says nothing about where the bundle is.
        return _Fit(np.zeros(2), np.inf, 0, 0, fit.shapes)

    def _noise(self, shapes: Floats) -> float:
        """That of frame over flat. Sharp spots and a sensor's pattern excite the noise filter too."""
        bundle, gain = self._bundle, self._reader.noise_gain
        noise, values = shapes[Shape.NOISE], shapes[Shape.VALUE] - self._bundle.black
        # With no drift they cancel between the two; after a drift only their size is known.
        unshared = noise - values * (self._probe_grain if len(values) < bundle.cores else bundle.flat_grain)
        from_flat = (bundle.flat_noise**2 - bundle.flat_leak**2) / self._typical**2 * (values @ values)
        variance = min(gain**2 * (unshared @ unshared), gain**2 * (noise @ noise) + from_flat) / len(values)
        return float(max(variance, 0) ** 0.5 / self._typical)


@kernel
def _fit_motion(
    slopes: Floats, bends: Floats, weights: Floats, places: Indices, sigma: float
) -> tuple[float, float, float, float, float]:
    """One Newton step toward the cores' peaks, with bright cores counting for more.

    Returns the step in x and y, its standard error, the twist and the coherence, as in `_Fit`.
    """
    peak = size = spread = reach = lever = scatter = energy = 0.0
    slope_x = slope_y = middle_x = middle_y = stretch = turn = 0.0
    for core in range(len(places)):
        weight, mass = weights[core], weights[core] * abs(bends[core])
        dx, dy = weight * slopes[0, core], weight * slopes[1, core]
        peak, size, energy = peak + weight * bends[core], size + mass, energy + weight * weight
        slope_x, slope_y, spread = slope_x + dx, slope_y + dy, spread + dx * dx + dy * dy
        middle_x, middle_y = middle_x + mass * places[core, 0], middle_y + mass * places[core, 1]
    if peak <= 1e-6 * energy:
        return 0.0, 0.0, np.inf, 0.0, 0.0
    for core in range(len(places)):
        x, y = places[core, 0] - middle_x / size, places[core, 1] - middle_y / size
        dx, dy, length = weights[core] * slopes[0, core], weights[core] * slopes[1, core], x * x + y * y
        stretch, turn = stretch + dx * x + dy * y, turn + dy * x - dx * y
        lever += weights[core] * abs(bends[core]) * length
        scatter += (dx * dx + dy * dy) * length
        reach = max(reach, length)
    # At the rim of what is lit: one bright patch says little of the bundle's far side.
    unexplained = max(np.sqrt(stretch * stretch + turn * turn) - 3 * np.sqrt(scatter), 0.0)
    twist = unexplained / lever * np.sqrt(min(reach, 2.2 * lever / size))
    if lever < size * (28 * sigma * SUBPIXELS) ** 2:
        twist = 0.0  # Within a few pitches, the fall of light at a patch's edge passes for a change of scale.
    unit = SUBPIXELS / peak
    return unit * slope_x, unit * slope_y, unit * np.sqrt(spread), SUBPIXELS * twist, peak / size
