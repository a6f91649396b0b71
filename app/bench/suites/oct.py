"""The shipped OCT denoiser: its speed against ERFNet, and its PSNR against total variation."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from uncomb.app.bench.harness import BenchOptions, Measurement, time_in_turns
from uncomb.app.workflows.oct.catalogue import list_scans, split_scans
from uncomb.app.workflows.oct.views import read_clean, read_for_tuning
from uncomb.models.oct.denoiser import load_denoiser
from uncomb.models.oct.inference import network_denoiser
from uncomb.models.oct.methods import CLASSICAL
from uncomb.models.oct.networks.erfnet import ErfNet
from uncomb.models.oct.protocol import SIDE, corrupt
from uncomb.models.oct.scan_denoiser import Denoiser
from uncomb.models.oct.scoring import run_trials, tuned
from uncomb.models.oct.weights import SHIPPED, OctModel


def run(options: BenchOptions) -> Iterator[Measurement]:
    fast = load_denoiser()
    # Its weights have no bearing on its time. It runs through the same engine, with batch norm folded.
    erfnet = network_denoiser("dae", ErfNet())
    for height, width in [(SIDE, SIDE)] if options.quick else [(SIDE, SIDE), (496, 512)]:
        scan = corrupt(np.full((height, width), 0.3, np.float32), np.random.default_rng(0))
        jobs = {"fast": partial(fast, scan), "ERFNet": partial(erfnet, scan)}
        if width == SIDE:
            jobs |= {name: partial(load_denoiser(name), scan) for name in CLASSICAL}
        times = time_in_turns(jobs, 1, turns=1) if options.quick else time_in_turns(jobs, 50)
        ms = {name: float(np.median(each)) for name, each in times.items()}
        where = f"{width} x {height}"
        yield from (Measurement(f"OCT {name}, {where}", value, "ms") for name, value in ms.items())
        yield Measurement(
            f"OCT fast against ERFNet, {where} on {fast.device}", ms["ERFNet"] / ms["fast"], "x", at_least=2
        )
    yield Measurement("OCT shipped weights", SHIPPED.stat().st_size / 1e6, "MB", at_most=5)
    if options.data and (options.data / "oct").is_dir():
        yield _quality(fast, options.data / "oct", options.quick)


def _quality(fast: Denoiser, folder: Path, quick: bool) -> Measurement:
    splits, seen = split_scans(list_scans(folder)), OctModel.load(SHIPPED).patients
    unseen = [scan for scan in splits.test if scan.patient not in seen][: 4 if quick else None]
    tv, _ = tuned("tv", read_for_tuning(splits.validation[: 1 if quick else None]))
    trials = run_trials(map(read_clean, unseen), {"fast": partial(fast, white_level=1), "tv": tv}, {})
    gain = np.mean([trial.scores["fast"].psnr_db - trial.scores["tv"].psnr_db for trial in trials])
    return Measurement(
        f"OCT fast over total variation, {len(unseen)} unseen scans", float(gain), "dB", at_least=2.1
    )
