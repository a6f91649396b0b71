"""Training patches for the shipped CoreNet: random scenes through random simulated bundles.

Every frame goes through the real calibration and read-out, so the network meets their errors too.
"""

import multiprocessing
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import cache, partial

import cv2
import numpy as np
from threadpoolctl import threadpool_limits

from uncomb.models.arrays import Floats, Image, Mask
from uncomb.models.bundle.bundle import Bundle
from uncomb.models.bundle.sampler import CoreSampler
from uncomb.models.errors import CalibrationError, FrameMismatchError
from uncomb.models.interpolation import linear
from uncomb.models.interpolation.grid import to_blocks
from uncomb.models.optics.fibre import Fibre, FibreSpec
from uncomb.models.optics.packing import bundle_radius
from uncomb.models.optics.sensor import Sensor
from uncomb.models.optics.specimens import fluorescence, lens_tissue
from uncomb.models.runtime.parallel import cores_available
from uncomb.models.training.slides import FLUORESCENCE, SlideTile

PATCH_BLOCKS = 36
_CORES = 7000
_SCENES_PER_BUNDLE = 24
_NUCLEI_PER_BUNDLE, _BEADS_PER_BUNDLE = 4, 2
"""Where there are real images of nuclei, they and fields of beads come on top of the other scenes."""


@dataclass(frozen=True)
class SimulatedPatches:
    """Each is (patches, rows, columns, 16) but the last three."""

    blocks: Image
    truth: Image
    inside: Mask
    active: Mask
    noise: Floats
    is_extra: Mask
    """Whether each shows real fluorescence or beads."""

    @classmethod
    def join(cls, parts: Sequence["SimulatedPatches"]) -> "SimulatedPatches":
        return cls(
            *(np.concatenate(arrays) for arrays in zip(*(vars(part).values() for part in parts), strict=True))
        )


def simulate_patches(tiles: Sequence[SlideTile], seeds: range) -> SimulatedPatches:
    """Returns 50 to 60 patches for each seed, which makes one bundle."""
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(cores_available(), context, _use_one_thread) as pool:
        return SimulatedPatches.join(
            [part for parts in pool.map(partial(_one_bundle, tiles), seeds, chunksize=2) for part in parts]
        )


def _use_one_thread() -> None:
    cv2.setNumThreads(1)
    threadpool_limits(1)


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    """Returns a number whose logarithm is uniform between those of `low` and `high`."""
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def random_fibre(rng: np.random.Generator, cores: int, pitch_px: float) -> Fibre:
    """Returns a bundle with random flaws, which about fills a square frame."""
    side = int(2 * pitch_px * (bundle_radius(cores) + rng.uniform(-4, 4)))
    regular = rng.random() < 0.15
    spec = FibreSpec(
        shape=(side, side),
        cores=cores,
        pitch_px=pitch_px,
        grain=1e4 if regular else rng.uniform(6, 20),
        disorder=rng.uniform(0.01, 0.08) if regular else rng.uniform(0.05, 0.13),
        acceptance=rng.uniform(0.16, 0.31),
        spot=max(rng.uniform(0.17, 0.28), 0.65 / pitch_px),
        gain_spread=rng.uniform(0.03, 0.12),
        crosstalk=log_uniform(rng, 0.03, 0.2),
        cladding=max(0, rng.uniform(-0.08, 0.18)),
        cladding_reach=rng.uniform(0.6, 1.5),
        dead_share=log_uniform(rng, 1e-4, 0.01),
        dust_specks=int(rng.integers(0, 4)),
        vignetting=rng.uniform(0, 0.4),
    )
    return Fibre.generate(spec, int(rng.integers(2**31)))


@cache
def _read(tile: SlideTile, channel: str) -> Floats:
    return tile.read(channel)


def random_scenes(tiles: Sequence[SlideTile], rng: np.random.Generator) -> list[tuple[Floats, float]]:
    """Images, each with the number of its pixels that a pitch typically spans."""
    generated = [(make((512, 512), 0.66, rng), 5.0) for make in (lens_tissue, fluorescence)] * 3
    nuclei = [tile for tile in tiles if tile.collection == FLUORESCENCE]
    tiles = [tile for tile in tiles if tile.collection != FLUORESCENCE]
    # The soft sets have the most tiles, but the sharp one has the most to teach.
    odds = np.array(
        [4.0 if tile.collection == "tnbc" else 2 if tile.collection == "brecahad" else 0.4 for tile in tiles]
    )
    scenes = generated
    for index in rng.choice(len(tiles), _SCENES_PER_BUNDLE - len(generated), p=odds / odds.sum()):
        image = _read(tiles[index], str(rng.choice(list("LLLRGB"))))
        # Inverted, a stained section looks like a fluorescent one.
        scenes.append((image.max() - image if rng.random() < 0.15 else image, 4.6))
    if nuclei:
        for index in rng.choice(len(nuclei), _NUCLEI_PER_BUNDLE):
            image = _read(nuclei[index], "L")
            scenes.append((image / image.max(), 4.6))
        scenes += [(_beads(rng), 5.0) for _ in range(_BEADS_PER_BUNDLE)]
    return scenes


