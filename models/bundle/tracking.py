"""Following the bundle as it drifts on the sensor, and noticing a frame that the calibration does not fit."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np

from uncomb.models.arrays import Doubles, Floats, Image, Indices
from uncomb.models.bundle.calibrated import CalibratedBundle
from uncomb.models.bundle.honeycomb import COMPRESSED, blockiness, honeycomb_match
from uncomb.models.bundle.landmarks import Landmarks
from uncomb.models.bundle.neighbours import contrast, is_proven
from uncomb.models.bundle.pose import BundlePose
from uncomb.models.bundle.readout import SUBPIXELS, CoreReader, Shape, shifted, to_places
from uncomb.models.bundle.spot_fits import fit_motion, fit_read_share, fit_sharpness, noise_powers
from uncomb.models.bundle.turning import LEAST_TWIST, find_turn
from uncomb.models.errors import FrameMismatchError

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
_MOST_RIDGED = 0.95
"""The difference of a peak's two curvatures over their sum, which is 0 for a spot and 1 along a stripe."""
_MOST_IN_GAPS = 0.3
"""Of the curvature for the light at the cores. A coarser probe's spots peak between them too."""
_HIGHEST_OFFSET = 0.1
"""Of an integer type's range. Cameras keep their black level lower."""
_EVEN_LIGHT = 3
"""An even level counts for this many times less than contrast, as it may be an unknown offset."""
_ABOVE_NOISE, _CHEQUERED = 10, 2
"""A scene's range over its noise, and the noise filter's response over the pixels' deviation: 1 for noise."""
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
_FAINT_GAINS, _GAIN_DEVIATIONS = 0.1, 7
"""The share of the flat's gains that must show, and by how many deviations, to stand in for the spots."""
_START_STEP = 4
"""In 1/32 px. The last refinement starts from a multiple of this, so that earlier frames do not sway it."""
_RECALIBRATE = "take a new flat and calibrate again."
_NO_CORES = "The frame is lit but shows no cores: check the focus, the exposure and that it is raw."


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

    @cached_property
    def whole_shift(self) -> tuple[int, int]:
        """The drift in whole units, or zero if noise explains it, so that a picture at rest keeps still."""
        x, y = self.shift.tolist()
        return (round(x), round(y)) if math.hypot(x, y) > max(3 * self.error, 1.5) else (0, 0)


