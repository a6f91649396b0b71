"""The jobs that are timed without the window, each in a process of its own.

Each imports what it needs when run, so that its start and its memory are those of a user's script.
"""

import runpy
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path

from uncomb import models
from uncomb.app.bench import peer
from uncomb.app.bench.stopwatch import Stopwatch
from uncomb.models.arrays import Image

_IN_TURN = 4
"""The frames to cycle through: enough that none stays cached, and few enough to add little memory."""
_VIEWS = 8
"""The different views at the start of a loop, after which it runs back."""
_VOLUME_SCANS = 1000
"""More B-scans than a row has time for."""


def uncomb(watch: Stopwatch, *arguments: str) -> None:
    sys.argv = ["uncomb", *arguments]
    try:
        runpy.run_module("uncomb.app", run_name="__main__")
    except SystemExit as ending:
        if ending.code:
            raise


def calibrate(watch: Stopwatch, flat: str) -> None:
    """Calibrates and builds CoreNet's tables, since the rival's calibration includes its own."""
    _each(watch, lambda image: models.load_restorer("corenet", models.Bundle.from_flat(image), "cpu"), flat)


def restore(watch: Stopwatch, method: str, frames: str, bundle: str) -> None:
    _each(watch, models.load_restorer(method, _bundle(bundle), "cpu"), frames)


def fuse(watch: Stopwatch, loop: str, bundle: str) -> None:
    from uncomb.models.restoration.pipeline import Pipeline

    _each(watch, Pipeline("corenet", _bundle(bundle), device="cpu", fuse=8).restore, loop, None)


def still(watch: Stopwatch, loop: str, bundle: str) -> None:
    from uncomb.app.workflows.still import STILL_REACH

    pipeline = models.Pipeline("corenet", _bundle(bundle), device="cpu")
    frames = list(islice(_frames(loop, None), 2 * STILL_REACH - 1))
    _each(watch, lambda _: models.best_still(pipeline, frames, STILL_REACH - 1), loop, 1)


def self_calibrate(watch: Stopwatch, loop: str) -> None:
    """Calibrates from each of a gliding probe's views once, and builds CoreNet's tables."""
    frames = list(islice(_frames(loop, None), _VIEWS))
    _each(watch, lambda _: models.load_restorer("corenet", models.Bundle.from_frames(frames), "cpu"), loop, 1)


def mosaic(watch: Stopwatch, loop: str, bundle_file: str) -> None:
    from uncomb.models.restoration.mosaic import Mosaic
    from uncomb.models.restoration.pipeline import Pipeline

    bundle = _bundle(bundle_file)
    pipeline, canvas = Pipeline("corenet", bundle, device="cpu", motion=True), Mosaic(bundle.mask)
    _each(watch, lambda frame: canvas.add_restored(pipeline.restore(frame)[1]), loop, None)


def align(watch: Stopwatch, fb_folder: str, gt_folder: str, bundle: str) -> None:
    """The first pair is registered from cold, and the rest are tracked."""
    from uncomb.app.storage.images import open_sequence
    from uncomb.models.registration.registrar import Registrar

    registrar, found = Registrar(_bundle(bundle)), None
    pairs = zip(*(open_sequence(Path(folder)) for folder in (fb_folder, gt_folder)), strict=True)
    for fb, gt in cycle([next(pairs) for _ in range(_IN_TURN)]):
        found = registrar.register(fb, gt, found)
        watch.lap()


def import_pairs(watch: Stopwatch, fb_folder: str, gt_folder: str, bundle: str) -> None:
    from uncomb.app.storage.dataset import DatasetWriter, Sample
    from uncomb.app.workflows.importing.importer import Importer
    from uncomb.app.workflows.importing.matching import match_folders

    importer = Importer(DatasetWriter(Path("dataset")), Sample(), _bundle(bundle))
    if failed := importer.run(match_folders(Path(fb_folder), Path(gt_folder)).regions).failed:
        sys.exit(str(failed))


def collect(watch: Stopwatch) -> None:
    from uncomb.app.bench.stand_ins import collect_simulated

    collect_simulated(Path("dataset"), 1000)


def record(watch: Stopwatch, loop: str, bundle: str, count: str = "") -> None:
    """Writes a compressed clip of `count` frames, or with no end."""
    from uncomb.app.bench.stand_ins import write_clip

    write_clip(Path("clip"), islice(_frames(loop, _IN_TURN), int(count) if count else None), _bundle(bundle))


