"""When the warnings for lossy compression and defocus fire, against the PSNR that is lost, and their cost."""

import statistics
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import cv2
import numpy as np

from uncomb.app.bench.harness import BenchOptions, Measurement
from uncomb.app.bench.scenes import (
    SHAPE,
    TINY,
    generated_probe,
    gt_view,
    held_out_scenes,
    mean_psnr,
    scored_pixels,
)
from uncomb.models import Pipeline, WarningKind
from uncomb.models.arrays import Floats, Image
from uncomb.models.restoration.registry import DEFAULT_METHOD

_PITCH_PX = 5.0
_JPEG_QUALITIES = (98, 95, 90, 75, 50)
_DEFOCUS_PITCHES = (0.1, 0.15, 0.2, 0.25, 0.3, 0.4)
"""The sigmas of a Gaussian blur between the bundle and the sensor."""
_MUST_WARN_DB = 1.0
"""A fault that costs more than this must be marked in every frame."""
_TIMED_FRAMES = 100


def run(options: BenchOptions) -> Iterator[Measurement]:
    """Yields a row for each fault, with the PSNR lost and the share of frames marked, and then the times."""
    height, width = shape = (TINY.height, TINY.width) if options.quick else SHAPE
    probe = generated_probe(_PITCH_PX, shape)
    scenes = [
        each[:height, :width] for each in held_out_scenes(options.data, "test", 1 if options.quick else 6)
    ]
    truths, mask = [gt_view(scene, _PITCH_PX) for scene in scenes], scored_pixels(probe.bundle)
    pipeline = Pipeline(DEFAULT_METHOD, probe.bundle, device="cpu")
    clean = [probe.frame(scene, seed) for seed, scene in enumerate(scenes)]

    def score(frames: list[Image], marks: Callable[[WarningKind], bool]) -> tuple[float, float]:
        results = [pipeline.process(frame) for frame in frames]
        marked = [any(marks(warning.kind) for warning in each.warnings) for each in results]
        return mean_psnr((each.image for each in results), truths, mask), 100 * statistics.fmean(marked)

    def row(label: str, frames: list[Image], kind: WarningKind) -> Iterator[Measurement]:
        psnr_db, marked = score(frames, lambda found: found in (kind, WarningKind.UNFIT))
        lost_db = clean_db - psnr_db
        yield Measurement("PSNR lost (simulated)", lost_db, "dB", row=label)
        yield Measurement("frames marked", marked, "%", 100 if lost_db > _MUST_WARN_DB else None, row=label)

    clean_db, false_alarms = score(clean, lambda found: True)
    yield Measurement("clean frames with any warning", false_alarms, "%", at_most=0)
    for quality in _JPEG_QUALITIES:
        frames = [_through_jpeg(frame, quality) for frame in clean]
        yield from row(f"JPEG, quality {quality}", frames, WarningKind.COMPRESSED)
    for sigma in _DEFOCUS_PITCHES:
        blurred = replace(probe, irradiance=partial(_defocused, probe.irradiance, sigma * _PITCH_PX))
        frames = [blurred.frame(scene, seed) for seed, scene in enumerate(scenes)]
        yield from row(f"defocus, {sigma} pitch", frames, WarningKind.DEFOCUSED)
    yield from _times(pipeline, clean[0])


def _through_jpeg(frame: Image, quality: int) -> Image:
    encoded = cv2.imencode(".jpg", frame, [cv2.IMWRITE_JPEG_QUALITY, quality])[1]
    return np.asarray(cv2.imdecode(encoded, cv2.IMREAD_UNCHANGED))


def _defocused(
    irradiance: Callable[[Floats, tuple[float, float]], Floats],
    sigma_px: float,
    scene: Floats,
    drift_px: tuple[float, float],
) -> Floats:
    return np.asarray(cv2.GaussianBlur(irradiance(scene, drift_px), (0, 0), sigma_px), np.float32)


def _times(pipeline: Pipeline, frame: Image) -> Iterator[Measurement]:
    restoring, checking = [], []
    for _ in range(_TIMED_FRAMES):
        start = time.perf_counter()
        measured, restored = pipeline.restore(frame)
        middle = time.perf_counter()
        pipeline.check(measured, restored)
        restoring.append(middle - start)
        checking.append(time.perf_counter() - middle)
    yield Measurement(f"restoring a frame with {pipeline.method}", 1e3 * statistics.median(restoring), "ms")
    yield Measurement("all its checks", 1e3 * statistics.median(checking), "ms")
