"""Simulated frames with a known truth, through a generated bundle or through the cores of a real flat."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np
import tifffile

from uncomb.models.arrays import Floats, Image, Mask, drop_unused_channels
from uncomb.models.bundle.bundle import Bundle
from uncomb.models.optics.fibre import OBJECTIVE_BLUR, Fibre, FibreSpec
from uncomb.models.optics.packing import CELL_AREA
from uncomb.models.optics.sensor import Sensor
from uncomb.models.optics.specimens import lens_tissue
from uncomb.models.training.slides import Split, list_tiles, mirror_tile

SHAPE = (800, 800)
_LEVEL = 0.65
_SENSOR = Sensor()


@dataclass(frozen=True)
class Probe:
    """A bundle on an 8-bit camera."""

    irradiance: Callable[[Floats, tuple[float, float]], Floats]
    """From a scene and the bundle's drift."""
    shape: tuple[int, int]

    def frame(
        self, scene: Floats, seed: int = 0, drift_px: tuple[float, float] = (0, 0), light: float = 1
    ) -> Image:
        return _SENSOR.expose(self.irradiance(scene, drift_px), _LEVEL * light, np.random.default_rng(seed))

    def flat_and_dark(self) -> tuple[Image, Image]:
        """One frame of each."""
        empty = np.ones(self.shape, np.float32)
        return self.frame(empty, seed=10_001), self.frame(empty, seed=10_002, light=0)


def generated_probe(pitch_px: float, shape: tuple[int, int] = SHAPE, seed: int = 1) -> Probe:
    """A bundle that just fits the frame."""
    cores = int(np.pi * (min(shape) / 2 / pitch_px - 1.5) ** 2 / CELL_AREA)
    fibre = Fibre.generate(FibreSpec(shape, cores, pitch_px), seed)
    return Probe(lambda scene, drift_px: fibre.render(fibre.collect(scene), drift_px), shape)


def real_probe(flat_file: Path) -> Probe:
    """The middle of a real flat, with its spots, gains and floor, each core dimmed by the scene.

    Neighbours swap 8% of their light. It cannot drift.
    """
    flat = drop_unused_channels(tifffile.imread(flat_file))
    left, top = np.round(Bundle.from_flat(flat).centres.mean(axis=0) - np.array(SHAPE[::-1]) / 2).astype(int)
    flat = flat[top : top + SHAPE[0], left : left + SHAPE[1]]
    bundle = Bundle.from_flat(flat)
    even = FibreSpec(gain_spread=0, cladding=0, dead_share=0, dust_specks=0, vignetting=0)
    fibre = Fibre(replace(even, pitch_px=bundle.pitch_px), bundle.centres, np.random.default_rng(0))
    lit = np.maximum(flat - bundle.dark[0], 0) / (bundle.peak - bundle.dark[0])
    pattern = lit / np.maximum(fibre.render(np.ones(bundle.cores, np.float32)), 1e-6)
    return Probe(lambda scene, _: pattern * fibre.render(fibre.collect(scene)), SHAPE)


def held_out_scenes(data: Path | None, split: Split, count: int, zoom: float = 1) -> list[Floats]:
    """Tiles that CoreNet never trained on, mirrored to fill the frame; without data, lens tissue."""
    if data is None:
        rng = np.random.default_rng([split == "test", 2**31])
        return [lens_tissue(SHAPE, 0.66 / zoom, rng) for _ in range(min(count, 4))]
    tiles = (tile.read() for tile in list_tiles(data / "histology", split)[:count])
    return [
        mirror_tile(
            np.asarray(cv2.resize(tile, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_CUBIC)), SHAPE
        )
        for tile in tiles
    ]


def gt_view(scene: Floats, pitch_px: float) -> Floats:
    """The truth: the scene through the objective that both cameras share, with no noise."""
    return np.asarray(cv2.GaussianBlur(scene, (0, 0), OBJECTIVE_BLUR * pitch_px), np.float32)


def scored_pixels(bundle: Bundle) -> Mask:
    """Inside the bundle by two pitches, where every method has cores on all sides."""
    side = 2 * round(2 * bundle.pitch_px) + 1
    return np.asarray(
        cv2.erode(bundle.mask.astype(np.uint8), np.ones((side, side), np.uint8), borderValue=0) > 0
    )
