"""CoreNet against the paper's generator on the simulated rig: in speed, in score, and in time to train."""

import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import fmean

import numpy as np
import torch

from uncomb.app.bench.child import PEAK, run_child
from uncomb.app.bench.harness import BenchOptions, Measurement, time_in_turns
from uncomb.app.bench.stand_ins import collect_simulated
from uncomb.app.bench.stopwatch import ChildJob
from uncomb.app.storage.dataset import open_dataset
from uncomb.app.workflows.evaluate.cases import splits_of
from uncomb.app.workflows.training.kind import Request
from uncomb.app.workflows.training.pairs import train_on_dataset
from uncomb.models import load_restorer
from uncomb.models.evaluation.candidates import Candidate
from uncomb.models.evaluation.pairs import ImagePair, Splits
from uncomb.models.evaluation.scoring import evaluate
from uncomb.models.restoration.paper.networks import Generator
from uncomb.models.training.bundle.recipe import Recipe, train_model
from uncomb.models.training.monitor import Monitor

_PAPERS_PAIRS = 79 * 4
"""Shao 2019 trained on 79 regions at four light levels."""
_CORENET_CALLS = 100
"""CoreNet is timed over many calls, since a single one would find the cache cold after the generator."""


def run(options: BenchOptions) -> Iterator[Measurement]:
    """Collects a dataset on the simulated rig, and trains on it in several ways."""
    folder, minutes = options.scratch / "pairs", 0.03 if options.quick else 2
    collect_simulated(folder, 3 if options.quick else 12)
    splits = splits_of(open_dataset(folder))
    yield from _speed(splits["test"][-1], turns=1 if options.quick else 3)

    request = Request("bundle", folder, "corenet", Path(), minutes=minutes, device="cpu")
    scores = train_on_dataset(request, Monitor()).model.record["scores"]
    name = f"corenet tuned for {minutes:g} min, over the shipped weights"
    yield Measurement(name, scores["test_db"] - scores["rival_test_db"], "dB", at_least=0)

    grnn_db = _score(Recipe("grnn", minutes=minutes), splits, splits["test"][-2:])
    new_db = _score(Recipe("corenet", minutes=minutes / 20, pretrained=False), splits, splits["test"][-2:])
    yield Measurement(f"grnn trained for {minutes:g} min", grnn_db, "dB")
    name = "corenet from scratch in a twentieth of that, over it"
    yield Measurement(name, new_db - grnn_db, "dB", at_least=0)

    recipe, without = Recipe(steps=2 if options.quick else 200), []
    for level in sorted({pair.level for pair in splits["test"]}):
        others: Splits = {name: [p for p in pairs if p.level != level] for name, pairs in splits.items()}
        without.append(_score(recipe, others, [pair for pair in splits["test"] if pair.level == level]))
    cost_db = _score(recipe, splits, splits["test"]) - fmean(without)
    yield Measurement("corenet's loss from leaving a light level out", cost_db, "dB", at_most=0.2)

    count = 10 if options.quick else 10 * _PAPERS_PAIRS
    peak_mb = run_child(ChildJob("jobs:train_on_copies", [folder, count]))[PEAK].value
    yield Measurement(f"Peak memory while grnn trains on {count:,} pairs", peak_mb / 1e3, "GB", at_most=3)


def _speed(pair: ImagePair, turns: int) -> Iterator[Measurement]:
    frame, generator = pair.read().fb, Generator().eval()
    corenet, grnn = (load_restorer(method, pair.bundle, "cpu") for method in ("corenet", "grnn"))
    image = torch.from_numpy(frame / np.float32(255))[None, None]
    jobs = {
        "corenet": lambda: [corenet(frame) for _ in range(_CORENET_CALLS)],
        "eager": torch.inference_mode()(lambda: generator(image)),
        "folded": lambda: grnn(frame),
    }
    times = time_in_turns(jobs, turns, turns)
    eager_ms, corenet_ms = times["eager"].median, times["corenet"].median / _CORENET_CALLS
    yield Measurement("The paper's generator in eager torch", eager_ms, "ms")
    yield Measurement("grnn, folded and tiled", times["folded"].median, "ms")
    yield Measurement("corenet", corenet_ms, "ms")
    yield Measurement("corenet's speed over the eager generator's", eager_ms / corenet_ms, "x", at_least=700)


def _score(recipe: Recipe, splits: Splits, tests: Sequence[ImagePair]) -> float:
    with tempfile.TemporaryDirectory() as scratch:
        train_model(recipe, splits["train"], splits["validation"]).save(path := Path(scratch, "model"))
        scores = evaluate([Candidate.of_model("model", path)], {**splits, "test": tests}).scores
    return fmean(score.psnr_db for score in scores)
