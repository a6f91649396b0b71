"""Networks for retinal OCT scans."""

from pathlib import Path

from uncomb.app.workflows.training.kind import Kind, Option, Request, TrainingOutcome
from uncomb.models.oct.methods import PRESETS, TRAINABLE
from uncomb.models.runtime.model_file import OCT_PREFIX
from uncomb.models.training.monitor import Monitor


def _run(request: Request, monitor: Monitor) -> TrainingOutcome:
    from uncomb.app.workflows.training.oct import train_on_scans

    return train_on_scans(request, monitor)


def _describe(folder: Path) -> str:
    from uncomb.app.workflows.oct.catalogue import has_labelled_scans, list_scans, split_scans
    from uncomb.app.workflows.oct.volumes import split_volumes

    if not has_labelled_scans(folder):
        split = split_volumes(folder)
        training, validation = (
            sum(len(run.places) for run in runs) for runs in (split.train, split.validation)
        )
        return f"Unlabelled volumes: {training:,} B-scans to train, {validation:,} to validate."
    training, validation, test = map(len, vars(split_scans(list_scans(folder))).values())
    return f"Scans, split by patient: {training:,} to train, {validation:,} to validate, {test:,} to test."


def _named(*methods: str) -> tuple[str, ...]:
    return tuple(OCT_PREFIX + method for method in methods)


KIND = Kind(
    name="oct",
    title="OCT scans",
    data_title="Scans",
    methods={OCT_PREFIX + name: line for name, line in TRAINABLE.items()},
    presets=PRESETS,
    score_title="score, dB",
    run=_run,
    page="oct",
    options=(
        Option(
            "classifier",
            "Classifier",
            "file",
            _named("sdae", "fast"),
            "For the semantic loss. sDAE needs one.",
        ),
        Option("start", "Start from", "file", _named("dae", "sdae"), "A DAE to go on from."),
        Option("fresh", "From random weights", "flag", _named("fast", "speckle"), "Takes far longer."),
        Option("imagenet", "ImageNet weights", "file", _named("classifier"), "In place of the download."),
    ),
    describe=_describe,
)
