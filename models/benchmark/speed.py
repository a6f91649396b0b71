"""Time for a frame and for a calibration on the processor, numpy in to numpy out, beside PyFibreBundle."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import cycle

import numpy as np

from uncomb.models import Bundle, load_restorer
from uncomb.models.arrays import Doubles, Image
from uncomb.models.benchmark import peer
from uncomb.models.benchmark.measurement import BenchOptions, Measurement, time_in_turns
from uncomb.models.benchmark.scenes import generated_probe, held_out_scenes

_LARGEST_RATIO = {"gaussian": None, "triangular": None, "kriging": 1 / 3, "corenet": 1.0}


def run(options: BenchOptions) -> Iterator[Measurement]:
    probe = generated_probe(5)
    flat, dark = probe.flat_and_dark()
    bundle = Bundle.from_flat(flat, dark)
    frames = [probe.frame(scene) for scene in held_out_scenes(options.data, "test", 8)]
    restorers: dict[str, Callable[[Image], Image]] = {
        name: load_restorer(name, bundle, "cpu") for name in _LARGEST_RATIO
    }
    if peer.is_installed():
        restorers[peer.NAME] = peer.fastest(flat, bundle.pitch_px)
    times = time_frames(restorers, frames, 10 if options.quick else 500)
    for name, samples in times.items():
        yield Measurement(f"{name}, 800 x 800, median", float(np.median(samples)), "ms")
        yield Measurement(f"{name}, 800 x 800, 99th percentile", float(np.quantile(samples, 0.99)), "ms")
    if peer.is_installed():
        for name, limit in _LARGEST_RATIO.items():
            ratio = float(np.median(times[name]) / np.median(times[peer.NAME]))
            yield Measurement(f"{name}'s time over {peer.NAME}'s", ratio, "x", at_most=limit)
    yield from _calibration(1 if options.quick else 5)


def time_frames(
    restorers: Mapping[str, Callable[[Image], Image]], frames: Sequence[Image], repeats: int
) -> dict[str, Doubles]:
    """The frames take turns, so that none stays in the cache."""

    def job(restore: Callable[[Image], Image], source: Iterator[Image]) -> Callable[[], object]:
        return lambda: restore(next(source))

    jobs = {name: job(restore, cycle(frames)) for name, restore in restorers.items()}
    return time_in_turns(jobs, repeats, turns=max(5, repeats // 20))


def _calibration(repeats: int) -> Iterator[Measurement]:
    flat, _ = generated_probe(5.2, (960, 1280)).flat_and_dark()
    jobs: dict[str, Callable[[], object]] = {
        "calibration": lambda: Bundle.from_flat(flat),
        "calibration and corenet's tables": lambda: load_restorer("corenet", Bundle.from_flat(flat), "cpu"),
    }
    if peer.is_installed():
        jobs[f"{peer.NAME}'s calibration"] = lambda: peer.fastest(flat, 5.2)
    for name, samples in time_in_turns(jobs, repeats, turns=repeats).items():
        limit = 2 if name == "calibration" else None
        yield Measurement(f"{name}, 1280 x 960", float(np.median(samples)) / 1e3, "s", at_most=limit)
