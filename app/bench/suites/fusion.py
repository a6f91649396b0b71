"""Fusion beside PyFibreBundle: its gain, its worst loss to a single frame, its speed, and the real target."""

from collections.abc import Callable, Iterator, Sequence
from itertools import product
from pathlib import Path

import numpy as np
import tifffile

from uncomb.app.bench import peer
from uncomb.app.bench.harness import BenchOptions, Measurement, time_frames
from uncomb.app.bench.moving_scenes import SimulatedClip, hand_held, hazards, view_of
from uncomb.app.bench.scenes import (
    SHAPE,
    SimulatedProbe,
    generated_probe,
    gt_view,
    held_out_scenes,
    mean_psnr,
    real_probe,
    scored_pixels,
)
from uncomb.models import Bundle, Restorer, load_restorer
from uncomb.models.arrays import Doubles, Floats, Image
from uncomb.models.optics.fibre import Fibre, FibreSpec
from uncomb.models.optics.specimens import fluorescence, lens_tissue
from uncomb.models.registration.filters import blur, erode
from uncomb.models.registration.usaf.bars import measure_bars
from uncomb.models.registration.usaf.locate import find_target
from uncomb.models.restoration.fusion import Fuser
from uncomb.models.runtime.devices import choose_device

FRAMES = 8


def run(options: BenchOptions) -> Iterator[Measurement]:
    yield from speed(options)
    yield from gains("5 px", generated_probe(5), options, targets=True)
    yield from losses(options)
    if options.data is not None and not options.quick:
        real = real_probe(options.data / "bundle/tissue_paper/flat.tif")
        yield from gains("real cores at 5.2 px", real, options, targets=True)
        yield from gains("4.3 px", generated_probe(4.3), options)
        for acceptance in (0.18, 0.32):
            yield from gains(f"4.3 px, acceptance {acceptance}", _probe_with(acceptance), options)
        yield from real_target(options.data / "bundle/usaf_stack")


def _probe_with(acceptance: float) -> SimulatedProbe:
    """Cores that gather from a patch of another size than fusion assumes."""
    fibre = Fibre.generate(FibreSpec(acceptance=acceptance))
    return SimulatedProbe(lambda scene, _: fibre.render(fibre.collect(scene)), SHAPE)


def fuse(fuser: Fuser, frames: Sequence[Image]) -> Image:
    """The last result of a clip."""
    fuser.reset()
    return [fuser(frame) for frame in frames][-1]


def gain_over_single(clip: SimulatedClip, probe: SimulatedProbe, bundle: Bundle, single: Restorer) -> Doubles:
    """In dB for each frame, over the whole field."""
    fuser, gains_db = Fuser(single, bundle, FRAMES), []
    for frame, scene in zip(clip.frames(probe), clip.scenes, strict=True):
        truth = [gt_view(scene, bundle.pitch_px)]
        fused, alone = (mean_psnr([restore(frame)], truth, bundle.mask) for restore in (fuser, single))
        gains_db.append(fused - alone)
    return np.array(gains_db)


def gains(
    case: str, probe: SimulatedProbe, options: BenchOptions, targets: bool = False
) -> Iterator[Measurement]:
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
    yield Measurement(f"{name} single frame", gain, "dB", at_least=6.5 if targets else None)
    if not targets or options.quick:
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


def losses(options: BenchOptions) -> Iterator[Measurement]:
    shape, pitch_px = ((256, 256) if options.quick else (400, 400)), 4.3
    probe, rng = generated_probe(pitch_px, shape), np.random.default_rng(2**31)
    bundle = Bundle.from_flat(*probe.flat_and_dark())
    single = load_restorer("corenet", bundle, "cpu")
    slides = held_out_scenes(options.data, "test", 1 if options.quick else 99)[::6]
    if not options.quick:
        slides += [specimen(SHAPE, 0.77, rng) for specimen in (lens_tissue, fluorescence, fluorescence)]
    worst: dict[str, float] = {}
    for seed, slide in enumerate(slides):
        for name, clip in hazards(slide, shape, pitch_px, seed):
            worst[name] = max(worst.get(name, 0), -float(gain_over_single(clip, probe, bundle, single).min()))
    for name, loss in worst.items():
        yield Measurement(f"fusion's worst loss to corenet with {name} (simulated)", loss, "dB", at_most=0.2)


def moving_frames(probe: SimulatedProbe, pitch_px: float, count: int) -> list[Image]:
    """There and back, so that it can be played in a loop."""
    slide = lens_tissue(SHAPE, 0.77, np.random.default_rng(0))
    frames = SimulatedClip(
        [view_of(slide, pose, SHAPE) for pose in hand_held(count, pitch_px, SHAPE, 0)]
    ).frames(probe)
    return frames + frames[-2:0:-1]


def speed(options: BenchOptions) -> Iterator[Measurement]:
    probe = generated_probe(4.3)
    bundle = Bundle.from_flat(*probe.flat_and_dark())
    jobs: dict[str, Callable[[Image], Image]] = {
        "fusion": Fuser(load_restorer("corenet", bundle, "cpu"), bundle)
    }
    times = time_frames(jobs, moving_frames(probe, 4.3, 12), 10 if options.quick else 200)["fusion"]
    name = f"fusion with corenet, 800 x 800, {bundle.cores:,} cores"
    yield Measurement(name, 1e3 / float(np.mean(times)), "frames/s", at_least=60)
    yield Measurement(f"{name}, 99th percentile", float(np.quantile(times, 0.99)), "ms")


def on_gpu(options: BenchOptions) -> Iterator[Measurement]:
    if not choose_device().startswith("cuda"):
        return
    probe = generated_probe(4.3)
    bundle = Bundle.from_flat(*probe.flat_and_dark())
    gpu, cpu = (Fuser(load_restorer("corenet", bundle, device), bundle) for device in ("cuda", "cpu"))
    times = time_frames({"gpu": gpu, "cpu": cpu}, moving_frames(probe, 4.3, 12), 10 if options.quick else 300)
    yield Measurement(f"fusion on {gpu.device}, median", float(np.median(times["gpu"])), "ms", at_most=2)
    yield Measurement("fusion on that machine's CPU, median", float(np.median(times["cpu"])), "ms")
    (slide,) = held_out_scenes(options.data, "test", 1)
    clip = SimulatedClip([view_of(slide, pose, SHAPE) for pose in hand_held(FRAMES, 4.3, SHAPE, 0)])
    truth, mask = [gt_view(clip.scenes[-1], 4.3)], scored_pixels(bundle)
    first, second = (mean_psnr([fuse(fuser, clip.frames(probe))], truth, mask) for fuser in (gpu, cpu))
    yield Measurement("fusion's PSNR, GPU against CPU (simulated)", abs(first - second), "dB", at_most=0.05)


def real_target(folder: Path) -> Iterator[Measurement]:
    bundle = Bundle.from_flat(tifffile.imread(folder / "flat.tif"))
    frames = [tifffile.imread(folder / f"frames/{number}.tif") for number in range(1, 13)]
    single = load_restorer("corenet", bundle, "cpu")
    for count, target in ((1, None), (FRAMES, 6), (12, 6)):
        picture = fuse(Fuser(single, bundle, count), frames)
        finest = measure_bars(picture, find_target(picture, bundle.mask), bundle.mask).finest
        element = 6 * (finest.group - 7) + finest.element if finest else 0
        yield Measurement(
            f"real USAF stack, last frame, fusing {count}: finest element of group 7",
            element,
            "",
            at_least=target,
        )
