"""One channel's recent samples, how far they still hold, and the canvas that explains them."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from uncomb.models.arrays import Floats
from uncomb.models.registration.filters import blur
from uncomb.models.restoration.fusion.agreement import Reading, change_of_light, measure_surprise
from uncomb.models.restoration.fusion.bending import bent
from uncomb.models.restoration.fusion.cells import CELL, TINY, ramp, scroll, to_points
from uncomb.models.restoration.fusion.gains import Gains
from uncomb.models.restoration.fusion.layout import Layout, Step
from uncomb.models.restoration.fusion.samples import gather_shapes
from uncomb.models.restoration.fusion.solver import Problem, Solver

_LEAK = 0.24
"""The share of a core's light that it swaps with its neighbours, through crosstalk and the cladding."""
_NOISE_FLOOR = 0.003
"""As a share of the light: no flat is better than this."""
_ONE_LAYER = 0.93
"""Below this match, two layers may be sliding over each other, and the past gets less credit."""
_STIFFNESS = 0.005

Restart = Callable[[Floats, Floats], None]
"""Blends the single-frame picture into a canvas, by a share for each point."""


@dataclass(frozen=True)
class Forecast:
    """A new frame beside what the canvas foretold for it."""

    reading: Reading
    uncorrected: Floats
    """The reading's values before the gains."""
    frames: Floats
    """A map of cells: how many frames it had to go by."""
    known: Floats
    """For each core, 1 if the canvas has seen its place, else 0."""
    shapes: Floats
    """As from `gather_shapes`, and zero where not known."""

    @property
    def misses(self) -> Floats:
        return np.asarray(self.known * self.reading.values - self.shapes[0], np.float32)


@dataclass(frozen=True)
class Fused:
    canvas: Floats
    share: Floats
    """A map of cells: how much of the picture to take from the canvas, and not from the single frame."""
    frames: float
    """How many contribute, on average over the field."""


