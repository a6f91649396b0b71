"""Fusion on real data: held-out cores and resolution on the USAF stack, and the clip of colon mucosa."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import tifffile

from uncomb.app.bench.feature_overlap import FeatureOverlap
from uncomb.app.bench.harness import BenchOptions, Measurement
from uncomb.app.bench.living_tissue import colon_views
from uncomb.app.bench.scenes import generated_probe, gt_view, mean_psnr, scored_pixels
from uncomb.models import Bundle, Pipeline, WarningKind
from uncomb.models.arrays import Image
from uncomb.models.bundle.readout import CoreReader, to_places
from uncomb.models.bundle.sampler import CoreSampler
from uncomb.models.registration.usaf.bars import measure_bars
from uncomb.models.registration.usaf.locate import find_target
from uncomb.models.restoration.restored import Restored

_METHODS = ("gaussian", "triangular", "kriging", "corenet")
"""The methods that work from the cores' values alone. The others read raw pixels, held out or not."""
_HELD_OUT_SHARE = 0.1
_WINDOW = 12
_ABOUT_HALF = 0.45
"""Features give an overlap to within a twentieth or so, and a doubt counts against the tracker."""


def run(options: BenchOptions) -> Iterator[Measurement]:
    """Yields every figure for which `options.data` has the images."""
    if options.data is None or options.quick:
        return
    yield from held_out_cores(options.data / "bundle/usaf_stack")
    yield from real_target(options.data / "bundle/usaf_stack")
    yield from colon(options.data / "video/colon.mpeg")


def held_out_cores(folder: Path) -> Iterator[Measurement]:
    """Yields each method's error in predicting a tenth of the cores, which it never sees in any frame.

    Each picture is read at those cores as a core would read it, with its best gain and offset.
    """
    bundle, frames = _real_stack(folder)
    hidden = np.random.default_rng(0).random(bundle.cores) < _HELD_OUT_SHARE
    rest = replace(
        bundle,
        centres=bundle.centres[~hidden],
        dead_centres=np.vstack([bundle.dead_centres, bundle.centres[hidden]]),
        flat_readings=np.ascontiguousarray(bundle.flat_readings[:, ~hidden]),
        flat_grain=bundle.flat_grain[~hidden],
        flat_curvatures=np.ascontiguousarray(bundle.flat_curvatures[:, ~hidden]),
        flat_tops=bundle.flat_tops[~hidden] if bundle.flat_tops.size else bundle.flat_tops,
    )
    x, y = np.rint(bundle.centres).astype(int).T
    scored = hidden & scored_pixels(bundle)[y, x]
    sampler, reader = CoreSampler(bundle), CoreReader(bundle.pitch_px)
    measured = sampler.values(sampler.locate(frames[-1]))[0, scored]
    for method, fuse in (*((method, 1) for method in _METHODS), ("corenet", _WINDOW)):
        pipeline = Pipeline(method, rest, device="cpu", fuse=fuse)
        picture = [pipeline.process(frame) for frame in frames[-fuse:]][-1].image
        predicted = reader.values(picture, to_places(bundle.centres[scored]))
        errors = measured - np.polyval(np.polyfit(predicted, measured, 1), predicted)
        row = f"fusion of {fuse} frames" if fuse > 1 else method
        yield Measurement(
            "error at held-out cores (real)", 100 * float(errors.std()), "% of the flat", row=row
        )


def real_target(folder: Path) -> Iterator[Measurement]:
    """Yields the finest element of the USAF target that the last frame resolves, and any false warnings."""
    bundle, frames = _real_stack(folder)
    for count, target in ((1, None), (8, 6), (_WINDOW, 6)):
        pipeline = Pipeline("corenet", bundle, device="cpu", fuse=count)
        results = [pipeline.process(frame) for frame in frames]
        picture, row = results[-1].image, f"real USAF stack, fusing {count}"
        finest = measure_bars(picture, find_target(picture, bundle.mask), bundle.mask).finest
        element = 6 * (finest.group - 7) + finest.element if finest else 0
        yield Measurement("finest element of group 7", element, at_least=target, row=row)
        marked = sum(bool(each.warning(WarningKind.DIFFERS)) for each in results)
        yield Measurement("frames marked as differing", marked, at_most=0, row=row)


def colon(video: Path) -> Iterator[Measurement]:
    """Yields how well fusion tracks real motion, and its gain, on the clip through a simulated bundle."""
    views = colon_views(video)
    probe = generated_probe(4.3, (views[0].shape[0], views[0].shape[1]))
    frames = [probe.frame(view, seed) for seed, view in enumerate(views)]
    pipeline, gains_db, lost = Pipeline("corenet", probe.bundle, device="cpu", fuse=8), [], []
    for number, (frame, view) in enumerate(zip(frames, views, strict=True)):
        truth = [gt_view(view, 4.3)]
        fused, alone = (pipeline.process(frame, single=single) for single in (False, True))
        first, second = (mean_psnr([each.image], truth, probe.bundle.mask) for each in (fused, alone))
        gains_db.append(first - second)
        if number and not _is_tracked(fused):
            lost.append(number)
    yield Measurement(f"colon clip: steps on which tracking is lost, of {len(views) - 1}", len(lost))
    features = FeatureOverlap(views)
    overlapping = sum(features.overlap(number, number - 1) > _ABOUT_HALF for number in lost)
    yield Measurement("colon clip: those whose features overlap by half", overlapping, at_most=0)
    half, joined = len(frames) // 2, 0
    for early, late in zip(frames[:half], frames[half:], strict=False):
        pipeline.reset()
        pipeline.process(early)
        joined += _is_tracked(pipeline.process(late))
    yield Measurement(f"colon clip: false matches in {half} pairs of distant frames", joined, at_most=0)
    yield Measurement("colon clip: mean gain over corenet", float(np.mean(gains_db)), "dB")
    yield Measurement("colon clip: worst loss to corenet", max(-min(gains_db), 0), "dB", at_most=0.2)


def _is_tracked(restored: Restored) -> bool:
    return bool(restored.motion and restored.motion.tracked)


def _real_stack(folder: Path) -> tuple[Bundle, list[Image]]:
    frames = [tifffile.imread(folder / f"frames/{number}.tif") for number in range(1, _WINDOW + 1)]
    return Bundle.from_flat(tifffile.imread(folder / "flat.tif")), frames
