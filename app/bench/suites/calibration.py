"""What a re-plug, a glow and awkward bundles or cameras cost a picture, and the time to find a probe."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial

import cv2
import numpy as np
from scipy.spatial import cKDTree

from uncomb.app.bench.harness import BenchOptions, Durations, Measurement
from uncomb.app.bench.scenes import (
    EXPOSURE,
    LARGE,
    SMALL,
    TINY,
    USUAL,
    FrameSize,
    gt_view,
    held_out_scenes,
    mean_psnr,
    scored_pixels,
)
from uncomb.models import Bundle, FrameMismatchError, load_restorer
from uncomb.models.arrays import Doubles, Floats, Image
from uncomb.models.bundle.sampler import CoreSampler
from uncomb.models.optics.fibre import Fibre, FibreSpec
from uncomb.models.optics.sensor import Sensor
from uncomb.models.restoration.method import Restorer
from uncomb.models.restoration.registry import DEFAULT_METHOD
from uncomb.models.training.slides import mirror_tile

_MOST_LOSS_DB, _LONGEST_SEARCH_MS = 0.5, 1000
_SPEC = FibreSpec((600, 760), 9000, 5.0)
_QUICK_SPEC = FibreSpec((330, 330), 2500, 5.0)
_TIMED_FRAMES, _MOVING_FRAMES = 30, 260


class _Rig:
    """A simulated bundle on a 12-bit camera, with some scenes and their truths."""

    def __init__(self, spec: FibreSpec, scenes: list[Floats]) -> None:
        self.fibre, self.shape = Fibre.generate(spec, 1), spec.shape
        self.scenes = [mirror_tile(scene, spec.shape) for scene in scenes]
        self.empty = np.ones(spec.shape, np.float32)
        self._sensor, self._rng = Sensor(12), np.random.default_rng(0)

    def expose(self, irradiance: Floats, light: float = 1) -> Image:
        return self._sensor.expose(irradiance, EXPOSURE * light, self._rng)

    def render(self, scene: Floats, matrix: Doubles | None = None) -> Floats:
        return (self.fibre if matrix is None else self.fibre.moved(matrix)).render(self.fibre.collect(scene))

    def score(
        self, bundle: Bundle, frame_of: Callable[[Floats], Image], used: Restorer | None = None
    ) -> float:
        """Returns the mean PSNR of the default method. Each frame gets a new restorer, or the `used`."""
        restorers = (used or load_restorer(DEFAULT_METHOD, bundle, "cpu") for _ in self.scenes)
        pictures = (restore(frame_of(scene)) for restore, scene in zip(restorers, self.scenes, strict=True))
        truths = [gt_view(scene, self.fibre.pitch_px) for scene in self.scenes]
        return mean_psnr(pictures, truths, scored_pixels(bundle))


def run(options: BenchOptions) -> Iterator[Measurement]:
    """Yields the PSNR that each fault costs against the same frames without it, and then the times."""
    scenes = held_out_scenes(options.data, "test", 1 if options.quick else 3)
    spec = _QUICK_SPEC if options.quick else _SPEC
    rig = _Rig(spec, scenes)
    yield from _replugs("grains", rig)
    if not options.quick:
        yield from _replugs("one lattice", _Rig(replace(spec, grain=1e4, disorder=0.01), scenes))
        yield from _replugs("square", _Rig(replace(spec, packing="square", cores=8000), scenes))
    yield from _glows(rig)
    yield from _flaws(rig)
    yield from _hard_edges(
        _Rig(replace(spec, shape=(spec.shape[0] * 7 // 10, spec.shape[1] * 7 // 10), pitch_px=3.5), scenes)
    )
    for size in (TINY,) if options.quick else (SMALL, USUAL, LARGE):
        yield from _times(size, scenes[0])


def _loss(name: str, lost_db: float) -> Measurement:
    return Measurement(f"PSNR lost: {name}", lost_db, "dB", at_most=_MOST_LOSS_DB)


def _move(shape: tuple[int, int], angle_deg: float, scale: float, shift_px: tuple[float, float]) -> Doubles:
    matrix = np.asarray(cv2.getRotationMatrix2D((shape[1] / 2, shape[0] / 2), angle_deg, scale), np.float64)
    matrix[:, 2] += shift_px
    return matrix


def _replugs(packing: str, rig: _Rig) -> Iterator[Measurement]:
    """The optics shade the sensor by 30% from side to side, wherever the bundle lies."""
    shading = np.linspace(0.7, 1, rig.shape[1], dtype=np.float32)

    def frame_of(scene: Floats, matrix: Doubles | None = None) -> Image:
        return rig.expose(shading * rig.render(scene, matrix))

    bundle = Bundle.from_flat(frame_of(rig.empty), rig.expose(rig.empty, 0))
    before = rig.score(bundle, frame_of)
    for angle_deg, scale, shift_px in ((0.2, 1, (0, 0)), (60, 1.03, (9, -7)), (163, 0.97, (-110, 14))):
        matrix = _move(rig.shape, angle_deg, scale, shift_px)
        after = rig.score(bundle, lambda scene: frame_of(scene, matrix))  # noqa: B023
        yield _loss(f"{packing}, turned by {angle_deg} degrees at a scale of {scale}", before - after)


def _glows(rig: _Rig) -> Iterator[Measurement]:
    """Each is against frames from which the simulator's own glow was taken, which leaves its shot noise."""
    dark, light = rig.expose(rig.empty, 0), rig.fibre.collect(rig.empty)
    pattern = light * np.random.default_rng(1).lognormal(0, 0.15, len(light)).astype(np.float32)
    for share, frame_light in ((0.3, 1), (0.3, 0.4), (2, 0.7)):
        glow = rig.fibre.render(np.float32(share) * pattern)

        def frame_of(scene: Floats, light: float = frame_light, share: float = share) -> Image:
            return rig.expose(rig.render(scene) + glow, light / (1 + share))  # noqa: B023

        def without_glow(frame: Image, light: float = frame_light, share: float = share) -> Image:
            return np.asarray(frame - glow * np.float32(4095 * EXPOSURE * light / (1 + share)))  # noqa: B023

        flat, background = (
            np.mean([frame_of(each, 1) for _ in range(8)], axis=0) for each in (rig.empty, 0 * rig.empty)
        )
        best = rig.score(
            Bundle.from_flat(without_glow(flat, 1), dark), lambda scene: without_glow(frame_of(scene))
        )
        score = rig.score(Bundle.from_flat(flat, dark, background=background), frame_of)
        yield _loss(f"a glow of {share:.0%}, at {frame_light:.0%} of the flat's light", best - score)


