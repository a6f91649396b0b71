"""CoreNet against the paper's generator on the simulated rig: in speed, in score, and in time to train."""

import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import fmean

import numpy as np
import torch

from uncomb.app.bench.harness import BenchOptions, Measurement, time_in_turns
from uncomb.app.storage.dataset import open_dataset
from uncomb.app.workflows.benchmarks.stand_ins import collect_simulated
from uncomb.app.workflows.benchmarks.stopwatch import Order
from uncomb.app.workflows.benchmarks.watched import JOBS, run_timed
from uncomb.app.workflows.evaluate.cases import splits_of
from uncomb.app.workflows.training.kind import Request
from uncomb.app.workflows.training.pairs import train_on_dataset
from uncomb.models import load_restorer
from uncomb.models.evaluation.candidates import Candidate
from uncomb.models.evaluation.cases import ImagePair, Splits
from uncomb.models.evaluation.scoring import evaluate
from uncomb.models.restoration.paper.networks import Generator
from uncomb.models.training.bundle.recipe import Recipe, train_model
from uncomb.models.training.monitor import Monitor

_PAPERS_PAIRS = 79 * 4


def run(options: BenchOptions) -> Iterator[Measurement]:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "pairs")
        collect_simulated(folder, 3 if options.quick else 12)
        splits = splits_of(open_dataset(folder))
        yield from speed(splits["test"][-1], turns=1 if options.quick else 3)
        yield from fine_tuning(folder, minutes=0.03 if options.quick else 2)
        yield from time_to_train(splits, minutes=0.03 if options.quick else 2)
        yield from levels_left_out(splits, steps=2 if options.quick else 200)
        yield from memory(folder, 10 if options.quick else 10 * _PAPERS_PAIRS)


def speed(case: ImagePair, turns: int) -> Iterator[Measurement]:
    frame, generator = case.read().fb, Generator().eval()
    corenet, grnn = (load_restorer(method, case.bundle, "cpu") for method in ("corenet", "grnn"))
    image = torch.from_numpy(frame / np.float32(255))[None, None]
    jobs = {
        "corenet": lambda: [corenet(frame) for _ in range(100)],
        "eager": torch.inference_mode()(lambda: generator(image)),
        "folded": lambda: grnn(frame),
    }
    times = {name: float(np.median(ms)) for name, ms in time_in_turns(jobs, turns, turns).items()}
    corenet_ms = times["corenet"] / 100
    yield Measurement("The paper's generator in eager torch", times["eager"], "ms")
    yield Measurement("grnn, folded and tiled", times["folded"], "ms")
    yield Measurement("corenet", corenet_ms, "ms")
    yield Measurement(
        "corenet's speed over the eager generator's", times["eager"] / corenet_ms, "x", at_least=700
    )


def fine_tuning(folder: Path, minutes: float) -> Iterator[Measurement]:
    request = Request("bundle", folder, "corenet", Path(), minutes=minutes, device="cpu")
    scores = train_on_dataset(request, Monitor()).model.record["scores"]
    gain_db = scores["test_db"] - scores["rival_test_db"]
    yield Measurement(
        f"corenet tuned for {minutes:g} min, over the shipped weights", gain_db, "dB", at_least=0
    )


def time_to_train(splits: Splits, minutes: float) -> Iterator[Measurement]:
    tests = splits["test"][-2:]
    grnn = _score(Recipe("grnn", minutes=minutes), splits, tests)
    corenet = _score(Recipe("corenet", minutes=minutes / 20, pretrained=False), splits, tests)
    yield Measurement(f"grnn trained for {minutes:g} min", grnn, "dB")
    yield Measurement(
        "corenet from scratch in a twentieth of that, over it", corenet - grnn, "dB", at_least=0
    )


def levels_left_out(splits: Splits, steps: int) -> Iterator[Measurement]:
    recipe, without = Recipe(steps=steps), []
    for level in sorted({case.level for case in splits["test"]}):
        others: Splits = {
            name: [case for case in cases if case.level != level] for name, cases in splits.items()
        }
        without.append(_score(recipe, others, [case for case in splits["test"] if case.level == level]))
    cost_db = _score(recipe, splits, splits["test"]) - fmean(without)
    yield Measurement("corenet's loss from leaving a light level out", cost_db, "dB", at_most=0.2)


def memory(folder: Path, pairs: int) -> Iterator[Measurement]:
    peak_gb = run_timed(JOBS, Order(["train_on_copies", str(folder), str(pairs)], None)).peak_mb / 1e3
    yield Measurement(f"Peak memory while grnn trains on {pairs:,} pairs", peak_gb, "GB", at_most=3)


def _score(recipe: Recipe, splits: Splits, tests: Sequence[ImagePair]) -> float:
    with tempfile.TemporaryDirectory() as scratch:
        train_model(recipe, splits["train"], splits["validation"]).save(path := Path(scratch, "model"))
        scores = evaluate([Candidate.of_model("model", path)], {**splits, "test": tests}).scores
    return fmean(score.psnr_db for score in scores)
