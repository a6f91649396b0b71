"""Fusion beside PyFibreBundle: its gain in each kind of motion and through other bundles, and its time."""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import product

import numpy as np

from uncomb.app.bench import peer
from uncomb.app.bench.harness import BenchOptions, Measurement, choose, time_frames
from uncomb.app.bench.living_tissue import CONDITIONS, LONG_WINDOW, SLIDE_ZOOM, ModestRig
from uncomb.app.bench.moving_scenes import SimulatedClip, hand_held, view_of
from uncomb.app.bench.scenes import (
    SHAPE,
    TINY,
    SimulatedProbe,
    generated_probe,
    gt_view,
    held_out_scenes,
    mean_psnr,
    real_probe,
    scored_pixels,
)
from uncomb.models import Bundle, Pipeline, load_restorer
from uncomb.models.arrays import Doubles, Floats, Image
from uncomb.models.optics.specimens import lens_tissue
from uncomb.models.registration.filters import blur, erode
from uncomb.models.restoration.fusion import Fuser
from uncomb.models.restoration.still import best_still
from uncomb.models.runtime.devices import choose_device

FRAMES = 8
_PEER_FILTERS = (0.15, 0.24, 0.35, 0.5)
"""The sigmas of the peer's filter, in pitches. The first is its best in good light, and is the baseline."""


def run(options: BenchOptions) -> Iterator[Measurement]:
    """Yields the figures of each case that `options.cases` names: speed, the seven clips, and bundles."""
    cases = choose("case", options.cases, ["speed", *CONDITIONS, "bundles"])
    if "speed" in cases:
        yield from speed(options)
    yield from conditions([case for case in cases if case in CONDITIONS], options)
    if "bundles" in cases:
        yield from gains("5 px", generated_probe(5), options)
        if options.data is not None and not options.quick:
            real = real_probe(options.data / "bundle/tissue_paper/flat.tif")
            yield from gains("real cores at 5.2 px", real, options)


def conditions(names: Sequence[str], options: BenchOptions) -> Iterator[Measurement]:
    """Yields a row for each named clip: the gains of one frame, of live fusion and of the best still."""
    if not names:
        return
    flat_file = options.data and not options.quick and options.data / "bundle/tissue_paper/flat.tif"
    rig = ModestRig.around(
        real_probe(flat_file) if flat_file else generated_probe(5.2, (TINY.height, TINY.width))
    )
    bundle, mask = rig.bundle, scored_pixels(rig.bundle)
    pipeline = Pipeline("corenet", bundle, device="cpu", fuse=LONG_WINDOW)
    # Every fifth tile is one from each of the four slides.
    slides = held_out_scenes(options.data, "test", 1 if options.quick else 99, SLIDE_ZOOM)[::5]
    filters = [share * bundle.pitch_px for share in _PEER_FILTERS if peer.INSTALLED]
    rivals = [peer.on_pixel_grid(rig.flat, rig.dark, 0.6 * bundle.pitch_px, size) for size in filters]
    for name in names[:1] if options.quick else names:
        condition, scores = CONDITIONS[name], []
        has_still = bool(condition.handling.deformation)
        for seed, slide in enumerate(slides):
            frames, truth = rig.film(
                condition, slide, seed, 2 * LONG_WINDOW - 1 if has_still else LONG_WINDOW
            )
            pipeline.reset()
            live = [pipeline.process(frame) for frame in frames[:LONG_WINDOW]][-1].image
            chosen = frames[LONG_WINDOW - 1]
            still = best_still(pipeline, frames, LONG_WINDOW - 1).image if has_still else live
            pictures = [
                live,
                still,
                pipeline.process(chosen, single=True).image,
                *(each(chosen) for each in rivals),
            ]
            scores.append([mean_psnr([picture], [truth], mask) for picture in pictures])
        fused, best, single, *theirs = np.mean(scores, axis=0).tolist()
        row = f"{name} (simulated)"
        if theirs:
            target = None if options.quick else condition.target_db
            yield Measurement("corenet", single - theirs[0], "dB", row=row)
            yield Measurement("fusion", fused - theirs[0], "dB", at_least=target, row=row)
            yield Measurement("over the peer retuned", fused - max(theirs), "dB", row=row)
        yield Measurement("over corenet", fused - single, "dB", row=row)
        gain, target = (best - fused, 1) if has_still else (math.nan, None)
        yield Measurement("best still over live", gain, "dB", at_least=target, row=row)


