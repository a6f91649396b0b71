"""Time for a frame and for a calibration on the CPU, numpy in to numpy out, beside PyFibreBundle."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from uncomb.app.bench import peer
from uncomb.app.bench.harness import BenchOptions, Measurement, time_frames, time_in_turns
from uncomb.app.bench.scenes import SIZES, generated_probe, held_out_scenes
from uncomb.models import Bundle, load_restorer
from uncomb.models.arrays import Image
from uncomb.models.runtime.parallel import on_one_core
from uncomb.models.training.slides import mirror_tile

_ONE_CORE = "corenet on one core"
"""The peer uses one core, and the other figures use all that there are."""
_LARGEST_RATIO = {"gaussian": None, "triangular": None, "kriging": 1 / 3, "corenet": 0.5, _ONE_CORE: None}
"""Each method's target, as its time over the peer's."""


def run(options: BenchOptions) -> Iterator[Measurement]:
    """Times the fast methods at 800 x 800, and calibration at 1280 x 960."""
    probe = generated_probe(5)
    frames = [probe.frame(scene) for scene in held_out_scenes(options.data, "test", 8)]
    restorers = _restorers(_LARGEST_RATIO, probe.bundle, probe.flat_and_dark()[0], probe.bundle.pitch_px)
    times = time_frames(restorers, frames, 10 if options.quick else 500)
    for name, samples in times.items():
        yield Measurement(f"{name}, 800 x 800, median", samples.median, "ms")
        yield Measurement(f"{name}, 800 x 800, 99th percentile", samples.p99, "ms")
    if peer.INSTALLED:
        for name, limit in _LARGEST_RATIO.items():
            ratio = times[name].median / times[peer.NAME].median
            yield Measurement(f"{name}: time over {peer.NAME}'s", ratio, "x", at_most=limit)

    flat, _ = generated_probe(5.2, (960, 1280)).flat_and_dark()
    jobs: dict[str, Callable[[], object]] = {
        "calibration": lambda: Bundle.from_flat(flat),
        "calibration and corenet's tables": lambda: load_restorer("corenet", Bundle.from_flat(flat), "cpu"),
    }
    if peer.INSTALLED:
        jobs[f"{peer.NAME}'s calibration"] = lambda: peer.fastest(flat, 5.2)
    repeats = 1 if options.quick else 5
    for name, samples in time_in_turns(jobs, repeats, turns=repeats).items():
        limit = 2 if name == "calibration" else None
        yield Measurement(f"{name}, 1280 x 960", samples.median / 1e3, "s", at_most=limit)


def run_sizes(options: BenchOptions) -> Iterator[Measurement]:
    """Times the main methods at each size. Unlike in the matrix, they take turns in one process."""
    scenes = held_out_scenes(options.data, "test", 3)
    for size in SIZES[:1] if options.quick else SIZES:
        shape, pitch_px = (size.height, size.width), float(f"{size.pitch_px:.2g}")
        probe = generated_probe(pitch_px, shape)
        flats = [probe.frame(np.ones(shape, np.float32), seed) for seed in range(3 if size.colour else 1)]
        frames = [probe.frame(mirror_tile(scene, shape)) for scene in scenes]
        flat, frames = (np.dstack(flats), [np.dstack(frames)]) if size.colour else (flats[0], frames)
        bundle = Bundle.from_flat(flat)
        restorers = _restorers(("kriging", "corenet", _ONE_CORE), bundle, flat, pitch_px)
        times = time_frames(restorers, frames, 5 if options.quick else 50 if size.height > 1000 else 200)
        case = f"{size.width} x {size.height}, {bundle.cores:,} cores, {'colour' if size.colour else 'mono'}"
        yield from (Measurement(f"{name}, {case}", each.median, "ms") for name, each in times.items())
        if peer.INSTALLED:
            for name in ("corenet", _ONE_CORE):
                ratio, limit = times[name].median / times[peer.NAME].median, _LARGEST_RATIO[name]
                yield Measurement(f"{name}: time over {peer.NAME}'s, {case}", ratio, "x", at_most=limit)


def _restorers(
    methods: Iterable[str], bundle: Bundle, flat: Image, pitch_px: float
) -> dict[str, Callable[[Image], Image]]:
    ours = {
        name: _on_one_core(bundle) if name == _ONE_CORE else load_restorer(name, bundle, "cpu")
        for name in methods
    }
    return {**ours, peer.NAME: peer.fastest(flat, pitch_px)} if peer.INSTALLED else {**ours}


def _on_one_core(bundle: Bundle) -> Callable[[Image], Image]:
    with on_one_core():
        return on_one_core()(load_restorer("corenet", bundle, "cpu"))
