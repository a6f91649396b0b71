"""Self-calibration beside a true flat, a Gaussian blur and PyFibreBundle, and the time that it takes."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import cv2
import numpy as np
import tifffile

from uncomb.app.bench import peer, scenes
from uncomb.app.bench.harness import BenchOptions, Measurement, time_in_turns
from uncomb.app.bench.inputs import InputFiles
from uncomb.app.bench.moving_scenes import hand_held, view_of
from uncomb.app.bench.scenes import SimulatedProbe, gt_view, held_out_scenes, scored_pixels
from uncomb.app.bench.suites.quality import ring_fall_db
from uncomb.models import Bundle, load_restorer
from uncomb.models.arrays import Floats, Image, Mask, drop_unused_channels
from uncomb.models.evaluation.metrics import psnr

_STEP_PX = 2.5
"""The probe's glide in one frame, with a tremor about as large."""
_SHADING_PITCHES = 8
"""The sigma of the slow shading that is fitted for every method, since no scene can tell it."""
_BLURS_PITCHES = (0.36, 0.42, 0.48, 0.55, 0.65)
_REAL_FRAMES = (
    "tissue_paper/frame.tif",
    "usaf_stack/frames/1.tif",
    "usaf_dark/frame.tif",
    "colour/frame.tif",
    "usaf_no_flat/1.tif",
)


def run(options: BenchOptions) -> Iterator[Measurement]:
    """Scores clips of 1, 16 and 120 frames, the real frames without their flats, and the time."""
    if options.data is None or options.quick:
        yield from _compare("generated cores", scenes.generated_probe(5), options)
    else:
        bundles = options.data / "bundle"
        for folder in ("tissue_paper", "usaf_stack"):
            yield from _compare(
                f"{folder}'s cores", scenes.real_probe(bundles / folder / "flat.tif"), options
            )
        for file in _REAL_FRAMES:
            raw = drop_unused_channels(tifffile.imread(bundles / file))
            bundle = Bundle.from_frames([raw])
            fall_db = ring_fall_db(raw, load_restorer("corenet", bundle, "cpu")(raw), bundle)
            yield Measurement(f"real {file}: fall of the honeycomb's ring", fall_db, "dB", at_least=30)
    for size in (scenes.TINY,) if options.quick else (scenes.SMALL, scenes.USUAL, scenes.LARGE):
        frames = InputFiles(options.scratch, size, views=4 if options.quick else 16).frames
        jobs: dict[str, Callable[[], object]] = {
            f"{count} of {size.name}": partial(Bundle.from_frames, frames[:count])
            for count in (1, len(frames))
        }
        for name, samples in time_in_turns(jobs, 2, turns=2).items():
            yield Measurement(f"time to calibrate from {name}", samples.median / 1e3, "s")


def shaded_psnr(image: Image, truth: Floats, mask: Mask, pitch_px: float) -> float:
    """Returns the PSNR in dB within `mask`, at the image's best offset and slowly varying gain."""

    def blurred(values: Image) -> Floats:
        small = cv2.resize(values * mask, None, fx=0.25, fy=0.25, interpolation=cv2.INTER_AREA)
        return np.asarray(
            cv2.resize(cv2.GaussianBlur(small, (0, 0), _SHADING_PITCHES * pitch_px / 4), mask.T.shape)
        )

    fitted = np.asarray(image, np.float32)
    for _ in range(2):
        fitted = fitted * blurred(fitted * truth) / np.maximum(blurred(fitted * fitted), 1e-12)
        slope, offset = np.polyfit(fitted[mask][::7], truth[mask][::7], 1)
        fitted = np.asarray(slope * fitted + offset, np.float32)
    return psnr(fitted, truth, 1, mask)


def _compare(case: str, probe: SimulatedProbe, options: BenchOptions) -> Iterator[Measurement]:
    mask, pitch_px = scored_pixels(probe.bundle), probe.bundle.pitch_px
    counts = (1, 4) if options.quick else (1, 16, 120)
    slides = held_out_scenes(options.data, "test", 99)
    slides = slides[:: max(1, len(slides) // 3)][: 1 if options.quick else 3]
    firsts, truths, own = [], [], {count: list[Image]() for count in counts}
    for seed, slide in enumerate(slides):
        poses = hand_held(counts[-1], _STEP_PX, probe.shape, seed)
        frames = [probe.frame(view_of(slide, pose, probe.shape), at) for at, pose in enumerate(poses)]
        firsts.append(frames[0])
        truths.append(gt_view(view_of(slide, poses[0], probe.shape), pitch_px))
        for count, pictures in own.items():
            pictures.append(load_restorer("corenet", Bundle.from_frames(frames[:count]), "cpu")(frames[0]))

    def score(pictures: Sequence[Image]) -> float:
        return float(
            np.mean([shaded_psnr(*pair, mask, pitch_px) for pair in zip(pictures, truths, strict=True)])
        )

    def score_method(restore: Callable[[Image], Image]) -> float:
        return score([restore(frame) for frame in firsts])

    def blur(sigma_px: float, frame: Image) -> Image:
        return np.asarray(cv2.GaussianBlur(frame.astype(np.float32), (0, 0), sigma_px))

    # The baselines take their best settings on these very frames, which can only favour them.
    gaussian = max(score_method(partial(blur, each * pitch_px)) for each in _BLURS_PITCHES)
    with_flat = score_method(load_restorer("corenet", probe.bundle, "cpu"))
    scores = {count: score(pictures) for count, pictures in own.items()}
    name = f"{case} (simulated)"
    yield Measurement(f"{name}: corenet with a true flat", with_flat, "dB")
    yield from (Measurement(f"{name}: no flat, from {count}", db, "dB") for count, db in scores.items())
    yield Measurement(
        f"{name}: 1 frame over the best Gaussian blur", scores[1] - gaussian, "dB", at_least=0.5
    )
    if options.quick:
        return
    yield Measurement(f"{name}: 120 frames below a true flat", with_flat - scores[120], "dB", at_most=0.7)
    if peer.INSTALLED:
        flat, dark = probe.flat_and_dark()
        peers = (
            peer.on_pixel_grid(flat, dark, 0.6 * pitch_px, each * pitch_px) for each in (0.09, 0.15, 0.24)
        )
        gain = scores[16] - max(map(score_method, peers))
        yield Measurement(f"{name}: 16 frames over {peer.NAME} with a flat", gain, "dB", at_least=0)
