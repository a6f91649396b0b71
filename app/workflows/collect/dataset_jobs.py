"""Checking, importing and exporting for the window, each with a few lines for a person."""

import threading
from dataclasses import dataclass
from pathlib import Path

from uncomb.app.storage.dataset import DatasetWriter, Sample, open_dataset
from uncomb.app.storage.dataset.check import find_problems
from uncomb.app.storage.dataset.export import export_dataset
from uncomb.app.workflows.collect.light_stepper import StoppedError
from uncomb.app.workflows.importing.importer import Importer
from uncomb.app.workflows.importing.matching import match_folders
from uncomb.models import Bundle

_MOST_LISTED = 3


@dataclass(frozen=True)
class ImportRequest:
    fb: Path
    gt: Path
    bundle: Path | None
    sample: Sample
    registered: bool


@dataclass(frozen=True)
class JobReport:
    lines: list[str]
    sound: bool = True


class DatasetJob:
    """One job on an open dataset. Any thread may read its `step` or `stop` it."""

    def __init__(self, writer: DatasetWriter) -> None:
        self._writer, self._stop = writer, threading.Event()
        self._verb, self._done, self._total = "Reading", 0, len(writer.dataset.regions)

    @property
    def step(self) -> str:
        return f"{self._verb}: {self._done:,} of {self._total:,}"

    def stop(self) -> None:
        self._stop.set()

    def check(self) -> JobReport:
        self._verb = "Checking"
        # The records are read afresh, since they may have been damaged since they were opened.
        dataset = open_dataset(self._writer.folder)
        if problems := find_problems(dataset, self._advance):
            return JobReport(_first_few(problems), sound=False)
        splits = ", ".join(f"{len(regions):,} {split}" for split, regions in dataset.splits().items())
        return JobReport([" ".join([f"Every file is intact. Regions: {splits}.", *dataset.split_notes()])])

    def export(self, folder: Path) -> JobReport:
        self._verb = "Exporting"
        export_dataset(self._writer.dataset, folder, self._advance)
        return JobReport([f"Exported to {folder}."])

    def import_pairs(self, request: ImportRequest) -> JobReport:
        matches = match_folders(request.fb, request.gt)
        self._verb, self._total = "Importing", len(matches.regions)
        bundle = Bundle.load(request.bundle) if request.bundle else None
        importer = Importer(self._writer, request.sample, bundle, registered=request.registered)
        result = importer.run(matches.regions, self._advance)
        problems = [
            *(f"{name} was not imported. {cause}" for name, cause in result.failed.items()),
            *(f"{path.name} has no partner, and was left out." for path in matches.unmatched),
        ]
        summary = f"Regions added: {len(result.added):,}. There already: {len(result.already_there):,}."
        warnings = [*result.split_changes, *_first_few(problems)]
        return JobReport([summary, *warnings], sound=not warnings)

    def _advance(self) -> None:
        self._done += 1
        if self._stop.is_set():
            raise StoppedError("Stopped.")


def _first_few(problems: list[str]) -> list[str]:
    more = len(problems) - _MOST_LISTED
    return (
        problems
        if more <= 0
        else [*problems[:_MOST_LISTED], f"And {more:,} more: `uncomb dataset` lists all."]
    )
