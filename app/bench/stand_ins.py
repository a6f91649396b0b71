"""Datasets and clips that stand in for a rig's."""

import itertools
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from uncomb.app.bench.harness import CAMERA_HZ
from uncomb.app.storage.clip.records import Conditions, FrameRecord, View
from uncomb.app.storage.clip.writer import ClipOrigin, ClipWriter
from uncomb.app.storage.dataset import DatasetWriter, NewFrame, NewPair, Sample
from uncomb.app.storage.dataset.records import IN_PLACE, Exposure
from uncomb.drivers.camera import CameraSettings, Frame, SensorRegion
from uncomb.models import Bundle
from uncomb.models.arrays import Image
from uncomb.models.restoration.pinned import pin_method
from uncomb.models.restoration.registry import DEFAULT_METHOD


def noise_pairs(seed: int, side_px: int) -> list[NewPair]:
    """Returns a region's four pairs, as square frames of noise that the seed alone decides."""
    frames = np.random.default_rng(seed).integers(0, 256, (4, 2, side_px, side_px), np.uint8)
    settings = CameraSettings(10.0, 0.0, 60.0, SensorRegion(0, 0, side_px, side_px), pixel_format="Mono8")
    exposure = Exposure(white_level=255, frame_id=seed, settings=settings)
    return [
        NewPair(level, NewFrame(fb, exposure), NewFrame(gt, exposure), 20.0 * level)
        for level, (fb, gt) in enumerate(frames, 1)
    ]


def fill_dataset(folder: Path, regions: int, side_px: int) -> None:
    """Writes a dataset of noise, with fifty regions to a slide."""
    with DatasetWriter(folder) as writer:
        setup = writer.add_setup(None, simulated=True)
        for number in range(regions):
            writer.add_region(noise_pairs(number, side_px), setup, IN_PLACE, Sample(slide=f"{number // 50}"))


def write_clip(folder: Path, frames: Iterator[Image], bundle: Bundle, case: str | None = None) -> None:
    """Writes a clip as fast as it can, with a sync after each second's frames. `case` is its case's id."""
    method = pin_method(DEFAULT_METHOD)
    conditions = Conditions(
        CameraSettings(), None, bundle.fingerprint, None, View(method.name, method.digest)
    )
    began_s = time.perf_counter()
    records = (
        FrameRecord(
            Frame(image, index, began_s + index / CAMERA_HZ, white_level=255),
            conditions,
            bundle,
            method.model,
        )
        for index, image in enumerate(frames)
    )
    first = next(records)
    writer = ClipWriter(folder, ClipOrigin("recording", "simulated", "Benchmark", case), first)
    for record in itertools.chain([first], records):
        writer.add(record)
        if writer.frames % CAMERA_HZ == 0:
            writer.sync()
    writer.close()


def collect_simulated(folder: Path, regions: int) -> None:
    """Collects a dataset on the simulated rig."""
    from uncomb.app.workflows.collect.collector import Collector
    from uncomb.app.workflows.collect.headless import CollectionCounts, Operator, collect_regions
    from uncomb.app.workflows.rig import open_rig

    with open_rig(None, calibrated=False) as rig, DatasetWriter(folder) as writer:
        nobody = Operator(lambda _: None, lambda _: None)
        collect_regions(Collector(rig, writer), regions, Sample(), nobody, CollectionCounts())
