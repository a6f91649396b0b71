"""Training patches for fusion's network: random probes, moved at random over tissue that misbehaves.

Every frame goes through the real calibration, tracking and solver, so the network meets their errors too.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np
from scipy import ndimage

from uncomb.models import Bundle, load_restorer
from uncomb.models.arrays import Floats, Image
from uncomb.models.bundle.sampler import CoreSampler
from uncomb.models.errors import CalibrationError, FrameMismatchError
from uncomb.models.interpolation.grid import to_blocks
from uncomb.models.optics.fibre import OBJECTIVE_BLUR, Fibre
from uncomb.models.optics.handheld import HandheldPath, Handling
from uncomb.models.optics.sensor import Sensor
from uncomb.models.registration.filters import blur
from uncomb.models.registration.thumbnails import ThumbnailMatcher
from uncomb.models.restoration.fusion.geometry import Geometry
from uncomb.models.restoration.fusion.operators import Operators
from uncomb.models.restoration.fusion.picture import part_layers
from uncomb.models.restoration.fusion.scene import Scene
from uncomb.models.runtime.backend import Backend
from uncomb.models.training.simulated import log_uniform, random_fibre, random_scenes
from uncomb.models.training.slides import SlideTile

PATCH_BLOCKS = 28
_CORES = 3000
_CLIPS_PER_BUNDLE = 12
_PATCHES_PER_CLIP = 6

Change = Callable[[Floats, int], Floats]
"""Alters what is under the probe in a frame."""


class FusionPatch(NamedTuple):
    """Each is (rows, columns, channels) in blocks. Pictures are less the canvas, over the mean detail."""

    inputs: Image
    scale: Image
    single: Image
    truth: Image
    inside: Image
    active: Image


def simulate_bundle(tiles: Sequence[SlideTile], seed: int, is_calm: bool = False) -> list[FusionPatch]:
    """Returns about 60 patches from the clips of one random bundle.

    With `is_calm`, it is well calibrated, the tissue behaves, and most clips are long, dim and slow.
    """
    rng = np.random.default_rng(seed)
    fibre = random_fibre(rng, _CORES, log_uniform(rng, 3.6, 5.4))
    spec = replace(fibre.spec, acceptance=rng.uniform(0.2, 0.3), size_spread=log_uniform(rng, 0.04, 0.1))
    fibre = Fibre(spec, fibre.centres, rng)
    gatherer = fibre
    if rng.random() < 0.25 and not is_calm:
        # The modes of a real core make it gather from a patch of its own, in size and in place.
        flaw = rng.uniform(0.3, 1)
        centres = fibre.centres + rng.normal(0, 0.13 * flaw * spec.pitch_px, fibre.centres.shape)
        gatherer = Fibre(replace(spec, size_spread=0.3 * flaw), centres, rng)
    sensor = Sensor(int(rng.choice([8, 12])), log_uniform(rng, 2500, 30_000), rng.uniform(2, 12))
    level, ones = rng.uniform(0.4, 0.65), np.ones(spec.shape, np.float32)
    collect = gatherer.collect
    empty = fibre.render(collect(ones))
    flat, dark = (
        np.mean(
            [sensor.expose(empty, light, rng) for _ in range(16 if is_calm else rng.choice([1, 8, 16]))],
            axis=0,
        )
        for light in (level, 0)
    )
    try:
        recorder = _Recorder(Bundle.from_flat(flat, dark, sensor.white_level))
    except CalibrationError:
        return []
    patches: list[FusionPatch] = []
    scenes = random_scenes(tiles, rng)
    for index in rng.permutation(len(scenes))[:_CLIPS_PER_BUNDLE]:
        slide, other = (_slide(scenes[each], spec.pitch_px, rng) for each in (index, index - 1))
        count, handling = int(rng.choice([5, 10, 17, 20])), _handling(spec.pitch_px, rng)
        if is_calm:
            count, handling = 18, replace(handling, deformation=0) if rng.random() < 0.5 else Handling()
        path = HandheldPath(handling, spec.shape, count, rng)
        change = (
            _unchanged
            if is_calm
            else _misbehaviour(slide, other, path, spec.shape, spec.pitch_px, count, rng)
        )
        is_bright = rng.random() < (0.25 if is_calm else 0.55)
        light = log_uniform(rng, 0.6, 1.2) if is_bright else log_uniform(rng, 0.02, 0.2 if is_calm else 0.6)
        lights = light * np.exp(rng.normal(0, 0.3 * (rng.random() < 0.1), count)).clip(0, 1.2)
        is_stale = rng.random() < (0.15 if gatherer is fibre else 0.8) and not is_calm
        stale = 1 + rng.normal(0, is_stale * log_uniform(rng, 0.005, 0.05), len(fibre.centres))
        gains = stale.astype(np.float32)
        frames = [
            sensor.expose(
                fibre.render(gains * collect(change(path.exposed(slide, time), time))), level * each, rng
            )
            for time, each in enumerate(lights)
        ]
        chosen = [*rng.integers(count // 2 if is_calm else 1, count, _PATCHES_PER_CLIP - 1), count - 1]
        truths = {
            time: lights[time] * blur(change(path.view(slide, time), time), OBJECTIVE_BLUR * spec.pitch_px)
            for time in chosen
        }
        patches += recorder.patches(frames, truths, int(rng.choice([4, 8, 8, 16, 16, 16])), rng)
    return patches


def _slide(scene: tuple[Floats, float], pitch_px: float, rng: np.random.Generator) -> Floats:
    image, px_per_pitch = scene
    zoom = pitch_px / (px_per_pitch * log_uniform(rng, 0.5, 1.5))
    top, left = (rng.integers(0, max(1, side - 400)) for side in image.shape)
    part = np.rot90(image[top : top + 400, left : left + 400], int(rng.integers(4)))
    slide = cv2.resize(
        part, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_CUBIC if zoom > 1 else cv2.INTER_AREA
    )
    if rng.random() < 0.12:
        # A stain's nuclei, bright on black.
        darkest, background = np.quantile(slide, [0.01, rng.uniform(0.3, 0.7)])
        slide = (background - slide) / (background - darkest + 0.05)
    if rng.random() < 0.1:
        slide = 0.7 + log_uniform(rng, 0.03, 0.5) * (slide - slide.mean())
    return np.asarray(slide.clip(0, 1.1), np.float32)


def _handling(pitch_px: float, rng: np.random.Generator) -> Handling:
    speed = pitch_px * log_uniform(rng, 0.15, 4) * rng.choice([0, 0.1, 1], p=[0.15, 0.1, 0.75])
    return Handling(
        speed,
        speed * log_uniform(rng, 0.15, 0.7),
        rng.normal(0, 0.3) * min(speed / pitch_px, 1),
        pitch_px * log_uniform(rng, 0.02, 0.7) * (rng.random() < 0.45),
        pitch_px * log_uniform(rng, 8, 50),
        rng.uniform(0.1, 0.6) * (rng.random() < 0.35),
        rng.uniform(0, 1) * (rng.random() < 0.15),
    )


def _misbehaviour(
    slide: Floats,
    other: Floats,
    path: HandheldPath,
    shape: tuple[int, int],
    pitch_px: float,
    count: int,
    rng: np.random.Generator,
) -> Change:
    """Returns one random way in which the past misleads, or more often none."""

    def texture(grain: float) -> Floats:
        noise = blur(rng.standard_normal(shape, np.float32), grain * pitch_px)
        return np.asarray(noise / noise.std())

    strength, mean = log_uniform(rng, 0.04, 0.7), float(slide.mean())
    drift = Handling(pitch_px * log_uniform(rng, 0.1, 2), 0.1 * pitch_px)
    second, start = HandheldPath(drift, shape, count, rng), int(rng.integers(count))
    film, grain = second.view(other, 0), texture(log_uniform(rng, 0.1, 1.5))
    patch, specks = (
        texture(6) > rng.uniform(0, 1),
        blur((grain > rng.uniform(1.5, 2.7)).astype(np.float32), 0.7),
    )
    shadow, sigmas = texture(6), 0.01 + pitch_px * strength * rng.random(count)
    changes: list[Change] = [
        lambda view, _: view + strength * (film - view),
        lambda view, _: view * (1 + 0.4 * strength * grain).clip(0),
        lambda view, _: (view + 0.3 * strength * mean * grain).clip(0),
        lambda view, _: view * (1 - strength**0.3 * specks),
        lambda view, time: view + strength * (second.view(other, time) - view),
        lambda view, time: np.where(patch, second.view(slide, time), view),
        lambda view, _: np.where(patch, path.view(slide, 0), view),
        lambda view, time: blur(view, sigmas[time]),
        lambda view, time: blur(view, 0.01 + sigmas[0] * abs(np.sin(time * strength))),
        lambda view, time: (
            view * (1 + 0.3 * strength * np.roll(shadow, round(3 * pitch_px * time), 1)).clip(0)
        ),
        lambda view, time: view + min(0.2 * strength * max(time - start, 0), 1) * (film - view),
        lambda view, time: view + strength * np.roll(specks, round(2 * pitch_px * time), 0) * (1 - 2 * mean),
    ]
    index = rng.integers(round(2.2 * len(changes)))
    return changes[index] if index < len(changes) else _unchanged


def _unchanged(view: Floats, frame: int) -> Floats:
    return view


class _Recorder:
    """Fuses clips up to the network, and cuts patches of what it would see."""

    def __init__(self, bundle: Bundle) -> None:
        self._operators = Operators(Geometry(bundle, Backend()))
        self._geometry = geometry = self._operators.geometry
        self._matcher = ThumbnailMatcher(geometry.backend, geometry.mask)
        self._restore = load_restorer("corenet", bundle, "cpu")
        self._nearest = tuple(ndimage.distance_transform_edt(~bundle.mask, None, False, True))
        self._inside = to_blocks(geometry.grid.sample(bundle.mask, cv2.BORDER_CONSTANT)) > 0.5

    def patches(
        self, frames: Sequence[Image], truths: dict[int, Floats], window: int, rng: np.random.Generator
    ) -> Iterator[FusionPatch]:
        operators, geometry, grid = self._operators, self._geometry, self._geometry.grid
        sampler, scene = CoreSampler(geometry.bundle), Scene(operators, self._matcher, 1, window)
        for time, frame in enumerate(frames):
            try:
                located = sampler.locate(frame)
            except FrameMismatchError:
                continue
            values = sampler.values(located).take(geometry.order, axis=1)
            estimate = scene.add(values, located, np.ones_like(values[0]))
            if estimate is None or time not in truths:
                continue
            fixed, (curvature, features, scale) = part_layers(operators, estimate, scene.layer)
            base = to_blocks(
                operators.interpolate(scene.response.mix(geometry, fixed), estimate.canvases.copy())[0]
            )
            single = self._restore(frame.astype(np.float32))[self._nearest] / located.layout.peak[0]
            single, truth = (to_blocks(grid.sample(each)) for each in (single, truths[time]))
            # The black level's error is no part of what the network can see or mend.
            truth += (single - truth)[self._inside].mean()
            unit, scale, active = scale[geometry.mask].mean(), scale[..., None], grid.active[..., None]
            inputs = np.dstack([active * to_blocks(curvature[0]) / scale, features.transpose(1, 2, 0)])
            arrays = inputs, scale / unit, (single - base) / unit, (truth - base) / unit
            top, left = rng.integers(0, np.array(geometry.map_shape) - PATCH_BLOCKS + 1)
            crop = np.s_[top : top + PATCH_BLOCKS, left : left + PATCH_BLOCKS]
            halves = (each[crop].clip(-1e3, 1e3).astype(np.float16) for each in arrays)
            yield FusionPatch._make([*halves, self._inside[crop], active[crop]])
