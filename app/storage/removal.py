"""Removing a clip or a case for good, even if a crash comes between."""

import shutil
import uuid
from pathlib import Path

from uncomb.app.storage.cases import RECORD
from uncomb.models.atomic import rename

_REMOVING = ".removing-"


def remove_folder(folder: Path) -> None:
    """Removes a clip or a case for good. It is hidden first, so that half of one is never opened."""
    hidden = folder.with_name(f"{_REMOVING}{uuid.uuid4().hex}")
    rename(folder, hidden, overwrite=False)
    (hidden / RECORD).unlink(missing_ok=True)
    shutil.rmtree(hidden)


def finish_removals(root: Path) -> None:
    """Removes whatever a crash left of the cases and clips that were being removed under `root`."""
    for hidden in [*root.glob(f"{_REMOVING}*"), *root.glob(f"[!.]*/{_REMOVING}*")]:
        shutil.rmtree(hidden, ignore_errors=True)
