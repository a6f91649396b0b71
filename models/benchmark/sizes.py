"""The main methods beside PyFibreBundle at each size. Unlike the matrix, they take turns in one process."""

from collections.abc import Callable, Iterator

import numpy as np

from uncomb.models import Bundle, load_restorer
from uncomb.models.arrays import Image
from uncomb.models.benchmark import peer
from uncomb.models.benchmark.measurement import BenchOptions, Measurement
from uncomb.models.benchmark.scenes import generated_probe, held_out_scenes
from uncomb.models.benchmark.speed import time_frames
from uncomb.models.training.slides import mirror_tile

# Shape, pitch in pixels, channels.
_CASES = [
    ((512, 512), 4.7, 1),
    ((512, 512), 4.7, 3),
    ((800, 800), 4.3, 1),
    ((800, 800), 4.3, 3),
    ((960, 1280), 5.2, 1),
    ((960, 1280), 5.2, 3),
    ((2048, 2448), 11.0, 1),
    ((2048, 2448), 6.1, 1),
    ((2048, 2448), 6.1, 3),
]


def run(options: BenchOptions) -> Iterator[Measurement]:
    scenes = held_out_scenes(options.data, "test", 3)
    for shape, pitch_px, channels in _CASES[:1] if options.quick else _CASES:
        probe = generated_probe(pitch_px, shape)
        flats = [probe.frame(np.ones(shape, np.float32), seed) for seed in range(channels)]
        frames = [probe.frame(mirror_tile(scene, shape)) for scene in scenes]
        flat, frames = (flats[0], frames) if channels == 1 else (np.dstack(flats), [np.dstack(frames)])
        bundle = Bundle.from_flat(flat)
        restorers: dict[str, Callable[[Image], Image]] = {
            name: load_restorer(name, bundle, "cpu") for name in ("kriging", "corenet")
        }
        if peer.is_installed():
            restorers[peer.NAME] = peer.fastest(flat, pitch_px)
        case = f"{shape[1]} x {shape[0]}, {bundle.cores:,} cores, {'mono' if channels == 1 else 'colour'}"
        times = time_frames(restorers, frames, 5 if options.quick else 50 if shape[0] > 1000 else 200)
        medians = {name: float(np.median(samples)) for name, samples in times.items()}
        yield from (Measurement(f"{name}, {case}", ms, "ms") for name, ms in medians.items())
        if peer.is_installed():
            ratio = medians[peer.NAME] / medians["corenet"]
            yield Measurement(f"corenet's speed over {peer.NAME}'s, {case}", ratio, "x", at_least=1)
