"""Following the bundle as it drifts on the sensor, and noticing a frame that the calibration does not fit."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np

from uncomb.models.arrays import Doubles, Floats, Image, Indices
from uncomb.models.bundle.bundle import Bundle
from uncomb.models.bundle.honeycomb import COMPRESSED, blockiness, honeycomb_match
from uncomb.models.bundle.landmarks import Landmarks
from uncomb.models.bundle.neighbours import is_proven
from uncomb.models.bundle.pose import BundlePose
from uncomb.models.bundle.readout import SUBPIXELS, CoreReader, Shape, shifted, to_places
from uncomb.models.bundle.turning import LEAST_TWIST, find_turn
from uncomb.models.errors import FrameMismatchError
from uncomb.models.runtime.jit import kernel

LARGEST_DRIFT = 0.6
"""In pitches; half a pitch with room for error."""

_LARGEST_TWIST = 0.15
"""In pitches at the rim, from a rotation or a change of scale that could not be followed."""
_SAMPLED_CORES = 800
"""Enough to place a well-lit frame to a hundredth of a pitch."""
_PRECISE = 0.012
"""In pitches: an error in the drift that costs the picture nothing."""
_SURE, _PROMISING, _POSSIBLE = 0.9, 0.7, 0.6
"""Coherences: one that proves a fit, one worth refining on all cores, and one that needs other evidence."""
_STRONG_MATCH, _WEAK_MATCH = 0.6, 0.2
"""Of the flat's own match. Compression of a dim frame leaves 0.3 or more, and another probe under 0.1."""
_LEAST_CURVATURE = 0.08
"""Of a spot's light. Detail that is a few pitches wide has less."""
_FAINT_HONEYCOMB = 0.025
"""Of the flat's light: the amplitude below which compression reshapes a honeycomb."""
_BLOCKY = 2.5
"""The blockiness that leaves a grid of blocks which passes for a honeycomb."""
_UNLIT, _DIM, _DIM_FOR_COMPRESSION = 0.04, 0.12, 0.35
"""Shares of the flat's light: darkness, and the most at which noise or compression may hide the cores."""
_SEARCH_PITCHES, _SEARCH_STEPS = 0.7, 9
"""The coarse search's reach and its steps along each axis, which lie close enough to land on every spot."""
_NEWTON_STEPS, _LONGEST_STEP = 8, 0.15
"""The most steps toward the peaks, and their length in pitches, within which a spot is nearly a parabola."""
_SHARPNESS_ERROR = 0.05
"""A sharpness that noise leaves less sure than this is not reported."""
_LIT_DEVIATIONS = 4
"""Unless some spot stands this far above the noise, the light that weighs the spots is noise too."""
_START_STEP = 4
"""In 1/32 px. The last refinement starts from a multiple of this, so that earlier frames do not sway it."""
_RECALIBRATE = "take a new flat and calibrate again."


@dataclass(frozen=True, eq=False)
class GreyFrame:
    """A frame as the tracker sees it."""

    plane: Image
    """(height, width), from `to_planes`."""
    black: float
    """The frame's black level, or less."""
    floor: float
    """A level from the black up to that of the darker gaps. Light above it weighs a core."""
    scale: float
    """The number of the frame's counts that make one of the flat's."""


@dataclass(frozen=True, eq=False)
class DriftFit:
    """Where the calibrated cores best fit a frame."""

    shift: Doubles
    """The drift as (x, y), in 1/32 px like `error` and `twist`."""
    error: float
    """The standard error of the drift."""
    twist: float
    """How far rotation or a change of scale moves the rim, beyond what noise explains."""
    coherence: float
    """1 when every lit core peaks where it should, 0 when the places are unrelated to the cores."""
    shapes: Floats
    """`CoreReader.shapes` at the sampled cores or at all of them."""

    @property
    def shows_cores(self) -> bool:
        """False for a frame that is too dark to say where the bundle is."""
        return self.error < np.inf

    @property
    def whole_shift(self) -> tuple[int, int]:
        """The drift in whole units, or zero if noise explains it, so that a picture at rest keeps still."""
        if math.hypot(*self.shift) <= max(3 * self.error, 1.5):
            return 0, 0
        return round(self.shift[0]), round(self.shift[1])


