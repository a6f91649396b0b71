"""One channel's recent samples, how far they still hold, and the canvas that explains them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from uncomb.models.arrays import Floats
from uncomb.models.registration.filters import blur
from uncomb.models.restoration.fusion.agreement import Reading, change_of_light, measure_surprise
from uncomb.models.restoration.fusion.cells import CELL, TINY, ramp, scroll, to_points
from uncomb.models.restoration.fusion.gains import Gains
from uncomb.models.restoration.fusion.layout import Layout, Step
from uncomb.models.restoration.fusion.samples import gather_shapes
from uncomb.models.restoration.fusion.solver import Problem, Solver

_LEAK = 0.24
"""The share of a core's light that it swaps with its neighbours, through crosstalk and the cladding."""
_NOISE_FLOOR = 0.003
"""As a share of the light: no flat is better than this."""
_PATIENCE = 3
_STIFFNESS = 0.005
_STIFFNESS_IN_NOISE = 0.035

Restart = Callable[[Floats, Floats], None]
"""Blends the single-frame picture into a canvas, by a share for each point."""


@dataclass(frozen=True)
class Fused:
    canvas: Floats
    share: Floats
    """A map of cells: how much of the picture to take from the canvas, and not from the single frame."""
    frames: float
    """How many contribute, on average over the field."""


class Scene:
    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._solver = Solver(layout.side, layout.taps)
        self._gains = Gains(layout.patches, layout.neighbours)
        self._canvas = np.zeros((layout.side,) * 2, np.float32)
        self._trust, self._seen = np.zeros((2, layout.side // CELL, layout.side // CELL), np.float32)
        self._values, self._kept = np.zeros((2, layout.frames, len(layout.order)), np.float32)
        self._variances = np.ones(layout.frames, np.float32)

    def forget_frames(self) -> None:
        """The gains stay, since they belong to the probe."""
        for state in (self._canvas, self._trust, self._seen, self._values, self._kept):
            state[:] = 0

    def add(self, values: Floats, noise: float, step: Step, restart: Restart) -> Fused:
        """`values` are in the layout's order, and `noise` is their deviation."""
        if step.scrolled:
            self._canvas = scroll(self._canvas, CELL * step.scrolled)
            self._trust, self._seen = (scroll(each, step.scrolled) for each in (self._trust, self._seen))
        values, reading = self._read(values, noise, step)
        kept = self._kept[: step.frames]
        kept[step.slot] = 0
        before = self._count_frames(step)
        surprise = self._compare(values, reading, step, before)
        # Mild doubt only hides the canvas, and for longer than it lasts. Strong doubt wipes the past there.
        # One or two frames foretell fine detail badly, so they are given time.
        strong = surprise * ramp(before, 0, _PATIENCE) ** 2
        kept *= step.cells.read(ramp(strong, 3, 1.2)).reshape(kept.shape)
        self._trust = np.minimum(ramp(surprise, 1.6, 0.8), self._trust + 0.4)

        older = self._count_frames(step)
        # Samples that lie on top of the new ones tell nothing of what is between them.
        novelty = self._layout.per_core(step.cells.total(kept.ravel() * step.novelty), 1.5)
        share = self._trust * ramp(novelty, 0.1, 1.5)
        sound = np.minimum(blur(self._seen, 0.7), ramp(older, 0.1, 0.6))
        restart(self._canvas, to_points((1 - sound) * ramp(step.footprint, 0, 0.05)))
        self._seen = np.maximum(self._seen, step.footprint > 0.8)

        self._values[step.slot], kept[step.slot], self._variances[step.slot] = values, 1, reading.noise.mean()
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

    def _compare(self, uncorrected: Floats, reading: Reading, step: Step, frames: Floats) -> Floats:
        """Brings the past to the new frame's light, learns the gains, and returns a map of the surprise."""
        self._seen *= frames > 0.3
        known = step.new_cells.read(self._seen)
        shapes = gather_shapes(self._canvas, self._layout.taps, step.new_places)
        expected = shapes[0]
        light = change_of_light(reading, expected, known)
        expected *= step.new_cells.read(light)
        self._canvas *= to_points(light)
        self._values[: step.frames] *= step.cells.read(light).reshape(step.frames, -1)
        self._variances[: step.frames] *= light.mean() ** 2
        misses = known * (reading.values - expected)
        if step.travelled:
            usual = blur(step.new_cells.total(misses * misses), 2) / (
                blur(step.new_cells.total(known), 2) + TINY
            )
            self._gains.learn(uncorrected, expected, known / (step.new_cells.read(usual) + reading.noise))
        return measure_surprise(reading, misses, shapes, known, frames)

    def _pose_problem(self, reading: Reading, step: Step, frames: Floats) -> Problem:
        held = slice(step.frames)
        weights = self._kept[held] * np.minimum(self._variances[step.slot] / self._variances[held, None], 1)
        noise = blur(step.new_cells.total(reading.noise + 0.2 * reading.pattern), 1.5)
        detail = blur(step.new_cells.total(reading.detail), 1.5)
        # Where there is little but noise, the canvas is held smoother.
        stiffness = _STIFFNESS + _STIFFNESS_IN_NOISE * noise / (
            np.maximum(detail - 0.8 * noise, 0.3 * noise) + TINY
        )
        values = self._values[held] * self._gains.corrections
        return Problem(
            step.places, values.ravel(), weights.ravel(), stiffness, self._layout.cores_per_cell * frames
        )
