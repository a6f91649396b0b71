"""Networks for retinal OCT scans."""

from pathlib import Path

from uncomb.app.workflows.training.kind import Kind, Option, Request, TrainingOutcome
from uncomb.models.oct.methods import PREFIX, PRESETS, TRAINABLE
from uncomb.models.training.monitor import Monitor


def _run(request: Request, monitor: Monitor) -> TrainingOutcome:
    from uncomb.app.workflows.oct.train import train_on_scans

    return train_on_scans(request, monitor)


def _describe(folder: Path) -> str:
    from uncomb.app.workflows.oct.catalogue import list_scans, split_scans

    training, validation, test = map(len, vars(split_scans(list_scans(folder))).values())
    return f"Scans, split by patient: {training:,} to train, {validation:,} to validate, {test:,} to test."


KIND = Kind(
    name="oct",
    title="OCT scans",
    data_title="Scans",
    methods={PREFIX + name: line for name, line in TRAINABLE.items()},
    presets=PRESETS,
    score_title="score, dB",
    run=_run,
    page="oct",
    options=(
        Option(
            "classifier",
            "Classifier",
            "file",
            (f"{PREFIX}sdae", f"{PREFIX}fast"),
            "For the semantic loss. sDAE needs one.",
        ),
        Option("start", "Start from", "file", (f"{PREFIX}dae", f"{PREFIX}sdae"), "A DAE to go on from."),
        Option("fresh", "From random weights", "flag", (f"{PREFIX}fast",), "Takes far longer."),
        Option("imagenet", "ImageNet weights", "file", (f"{PREFIX}classifier",), "In place of the download."),
    ),
    describe=_describe,
)
