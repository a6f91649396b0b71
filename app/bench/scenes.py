"""Simulated frames with a known truth, through a generated bundle or a real flat's cores, and their score."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import tifffile

from uncomb.models import Bundle
from uncomb.models.arrays import Floats, Image, Mask, drop_unused_channels
from uncomb.models.evaluation.metrics import fit_brightness, psnr
from uncomb.models.optics.fibre import OBJECTIVE_BLUR, Fibre, FibreSpec
from uncomb.models.optics.packing import CELL_AREA, bundle_radius
from uncomb.models.optics.sensor import Sensor
from uncomb.models.optics.specimens import lens_tissue
from uncomb.models.training.slides import Split, list_tiles, mirror_tile

SHAPE = (800, 800)
EXPOSURE = 0.65
"""The share of full scale that an empty field reaches, which leaves room for the brightest cores."""
CORE_SPACING_UM = 3.3
"""The core spacing of a common bundle of 30,000 cores, which sets the size of generated specimens."""
_MARGIN_PITCHES = 1.5
"""The gap between a generated bundle and the frame's edge, so that no core is cut."""


@dataclass(frozen=True)
class FrameSize:
    """The frame of an 8-bit camera, and the number of cores in a bundle that just fits it."""

    width: int
    height: int
    cores: int
    colour: bool = False

    @property
    def name(self) -> str:
        return f"{self.width}x{self.height}-{self.cores / 1000:g}k-{'colour' if self.colour else 'mono'}"

    @property
    def pitch_px(self) -> float:
        return min(self.width, self.height) / 2 / (bundle_radius(self.cores) + _MARGIN_PITCHES)

    @property
    def frame_bytes(self) -> int:
        return self.width * self.height * (3 if self.colour else 1)


SIZES = (
    SMALL := FrameSize(512, 512, 10_000),
    FrameSize(512, 512, 10_000, colour=True),
    USUAL := FrameSize(800, 800, 30_000),
    FrameSize(800, 800, 30_000, colour=True),
    FrameSize(1280, 960, 30_000),
    WIDE_COLOUR := FrameSize(1280, 960, 30_000, colour=True),
    FrameSize(2448, 2048, 30_000),
    LARGE := FrameSize(2448, 2048, 100_000),
    FrameSize(2448, 2048, 100_000, colour=True),
)
TINY = FrameSize(256, 256, 2500)
"""The size for quick trials, for the slowest networks, and for jobs whose cost is the number of files."""


@dataclass(frozen=True)
class SimulatedProbe:
    """A bundle on an 8-bit camera."""

    irradiance: Callable[[Floats, tuple[float, float]], Floats]
    """Gives the light on the sensor, from a scene and the bundle's drift in pixels."""
    shape: tuple[int, int]
    sensor: Sensor = Sensor()  # noqa: RUF009

    def frame(
        self, scene: Floats, seed: int = 0, drift_px: tuple[float, float] = (0, 0), light: float = 1
    ) -> Image:
        """Exposes a scene of the probe's shape, from 0 to 1, at `light` times the flat's light."""
        irradiance = self.irradiance(scene, drift_px)
        return self.sensor.expose(irradiance, EXPOSURE * light, np.random.default_rng(seed))

    def flat_and_dark(self) -> tuple[Image, Image]:
        """Returns one frame of an empty field, and one with the light off."""
        empty = np.ones(self.shape, np.float32)
        return self.frame(empty, seed=10_001), self.frame(empty, seed=10_002, light=0)

    @cached_property
    def bundle(self) -> Bundle:
        """The calibration from the probe's flat and dark."""
        return Bundle.from_flat(*self.flat_and_dark())


def generated_probe(
    pitch_px: float, shape: tuple[int, int] = SHAPE, seed: int = 1, **flaws: Any
) -> SimulatedProbe:
    """Generates a bundle with cores `pitch_px` apart, which just fits a frame of (height, width) `shape`.

    `flaws` are any other fields of its `FibreSpec`.
    """
    cores = int(np.pi * (min(shape) / 2 / pitch_px - _MARGIN_PITCHES) ** 2 / CELL_AREA)
    fibre = Fibre.generate(FibreSpec(shape, cores, pitch_px, **flaws), seed)
    return SimulatedProbe(lambda scene, drift_px: fibre.render(fibre.collect(scene), drift_px), shape)


def real_probe(flat_file: Path) -> SimulatedProbe:
    """Makes a probe of the middle of a real flat, with its spots and gains, each core dimmed by the scene.

    Neighbours swap 8% of their light. The probe cannot drift.
    """
    flat = drop_unused_channels(tifffile.imread(flat_file))
    left, top = np.round(Bundle.from_flat(flat).centres.mean(axis=0) - np.array(SHAPE[::-1]) / 2).astype(int)
    flat = flat[top : top + SHAPE[0], left : left + SHAPE[1]]
    bundle = Bundle.from_flat(flat)
    even = FibreSpec(gain_spread=0, cladding=0, dead_share=0, dust_specks=0, vignetting=0)
    fibre = Fibre(replace(even, pitch_px=bundle.pitch_px), bundle.centres, np.random.default_rng(0))
    lit = np.maximum(flat - bundle.dark[0], 0) / (bundle.peak - bundle.dark[0])
    pattern = lit / np.maximum(fibre.render(np.ones(bundle.cores, np.float32)), 1e-6)
    return SimulatedProbe(lambda scene, _: pattern * fibre.render(fibre.collect(scene)), SHAPE)


def held_out_scenes(data: Path | None, split: Split, count: int, zoom: float = 1) -> list[Floats]:
    """Returns up to `count` tiles that CoreNet never trained on, enlarged by `zoom` and mirrored to `SHAPE`.

    Without a `data` folder, it generates lens tissue.
    """
    if data is None:
        rng = np.random.default_rng([split == "test", 2**31])
        return [lens_tissue(SHAPE, 0.66 / zoom, rng) for _ in range(min(count, 4))]
    tiles = (tile.read() for tile in list_tiles(data / "histology", split)[:count])
    zoomed = (cv2.resize(tile, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_CUBIC) for tile in tiles)
    return [mirror_tile(np.asarray(tile), SHAPE) for tile in zoomed]


def gt_view(scene: Floats, pitch_px: float) -> Floats:
    """Returns the truth: the scene through the objective that both cameras share, with no noise."""
    return np.asarray(cv2.GaussianBlur(scene, (0, 0), OBJECTIVE_BLUR * pitch_px), np.float32)


def scored_pixels(bundle: Bundle) -> Mask:
    """Returns the pixels two pitches inside the rim, where every method has cores on all sides."""
    square = np.ones((2 * round(2 * bundle.pitch_px) + 1,) * 2, np.uint8)
    return np.asarray(cv2.erode(bundle.mask.astype(np.uint8), square, borderValue=0) > 0)


def mean_psnr(images: Iterable[Image], truths: Sequence[Floats], mask: Mask) -> float:
    """Returns the mean PSNR in dB within `mask`, at each image's best gain and offset, as scales differ."""
    pairs = zip(images, truths, strict=True)
    scores = [psnr(fit_brightness(image, truth, mask), truth, 1, mask) for image, truth in pairs]
    return float(np.mean(scores))