class Scene:
    """For each frame, call `foretell`, then `bend` if the tissue has deformed, then `absorb`."""

    def __init__(self, layout: Layout, solver: Solver) -> None:
        self._layout, self._solver = layout, solver
        self._gains = Gains(layout.patches, layout.neighbours)
        self._canvas = np.zeros((layout.side,) * 2, np.float32)
        self._trust, self._seen = np.zeros((2, layout.side // CELL, layout.side // CELL), np.float32)
        self._values, self._kept = np.zeros((2, layout.frames, len(layout.order)), np.float32)
        self._variances = np.ones(layout.frames, np.float32)

    def forget_frames(self) -> None:
        """The gains stay, since they belong to the probe."""
        for state in (self._trust, self._seen, self._values, self._kept):
            state[:] = 0
        # Values that seep into zeros become denormal, and slow.
        self._canvas[:] = 0.5
        self._variances[:] = 1

    def foretell(self, values: Floats, noise: float, step: Step) -> Forecast:
        """Brings the past to the new frame's place and light. `noise` is the deviation of `values`."""
        if step.scrolled:
            self._canvas = scroll(self._canvas, CELL * step.scrolled)
            self._trust, self._seen = (scroll(each, step.scrolled) for each in (self._trust, self._seen))
        uncorrected, reading = self._read(values, noise, step)
        self._kept[step.slot] = 0
        frames = self._count_frames(step)
        self._seen *= frames > 0.3
        known = step.new_cells.read(self._seen)
        shapes = gather_shapes(self._canvas, self._layout.taps, step.new_places)
        light = change_of_light(reading, shapes[0], known)
        shapes *= known * step.new_cells.read(light)
        # Where no sample holds the canvas, the least bias in the light would make it grow without end.
        self._canvas *= to_points(np.where(frames > 0.01, light, np.float32(1)))
        step.cells.scale(self._values, light)
        self._variances[: step.frames] *= light.mean() ** 2
        return Forecast(reading, uncorrected, frames, known, shapes)

    def bend(self, forecast: Forecast, bend: Floats, step: Step) -> Forecast:
        self._canvas = bent(self._canvas, bend)
        shapes = gather_shapes(self._canvas, self._layout.taps, step.new_places)
        return replace(forecast, shapes=forecast.known * shapes)

    def absorb(self, forecast: Forecast, clipped: Floats, step: Step, restart: Restart) -> Fused:
        """`clipped` is 1 for each core that saturates the sensor, else 0."""
        reading, misses = forecast.reading, forecast.misses
        if step.travelled and step.match > _ONE_LAYER:
            self._learn_gains(forecast, misses)
        surprise = measure_surprise(reading, misses, forecast.shapes, forecast.known, forecast.frames)
        surprise *= 1 + 20 * max(_ONE_LAYER - step.match, 0)
        # Mild doubt only hides the canvas, and for longer than it lasts. Strong doubt wipes the past there,
        # but one or two frames foretell fine detail badly, so they are given time.
        self._trust = np.minimum(ramp(surprise, 1.6, 0.8), self._trust + 0.4)
        step.cells.scale(self._kept, ramp(surprise * ramp(forecast.frames, 0, 3) ** 2, 3, 1.2))

        older = self._count_frames(step)
        # Samples that lie on top of the new ones tell nothing of what is between them.
        novelty = step.cells.total(self._kept[: step.frames].ravel() * step.novelty)
        share = self._trust * ramp(self._layout.per_core(novelty, 1.5), 0.1, 1.5)
        # With no detail above the noise there is nothing to resolve, and one frame is denoised better.
        share *= ramp(reading.detail_over(reading.noise), 0.15, 1.3)
        share *= ramp(self._layout.per_core(step.new_cells.total(clipped), 1.5), 0.2, 0.05)
        sound = np.minimum(blur(self._seen, 0.7), ramp(older, 0.1, 0.6))
        restart(self._canvas, to_points((1 - sound) * ramp(step.footprint, 0, 0.05)))
        self._seen = np.maximum(self._seen, step.footprint > 0.8)

        self._values[step.slot], self._kept[step.slot] = forecast.uncorrected, 1
        self._variances[step.slot] = reading.noise.mean()
        self._solver.improve(self._canvas, self._pose_problem(reading, step, older + 1))
        return Fused(self._canvas, share, 1 + float(step.new_cells.read(share * older).mean()))

    def _read(self, values: Floats, noise: float, step: Step) -> tuple[Floats, Reading]:
        """The values with the light that leaks between cores put back, before and after the gains."""
        detail = values - self._layout.neighbours @ values
        values = values + _LEAK * detail
        detail -= self._layout.neighbours @ detail
        brightness = np.abs(values)
        level = brightness.mean() + TINY
        variance = ((1 + _LEAK) * noise) ** 2 + (_NOISE_FLOOR * level) ** 2 + TINY
        # Most of it is shot noise.
        noises = variance * (0.3 + 0.7 / level * brightness)
        corrected, pattern = values * self._gains.corrections, self._gains.variance * values * values
        return values, Reading(step.new_cells, corrected, noises, pattern, detail * detail)

    def _count_frames(self, step: Step) -> Floats:
        return self._layout.per_core(step.cells.total(self._kept[: step.frames].ravel()), 1)

    def _learn_gains(self, forecast: Forecast, misses: Floats) -> None:
        cells, known = forecast.reading.cells, forecast.known
        usual = blur(cells.total(misses * misses), 2) / (blur(cells.total(known), 2) + TINY)
        precision = known / (cells.read(usual) + forecast.reading.noise)
        self._gains.learn(forecast.uncorrected, forecast.shapes[0], precision)

    def _pose_problem(self, reading: Reading, step: Step, frames: Floats) -> Problem:
        held = slice(step.frames)
        weights = self._kept[held] * np.minimum(self._variances[step.slot] / self._variances[held, None], 1)
        # Where there is little but noise, the canvas is held smoother.
        noisiness = 1 / np.maximum(reading.detail_over(reading.noise + 0.2 * reading.pattern), 0.2)
        stiffness = np.asarray(_STIFFNESS + noisiness * (0.035 + 0.1 * noisiness), np.float32)
        values = self._values[held] * self._gains.corrections
        density = self._layout.cores_per_cell * frames
        return Problem(step.places, values.ravel(), weights.ravel(), stiffness, density)
