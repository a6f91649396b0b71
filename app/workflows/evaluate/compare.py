"""Scoring models beside the classical methods."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from uncomb.app.storage.dataset import open_dataset
from uncomb.app.storage.evaluation_report import FILES
from uncomb.app.workflows.evaluate.cases import splits_of
from uncomb.models.errors import UncombError
from uncomb.models.evaluation.candidates import line_up
from uncomb.models.evaluation.pairs import is_calibrated
from uncomb.models.evaluation.runner import Report
from uncomb.models.evaluation.scoring import Evaluation, evaluate
from uncomb.models.restoration.registry import DEFAULT_METHOD


def evaluate_dataset(
    folder: Path,
    methods: Sequence[str] = (),
    models: Sequence[Path] = (),
    device: str = "auto",
    report: Report = lambda *_: None,
) -> Evaluation:
    """Scores a dataset's test pairs.

    With a calibration, the shipped default is scored too, unless `methods` are named and `models` are not.
    """
    dataset = open_dataset(folder)
    splits = splits_of(dataset)
    if (models or not methods) and is_calibrated(splits["test"]):
        methods = [DEFAULT_METHOD, *methods]
    evaluation = evaluate(line_up(splits["test"], methods, models), splits, device, report)
    return replace(evaluation, notes=dataset.split_notes())


def require_report_folder(folder: Path, remedy: str | None) -> None:
    """Makes the folder, so that one which cannot be written is found before the work.

    `remedy` is for a report that is there already. None allows it to be replaced.
    """
    if folder.exists() and not folder.is_dir():
        raise UncombError(f"{folder} is a file: give a folder for the report.")
    for name in FILES:
        if remedy and (folder / name).exists():
            raise UncombError(f"{folder / name} already exists: {remedy}.")
    folder.mkdir(parents=True, exist_ok=True)
