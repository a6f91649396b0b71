"""Training an OCT network, on labelled scans or on a scanner's unlabelled volumes."""

import hashlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from uncomb.app.workflows.oct.catalogue import Scan, has_labelled_scans, list_scans, split_scans
from uncomb.app.workflows.oct.views import map_readable, prepare_views
from uncomb.app.workflows.oct.volumes import ScanRun, split_volumes
from uncomb.app.workflows.training.kind import LEAST_GAIN_DB, Request, TrainingOutcome
from uncomb.models.arrays import Floats
from uncomb.models.errors import UncombError
from uncomb.models.oct.batches import Views
from uncomb.models.oct.recipe import OctTrainer, OctTrainingPlan
from uncomb.models.oct.speckle.training import SpeckleData, SpeckleTrainer
from uncomb.models.oct.weights import SHIPPED_SPECKLE, SHIPPED_WHITE_NOISE, OctModel
from uncomb.models.runtime.model_file import OCT_PREFIX, ModelFile
from uncomb.models.training.monitor import Monitor
from uncomb.models.training.schedule import Trained

_ENOUGH_VIEWS = 12_000
"""A small set gets several views of each scan, up to about this many in all."""
_MOST_VIEWS_A_SCAN = 20
_MOST_SPECKLE_SCANS = 1000
"""The speckle network's scans are held whole in memory, at about a megabyte each."""
_SAY_EVERY = 4096
_LEAST_NEIGHBOUR_GAIN_DB = 0.02
"""The neighbours' own speckle is most of the error against them, so this stands for over 0.1 dB."""


def train_on_scans(request: Request, monitor: Monitor) -> TrainingOutcome:
    """Trains what the request asks for. On scans with no labels, `fast` means its speckle network."""
    method, labelled = request.method.removeprefix(OCT_PREFIX), has_labelled_scans(request.data)
    if method == "fast" and not labelled:
        method = "speckle"
    plan = _plan(method, request)
    if method == "speckle" and not labelled:
        return _adapt_to_volumes(plan, request.data, monitor)
    splits = split_scans(list_scans(request.data))
    monitor.say(
        f"Reading {len(splits.train):,} scans for training and {len(splits.validation):,} for validation"
    )
    used = splits.train + splits.validation
    names = hashlib.sha256(repr([(scan.path.name, scan.path.stat().st_size) for scan in used]).encode())
    if method == "speckle":
        trainer = SpeckleTrainer(plan)
        scenes = [_scenes(trainer, scans, monitor) for scans in (splits.train, splits.validation)]
        trained, settings = trainer.run(scenes[0], scenes[1], monitor, names.hexdigest()[:16])
    else:
        oct_trainer = OctTrainer(plan)
        each = min(_MOST_VIEWS_A_SCAN, max(1, _ENOUGH_VIEWS // len(splits.train))) if plan.augments else 1
        training = _views(splits.train, each, request.output.parent, monitor)
        validation = _views(splits.validation, 1, request.output.parent, monitor)
        trained, settings = oct_trainer.run(training, validation, monitor, names.hexdigest()[:16])
    model = _model_file(plan, trained, settings, len(splits.train), {scan.patient for scan in used})
    gained = trained.score - trained.first_score >= LEAST_GAIN_DB
    return TrainingOutcome(model, _verdict(plan, trained, gained), gained, trained.stopped)


def _adapt_to_volumes(plan: OctTrainingPlan, data: Path, monitor: Monitor) -> TrainingOutcome:
    split, trainer = split_volumes(data, monitor.say), SpeckleTrainer(plan)

    def read(runs: Sequence[ScanRun]) -> Iterator[list[Floats]]:
        for scans in split.read(runs, monitor.say):
            monitor.require_going()
            yield scans

    monitor.say("Aligning neighbouring B-scans")
    training, validation = (trainer.from_volumes(read(runs)) for runs in (split.train, split.validation))
    if not (training.pairs and validation.pairs):
        raise UncombError(
            f"Too few B-scans in {data} have a neighbour that shows the same tissue under other speckle: "
            "give volumes whose B-scans lie closer together."
        )
    trained, settings = trainer.run(training, validation, monitor, split.digest)
    gain = trained.score - trained.first_score
    gained = gain >= _LEAST_NEIGHBOUR_GAIN_DB
    verdict = (
        f"On held-out B-scans, the error against their neighbours fell by {gain:.2f} dB."
        if gained
        else "Not recommended: on held-out B-scans, it does no better than the model that it started from."
    )
    model = _model_file(plan, trained, settings, len(training.pairs), set())
    return TrainingOutcome(model, verdict, gained, trained.stopped)


def _views(scans: Sequence[Scan], each: int, folder: Path, monitor: Monitor) -> Views:
    """Prepares views in a temporary file in `folder`, at 50 kB each."""

    def announce(done: int) -> None:
        monitor.require_going()
        if done and done % _SAY_EVERY == 0:
            monitor.say(f"Read {done:,} of {len(scans):,} scans")

    return prepare_views(scans, folder, each, announce, monitor.say)


def _scenes(trainer: SpeckleTrainer, scans: Sequence[Scan], monitor: Monitor) -> SpeckleData:
    spread = scans[:: -(-len(scans) // _MOST_SPECKLE_SCANS)]
    read = map_readable(lambda _, grey: grey, spread, lambda fault: monitor.say(f"Left out a scan. {fault}"))
    monitor.require_going()
    return trainer.from_single_scans([grey for _, grey in read])


def _model_file(
    plan: OctTrainingPlan, trained: Trained, settings: dict[str, Any], scans: int, patients: set[str]
) -> ModelFile:
    teachers = set()
    if plan.teacher:
        patients, teachers = patients | plan.teacher.patients, {plan.teacher.fingerprint}
    if plan.start:
        patients, teachers = patients | plan.start.patients, teachers | plan.start.teachers
    record = {
        "data": {"scans": scans, "patients": sorted(patients), "teachers": sorted(teachers)},
        "settings": settings,
        "scores": {"validation_db": round(trained.score, 3)},
    }
    return ModelFile(OCT_PREFIX + plan.method, trained.tensors, record)


def _verdict(plan: OctTrainingPlan, trained: Trained, gained: bool) -> str:
    classifies = plan.method == "classifier"
    if not gained:
        little = "barely lowered its loss" if classifies else f"gained under {LEAST_GAIN_DB} dB"
        return f"Not recommended: on validation patients, training {little}."
    if classifies:
        return f"Its cross-entropy on validation patients is {10 ** (-trained.score / 10):.3f}."
    measure = "PSNR less the semantic loss" if plan.teacher else "PSNR"
    noise = " under simulated speckle" if plan.method == "speckle" else ""
    rise = f"from {trained.first_score:.2f} to {trained.score:.2f} dB"
    return f"On validation patients{noise}, {measure} rose {rise}."


def _plan(method: str, request: Request) -> OctTrainingPlan:
    options = request.options
    teacher, start, imagenet = (
        Path(options[name]) if options.get(name) else None for name in ("classifier", "start", "imagenet")
    )
    if not (start or options.get("fresh")):
        start = {"speckle": SHIPPED_SPECKLE, "fast": SHIPPED_WHITE_NOISE}.get(method)
    return OctTrainingPlan(
        method,
        request.preset,
        request.device,
        request.seed,
        request.minutes,
        steps=options.get("steps"),
        learning_rate=options.get("learning_rate"),
        teacher=OctModel.load(teacher) if teacher else None,
        semantic_weight=options.get("semantic_weight"),
        start=OctModel.load(start) if start else None,
        imagenet=imagenet,
    )
