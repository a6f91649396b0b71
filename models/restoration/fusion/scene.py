"""One channel's recent samples, how far they still hold, and the canvas that explains them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from uncomb.models.arrays import Floats, Indices
from uncomb.models.registration.filters import blur
from uncomb.models.restoration.fusion.agreement import (
    WIDE,
    CoreMeasurement,
    ResidualMoments,
    change_of_light,
    measure_innovation,
)
from uncomb.models.restoration.fusion.bending import bent
from uncomb.models.restoration.fusion.cells import CELL, TINY, ramp, scroll, to_cells, to_points
from uncomb.models.restoration.fusion.gains import Gains
from uncomb.models.restoration.fusion.layers import LayerWatch
from uncomb.models.restoration.fusion.layout import Layout, Step
from uncomb.models.restoration.fusion.samples import gather_shapes, scale_shapes
from uncomb.models.restoration.fusion.solver import Problem, Solver
from uncomb.models.restoration.fusion.threads import both
from uncomb.models.runtime.jit import kernel
from uncomb.models.runtime.simd import load_scalar

_LEAK = 0.24
"""The share of a core's light that it swaps with its neighbours, through crosstalk and the cladding."""
_NOISE_FLOOR = 0.003
"""As a share of the light: no flat is better than this."""
_ONE_LAYER = 0.93
"""Below this match, two layers may be sliding over each other, and the past gets less credit."""
_STIFFNESS = 0.005
_SETTLED = 8
"""In frames."""

Restart = Callable[[Floats, Floats], None]
"""Blends the single-frame picture into a canvas, by a map of cells."""


@dataclass(frozen=True)
class Prediction:
    """A new frame beside what the canvas predicted for it."""

    step: Step
    reading: CoreMeasurement
    frames: Floats
    """A map of cells: how many frames it had to go by."""
    light: Floats
    """A map of cells: the new frame's brightness over the earlier ones'."""
    known: Floats
    """For each core, 1 if the canvas has seen its place, else 0."""
    shapes: Floats
    """As from `gather_shapes`, and zero where not known."""

    @cached_property
    def residuals(self) -> Floats:
        return np.asarray(self.known * self.reading.values - self.shapes[:, 0], np.float32)

    @cached_property
    def moments(self) -> ResidualMoments:
        return ResidualMoments.of(self.step.new_blocks, self.residuals, self.shapes)


@dataclass(frozen=True)
class Fused:
    canvas: Floats
    share: Floats
    """A map of cells: how much of the picture to take from the canvas, and not from the single frame."""
    frames: float
    """How many contribute, on average over the field."""


