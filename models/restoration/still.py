"""The best picture of one chosen frame, from the frames before and after it."""

from collections.abc import Sequence
from dataclasses import fields, replace

import numpy as np

from uncomb.models.arrays import Image
from uncomb.models.errors import FrameMismatchError, ModelError
from uncomb.models.interpolation.grid import BLOCK
from uncomb.models.registration.thumbnails import ThumbnailFit
from uncomb.models.restoration.fusion.fuser import FUSION_VERSION, Fusion
from uncomb.models.restoration.fusion.innovation import Powers
from uncomb.models.restoration.fusion.operators import CoreSamples, Operators
from uncomb.models.restoration.fusion.scene import Estimate, Scene
from uncomb.models.restoration.fusion.solver import Problem, improve
from uncomb.models.restoration.method import CoreReading, needs_calibration
from uncomb.models.restoration.pipeline import DROPOUT, Pipeline
from uncomb.models.restoration.restored import Restored
from uncomb.models.runtime.backend import Array, grey

_ROUNDS, _STEPS = 2, 4
"""How often every frame is aligned anew with the canvas, and the solver's steps around each round."""


def best_still(
    pipeline: Pipeline, frames: Sequence[Image], index: int, reach: int = 16, *, lossy: bool = False
) -> Restored:
    """Returns the picture of `frames[index]` with its warnings, in about a second.

    Args:
        pipeline: Gives the calibration, the single-frame method and the checks. Its fusion is left as it was.
        frames: A clip's raw frames in order. Only those within reach are read, so it may load them lazily.
        index: The chosen frame.
        reach: How many frames to draw on each way, counting the chosen one, from 1 to 64.
        lossy: Whether the frames are known to come from a lossy codec.
    """
    if pipeline.bundle is None:
        raise needs_calibration("A best still")
    if not 0 <= index < len(frames):
        raise ModelError(f"There is no frame {index + 1}: choose from 1 to {len(frames)}.")
    fusion, chosen = Fusion(pipeline.bundle, reach), np.asarray(frames[index])
    before = range(max(index - reach + 1, 0), index)
    after = range(min(index + reach, len(frames)) - 1, index, -1)
    alone = pipeline.process(chosen, lossy=lossy, single=True)
    runs = [
        _fuse_toward(pipeline, fusion, frames, [*numbers, index]) for numbers in (before, after) if numbers
    ]
    tracked = sorted((run for run in runs if run), key=lambda run: -len(run[0].window.slots))
    if not tracked:
        return alone
    estimate = _refine(fusion.operators, tracked)
    measured, single = pipeline.restore(chosen, single=True)
    assert measured.cores
    scene = tracked[0][0]
    picture = fusion.show(scene, estimate, measured.cores.located, measured.cores.values, single.image)
    picture = measured.cores.sharpen_fused(picture, fusion.frames_contributing)
    provenance = replace(
        single.provenance,
        fuse=1 + len(before) + len(after),
        frames_contributing=min(fusion.frames_contributing, 1 + len(before) + len(after)),
        fusion_version=FUSION_VERSION,
    )
    restored = replace(single, image=picture, provenance=provenance, warnings=fusion.warnings)
    return pipeline.check(measured, restored, lossy=lossy)


def _fuse_toward(
    pipeline: Pipeline, fusion: Fusion, frames: Sequence[Image], numbers: list[int]
) -> tuple[Scene, Estimate] | None:
    """Fuses frames in this order. Returns None if the last does not fit, or matches nothing before it."""
    scene = estimate = None
    chosen = _read_cores(pipeline, frames[numbers[-1]])
    if chosen is None:
        return None
    least_light = DROPOUT * float(chosen.values.mean())
    for number in numbers:
        cores, estimate = _read_cores(pipeline, frames[number]), None
        if cores and cores.values.mean() >= least_light:
            if scene is None or scene.channels != len(cores.values):
                scene = fusion.new_scene(len(cores.values))
            estimate = fusion.add_to(scene, cores)
    return (scene, estimate) if scene and estimate else None


def _read_cores(pipeline: Pipeline, frame: Image) -> CoreReading | None:
    """Returns a frame's cores, or None if the calibration does not fit it."""
    try:
        return pipeline.restore(np.asarray(frame), single=True)[0].cores
    except FrameMismatchError:
        return None


def _refine(operators: Operators, runs: list[tuple[Scene, Estimate]]) -> Estimate:
    """Joins runs that end in the same frame, and solves for the canvas and each frame's flow in turn."""
    (scene, estimate), geometry = runs[0], operators.geometry
    samples, chosen = scene.window.samples, scene.window.newest
    for other_scene, other in runs[1:]:
        more = other_scene.window.samples
        # The chosen frame is in both runs, and counts once.
        more.weights[other_scene.window.newest] = (more.weights[other_scene.window.newest] - 1).clip(0)
        samples = CoreSamples(*(np.concatenate(pair) for pair in zip(samples, more, strict=True)))
        # Where the probe came from, one run knows the tissue, and where it went, the other does.
        share = (other.older + 0.01) / (estimate.older + other.older + 0.02)
        maps = ((getattr(each.powers, field.name) for each in (estimate, other)) for field in fields(Powers))
        estimate = replace(
            estimate,
            canvases=estimate.canvases + geometry.at_points(share) * (other.canvases - estimate.canvases),
            powers=Powers(*(first + share * (second - first) for first, second in maps)),
            older=estimate.older + other.older,
            spread=max(estimate.spread, other.spread),
        )
    layer = scene.layer.removal(estimate.reading.level)
    problem = Problem(samples, layer, estimate.stiffness, estimate.older + geometry.inside)
    canvases = improve(operators, estimate.canvases, problem, _STEPS)
    for _ in range(_ROUNDS):
        _align_all(operators, scene, estimate, problem, grey(canvases), chosen)
        canvases = improve(operators, canvases, problem, _STEPS)
    return replace(estimate, canvases=canvases)


def _align_all(
    operators: Operators, scene: Scene, estimate: Estimate, problem: Problem, canvas: Array, chosen: int
) -> None:
    """Moves each frame's samples to where they fit the canvas best, and all so that the chosen one's stay."""
    geometry, samples = operators.geometry, problem.samples
    start = ThumbnailFit(np.zeros((2, 1), np.float32), 1, np.ones_like(geometry.inside))
    for slot, (places, streak, weights, values) in enumerate(zip(*samples, strict=True)):
        frame = CoreSamples(places, streak, weights.clip(0, 1), problem.layer.apply(values))
        alignment = scene.aligner.align(frame, estimate.reading, canvas, start)
        places[:] = alignment.frame.places
        if slot == chosen:
            correction = BLOCK * alignment.flow
    for places in samples.places:
        places -= geometry.backend.sample(correction, (places - (BLOCK - 1) / 2) / BLOCK)
