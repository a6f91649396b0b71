"""Making a folder of files appear whole or not at all, and stay through a power cut."""

import errno
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from uncomb.models.atomic import commit, commit_all, partial_path, rename, sync_file
from uncomb.models.errors import UncombError

_CLUTTER = {"thumbs.db", "desktop.ini"}


class DiskFullError(UncombError):
    """A write that failed for want of space, and left nothing behind."""


@contextmanager
def naming_full_disk(path: Path) -> Iterator[None]:
    """Turns the error of a full disk, a quota or a size limit into a DiskFullError that names `path`."""
    try:
        yield
    except OSError as error:
        # numpy reports a short write of an array with no error number.
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG) or " requested and " in str(error):
            raise DiskFullError(f"The disk is full, so {path} was not saved: free some space.") from error
        raise


@contextmanager
def atomic_folder(path: Path, staging: Path | None = None) -> Iterator[Path]:
    """Yields a hidden folder to fill, in `staging` or beside `path`, which becomes `path` on success.

    A vacant folder at `path` stays, with its hidden files, and the content moves into it.
    """
    fills = path.is_dir() and is_vacant(path)
    with naming_full_disk(path), partial_path(path if fills else staging or path.parent) as partial:
        partial.mkdir()
        yield partial
        for entry in [*partial.rglob("*"), partial]:
            _sync(entry)
        path.parent.mkdir(parents=True, exist_ok=True)
        if fills:
            # Folders first, so that no record is there before what it names.
            entries = sorted(partial.iterdir(), key=Path.is_file)
            commit_all([(entry, path / entry.name) for entry in entries], overwrite=False)
        else:
            commit(partial, path, overwrite=False)
        _sync(path if fills else path.parent)


def move_folder(source: Path, target: Path) -> None:
    """Renames a folder, so that it stays renamed through a power cut. It never replaces anything."""
    target.parent.mkdir(parents=True, exist_ok=True)
    rename(source, target, overwrite=False)
    _sync(target.parent)


def is_vacant(folder: Path) -> bool:
    """Returns whether a folder is absent, or holds only hidden files and a file manager's clutter."""
    if not folder.exists():
        return True
    return folder.is_dir() and all(
        entry.name.startswith(".") or entry.name.lower() in _CLUTTER for entry in folder.iterdir()
    )


def _sync(path: Path) -> None:
    if path.is_file():
        sync_file(path)
    elif sys.platform != "win32":
        descriptor = os.open(path, os.O_RDONLY)
        # Some network file systems cannot sync a folder.
        with suppress(OSError):
            os.fsync(descriptor)
        os.close(descriptor)
