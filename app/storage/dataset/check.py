"""Proving that every file of a dataset is as it was saved."""

from collections.abc import Callable
from pathlib import Path

from uncomb.app.storage.dataset import layout
from uncomb.app.storage.dataset.reader import Dataset, require_intact
from uncomb.app.storage.dataset.records import ROLES, DatasetError


def find_problems(dataset: Dataset, on_region: Callable[[], None] = lambda: None) -> list[str]:
    """Returns a sentence for each missing, changed or unreadable file, and one on missing regions."""
    problems = list(dataset.damaged)

    def check(path: Path, checksum: str) -> None:
        try:
            require_intact(path, checksum)
        except (DatasetError, OSError) as error:
            problems.append(str(error))

    for identifier in sorted({region.setup for region in dataset.regions}):
        try:
            setup = dataset.setup(identifier)
        except (DatasetError, OSError) as error:
            problems.append(str(error))
            continue
        for name, checksum in setup.files.items():
            check(layout.setup_folder(dataset.folder, identifier) / name, checksum)
    for region in dataset.regions:
        for pair in region.pairs:
            for role in ROLES:
                check(dataset.path_of(region, layout.frame_name(role, pair.level)), pair.frame(role).sha256)
        on_region()
    if gaps := find_gaps(dataset):
        count = "1 region" if len(gaps) == 1 else f"{len(gaps):,} regions"
        problems.append(f"{count} went missing, first {gaps[0]}: restore from a copy.")
    return problems


def find_gaps(dataset: Dataset) -> list[int]:
    """Returns the missing region numbers. None is ever skipped, so each was deleted or left out of a copy."""
    used = layout.used_numbers(dataset.folder)
    return sorted(set(range(1, max(used, default=0))) - set(used))