class DriftTracker:
    """Checks a few hundred cores in each frame, and all of them only when those leave doubt."""

    def __init__(self, bundle: CalibratedBundle, reader: CoreReader, landmarks: list[Landmarks]) -> None:
        self._bundle, self._reader = bundle, reader
        self._pitch = bundle.pitch_px * SUBPIXELS
        self._all = to_places(bundle.centres)
        readings = bundle.lit_readings.mean(axis=0)
        self._typical = float(np.median(readings))
        self._signal = (
            float(np.median(bundle.flat_readings.mean(axis=0))) if bundle.has_glow else self._typical
        )
        sampled = np.sort(np.random.default_rng(0).permutation(bundle.cores)[:_SAMPLED_CORES])
        self._sample = self._all[sampled]
        curvatures = bundle.flat_curvatures
        self._flat_sharpness = curvatures.mean(axis=0) / readings if curvatures.size else 0 * readings
        self._sample_sharpness, self._sample_grain = self._flat_sharpness[sampled], bundle.flat_grain[sampled]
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
        # With the light off, a few grains of noise fit any turn.
        if self._is_black(frame):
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
        if not fit.shows_cores and self._is_plain_picture(frame, fit):
            raise FrameMismatchError(_NO_CORES)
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
        # With no drift they cancel between frame and flat; after a drift only their size is known.
        unshared, whole, light = noise_powers(fit.shapes, self._grain(fit), black)
        from_flat = (bundle.flat_noise**2 - bundle.flat_leak**2) / self._typical**2 * light
        variance = min(gain**2 * unshared, gain**2 * whole + from_flat)
        return float(max(variance, 0) ** 0.5 / self._signal)

    def read_share(self, fit: DriftFit, black: float) -> float:
        """Returns the share of that noise's variance that a core has in darkness."""
        return fit_read_share(fit.shapes, self._grain(fit), black)

    def sharpness(self, fit: DriftFit, plane: Image, black: float, clipped_from: float) -> float | None:
        """Returns the spots' curvature for their light, over the flat's, or None if that cannot be told."""
        if not (fit.shows_cores and self._bundle.flat_curvatures.size):
            return None
        is_sampled = self._is_sampled(fit)
        places, flat = (
            (self._sample, self._sample_sharpness) if is_sampled else (self._all, self._flat_sharpness)
        )
        spots = places, fit.whole_shift, flat
        reader = self._reader
        sharpness = fit_sharpness(fit.shapes, *spots, plane, black, clipped_from, reader.noise_gain)
        return sharpness * reader.sigma_px**2 if sharpness > 0 else None

    def _is_sampled(self, fit: DriftFit) -> bool:
        return bool(fit.shapes.shape[1] < self._bundle.cores)

    def _grain(self, fit: DriftFit) -> Floats:
        return self._sample_grain if self._is_sampled(fit) else self._bundle.flat_grain

    def _is_sure(self, frame: GreyFrame, fit: DriftFit) -> bool:
        return self._is_precise(fit) and self._is_plausible(frame, fit)

    def _is_precise(self, fit: DriftFit) -> bool:
        return fit.coherence > _SURE and fit.error < _PRECISE * self._pitch

    def _is_plausible(self, frame: GreyFrame, fit: DriftFit) -> bool:
        """Returns whether the shift is small, and has not put each core in the place of a neighbour."""
        if math.hypot(*fit.shift.tolist()) > LARGEST_DRIFT * self._pitch:
            return False
        if not self._landmarks:
            return True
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

    def _is_plain_picture(self, frame: GreyFrame, fit: DriftFit) -> bool:
        """Returns whether a frame with no cores is lit all over, which its surround passes off as black."""
        flat_light, plane = self._typical * frame.scale, frame.plane
        low, high = np.quantile(fit.shapes[Shape.VALUE], [0.02, 0.98])
        grain = float(np.median(np.abs(fit.shapes[Shape.NOISE])))
        if grain > flat_light and grain > _CHEQUERED * plane[::3, ::3].std():
            return True
        if low - self._bundle.black * frame.scale < _EVEN_LIGHT * _DIM * flat_light:
            return False
        if high - low > max(_UNLIT * flat_light, _ABOVE_NOISE * grain):
            return True
        return bool(plane.dtype.kind == "u" and low > _HIGHEST_OFFSET * np.iinfo(plane.dtype).max)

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
        sigma, (x, y) = self._reader.sigma_px, shift.tolist()
        for _ in range(_NEWTON_STEPS):
            x, y = round(x), round(y)
            shapes = self._reader.shapes(frame.plane, shifted(places, (x, y)))
            dx, dy, error, twist, coherence = fit_motion(shapes, float(frame.floor), places, sigma)
            size = math.hypot(dx, dy)
            damping = min(1, _LONGEST_STEP * self._pitch / max(size, 1e-9))
            x, y = x + damping * dx, y + damping * dy
            # A shorter step would round to the same place.
            if size < max(0.7, error):
                break
        return DriftFit(np.array([x, y], float), error, twist, coherence, shapes)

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
        if possible and not blocky and self._has_spots(frame, fit, match is not None):
            return fit
        low, high = np.quantile(fit.shapes[Shape.VALUE], [0.02, 0.995])
        light = max(high - low, (low - frame.black) / _EVEN_LIGHT) / flat_light
        if not (possible and blocky) and light > (_DIM_FOR_COMPRESSION if blocky else _DIM):
            # Gains from a scene hold some of that scene, which a picture of it with no bundle shows too.
            if not bundle.self_calibrated and (blurred := self._fit_by_gains(frame)):
                return blurred
            raise FrameMismatchError(_NO_CORES)
        # Such a frame says nothing about where the bundle is.
        return DriftFit(np.zeros(2), np.inf, 0, 0, fit.shapes)

    def _fit_by_gains(self, frame: GreyFrame) -> DriftFit | None:
        """Returns the last drift if the cores' gains show there. They outlast the spots in a blur."""
        shapes, pairs = self._reader.shapes(frame.plane, shifted(self._all, self._last)), self._bundle.pairs
        seen = contrast(
            np.maximum(shapes[Shape.VALUE] - frame.black, 0.01 * self._typical * frame.scale)[pairs]
        )
        expected = contrast(self._bundle.lit_readings.mean(axis=0)[pairs])
        # Each core is in several pairs, so the evidence is summed for each.
        evidence = np.bincount(pairs[:, 0], seen * expected)
        if not is_proven(
            evidence,
            max(
                _FAINT_GAINS * float(expected @ expected), _GAIN_DEVIATIONS * float(np.linalg.norm(evidence))
            ),
        ):
            return None
        return DriftFit(self._last, 0.1 * self._pitch, 0, 0, shapes)

    def _has_spots(self, frame: GreyFrame, fit: DriftFit, has_other_pitch: bool) -> bool:
        """Returns whether what is lit peaks as cores do. A smooth picture peaks a little too.

        `has_other_pitch` says that the frame holds another pattern, whose peaks may be another probe's cores.
        """
        light = np.maximum(fit.shapes[Shape.VALUE] - frame.floor, 0)
        curvatures = self._reader.curvatures(fit.shapes)
        dxx, dyy, dxy = fit.shapes[[Shape.DXX, Shape.DYY, Shape.DXY]]
        is_round = light @ np.hypot(dxx - dyy, 2 * dxy) < _MOST_RIDGED * (light @ np.abs(dxx + dyy))
        half_pitch = np.array([self._pitch / 2, 0])
        gaps = (shifted(self._all, np.round(fit.shift + side * half_pitch)) for side in (-1, 1))
        in_gaps = np.hstack([self._reader.shapes(frame.plane, places) for places in gaps])
        beside, gap_light = (
            self._reader.curvatures(in_gaps),
            np.maximum(in_gaps[Shape.VALUE] - frame.floor, 0),
        )
        gap_peaking = float(gap_light @ beside) / (float(gap_light @ gap_light) + 1e-30)
        least = max(_LEAST_CURVATURE, gap_peaking / _MOST_IN_GAPS)
        if is_round and not has_other_pitch and light @ curvatures > least * (light @ light):
            return True
        # Defocused spots are faint, but unlike a scene's detail they still peak more than the gaps do.
        return is_proven(curvatures - beside.reshape(2, -1).mean(axis=0), 0)


def _start_near(fit: DriftFit) -> Doubles:
    return np.array([_START_STEP * round(each / _START_STEP) for each in fit.whole_shift], float)
