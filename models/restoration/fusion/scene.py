"""The tissue under the probe, as all the recent frames together show it.

The canvas lies in the newest frame's view. Each new frame is aligned with it. Then the canvas and the earlier
samples are carried to the new view, and are forgotten wherever they failed to predict the new frame.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from uncomb.models.bundle.sampler import LocatedFrame
from uncomb.models.interpolation.grid import BLOCK, POINTS_PER_PITCH
from uncomb.models.registration.ambiguity import is_periodic
from uncomb.models.registration.rigid import Pose
from uncomb.models.registration.thumbnails import CERTAIN_MATCH, ThumbnailMatcher
from uncomb.models.restoration.fusion.alignment import Aligner, Alignment
from uncomb.models.restoration.fusion.exposure import MotionBlur
from uncomb.models.restoration.fusion.innovation import Powers
from uncomb.models.restoration.fusion.layer import FixedLayer, LayerEvidence
from uncomb.models.restoration.fusion.operators import MOST_WEIGHT, CoreSamples, Operators
from uncomb.models.restoration.fusion.reading import Reading, read_frame
from uncomb.models.restoration.fusion.response import CoreResponse, ResponseMeter
from uncomb.models.restoration.fusion.solver import Problem, add_newest, improve, newest_gains
from uncomb.models.restoration.fusion.view_change import ViewChange
from uncomb.models.restoration.fusion.window import SampleWindow
from uncomb.models.runtime.backend import Array, grey, ramp

FEW_FRAMES = 8
"""For so many frames of a run, the canvas is solved before it is shown. After them it only has to keep up."""
_UNREST_MEMORY, _MOST_UNREST = 0.85, 0.4
"""Two layers line up by chance whenever the probe comes near an earlier place, so unrest is remembered."""
_LAYERS_APART = (3.0, 5.0)
"""In points: the spread of the frames over which a fixed layer comes to be told from the tissue."""
_OTHER_TISSUE = 0.75 * POINTS_PER_PITCH
"""How far the cores must move, in points, before they tell anything new of the fixed layer."""
_PERIODICITY_INTERVAL = 8
"""A regular pattern is looked for at the start of a run, and then once in so many frames, to save time."""
_CROSSTALK_STEP = 0.015
"""A smaller change in its estimate is not worth unmixing all the samples again."""


@dataclass(frozen=True)
class Estimate:
    """The tissue in the newest frame's view, with all that says how far to trust it."""

    canvases: Array
    reading: Reading
    streak: Array
    """Half the newest frame's motion blur, as x and y in points."""
    powers: Powers
    unrest: Array
    """How much the field has lately looked like two layers, as in `Powers.unrest`."""
    older: Array
    """A map of how many other frames' worth of samples there are."""
    stiffness: Array
    spread: float
    """How far the frames typically lie from the newest, in points."""
    step: Pose
    """From the newest frame's pixels to those of the one before."""
    match: float
    """The correlation of those two frames."""


@dataclass(frozen=True)
class _FrameComparison:
    """How a new frame differs from the canvases."""

    alignment: Alignment
    change: ViewChange
    powers: Powers
    predicted: Array
    """(channels, cores): what the frame's cores see of the canvases, in its light."""


