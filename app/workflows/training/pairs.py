"""Training a bundle network on a dataset, and checking it against what the user already has."""

import tempfile
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

from uncomb.app.storage.dataset import Dataset, open_dataset
from uncomb.app.workflows.evaluate.cases import splits_of
from uncomb.app.workflows.training.kind import LEAST_GAIN_DB, Request, TrainingOutcome
from uncomb.models.errors import UncombError
from uncomb.models.evaluation.candidates import BLUR, Candidate
from uncomb.models.evaluation.pairs import ImagePair, Splits, is_calibrated, regions_of, spread, type_key
from uncomb.models.evaluation.scoring import Score, evaluate
from uncomb.models.restoration.registry import DEFAULT_METHOD, REGISTRY, SMOOTHING
from uncomb.models.runtime.model_file import ModelFile, shipped_path
from uncomb.models.training import ranks
from uncomb.models.training.bundle.recipe import Recipe, train_model
from uncomb.models.training.bundle.task import ExtraLoss, PatchTask
from uncomb.models.training.monitor import Monitor

_CLASSIFIER_BATCH = 32
_RISING_DB = 0.03
"""A curve that gained this much in its second half was still rising."""


def train_on_dataset(request: Request, monitor: Monitor) -> TrainingOutcome:
    """Trains the requested network on a dataset, and judges it on the test regions."""
    options = dict(request.options)
    semantic, imagenet = options.pop("semantic", False), options.pop("imagenet", None)
    recipe = Recipe(request.method, request.preset, request.minutes, request.seed, request.device, **options)
    dataset = open_dataset(request.data)
    splits = splits_of(dataset)
    training, validation = _with_validation(splits["train"], splits["validation"])
    classes = _classes(dataset, [*training, *validation]) if semantic else None
    for note in dataset.split_notes():
        monitor.say(note)

    def learn_extra_loss(task: PatchTask) -> ExtraLoss:
        from uncomb.models.oct.semantic import learn_semantic_loss

        assert classes
        draws = (partial(task.draw_truth, held_out, _CLASSIFIER_BATCH) for held_out in (False, True))
        minutes, start = (request.minutes or 10) / 3, Path(imagenet) if imagenet else None
        count = len(set(classes.values()))
        return learn_semantic_loss(next(draws), next(draws), count, request.device, monitor, minutes, start)

    model = train_model(
        recipe,
        training,
        validation,
        monitor,
        classes=classes,
        learn_extra_loss=learn_extra_loss if classes else None,
    )
    model.record["data"]["dataset"] = request.data.resolve().name
    verdict, recommended = "", False
    if ranks.rank() == 0:
        monitor.say("Checking the result")
        verdict, recommended = _judge(model, splits, request.device)
    return TrainingOutcome(model, verdict, recommended, model.record["settings"]["stopped"])


def _with_validation(
    training: Sequence[ImagePair], validation: Sequence[ImagePair]
) -> tuple[list[ImagePair], list[ImagePair]]:
    """A dataset of two slides has no third to validate on, so every seventh training region stands in."""
    lent = set() if validation else set(list(dict.fromkeys(pair.region for pair in training))[2::7])
    return (
        [pair for pair in training if pair.region not in lent],
        [*validation, *(pair for pair in training if pair.region in lent)],
    )


def _classes(dataset: Dataset, pairs: Sequence[ImagePair]) -> dict[str, int]:
    used = regions_of(pairs)
    regions = [region for region in dataset.regions if region.id in used]
    for region in regions:
        if not (region.sample.label or "").strip():
            raise UncombError(
                f"The semantic loss needs a label on every region, and {region.name} has none: "
                "collect or import with --label."
            )
    labels = {region.id: type_key(region.sample.label or "") for region in regions}
    names = sorted(set(labels.values()))
    if len(names) < 2:
        raise UncombError(
            "The semantic loss needs training regions with at least two labels: add another class."
        )
    return {region: names.index(label) for region, label in labels.items()}


