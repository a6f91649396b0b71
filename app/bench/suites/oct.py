"""The shipped OCT denoiser: its speed against non-local means and ERFNet, and its quality."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from uncomb.app.bench.harness import BenchOptions, Durations, Measurement, time_in_turns
from uncomb.app.storage.images import write_tiff
from uncomb.app.workflows.oct.catalogue import list_scans, split_scans
from uncomb.app.workflows.oct.denoise import DenoiseSettings, denoise_files
from uncomb.app.workflows.oct.evaluate_speckle import WITH_NEIGHBOURS, evaluate_on_speckle, list_cases
from uncomb.app.workflows.oct.views import read_clean, read_for_tuning, read_grey
from uncomb.models.arrays import Image
from uncomb.models.oct import survival
from uncomb.models.oct.denoiser import load_denoiser
from uncomb.models.oct.inference import network_denoiser
from uncomb.models.oct.methods import CLASSICAL, TITLES
from uncomb.models.oct.networks.erfnet import ErfNet
from uncomb.models.oct.protocol import SIDE, corrupt
from uncomb.models.oct.scan_denoiser import Denoiser
from uncomb.models.oct.scoring import run_trials, tuned
from uncomb.models.oct.weights import SHIPPED_SPECKLE, SHIPPED_WHITE_NOISE, OctModel

_SHAPE = (496, 512)


def run(options: BenchOptions) -> Iterator[Measurement]:
    fast = load_denoiser()
    yield from _speed_on_speckle(fast, options)
    yield from _speed_on_white_noise(fast, options.quick)
    size = SHIPPED_SPECKLE.stat().st_size + SHIPPED_WHITE_NOISE.stat().st_size
    yield Measurement("OCT shipped weights", size / 1e6, "MB", at_most=5)
    if options.data and (cases := list_cases(options.data / "oct_speckle")):
        yield from _on_real_speckle(cases[: 1 if options.quick else None])
    if options.data and (options.data / "oct").is_dir():
        yield from _on_unseen_patients(fast, options.data / "oct", options.quick)


def _speckled_volume(count: int) -> Iterator[Image]:
    """Yields B-scans of gently moving layers under speckle, so that every neighbour is aligned and used."""
    rng, (rows, columns) = np.random.default_rng(0), np.indices(_SHAPE)
    for index in range(count):
        depths = rows + 20 * np.sin(columns / 150 + index / 30)
        layers = np.interp(
            depths, np.arange(150, 330, 15), [70, 190, 110, 140, 90, 130, 80, 220, 130, 230, 120, 70]
        )
        field = cv2.GaussianBlur(rng.standard_normal((*_SHAPE, 2), np.float32), (0, 0), 0.6)
        decibels = 10 * np.log10(np.square(field).sum(axis=2) + 0.01)
        yield np.clip(layers + 6 * (decibels - decibels.mean()), 0, 255).astype(np.uint8)


def _speed_on_speckle(fast: Denoiser, options: BenchOptions) -> Iterator[Measurement]:
    scans, where = list(_speckled_volume(3 if options.quick else 128)), "512 x 496 with speckle"
    jobs = {
        "fast": partial(fast, scans[0]),
        "non-local means": partial(cv2.fastNlMeansDenoising, scans[0], None, 30),
    }
    times = time_in_turns(jobs, 1, turns=1) if options.quick else time_in_turns(jobs, 30)
    yield from (Measurement(f"OCT {name}, {where}", each.median, "ms") for name, each in times.items())
    ratio = times["non-local means"].median / times["fast"].median
    yield Measurement(f"OCT fast against non-local means, on {fast.device}", ratio, "x", at_least=4)
    write_tiff(options.scratch / "volume.tif", scans)
    batch, taken = (
        DenoiseSettings().plan([options.scratch / "volume.tif"], options.scratch / "out"),
        Durations(),
    )
    with taken.timing():
        denoise_files(batch, fast)
    name = f"OCT volume of {len(scans)} scans with neighbours, file to file"
    yield Measurement(name, taken.median / 1000, "s", at_most=5)


def _speed_on_white_noise(fast: Denoiser, quick: bool) -> Iterator[Measurement]:
    # Its weights have no bearing on its time. It runs through the same engine, with batch norm folded.
    erfnet = network_denoiser("dae", ErfNet())
    for height, width in [(SIDE, SIDE)] if quick else [(SIDE, SIDE), _SHAPE]:
        dark_to_bright = np.linspace(np.zeros(width), 0.5, height, dtype=np.float32)
        scan = corrupt(dark_to_bright, np.random.default_rng(0))
        jobs = {"fast": partial(fast, scan), "ERFNet": partial(erfnet, scan)}
        if width == SIDE:
            jobs |= {name: partial(load_denoiser(name), scan) for name in CLASSICAL}
        times = time_in_turns(jobs, 1, turns=1) if quick else time_in_turns(jobs, 50)
        where, ratio = f"{width} x {height} with white noise", times["ERFNet"].median / times["fast"].median
        yield from (Measurement(f"OCT {name}, {where}", each.median, "ms") for name, each in times.items())
        yield Measurement(f"OCT fast against ERFNet, {where}, on {fast.device}", ratio, "x", at_least=2)


def _on_real_speckle(cases: list[Path]) -> Iterator[Measurement]:
    means = evaluate_on_speckle(cases, baselines=False).means()
    for suffix, target in (("", 28.9), (WITH_NEIGHBOURS, 29.4)):
        if score := means.get(TITLES["fast"] + suffix):
            name = f"OCT fast on real speckle{suffix}"
            yield Measurement(f"{name}, {len(cases)} cases", score.psnr_db, "dB", at_least=target)
            yield Measurement(f"{name}: a clear focus keeps", 100 * score.clear_focus, "%", at_least=80)


def _on_unseen_patients(fast: Denoiser, folder: Path, quick: bool) -> Iterator[Measurement]:
    splits = split_scans(list_scans(folder))
    seen = OctModel.load(SHIPPED_WHITE_NOISE).patients | OctModel.load(SHIPPED_SPECKLE).patients
    unseen = [scan for scan in splits.test if scan.patient not in seen][: 4 if quick else None]
    denoise, rng = partial(fast, white_level=1), np.random.default_rng(0)
    scans = [read_grey(scan) for scan in unseen[::8]]
    denoised = [denoise(scan) for scan in scans]
    for contrast in (survival.CLEAR, survival.CLEAR + 1):
        foci = [survival.plant_foci(scan, contrast, rng) for scan in scans]
        kept = [
            each.contrast_kept(plain, denoise(each.planted))
            for each, plain in zip(foci, denoised, strict=True)
        ]
        name = f"OCT fast on {len(scans)} averaged scans: a focus at {contrast:g} times the noise keeps"
        yield Measurement(name, 100 * float(np.nanmean(kept)), "%", at_least=80)
    tv, _ = tuned("tv", read_for_tuning(splits.validation[: 1 if quick else None]))
    trials = run_trials(map(read_clean, unseen), {"fast": denoise, "tv": tv}, {})
    gain = np.mean([trial.scores["fast"].psnr_db - trial.scores["tv"].psnr_db for trial in trials])
    name = f"OCT fast over total variation under the paper's noise, {len(unseen)} scans"
    yield Measurement(name, float(gain), "dB", at_least=2.0)
