"""Regions of noise, for measuring a dataset's storage without a rig."""

from pathlib import Path

import numpy as np

from uncomb.app.storage.dataset import DatasetWriter, NewFrame, NewPair, Sample
from uncomb.app.storage.dataset.records import IN_PLACE, Exposure
from uncomb.drivers.camera import CameraSettings, Region


def noise_pairs(seed: int, side_px: int) -> list[NewPair]:
    frames = np.random.default_rng(seed).integers(0, 256, (4, 2, side_px, side_px), np.uint8)
    settings = CameraSettings(10.0, 0.0, 60.0, Region(0, 0, side_px, side_px), pixel_format="Mono8")
    exposure = Exposure(white_level=255, frame_id=seed, settings=settings)
    return [
        NewPair(level, NewFrame(fb, exposure), NewFrame(gt, exposure), 20.0 * level)
        for level, (fb, gt) in enumerate(frames, 1)
    ]


def fill_dataset(folder: Path, regions: int, side_px: int) -> None:
    with DatasetWriter(folder) as writer:
        setup = writer.add_setup(None, simulated=True)
        for number in range(regions):
            writer.add_region(noise_pairs(number, side_px), setup, IN_PLACE, Sample(slide=f"{number // 50}"))
