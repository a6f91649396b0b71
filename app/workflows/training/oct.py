"""Training an OCT network on a folder of labelled scans."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

from uncomb.app.workflows.oct.catalogue import Scan, list_scans, split_scans
from uncomb.app.workflows.oct.views import prepare_views
from uncomb.app.workflows.training.kind import LEAST_GAIN_DB, Request, TrainingOutcome
from uncomb.models.oct.batches import Views
from uncomb.models.oct.recipe import OctTrainer, OctTrainingPlan
from uncomb.models.oct.weights import SHIPPED, OctModel
from uncomb.models.runtime.model_file import OCT_PREFIX, ModelFile
from uncomb.models.training.monitor import Monitor

_ENOUGH_VIEWS = 12_000
"""A small set gets several views of each scan, up to about this many in all."""
_MOST_VIEWS_A_SCAN = 20
_SAY_EVERY = 4096


def train_on_scans(request: Request, monitor: Monitor) -> TrainingOutcome:
    """Trains on labelled scans. Meanwhile the prepared views lie beside the output, at 50 kB each."""
    plan = _plan(request)
    splits = split_scans(list_scans(request.data))
    trainer = OctTrainer(plan)

    def prepare(scans: Sequence[Scan], each: int) -> Views:
        def announce(done: int) -> None:
            monitor.require_going()
            if done and done % _SAY_EVERY == 0:
                monitor.say(f"Read {done:,} of {len(scans):,} scans")

        return prepare_views(scans, request.output.parent, each, announce, monitor.say)

    monitor.say(
        f"Reading {len(splits.train):,} scans for training and {len(splits.validation):,} for validation"
    )
    views_a_scan = min(_MOST_VIEWS_A_SCAN, max(1, _ENOUGH_VIEWS // len(splits.train)))
    training = prepare(splits.train, views_a_scan if plan.augments else 1)
    used = splits.train + splits.validation
    names = hashlib.sha256(repr([(scan.path.name, scan.path.stat().st_size) for scan in used]).encode())
    trained, settings = trainer.run(training, prepare(splits.validation, 1), monitor, names.hexdigest()[:16])
    patients, teachers = {scan.patient for scan in used}, set()
    if plan.teacher:
        patients, teachers = patients | plan.teacher.patients, {plan.teacher.fingerprint}
    if plan.start:
        patients, teachers = patients | plan.start.patients, teachers | plan.start.teachers
    record = {
        "data": {"scans": len(splits.train), "patients": sorted(patients), "teachers": sorted(teachers)},
        "settings": settings,
        "scores": {"validation_db": round(trained.score, 3)},
    }
    gain, model = trained.score - trained.first_score, ModelFile(request.method, trained.tensors, record)
    if gain < LEAST_GAIN_DB:
        little = (
            "barely lowered its loss" if plan.method == "classifier" else f"gained under {LEAST_GAIN_DB} dB"
        )
        verdict = f"Not recommended: on validation patients, training {little}."
    elif plan.method == "classifier":
        verdict = f"Its cross-entropy on validation patients is {10 ** (-trained.score / 10):.3f}."
    else:
        measure = "PSNR less the semantic loss" if plan.teacher else "PSNR"
        rise = f"from {trained.first_score:.2f} to {trained.score:.2f} dB"
        verdict = f"On validation patients, {measure} rose {rise}."
    return TrainingOutcome(model, verdict, gain >= LEAST_GAIN_DB, trained.stopped)


def _plan(request: Request) -> OctTrainingPlan:
    method, options = request.method.removeprefix(OCT_PREFIX), request.options
    teacher, start, imagenet = (
        Path(options[name]) if options.get(name) else None for name in ("classifier", "start", "imagenet")
    )
    if method == "fast" and not (start or options.get("fresh")):
        start = SHIPPED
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
