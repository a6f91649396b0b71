"""The three experiments of Shao 2019: what each trains on, and what it is scored on."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from uncomb.models.errors import ModelError, UncombError
from uncomb.models.evaluation.candidates import Candidate, baselines
from uncomb.models.evaluation.pairs import ImagePair, Splits, regions_of, sample_types, type_key


class Experiment(StrEnum):
    """One of the paper's three comparisons."""

    METHODS = "methods"
    """Table 1: every network, on the same data."""
    LEVELS = "levels"
    """Table 2: each light level in turn is left out of training."""
    TYPES = "types"
    """Table 3: sample types are left out of training."""


@dataclass(frozen=True)
class Run:
    """One model to train."""

    name: str
    method: str
    training: Sequence[ImagePair]
    validation: Sequence[ImagePair]
    left_out_level: int | None = None

    def path(self, folder: Path) -> Path:
        return folder / f"{self.name}.safetensors"


@dataclass(frozen=True)
class Plan:
    """The models that an experiment trains, and the pairs that it scores them on."""

    experiment: Experiment
    runs: Sequence[Run]
    splits: Splits
    unseen_types: Sequence[str] = ()

    def untrained(self, folder: Path) -> list[Run]:
        """Raises ModelError if the folder holds, under a run's name, a model that is not that run's."""
        for run in self.runs:
            if run.path(folder).exists():
                self._candidate(run, folder)
        return [run for run in self.runs if not run.path(folder).exists()]

    def candidates(self, folder: Path) -> list[Candidate]:
        return baselines(self.splits["test"]) + [self._candidate(run, folder) for run in self.runs]

    def _candidate(self, run: Run, folder: Path) -> Candidate:
        label = run.method if run.left_out_level is None else left_out_label(run.method)
        candidate = Candidate.of_model(label, run.path(folder), run.left_out_level)
        allowed = regions_of([*run.training, *run.validation])
        same_regions = regions_of(run.training) <= candidate.seen <= allowed
        same_levels = {pair.level for pair in run.training} <= candidate.seen_levels
        if (
            candidate.method != run.method
            or not (same_regions and same_levels)
            or run.left_out_level in candidate.seen_levels
        ):
            raise ModelError(
                f"{run.path(folder)} is not a {run.method} trained on this experiment's pairs: "
                "move it away, or keep the models in another folder."
            )
        return candidate


def left_out_label(method: str) -> str:
    return f"{method}, level left out"


def plan(
    experiment: Experiment, splits: Splits, methods: Sequence[str], unseen: Collection[str] = ()
) -> Plan:
    """Plans an experiment. `unseen` names the sample types that `Experiment.TYPES` only tests on."""
    unseen = sorted({type_key(name) for name in unseen})
    if experiment is Experiment.TYPES:
        splits = _withhold_types(splits, unseen)
    if not (splits["train"] and splits["test"]):
        raise UncombError("The dataset has too few regions to train on some and test on others: add more.")
    left_out: list[int | None] = [None]
    if experiment is Experiment.LEVELS:
        left_out += sorted({pair.level for pair in splits["test"]})
        if len({pair.level for pair in splits["train"]}) < 2:
            raise UncombError("Leaving a light level out needs at least two: this dataset has one.")
    runs = []
    for method in dict.fromkeys(methods):
        for level in left_out:
            # A type's name is the user's text, so it stays out of file names.
            suffix = "-cross-type" if unseen else "" if level is None else f"-without-level-{level}"
            training, validation = (
                [pair for pair in pairs if pair.level != level]
                for pairs in (splits["train"], splits["validation"])
            )
            runs.append(Run(method + suffix, method, training, validation, level))
    return Plan(experiment, runs, splits, unseen)


def _withhold_types(splits: Splits, unseen: Sequence[str]) -> Splits:
    everything = [pair for pairs in splits.values() for pair in pairs]
    present = sample_types(everything)
    if not unseen or not set(unseen) < set(present):
        raise UncombError(
            f"The dataset's sample types are {', '.join(present)}: name with --unseen at least one to test "
            "on, and leave at least one to train on."
        )

    def keep(pairs: Sequence[ImagePair], withheld: bool) -> list[ImagePair]:
        return [pair for pair in pairs if (type_key(pair.sample_type) in unseen) == withheld]

    return {
        "train": keep(splits["train"], False),
        "validation": keep(splits["validation"], False),
        "test": keep(splits["test"], False) + keep(everything, True),
    }