class Scene:
    """For each frame, call `read`, `predict`, `bend` if the tissue has deformed, and `absorb`."""

    def __init__(self, layout: Layout, solver: Solver) -> None:
        self._layout, self._solver = layout, solver
        self._gains = Gains(layout.neighbours)
        self._layers = LayerWatch(layout.neighbours)
        self._gains_evidence: Prediction | None = None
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

    def read(self, values: Floats, noise: float) -> CoreMeasurement:
        """All that needs no motion, and so can run beside the tracker. `noise` is the values' deviation."""
        if self._gains_evidence:
            self._learn_gains(self._gains_evidence)
            self._gains_evidence = None
        detail = values - self._layout.neighbours.mean_around(values)
        values = values + _LEAK * detail
        detail -= self._layout.neighbours.mean_around(detail)
        brightness = np.abs(values)
        level = brightness.mean() + TINY
        variance = ((1 + _LEAK) * noise) ** 2 + (_NOISE_FLOOR * level) ** 2 + TINY
        # Most of it is shot noise.
        noises = variance * (0.3 + 0.7 / level * brightness)
        corrected, pattern = values * self._gains.corrections, self._gains.variance * values * values
        return CoreMeasurement(corrected, values, noises, pattern, detail * detail)

    def predict(self, reading: CoreMeasurement, step: Step) -> Prediction:
        """Brings the canvas to the new frame's place and light."""
        if step.scrolled:
            self._canvas = scroll(self._canvas, CELL * step.scrolled)
            self._trust, self._seen = (scroll(each, step.scrolled) for each in (self._trust, self._seen))
        self._kept[step.slot] = 0
        frames = self._layout.per_core(step.cells.total(self._kept.ravel()), 1)
        self._seen *= frames > 0.3
        known = step.new_cells.read(self._seen)
        shapes = gather_shapes(self._canvas, self._layout.taps, step.new_places)
        light = change_of_light(step.new_blocks, reading, shapes[:, 0].copy(), known)
        scale_shapes(shapes, known * step.new_cells.read(light))
        # Where no sample holds the canvas, the least bias in the light would make it grow without end.
        self._canvas *= to_points(np.where(frames > 0.01, light, np.float32(1)))
        return Prediction(step, reading, frames, light, known, shapes)

    def bend(self, prediction: Prediction, bend: Floats) -> Prediction:
        self._canvas = bent(self._canvas, bend)
        shapes = gather_shapes(self._canvas, self._layout.taps, prediction.step.new_places)
        scale_shapes(shapes, prediction.known)
        return replace(prediction, shapes=shapes)

    def absorb(self, prediction: Prediction, novelty: Floats, clipped: Floats, restart: Restart) -> Fused:
        """`novelty` is the layout's. `clipped` is 1 for each core that saturates the sensor, else 0."""
        step, reading, layout = prediction.step, prediction.reading, self._layout
        if step.travelled and step.match > _ONE_LAYER:
            self._gains_evidence = prediction
        innovation = measure_innovation(
            step.new_cells,
            reading,
            prediction.residuals,
            prediction.moments,
            prediction.known,
            prediction.frames,
        )
        innovation *= 1 + 20 * max(_ONE_LAYER - step.match, 0)
        # Mild doubt only hides the canvas, and for longer than it lasts. Strong doubt wipes the past there,
        # but one or two frames predict fine detail badly, so they are given time.
        self._trust = np.minimum(ramp(innovation, 1.6, 0.8), self._trust + 0.4)
        keep = ramp(innovation * ramp(prediction.frames, 0, 3) ** 2, 3, 1.2)
        counts, novel = _age(self._values, self._kept, step.cells.index, prediction.light, keep, novelty)
        older = layout.per_core(counts, 1)
        self._variances[: step.frames] *= prediction.light.mean() ** 2
        self._values[step.slot], self._kept[step.slot] = reading.uncorrected, 1
        self._variances[step.slot] = reading.noise.mean()

        unsound = 1 - np.minimum(blur(self._seen, 0.7), ramp(older, 0.1, 0.6))
        self._seen = np.maximum(self._seen, step.footprint > 0.8)

        planned, _ = both(
            partial(self._plan, prediction, older, novel, clipped),
            partial(restart, self._canvas, unsound * ramp(step.footprint, 0, 0.05)),
        )
        share, problem = planned
        self._solver.improve(self._canvas, problem)
        return Fused(self._canvas, share, 1 + float(step.new_cells.read(share * older).mean()))

    def _plan(
        self, prediction: Prediction, older: Floats, novel: Floats, clipped: Floats
    ) -> tuple[Floats, Problem]:
        """The canvas's share of the picture, and what it is to be solved for."""
        step, reading, layout = prediction.step, prediction.reading, self._layout
        blocks, gain_error = step.new_blocks, self._gains.variance**0.5
        detail, noise, pattern = (
            blocks.around(each, WIDE) for each in (reading.detail, reading.noise, reading.pattern)
        )
        # Samples that lie on top of the new ones tell nothing of what is between them.
        share = self._trust * ramp(layout.per_core(novel, 1.5), 0.1, 1.5)
        # With no detail above the noise there is nothing to resolve, and one frame is denoised better.
        share *= ramp(_detail_over(detail, noise), 0.15, 1.3)
        share *= self._layers.credit(blocks, reading, prediction.residuals, prediction.known, gain_error)
        if clipped.any():
            share *= ramp(layout.per_core(step.new_cells.total(clipped), 1.5), 0.2, 0.05)
        return share, self._least_squares(step, _detail_over(detail, noise + 0.2 * pattern), older + 1)

    def _learn_gains(self, prediction: Prediction) -> None:
        step, known = prediction.step, prediction.known
        residuals, count = (step.new_blocks.around(each, 1) for each in (prediction.residuals**2, known))
        precision = known / (
            step.new_cells.read(to_cells(residuals / (count + TINY))) + prediction.reading.noise
        )
        self._gains.learn(prediction.reading.uncorrected, prediction.shapes[:, 0].copy(), precision)

    def _least_squares(self, step: Step, clarity: Floats, frames: Floats) -> Problem:
        held = slice(step.frames)
        weights = self._kept[held] * np.minimum(self._variances[step.slot] / self._variances[held, None], 1)
        # Where there is little but noise, the canvas is held smoother.
        noisiness = 1 / np.maximum(clarity, 0.2)
        stiffness = np.asarray(_STIFFNESS + noisiness * (0.035 + 0.1 * noisiness), np.float32)
        values = self._values[held] * self._gains.corrections
        density = self._layout.cores_per_cell * frames
        # Once settled, one step keeps up, and leaves the canvas a memory of frames that have left the window.
        steps = 1 if step.age > _SETTLED <= step.frames else 3
        return Problem(step.places, values.ravel(), weights.ravel(), stiffness, density, steps)


def _detail_over(detail: Floats, variance: Floats) -> Floats:
    """From maps of blocks to one of cells, with the variance's own part of the detail taken out."""
    return to_cells(np.asarray(detail / (variance + TINY) - 1.2, np.float32))


@kernel
def _age(
    values: Floats, kept: Floats, cells: Indices, light: Floats, keep: Floats, novelty: Floats
) -> Floats:
    """Scales the samples' values and weights by the two maps. Returns maps of their weight and novelty."""
    all_values, all_kept, totals = values.reshape(-1), kept.reshape(-1), np.zeros((2, keep.size), np.float32)
    for sample in range(len(cells)):
        cell = np.uint32(cells[sample])
        all_values[sample] *= load_scalar(light, cell)
        all_kept[sample] = weight = all_kept[sample] * load_scalar(keep, cell)
        totals[0, cell] += weight
        totals[1, cell] += weight * novelty[sample]
    return totals.reshape(2, *keep.shape)