class DriftTracker:
    """Checks a few hundred cores in each frame, and all of them only when those leave doubt."""

    def __init__(self, bundle: Bundle, reader: CoreReader, landmarks: list[Landmarks]) -> None:
        self._bundle, self._reader = bundle, reader
        self._pitch = bundle.pitch_px * SUBPIXELS
        self._all = to_places(bundle.centres)
        readings = bundle.lit_readings.mean(axis=0)
        self._typical = float(np.median(readings))
        self._signal = (
            float(np.median(bundle.flat_readings.mean(axis=0))) if bundle.has_glow else self._typical
        )
        self._sampled = np.sort(np.random.default_rng(0).permutation(bundle.cores)[:_SAMPLED_CORES])
        self._sample = self._all[self._sampled]
        curvatures = bundle.flat_curvatures
        self._flat_sharpness = curvatures.mean(axis=0) / readings if curvatures.size else None
        self._landmarks = landmarks
        reach = _SEARCH_PITCHES * self._pitch
        axis = np.linspace(-reach, reach, _SEARCH_STEPS)
        self._search = np.array([(x, y) for x in axis for y in axis if np.hypot(x, y) <= 1.07 * reach])
        self.reset()

    def reset(self) -> None:
        """Forgets the last frame's drift, from which each search starts."""
        self._last = np.zeros(2)

    def follow(self, frame: GreyFrame) -> tuple[DriftFit, bool]:
        """Returns the fit nearest to the last frame's, and whether it is surely right."""
        fit = self._refine_alone(frame, self._last)
        if fit.coherence > _PROMISING and not self._is_precise(fit):
            fit = self._refine_on_all(frame, fit)
        return fit, self._is_sure(frame, fit)

    def has_turned(self, fit: DriftFit) -> bool:
        """Returns whether the fit shows a turn or a change of scale that is worth following."""
        return fit.twist > LEAST_TWIST * self._pitch

    def find_turn(self, frame: GreyFrame, fit: DriftFit) -> BundlePose | None:
        """Returns the small turn and move that the frame proves, if any, given the result of `follow`."""
        if fit.coherence > _SURE and not self.has_turned(fit):
            return None
        # A fit that a turn has spoiled may have wandered off.
        start = fit.shift if fit.coherence > _PROMISING else self._last
        centres, pitch_px = self._sample / SUBPIXELS, self._bundle.pitch_px
        return find_turn(frame.plane, frame.floor, self._reader, centres, start / SUBPIXELS, pitch_px)

    def settle(self, frame: GreyFrame, fit: DriftFit, is_sure: bool) -> DriftFit:
        """Returns the drift, given the result of `follow`, by a wider search if that was not sure.

        Raises FrameMismatchError unless the frame shows these cores or is dark.
        """
        if not is_sure and self._is_black(frame):
            fit = replace(fit, shift=np.zeros(2), error=np.inf, twist=0)
        elif not is_sure:
            fits = [self._refine_alone(frame, start) for start in self._starts(frame, self._sample)]
            fits = [fit for fit in fits if self._is_sure(frame, fit)]
            fit = min(fits, key=lambda one: np.hypot(*one.shift)) if fits else self._fit_doubtful(frame)
        if fit.twist > _LARGEST_TWIST * self._pitch:
            raise FrameMismatchError(f"The bundle has turned or changed scale on the sensor: {_RECALIBRATE}")
        return fit

    def remember(self, fit: DriftFit) -> None:
        """Starts the next frame's search from this fit."""
        self._last = _start_near(fit)

    def has_light_beside(self, frame: GreyFrame) -> bool:
        """Returns whether the sensor is lit where the bundle is not."""
        beside = frame.plane.take(self._pixels_beside)
        lit = beside > frame.black + _DIM * self._typical * frame.scale
        return bool(lit.sum() > 0.005 * len(beside))

    @cached_property
    def _pixels_beside(self) -> Image:
        step = int(self._bundle.pitch_px) + 1
        near = cv2.dilate(self._bundle.mask[::step, ::step].astype(np.uint8), np.ones((7, 7), np.uint8))
        return np.asarray(np.argwhere(near == 0) @ [step * self._bundle.shape[1], step])

    def noise(self, fit: DriftFit, black: float) -> float:
        """Returns the deviation of a core's value over the flat's, given the frame's black level.

        Sharp spots and a sensor's pattern excite the noise filter too, and are taken out.
        """
        bundle, gain = self._bundle, self._reader.noise_gain
        noise, values = fit.shapes[Shape.NOISE], fit.shapes[Shape.VALUE] - black
        # With no drift they cancel between the two; after a drift only their size is known.
        unshared = noise - values * bundle.flat_grain[self._cores_of(fit)]
        from_flat = (bundle.flat_noise**2 - bundle.flat_leak**2) / self._typical**2 * (values @ values)
        variance = min(gain**2 * (unshared @ unshared), gain**2 * (noise @ noise) + from_flat) / len(values)
        return float(max(variance, 0) ** 0.5 / self._signal)

    def sharpness(self, fit: DriftFit, plane: Image, black: float, clipped_from: float) -> float | None:
        """Returns the spots' curvature for their light, over the flat's, or None if that cannot be told."""
        if self._flat_sharpness is None:
            return None
        cores = self._cores_of(fit)
        spots = self._all[cores], fit.whole_shift, self._flat_sharpness[cores]
        reader = self._reader
        sharpness = _fit_sharpness(fit.shapes, *spots, plane, black, clipped_from, reader.noise_gain)
        return sharpness * reader.sigma_px**2 if sharpness > 0 else None

    def _cores_of(self, fit: DriftFit) -> Image | slice:
        return self._sampled if fit.shapes.shape[1] < self._bundle.cores else slice(None)

    def _is_sure(self, frame: GreyFrame, fit: DriftFit) -> bool:
        return self._is_precise(fit) and self._is_plausible(frame, fit)

    def _is_precise(self, fit: DriftFit) -> bool:
        return fit.coherence > _SURE and fit.error < _PRECISE * self._pitch

    def _is_plausible(self, frame: GreyFrame, fit: DriftFit) -> bool:
        """Returns whether the shift is small, and has not put each core in the place of a neighbour."""
        if np.hypot(*fit.shift) > LARGEST_DRIFT * self._pitch:
            return False
        shift = np.round(fit.shift).astype(np.int32)
        return all(
            landmarks.agree(frame.plane, self._reader, shift, frame.black, frame.scale)
            for landmarks in self._landmarks
        )

    def _is_black(self, frame: GreyFrame) -> bool:
        """Returns whether the light is off, which spares the search."""
        values, bundle = self._reader.values(frame.plane, self._all), self._bundle
        if max(np.ptp(values), values.max() - frame.black) >= _UNLIT * self._typical * frame.scale:
            return False
        return honeycomb_match(frame.plane, bundle.mask, self._reader, self._all, bundle.pitch_px) is None

    def _starts(self, frame: GreyFrame, places: Indices) -> list[Doubles]:
        """Returns the best few shifts of a coarse search, no two on the same peak."""
        shapes = (self._reader.shapes(frame.plane, shifted(places, shift)) for shift in self._search)
        scores = np.array([self._reader.curvatures(each).sum() for each in shapes])
        starts: list[Doubles] = []
        for index in np.argsort(-scores):
            apart = all(np.hypot(*(self._search[index] - start)) > 0.5 * self._pitch for start in starts)
            if not starts or (apart and scores[index] > 0.5 * scores.max() > 0):
                starts.append(self._search[index])
        return starts[:3]

    def _refine_alone(self, frame: GreyFrame, start: Doubles) -> DriftFit:
        """Fits the sampled cores, with the same result from any start near the peak."""
        fit = self._refine(frame, self._sample, start)
        again = _start_near(fit)
        if again.tolist() == start.tolist() or not self._is_precise(fit):
            return fit
        return self._refine(frame, self._sample, again)

    def _refine(self, frame: GreyFrame, places: Indices, shift: Doubles) -> DriftFit:
        sigma = self._reader.sigma_px
        for _ in range(_NEWTON_STEPS):
            shift = np.round(shift)
            shapes = self._reader.shapes(frame.plane, shifted(places, shift))
            bends = -(shapes[Shape.DXX] + shapes[Shape.DYY]) / 2
            # The light in a ring around the place: unlike at its centre, noise does not tie it to the bend.
            rings = np.maximum(shapes[Shape.VALUE] - sigma**2 * bends - frame.floor, 0)
            dx, dy, error, twist, coherence = _fit_motion(
                shapes[Shape.DX : Shape.DY + 1], bends, rings, places, sigma
            )
            size = np.hypot(dx, dy)
            shift = shift + np.array([dx, dy]) * min(1, _LONGEST_STEP * self._pitch / max(size, 1e-9))
            # A shorter step would round to the same place.
            if size < max(0.7, error):
                break
        return DriftFit(shift, error, twist, coherence, shapes)

    def _refine_on_all(self, frame: GreyFrame, rough: DriftFit) -> DriftFit:
        """Where few cores are lit, they say as much as all would, in a fifth of the time."""
        light = self._reader.values(frame.plane, shifted(self._all, np.round(rough.shift))) - frame.floor
        lit = np.flatnonzero(light > 0.05 * light.max())
        if 0 < len(lit) < len(light) // 4:
            fit = self._refine(frame, self._all[lit], rough.shift)
            if self._is_precise(fit):
                return replace(fit, shapes=rough.shapes)
        return self._refine(frame, self._all, rough.shift)

    def _fit_doubtful(self, frame: GreyFrame) -> DriftFit:
        """Fits all the cores of a frame that is dim, sparse, dark, compressed, blurred or wrong."""
        bundle = self._bundle
        # The search samples the cores, and may miss the few that are lit.
        starts = [self._last, *self._starts(frame, self._all[::11].copy())]
        fits = [self._refine(frame, self._all, start) for start in starts]
        plausible = [fit for fit in fits if self._is_plausible(frame, fit)]
        fit = max(plausible or fits, key=lambda one: one.coherence)
        if plausible and fit.coherence > _SURE:
            return fit
        places = shifted(self._all, np.round(fit.shift))
        match = honeycomb_match(frame.plane, bundle.mask, self._reader, places, bundle.pitch_px)
        strength = match.strength / bundle.flat_match if match else 0
        flat_light, blocks = self._typical * frame.scale, blockiness(frame.plane)
        # A sharp frame that has turned, or moved by one core, matches weakly too.
        degraded = match and blocks > COMPRESSED and match.amplitude < _FAINT_HONEYCOMB * flat_light
        if plausible and strength > (_WEAK_MATCH if degraded else _STRONG_MATCH):
            return fit
        possible, blocky = bool(plausible) and fit.coherence > _POSSIBLE, blocks > _BLOCKY
        if match and not blocky and (match.same_pitch or not possible):
            raise FrameMismatchError(
                "The frame's cores are not where the calibration has them, so this is another probe, or it "
                f"has moved and is too faint to recognise: {_RECALIBRATE}"
            )
        if possible and not blocky and (match or self._has_spots(frame, fit)):
            return fit
        low, high = np.quantile(fit.shapes[Shape.VALUE], [0.02, 0.995])
        # An even level counts for less, as it may be an offset that the calibration does not know.
        light = max(high - low, (low - frame.black) / 3) / flat_light
        if not (possible and blocky) and light > (_DIM_FOR_COMPRESSION if blocky else _DIM):
            raise FrameMismatchError(
                "The frame is lit but shows no cores: check the focus, the exposure and that it is raw."
            )
        # Such a frame says nothing about where the bundle is.
        return DriftFit(np.zeros(2), np.inf, 0, 0, fit.shapes)

    def _has_spots(self, frame: GreyFrame, fit: DriftFit) -> bool:
        """Returns whether what is lit peaks as cores do. A smooth picture peaks a little too."""
        light = np.maximum(fit.shapes[Shape.VALUE] - frame.floor, 0)
        curvatures = self._reader.curvatures(fit.shapes)
        if light @ curvatures > _LEAST_CURVATURE * (light @ light):
            return True
        # Defocused spots are faint, but unlike a scene's detail they still peak more than the gaps do.
        half_pitch = np.array([self._pitch / 2, 0])
        gaps = (shifted(self._all, np.round(fit.shift + side * half_pitch)) for side in (-1, 1))
        beside = [self._reader.curvatures(self._reader.shapes(frame.plane, places)) for places in gaps]
        return is_proven(curvatures - np.mean(beside, axis=0), 0)