def export(watch: Stopwatch, clip: str, format_: str) -> None:
    from uncomb.app.storage.clip.reader import open_clip
    from uncomb.app.workflows.review.export import ExportRequest, export_clip
    from uncomb.app.workflows.review.player import Player, Treatment

    request = ExportRequest(format_, Path(), Treatment())
    export_clip(Player(open_clip(Path(clip)), "cpu"), request, watch.lap)


def deidentify(watch: Stopwatch, folder: str) -> None:
    from uncomb.app.storage.cases import read_case
    from uncomb.app.workflows.sharing.deidentify import deidentify_case

    case = read_case(Path(folder))
    assert case
    deidentify_case(case, Path(), on_frame=watch.lap, device="cpu")


def denoise(watch: Stopwatch, scans: str) -> None:
    from uncomb.models.oct.denoiser import load_denoiser

    _each(watch, load_denoiser(device="cpu"), scans)


def denoise_with_neighbours(watch: Stopwatch, scans: str) -> None:
    from uncomb.models.oct.denoiser import load_denoiser
    from uncomb.models.oct.volume import denoise_volume

    for _ in denoise_volume(load_denoiser(device="cpu"), list(islice(_frames(scans, _VIEWS), _VOLUME_SCANS))):
        watch.lap()


def train(watch: Stopwatch, dataset: str) -> None:
    from uncomb.app.workflows.training.kind import Request
    from uncomb.app.workflows.training.pairs import train_on_dataset
    from uncomb.models.training.monitor import Monitor

    train_on_dataset(Request("bundle", Path(dataset), "corenet", Path(), device="cpu"), Monitor())


def train_on_copies(watch: Stopwatch, dataset: str, pairs: str) -> None:
    """Trains on the same few files as if they were many regions: nothing caches them."""
    from uncomb.app.storage.dataset import open_dataset
    from uncomb.app.workflows.evaluate.cases import splits_of
    from uncomb.models.training.bundle.recipe import Recipe, train_model

    few = cycle(splits_of(open_dataset(Path(dataset)))["train"])
    many = [replace(next(few), region=str(index)) for index in range(int(pairs))]
    train_model(Recipe("grnn", steps=2, device="cpu"), many, [])


def evaluate(watch: Stopwatch, dataset: str) -> None:
    from uncomb.app.workflows.evaluate.compare import evaluate_dataset

    evaluate_dataset(Path(dataset), device="cpu")


def peer_calibrate(watch: Stopwatch, flat: str, pitch_px: str) -> None:
    _each(watch, lambda image: peer.fastest(image, float(pitch_px)), flat)


def peer_restore(watch: Stopwatch, frames: str, flat: str, pitch_px: str) -> None:
    _each(watch, _peer(flat, pitch_px), frames)


def peer_mosaic(watch: Stopwatch, loop: str, flat: str, pitch_px: str) -> None:
    process, add = _peer(flat, pitch_px), peer.stitcher(min(next(_frames(flat, 1)).shape[:2]))
    _each(watch, lambda frame: add(process(frame)), loop, None)


def peer_script(watch: Stopwatch, stack: str, flat: str, pitch_px: str) -> None:
    """Runs the loop that the peer's user would write, since it has no command."""
    import cv2
    import tifffile

    process = _peer(flat, pitch_px)
    with tifffile.TiffFile(stack) as source, tifffile.TiffWriter("restored.tif", bigtiff=True) as target:
        for page in source.pages:
            target.write(cv2.convertScaleAbs(process(page.asarray()), alpha=255), contiguous=True)
            watch.lap()


def eager(watch: Stopwatch, name: str, frames: str) -> None:
    """Runs a paper's network as its authors would. Its weights have no bearing on its time."""
    import torch

    from uncomb.models.oct.networks.erfnet import ErfNet
    from uncomb.models.restoration.paper.networks import new_network

    network = ErfNet().layers if name == "erfnet" else new_network(name)

    @torch.inference_mode()
    def run(frame: Image) -> None:
        for plane in torch.atleast_3d(torch.from_numpy(frame)).unbind(2):
            network.eval()(plane[None, None] / 255)

    _each(watch, run, frames)


def _bundle(path: str) -> "models.Bundle":
    return models.Bundle.load(Path(path))


def _peer(flat: str, pitch_px: str) -> Callable[[Image], Image]:
    return peer.fastest(next(_frames(flat, 1)), float(pitch_px))


def _frames(path: str, most: int | None) -> Iterator[Image]:
    import tifffile

    with tifffile.TiffFile(path) as file:
        return cycle([page.asarray() for page in file.pages[:most]])


def _each(watch: Stopwatch, step: Callable[[Image], object], path: str, most: int | None = _IN_TURN) -> None:
    for frame in _frames(path, most):
        began_s = time.perf_counter()
        step(frame)
        watch.lap(began_s)