def fuse(fuser: Fuser, frames: Sequence[Image]) -> Image:
    """Returns the last result of a clip."""
    fuser.reset()
    return [fuser(frame) for frame in frames][-1]


def gains(case: str, probe: SimulatedProbe, options: BenchOptions) -> Iterator[Measurement]:
    """The peer follows no rotation, so its multi-frame method gets clips without any, and the true shifts."""
    flat, dark = probe.flat_and_dark()
    bundle = Bundle.from_flat(flat, dark)
    single, mask, pitch_px = load_restorer("corenet", bundle, "cpu"), scored_pixels(bundle), bundle.pitch_px
    fuser = Fuser(single, bundle, FRAMES)

    def film(slides: list[Floats], turn: float) -> tuple[list[list[Image]], list[Doubles], list[Floats]]:
        clips, shifts, truths = [], [], []
        for seed, slide in enumerate(slides):
            poses = hand_held(FRAMES, pitch_px, SHAPE, seed, turn)
            clip = SimulatedClip([view_of(slide, pose, SHAPE) for pose in poses])
            clips.append(clip.frames(probe))
            shifts.append(np.array([(poses[-1].inverse @ pose).matrix[:, 2] for pose in poses]))
            truths.append(gt_view(clip.scenes[-1], pitch_px))
        return clips, shifts, truths

    slides = held_out_scenes(options.data, "test", 1 if options.quick else 99)
    clips, _, truths = film(slides, 0.2)
    ours = mean_psnr((fuse(fuser, clip) for clip in clips), truths, mask)
    alone = mean_psnr((single(clip[-1]) for clip in clips), truths, mask)
    yield Measurement(f"{case}: fusion of {FRAMES} frames, motion unknown (simulated)", ours, "dB")
    yield Measurement(f"{case}: fusion's gain over corenet", ours - alone, "dB")
    if not peer.INSTALLED:
        return
    (tuning,), (tuning_shifts,), tuning_truth = film(held_out_scenes(options.data, "validation", 1), 0)
    filters = [0.15 * pitch_px] if options.quick else [share * pitch_px for share in (0.09, 0.15, 0.24)]
    candidates = (peer.on_pixel_grid(flat, dark, 0.6 * pitch_px, size) for size in filters)
    best = max(candidates, key=lambda restore: mean_psnr([restore(tuning[-1])], tuning_truth, mask))
    gain = ours - mean_psnr((best(clip[-1]) for clip in clips), truths, mask)
    name = f"{case}: fusion's gain over {peer.NAME}'s"
    yield Measurement(f"{name} single frame", gain, "dB", at_least=6.5)
    if options.quick:
        return

    # The peer misreads cores on the frame's edge, and its shifts carry them inward. That band is not scored.
    mask = erode(mask, round(12 * pitch_px))

    def combine(clip: list[Image], shifts: Doubles, size: float) -> Floats:
        return peer.super_resolved(flat, dark, clip[::-1], shifts[::-1], 0.6 * pitch_px, size).astype(
            np.float32
        )

    tried = {size: combine(tuning, tuning_shifts, size) for size in filters}
    size, after = max(
        product(filters, (0.1, 0.4, 0.6, 0.9)),
        key=lambda each: mean_psnr([blur(tried[each[0]], each[1])], tuning_truth, mask),
    )
    clips, shifts, truths = film(slides[::4], 0)
    theirs = (blur(combine(*pair, size), after) for pair in zip(clips, shifts, strict=True))
    gain = mean_psnr((fuse(fuser, clip) for clip in clips), truths, mask) - mean_psnr(theirs, truths, mask)
    yield Measurement(f"{name} multi-frame method, which is told the shifts", gain, "dB", at_least=2)