def _start_near(fit: DriftFit) -> Doubles:
    return np.array([_START_STEP * round(each / _START_STEP) for each in fit.whole_shift], float)


@kernel
def _fit_motion(
    slopes: Floats, bends: Floats, weights: Floats, places: Indices, sigma: float
) -> tuple[float, float, float, float, float]:
    """Takes one Newton step toward the cores' peaks, with bright cores counting for more.

    Returns the step in x and y, its standard error, the twist and the coherence, as in `DriftFit`.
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


@kernel
def _fit_sharpness(
    shapes: Floats,
    places: Indices,
    shift: tuple[int, int],
    flat_sharpness: Floats,
    plane: Image,
    black: float,
    clipped_from: float,
    noise_gain: float,
) -> float:
    """Returns the spots' second derivative over what their light predicts, or 0 if noise hides it."""
    seen = expected = energy = variance = tallest = 0.0
    for core in range(len(places)):
        variance += (noise_gain * shapes[Shape.NOISE.value, core]) ** 2 / len(places)
        x = min(max((places[core, 0] + shift[0] + SUBPIXELS // 2) // SUBPIXELS, 0), plane.shape[1] - 1)
        y = min(max((places[core, 1] + shift[1] + SUBPIXELS // 2) // SUBPIXELS, 0), plane.shape[0] - 1)
        light = shapes[Shape.VALUE.value, core] - black
        # A clipped spot has a flat top, however well it is focused.
        if light > 0 and plane[y, x] < clipped_from:
            seen -= light * (shapes[Shape.DXX.value, core] + shapes[Shape.DYY.value, core])
            expected += light * light * flat_sharpness[core]
            energy += light * light
            tallest = max(tallest, light * flat_sharpness[core])
    # A curvature is about twice as noisy as a value.
    error = 2 * np.sqrt(variance * energy)
    if tallest < _LIT_DEVIATIONS * np.sqrt(variance) or not error < _SHARPNESS_ERROR * expected:
        return 0.0
    return float(seen / expected)