class Scene:
    """Holds the samples, the canvases and what has been learned of the probe."""

    def __init__(self, operators: Operators, matcher: ThumbnailMatcher, channels: int, frames: int) -> None:
        self._operators, self._geometry, self._matcher = operators, operators.geometry, matcher
        self._backend = self._geometry.backend
        self.channels = channels
        self.response, self._meter = CoreResponse(), ResponseMeter(operators)
        self.layer = FixedLayer(self._geometry, channels, self._meter.gain_variance(self.response))
        self.window = SampleWindow(self._geometry, channels, frames)
        self.exposure = MotionBlur()
        self.aligner = Aligner(operators)
        self._reading: Reading | None = None
        self._thumbnail: Array | None = None
        self._unsettled: Estimate | None = None
        self._unsettled_channels: list[int] = []
        self._canvases = self._settled = self._backend.array(np.zeros((channels, *self._geometry.grid.shape)))
        self._layer_evidence: LayerEvidence | None = None
        self._guess: Array | None = None
        self._travel = 0j

    def add(
        self, values: Array, located: LocatedFrame, usable: Array, is_raw: bool = True
    ) -> Estimate | None:
        """Takes a frame, and returns the tissue in its view, or None if it matches nothing before it.

        Args:
            values: The cores' light as (channels, cores), in fusion's order.
            located: The frame that they were read from.
            usable: 1 for each core that measured something, and 0 for one that is clipped.
            is_raw: False if a model has corrected the values for its rig, and so has measured their blur.
        """
        is_measured = is_raw and self._meter.next_frame()
        if is_measured:
            self._meter.read_spots(located, values, usable)
            self._adopt(self._meter.response())
        self._operators.set_acceptance(self.response.acceptance)

        def read_and_compare() -> tuple[Reading, _FrameComparison | None]:
            reading = read_frame(self._geometry, self.layer, self.response, values, located, usable)
            last, self._reading = self._reading, reading
            compared = self._operators.together(partial(self._compare, reading, last), self._learn_layer)
            return reading, compared[0]

        # The canvases are improved meanwhile, in long kernels that leave the GIL to the comparison.
        (reading, comparison), *_ = self._operators.together(read_and_compare, *self._settling_jobs())
        if self._unsettled:
            self._canvases = self._settled
        if comparison:
            if is_measured:
                self._measure_response(reading, comparison)
            self._unsettled = self._absorb(reading, comparison)
            self._settled = self._backend.xp.empty_like(self._canvases)
            self._unsettled_channels = list(range(self.channels))
            return self._unsettled
        self.window.slots.clear()
        self.exposure.interrupt()
        self.window.add(reading.values, usable, 0, 0, self.exposure)
        self._canvases = self._operators.interpolate(reading.tissue)
        self._coverage, self._unsettled = self._geometry.inside, None
        return None

    def work_ahead(self) -> None:
        """Does some of the next frame's work, which may run while the last estimate is shown.

        Colour would otherwise leave one core idle then, and give both too much to do later.
        """
        if self._unsettled and len(self._unsettled_channels) > 2:
            self._settling_jobs()[-1]()
            self._unsettled_channels.pop()

    def _adopt(self, response: CoreResponse) -> None:
        """Unmixes the earlier samples as the next will be, unless that would hardly change them."""
        change = response.beyond(self.response)
        if abs(change.crosstalk) < _CROSSTALK_STEP:
            response = replace(response, crosstalk=self.response.crosstalk)
        else:
            for values in self.window.samples.values:
                values[:] = change.unmix(self._geometry, values)
        self.response, self.layer.gain_variance = response, self._meter.gain_variance(response)

    def _measure_response(self, reading: Reading, comparison: _FrameComparison) -> None:
        """Predicts the frame again, since errors that the solver has now mended would pass for crosstalk."""
        geometry, frame, light = self._geometry, comparison.alignment.frame, comparison.change.light
        predicted = self._operators.read_each(self._canvases, frame.places, frame.streaks)
        innovation = frame.weights * (reading.tissue - predicted * geometry.at_cores(light))
        variance = geometry.at_cores(comparison.powers.narrow_innovation[None])[0] + reading.noise
        canvas = grey(self._canvases * light.mean(axis=(1, 2), keepdims=True))
        residuals = self._backend.xp.stack([grey(innovation), variance, grey(reading.rough)])
        self._meter.read_residuals(canvas, frame, residuals, len(self.window.slots), self.response)

    def _problem(self, samples: CoreSamples, reading: Reading, stiffness: Array) -> Problem:
        return Problem(samples, self.layer.removal(reading.level), stiffness, self._coverage)

    def _settling_jobs(self) -> list[Callable[[], None]]:
        """Returns a job for each channel that has had no pass over the samples since the last frame."""
        if self._unsettled is None:
            return []
        problem = self._problem(self.window.samples, self._unsettled.reading, self._unsettled.stiffness)
        return [partial(self._settle, problem, channel) for channel in self._unsettled_channels]

    def _settle(self, problem: Problem, channel: int) -> None:
        """Takes one channel's pass over all the samples."""
        # A short window has time for a second step.
        steps, one = 1 if len(self.window.slots) > FEW_FRAMES else 2, slice(channel, channel + 1)
        part = replace(problem, layer=problem.layer.part(one))
        self._settled[one] = improve(self._operators, self._canvases[one], part, steps)

    def _track(self, reading: Reading) -> Alignment | None:
        backend, geometry = self._backend, self._geometry
        thumbnail = self._operators.thumbnail(grey(reading.tissue))
        last_thumbnail, self._thumbnail = self._thumbnail, thumbnail
        if last_thumbnail is None:
            return None
        fit = self._matcher.match(thumbnail, last_thumbnail, self._guess)
        is_due = self.window.slots[self.window.newest].number % _PERIODICITY_INTERVAL == 1
        if fit and is_due and is_periodic(backend.to_numpy(thumbnail), geometry.mask):
            fit = None
        self._guess = fit.weights if fit and fit.match > CERTAIN_MATCH else None
        if fit is None:
            return None
        step = BLOCK * complex(*backend.to_numpy(fit.weights[:, 0]))
        (streak,) = self.exposure.streaks(np.array([[step, step]]))
        places = geometry.block_places + self._matcher.modes.field(fit.weights)
        inside = backend.sample(geometry.inside[None], places)
        known = geometry.at_cores(ramp(inside, 0.6, 0.95))[0] * reading.usable
        frame = CoreSamples(geometry.places, backend.array([streak.real, streak.imag]), known, reading.tissue)
        return self.aligner.align(frame, reading, grey(self._canvases), fit)

    def _compare(self, reading: Reading, last: Reading | None) -> _FrameComparison | None:
        """Changes neither the canvases nor the samples, and does not read the layer's gains."""
        alignment = self._track(reading)
        if last is None or alignment is None:
            return None
        geometry, frame = self._geometry, alignment.frame
        known, predicted = (
            frame.weights,
            self._operators.read_each(self._canvases, frame.places, frame.streaks),
        )
        light = alignment.light
        if self.channels > 1:
            light = self.aligner.light(reading.tissue, predicted, known, reading.variance)
        predicted *= geometry.at_cores(light)
        innovation = known * (reading.tissue - predicted)
        powers = Powers.of(geometry, reading, innovation, known)

        # Scaled to the new light, the earlier samples may be more or less noisy than the new ones.
        brightening = reading.level.mean() / last.level.mean()
        renewal = (reading.variance / (last.variance * brightening**2)).clip(0.01, MOST_WEIGHT)
        change = ViewChange.of(geometry, alignment.flow, light, powers, self._coverage, renewal)
        return _FrameComparison(alignment, change, powers, predicted)

    def _absorb(self, reading: Reading, comparison: _FrameComparison) -> Estimate:
        """Takes the canvases and the samples to the new frame's view, and adds that frame to both."""
        geometry, operators, window = self._geometry, self._operators, self.window
        alignment, change = comparison.alignment, comparison.change
        streak, is_young = alignment.frame.streaks, window.slots[window.newest].number < FEW_FRAMES

        def move_canvases() -> tuple[Array, Array, Array]:
            canvases = change.move_canvases(operators, self._canvases, reading.tissue)
            weights = reading.usable * (1 + grey(self.layer.gains)).clip(0, 1) ** 2
            stiffness = comparison.powers.stiffness()
            if not is_young:
                pulls = weights * newest_gains(geometry, change.frames_left + geometry.inside, stiffness)
                newest = CoreSamples(geometry.places[None], streak[None], pulls[None], reading.values[None])
                add_newest(operators, canvases, newest, self.layer.removal(reading.level))
            return canvases, weights, stiffness

        (unrest, step), older, (self._canvases, weights, stiffness) = operators.together(
            partial(self._take_note, reading, comparison),
            partial(change.move_samples, operators, window.samples),
            move_canvases,
        )
        if window.add(reading.values, weights, alignment.step, alignment.travel, self.exposure):
            older *= 1 - 1 / window.frames
        self._coverage = older + geometry.inside
        if is_young:
            problem = self._problem(window.samples, reading, stiffness)
            self._canvases = improve(operators, self._canvases, problem, 2)
        return Estimate(
            self._canvases,
            reading,
            streak,
            comparison.powers,
            unrest,
            older,
            stiffness,
            window.spread,
            step,
            alignment.match,
        )

    def _take_note(self, reading: Reading, comparison: _FrameComparison) -> tuple[Array, Pose]:
        """Keeps what a frame tells of the exposure and the layer, and returns its unrest and its step."""
        alignment, powers, predicted = comparison.alignment, comparison.powers, comparison.predicted
        unrest = self._remember_unrest(powers, reading, self.window.spread + abs(alignment.step) / 2)
        self.exposure.learn(alignment.blur, alignment.step, self.window.steps)
        self._travel += alignment.step
        if abs(self._travel) > _OTHER_TISSUE:
            known, variance = alignment.frame.weights, self._geometry.at_cores(powers.innovation[None])[0]
            squares = grey((known * (reading.tissue - predicted)) ** 2)
            precision = known / (variance + 0.5 * reading.noise + 0.1 * squares)
            self._layer_evidence = LayerEvidence(
                reading.values - predicted, predicted, reading.level, precision
            )
            self._travel = 0j
        return unrest, self.aligner.rigid_part(alignment)

    def _learn_layer(self) -> None:
        """Takes in the last frame's evidence. The newest frame's waits until it has been shown."""
        if self._layer_evidence:
            self.layer.learn(self._layer_evidence)
            self._layer_evidence = None

    def _remember_unrest(self, powers: Powers, reading: Reading, spread: float) -> Array:
        """Returns how much the field has lately looked like two layers, in frames `spread` points apart."""
        # A flat's errors are about as small as the noise, but gains that came from tissue err far more.
        gain_variance = self.layer.gain_variance if self._geometry.bundle.self_calibrated else 0.0
        gain_noise = gain_variance * grey(reading.level) ** 2
        xp, unrest = self._backend.xp, powers.unrest(self._geometry, self._coverage, spread, gain_noise)
        if self._unsettled:
            unrest = xp.maximum(unrest, _UNREST_MEMORY * self._unrest.clip(0, _MOST_UNREST))
        self._unrest: Array = unrest
        # Real cores leave an innovation that their neighbours do not share, but so do two fine layers. It is
        # taken for them until the probe has moved far enough for the fixed one to be learned.
        return xp.maximum(unrest[0], float(np.interp(spread, _LAYERS_APART, (2.5, 0))) * unrest[1])
