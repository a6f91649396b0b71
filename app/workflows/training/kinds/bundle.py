"""Networks that restore bundle frames."""

from pathlib import Path

from uncomb.app.workflows.training.kind import Kind, Option, Request, TrainingOutcome
from uncomb.models.restoration.registry import REGISTRY, trainable_methods
from uncomb.models.training.bundle.presets import PRESETS
from uncomb.models.training.monitor import Monitor


def _run(request: Request, monitor: Monitor) -> TrainingOutcome:
    from uncomb.app.workflows.training.pairs import train_on_dataset

    return train_on_dataset(request, monitor)


def _describe(folder: Path) -> str:
    from uncomb.app.storage.dataset import open_dataset

    dataset = open_dataset(folder)
    training, validation, test = map(len, dataset.splits().values())
    simulated = " Simulated." * dataset.simulated
    counts = f"Regions: {training:,} to train, {validation:,} to validate, {test:,} to test.{simulated}"
    return " ".join([counts, *dataset.split_notes()])


KIND = Kind(
    name="bundle",
    title="Bundle pairs",
    data_title="Dataset",
    methods={
        name: "Measures this rig's optics, and tunes the shipped network"
        if defaults.tuning_rate
        else REGISTRY[name].description
        for name, defaults in trainable_methods().items()
    },
    presets=PRESETS,
    score_title="PSNR, dB",
    run=_run,
    page="live",
    options=(
        Option(
            "adversarial",
            "Adversarial stage",
            "flag",
            tuple(name for name, each in trainable_methods().items() if each.adversarial == "optional"),
            "Looks sharper, scores lower and may invent texture.",
        ),
        Option(
            "semantic", "Semantic loss", "flag", help="For regions with labels. It downloads a ResNet-34."
        ),
    ),
    describe=_describe,
)