def moving_frames(probe: SimulatedProbe, pitch_px: float, count: int) -> list[Image]:
    """Returns a clip that goes there and back, so that it can be played in a loop."""
    slide = lens_tissue(SHAPE, 0.77, np.random.default_rng(0))
    frames = SimulatedClip(
        [view_of(slide, pose, SHAPE) for pose in hand_held(count, pitch_px, SHAPE, 0)]
    ).frames(probe)
    return frames + frames[-2:0:-1]


def speed(options: BenchOptions) -> Iterator[Measurement]:
    """Yields the time of a fused frame at 800 x 800, beside the peer's single frame."""
    probe = generated_probe(4.3)
    bundle, frames = probe.bundle, moving_frames(probe, 4.3, 2 if options.quick else 12)
    tinted = {id(frame): np.dstack([frame, frame - frame // 8, frame - frame // 4]) for frame in frames}
    grey, short, colour = (
        Fuser(load_restorer("corenet", bundle, "cpu"), bundle, count)
        for count in (LONG_WINDOW, FRAMES, LONG_WINDOW)
    )
    jobs: dict[str, Callable[[Image], Image]] = {"grey": grey, "short": short}
    jobs["colour"] = lambda frame: colour(tinted[id(frame)])
    if peer.INSTALLED:
        jobs["peer"] = peer.fastest(probe.flat_and_dark()[0], 4.3)
    times = time_frames(jobs, frames, 5 if options.quick else 200)
    name, median = (
        f"fusion of {LONG_WINDOW} frames with corenet, {bundle.cores:,} cores",
        times["grey"].median,
    )
    yield Measurement(name, median, "ms", at_most=1e3 / 60)
    yield Measurement(f"{name}, 99th percentile", times["grey"].p99, "ms")
    yield Measurement(f"fusion of {FRAMES} frames", times["short"].median, "ms")
    yield Measurement("colour's time over grey's", times["colour"].median / median, "x", at_most=2)
    if peer.INSTALLED:
        yield Measurement(
            f"fusion's time over {peer.NAME}'s single frame", median / times["peer"].median, "x", at_most=6
        )


def on_gpu(options: BenchOptions) -> Iterator[Measurement]:
    """Yields the time of a fused and checked frame on CUDA, and how far its picture is from the CPU's."""
    if not choose_device().startswith("cuda"):
        return
    probe = generated_probe(4.3)
    bundle = Bundle.from_flat(*probe.flat_and_dark())
    gpu, cpu = (Pipeline("corenet", bundle, device=device, fuse=FRAMES) for device in ("cuda", "cpu"))
    jobs = {"gpu": gpu.process, "cpu": cpu.process}
    times = time_frames(jobs, moving_frames(probe, 4.3, 12), 10 if options.quick else 300)
    yield Measurement(f"fusion and its checks on {gpu.device}, median", times["gpu"].median, "ms", at_most=2)
    yield Measurement("fusion and its checks on that machine's CPU, median", times["cpu"].median, "ms")
    (slide,) = held_out_scenes(options.data, "test", 1)
    clip = SimulatedClip([view_of(slide, pose, SHAPE) for pose in hand_held(FRAMES, 4.3, SHAPE, 0)])
    truth, mask = [gt_view(clip.scenes[-1], 4.3)], scored_pixels(bundle)

    def score(pipeline: Pipeline) -> float:
        pipeline.reset()
        return mean_psnr([[pipeline.process(frame) for frame in clip.frames(probe)][-1].image], truth, mask)

    first, second = score(gpu), score(cpu)
    yield Measurement("fusion's PSNR, GPU against CPU (simulated)", abs(first - second), "dB", at_most=0.05)