def _flaws(rig: _Rig) -> Iterator[Measurement]:
    def frame_of(scene: Floats, light: float = 1) -> Image:
        return rig.expose(rig.render(scene), light)

    rng, flat = np.random.default_rng(2), frame_of(rig.empty)
    clean = Bundle.from_flat(flat)
    hot = np.where(rng.random(rig.shape) < 0.002, rng.uniform(100, 2000, rig.shape), 0)

    def with_hot(frame: Image) -> Image:
        return np.asarray(np.minimum(frame + hot, 4095), np.uint16)

    dim = rig.score(clean, lambda scene: frame_of(scene, 0.25))
    for name, bundle in (
        ("the flat and the frames", Bundle.from_flat(with_hot(flat))),
        ("the frames alone", clean),
    ):
        score = rig.score(bundle, lambda scene: with_hot(frame_of(scene, 0.25)))
        yield _loss(f"0.2% of hot pixels in {name}, with no dark", dim - score)
    sample = cv2.GaussianBlur(rng.standard_normal(rig.shape, np.float32), (0, 0), 1.5 * rig.fibre.pitch_px)
    faint = Bundle.from_flat(frame_of(np.asarray(1 + 0.03 * sample / sample.std(), np.float32)))
    best = rig.score(clean, frame_of)
    yield _loss("a sample of 3% in the flat", best - rig.score(faint, frame_of))
    restore = load_restorer(DEFAULT_METHOD, faint, "cpu")
    for step in range(1, _MOVING_FRAMES + 1):
        restore(frame_of(np.roll(rig.scenes[0], (3 * step, 5 * step), (0, 1))))
    yield _loss(
        f"the same after {_MOVING_FRAMES} frames of moving tissue", best - rig.score(faint, frame_of, restore)
    )


def _hard_edges(rig: _Rig) -> Iterator[Measurement]:
    """The cores are even discs, and each pixel is the mean of a few points on them."""
    tree, radius_px = cKDTree(rig.fibre.centres), 0.35 * rig.fibre.pitch_px
    for points in (4, 1):
        places = (np.indices([points * side for side in rig.shape[::-1]]).T + 0.5) / points - 0.5
        still, drifted = (
            tree.query(places - drift_px, distance_upper_bound=radius_px)[1] for drift_px in (0, 0.25)
        )

        def frame_of(scene: Floats, cores: Image = still) -> Image:
            fine = np.r_[rig.fibre.collect(scene), np.float32(0)][cores]
            return rig.expose(np.asarray(cv2.resize(fine, rig.shape[::-1], interpolation=cv2.INTER_AREA)))

        bundle = Bundle.from_flat(frame_of(rig.empty))
        lost_db = rig.score(bundle, frame_of) - rig.score(bundle, partial(frame_of, cores=drifted))
        yield _loss(f"a quarter-pixel drift of hard-edged cores, {points**2} points a pixel", lost_db)


def _times(size: FrameSize, scene: Floats) -> Iterator[Measurement]:
    spec = FibreSpec((size.height, size.width), size.cores, 0.96 * size.pitch_px)
    rig = _Rig(spec, [scene])
    bundle, light = Bundle.from_flat(rig.expose(rig.render(rig.empty))), rig.fibre.collect(rig.scenes[0])
    # Each step moves the rim by a tenth of a pitch.
    step_deg = float(np.degrees(0.2 * spec.pitch_px / size.height))
    turning = [
        rig.expose(rig.fibre.moved(_move(rig.shape, 100 + step_deg * step, 1.02, (2, 1))).render(light))
        for step in range(6)
    ]
    sampler = CoreSampler(bundle)
    sampler.locate(rig.expose(rig.fibre.render(light)))
    # The first search compiles kernels, on a copy so that nothing about the probe is kept.
    CoreSampler(replace(bundle)).locate(turning[0])
    replugged = _each(sampler, turning)
    at_rest = _each(sampler, turning[-1:] * _TIMED_FRAMES)
    wrong = _each(sampler, [np.ascontiguousarray(turning[0][::-1])] * _TIMED_FRAMES, FrameMismatchError)
    yield Measurement("re-plug", replugged[0], "ms", at_most=_LONGEST_SEARCH_MS, row=size.name)
    yield Measurement("turning", Durations(replugged[1:]).median, "ms", row=size.name)
    yield Measurement("at rest", at_rest.median, "ms", row=size.name)
    yield Measurement("wrong probe", wrong[0], "ms", row=size.name)
    yield Measurement("wrong again", wrong.median, "ms", row=size.name)


def _each(sampler: CoreSampler, frames: list[Image], *expected: type[Exception]) -> Durations:
    times = Durations()
    for frame in frames:
        with times.timing(), suppress(*expected):
            sampler.locate(frame, lend=True)
    return times
