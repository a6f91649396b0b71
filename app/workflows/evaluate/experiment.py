"""One of the paper's experiments on a dataset: planning it, and training the models that it lacks."""

import shutil
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from uncomb.app.storage.dataset import Dataset, Region, Split
from uncomb.app.workflows.evaluate.cases import splits_of
from uncomb.models.errors import ModelError
from uncomb.models.evaluation.experiments import Experiment, Plan, Run, plan
from uncomb.models.evaluation.pairs import is_calibrated, type_key
from uncomb.models.evaluation.published import published_networks
from uncomb.models.restoration.registry import DEFAULT_METHOD, REGISTRY, trainable_methods
from uncomb.models.runtime.model_file import ModelFile
from uncomb.models.training.bundle.presets import as_option
from uncomb.models.training.bundle.recipe import Recipe, train_model
from uncomb.models.training.monitor import Monitor

_HISTOLOGY_BETA = 0.6
"""The paper's adversarial weight for histology, on which its cross-type experiment trains."""


def plan_experiment(
    dataset: Dataset, experiment: Experiment, methods: Sequence[str], unseen: Collection[str]
) -> tuple[Plan, list[str]]:
    """Returns the plan, and the sample types that had too few slides and so were split by region.

    With no `methods`, it trains the paper's networks, and corenet if the pairs have a calibration.
    """
    trainable = trainable_methods()
    for method in methods:
        if method not in trainable:
            raise ModelError(f"An experiment cannot train {method}: choose from {', '.join(trainable)}.")
    regions, by_region = _split_each_type(dataset, unseen) if experiment is Experiment.TYPES else (None, [])
    splits = splits_of(dataset, regions)
    calibrated = is_calibrated(pair for pairs in splits.values() for pair in pairs)
    for method in methods:
        if REGISTRY[method].needs_calibration and not calibrated:
            raise ModelError(f"{method} needs a calibration: import the pairs again with --bundle.")
    methods = methods or [*published_networks(experiment), *[DEFAULT_METHOD] * calibrated]
    return plan(experiment, splits, methods, unseen), by_region


def untrained_runs(planned: Plan, folder: Path, settings: Mapping[str, Any]) -> list[Run]:
    """Returns the runs with no model yet. `settings` are the fields of `Recipe` that the user gave."""
    waiting = planned.untrained(folder)
    for path in (run.path(folder) for run in planned.runs if run not in waiting):
        recorded = ModelFile.load(path).record.get("settings", {})
        for name, value in settings.items():
            if recorded.get(name) != value:
                raise ModelError(
                    f"{path} was not trained with {as_option(name, value)}: leave that option out to "
                    "reuse it, or move it away to train it again."
                )
    return waiting


def train_run(
    planned: Plan, run: Run, folder: Path, settings: Mapping[str, Any], device: str, monitor: Monitor
) -> None:
    """Checkpoints stay beside the model until it is saved, so that the same command resumes."""
    checkpoints = folder / f"{run.name}.unfinished"
    recipe = Recipe(run.method, device=device, **settings)
    if planned.experiment is Experiment.TYPES:
        recipe = replace(recipe, beta=_HISTOLOGY_BETA)
    model = train_model(recipe, run.training, run.validation, replace(monitor, checkpoint=checkpoints))
    model.save(run.path(folder))
    shutil.rmtree(checkpoints, ignore_errors=True)


def _split_each_type(
    dataset: Dataset, unseen: Collection[str]
) -> tuple[dict[Split, list[Region]], list[str]]:
    """An older dataset deals its slides regardless of type, so a type on few slides may lack a split."""
    dealt: dict[str, list[tuple[Split, Region]]] = defaultdict(list)
    for split, members in dataset.splits().items():
        for region in members:
            dealt[type_key(region.sample.sample_type)].append((split, region))
    regions: dict[Split, list[Region]] = {"train": [], "validation": [], "test": []}
    by_region, has_slides = [], len({region.sample.slide for region in dataset.regions}) > 1
    for name, own in sorted(dealt.items()):
        whole = {"train", "test"} <= {split for split, _ in own}
        trained, tested = (
            {region.sample.slide for at, region in own if at == split} for split in ("train", "test")
        )
        if (not whole or trained & tested) and has_slides and name not in map(type_key, unseen):
            by_region.append(name)
        for split, region in own:
            regions[split if whole else region.region_split].append(region)
    return regions, by_region