def _judge(model: ModelFile, splits: Splits, device: str) -> tuple[str, bool]:
    """Returns a verdict from the test regions, and whether the model is to be recommended."""
    seen = set(model.record["data"]["regions"])
    unseen = [pair for pair in splits["test"] if pair.region not in seen]
    if not unseen:
        return (
            "Not recommended yet: no region was left over to check it on, so collect more and train again.",
            False,
        )
    slow = REGISTRY[model.method].needs_gpu and device == "cpu"
    tests = spread(unseen, 2 if slow else 64)
    rival, title = Candidate(BLUR, BLUR), SMOOTHING
    if is_calibrated([*tests, *splits["train"]]):
        rival, title = (
            Candidate.of_model("shipped", shipped_path(DEFAULT_METHOD)),
            f"the shipped {DEFAULT_METHOD}",
        )
    with tempfile.TemporaryDirectory() as folder:
        model.save(path := Path(folder, "model.safetensors"))
        candidates = [Candidate.of_model("The new model", path), rival]
        scores = evaluate(candidates, {**splits, "test": tests}, device).scores
    own, rivals = (_psnr_by_region(scores, candidate.label) for candidate in candidates)
    ours, theirs = fmean(own), fmean(rivals)
    model.record["scores"] |= {
        "test_pairs": len(tests),
        "test_db": round(ours, 3),
        "rival": title,
        "rival_test_db": round(theirs, 3),
    }
    pairs = f"{len(tests)} held-out pair{'s' * (len(tests) > 1)}"
    ending = _early_ending(model.record)
    if is_clear_win(own, rivals):
        gain = f"It beats {title} by {ours - theirs:.2f} dB on {pairs}: {ours:.2f} against {theirs:.2f}."
        return gain + (f" The gain comes from measuring the rig. {ending}" if ending else ""), True
    lead = ", which is no clear lead" * (ours > theirs)
    loss = f"Not recommended: it scores {ours:.2f} dB on {pairs} and {title} {theirs:.2f}{lead}."
    return " ".join(filter(None, [loss, ending, advice(model.record, slow)])), False


def _early_ending(record: Mapping[str, Any]) -> str:
    settings, scores = record["settings"], record["scores"]
    if not settings["gave_up"]:
        return ""
    return (
        f"Tuning did not improve on its starting score of {scores['first_validation_db']:.2f} dB, "
        f"so it ended after {settings['seconds']:.0f} s."
    )


def advice(record: Mapping[str, Any], needs_gpu: bool) -> str:
    """Returns what to do about a model that is not recommended, from the record of its training."""
    scores = [record["scores"]["first_validation_db"], *(score for _, score in record["scores"]["history"])]
    half = len(scores) // 2
    if needs_gpu:
        return "Train for longer, on a GPU."
    if record["settings"]["adversarial"]:
        return "An adversarial stage trades PSNR for looks, so judge it by eye."
    if record["settings"]["stopped"] or max(scores[half:]) > max(scores[: max(half, 1)]) + _RISING_DB:
        return "It had not finished improving: train for longer."
    return "More time would not help: keep the default method, or add regions."


def is_clear_win(ours_db: Sequence[float], theirs_db: Sequence[float]) -> bool:
    """Returns whether scores by region are ahead by enough in the mean, and in most regions."""
    gains = [ours - theirs for ours, theirs in zip(ours_db, theirs_db, strict=True)]
    return fmean(gains) >= LEAST_GAIN_DB and 2 * sum(gain > 0 for gain in gains) > len(gains)


def _psnr_by_region(scores: Sequence[Score], label: str) -> list[float]:
    regions: dict[str, list[float]] = {}
    for score in scores:
        if score.method == label:
            regions.setdefault(score.region, []).append(min(score.psnr_db, 200))
    return list(map(fmean, regions.values()))