def _beads(rng: np.random.Generator) -> Floats:
    """Returns bright discs of about a core's size, on an even ground."""
    image = np.full((1024, 1024), log_uniform(rng, 0.02, 0.4), np.float32)
    radius = log_uniform(rng, 3, 9)
    for x, y in rng.integers(0, len(image), (int(log_uniform(rng, 200, 900)), 2)).tolist():
        cv2.circle(image, (x, y), round(radius * rng.lognormal(0, 0.2)), rng.uniform(0.5, 1), cv2.FILLED)
    return np.asarray(cv2.GaussianBlur(image, (0, 0), 1.4)[::2, ::2], np.float32)


def _place(image: Floats, px_per_pitch: float, fibre: Fibre, rng: np.random.Generator) -> Floats:
    zoom = fibre.pitch_px / (px_per_pitch * log_uniform(rng, 0.5, 1.9))
    if zoom < 1:
        image = np.asarray(
            cv2.resize(image, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA), np.float32
        )
    move = cv2.getRotationMatrix2D((0, 0), rng.uniform(0, 360), 1 / max(zoom, 1))
    move[:, 2] = rng.uniform(0, 2 * max(image.shape), 2)
    flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    scene = np.maximum(
        cv2.warpAffine(image, move, fibre.spec.shape, flags=flags, borderMode=cv2.BORDER_REFLECT), 0
    )
    return np.asarray(scene ** log_uniform(rng, 0.8, 1.8), np.float32)


def _one_bundle(tiles: Sequence[SlideTile], seed: int) -> list[SimulatedPatches]:
    rng = np.random.default_rng(seed)
    fibre = random_fibre(rng, _CORES, log_uniform(rng, 3.1, 6.5 if rng.random() < 0.7 else 14))
    sensor = Sensor(int(rng.choice([8, 12])), log_uniform(rng, 2500, 30_000), rng.uniform(2, 12))
    level, empty = rng.uniform(0.3, 0.65), fibre.render(fibre.collect(np.ones(fibre.spec.shape, np.float32)))
    flat, dark = (
        np.mean([sensor.expose(empty, light, rng) for _ in range(rng.choice([1, 8]))], axis=0)
        for light in (level, 0)
    )
    try:
        bundle = Bundle.from_flat(flat, dark)
    except CalibrationError:
        return []
    sampler, kriging = CoreSampler(bundle), linear.kriging(bundle)
    grid = kriging.grid
    inside = to_blocks(grid.sample(bundle.mask, cv2.BORDER_CONSTANT)) > 0.5
    parts = []
    for index, (image, px_per_pitch) in enumerate(random_scenes(tiles, rng)):
        scene = _place(image, px_per_pitch, fibre, rng)
        light = log_uniform(rng, 0.6, 1.2) if rng.random() < 0.7 else log_uniform(rng, 0.03, 0.6)
        try:
            located = sampler.locate(sensor.expose(fibre.render(fibre.collect(scene)), level * light, rng))
        except FrameMismatchError:
            continue
        blocks = kriging.apply(
            sampler.values(located)[0] / np.float32(light), kriging.new_blocks(), located.noise / light
        )
        layers = (
            blocks.astype(np.float16),
            to_blocks(grid.sample(scene)).astype(np.float16),
            inside,
            grid.active,
        )
        corners = rng.integers(0, np.array(grid.active.shape) - PATCH_BLOCKS + 1, (2, 2))
        crops: list[Image] = [
            np.stack([layer[y : y + PATCH_BLOCKS, x : x + PATCH_BLOCKS] for y, x in corners])
            for layer in layers
        ]
        crops += [np.full(2, located.noise / light, np.float32), np.full(2, index >= _SCENES_PER_BUNDLE)]
        parts.append(SimulatedPatches(*crops))
    return parts
