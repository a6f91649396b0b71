"""Writing a file whole or not at all. It lives here because calibrations and checkpoints need it.

Unfinished work has a hidden name, and its writer holds a lock file beside it. The system releases the lock
when a process dies, which tells a killed run's leftovers from a live run's work.
"""

import errno
import os
import secrets
import shutil
import sys
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path

from uncomb.models.errors import UncombError

_PARTIALS = f".{'[0-9a-f]' * 12}.partial*"
_LOCK_SUFFIX = ".partial-lock"
_RETRY_WAITS_S = (0.02, 0.05, 0.1, 0.2, 0.4, 0.8, 1.6)
"""A virus scanner or a search indexer on Windows holds a fresh file for up to a second or two."""


class RenameError(UncombError, OSError):
    """Finished work that could not be given its name. The message says where it was kept."""


class _Claim:
    """The lock that marks all of this process's partial files in one folder as live."""

    def __init__(self, folder: Path) -> None:
        from filelock import FileLock

        _clear_partials_once(folder)
        self.folder, self.token, self.users = folder, secrets.token_hex(6), 0
        self._path = folder / f".{self.token}{_LOCK_SUFFIX}"
        self._lock = FileLock(self._path, thread_local=False)
        # A drive that has no locks can still be written to, and nothing on it is ever cleared.
        with suppress(OSError, NotImplementedError):
            self._lock.acquire()

    def release(self) -> None:
        self._lock.release()
        _remove(self._path)


_claims: dict[Path, _Claim] = {}
_guard = threading.Lock()


@contextmanager
def atomic_path(path: Path, *, overwrite: bool = True) -> Iterator[Path]:
    """Yields a hidden path beside `path` to write to, which becomes `path` if the block succeeds.

    Without `overwrite`, it raises FileExistsError if `path` exists by then, and leaves that file alone.
    """
    with partial_path(path.parent, path.suffix) as partial:
        try:
            yield partial
            sync_file(partial)
            commit(partial, path, overwrite=overwrite)
        except OSError as error:
            if error.filename in (partial, str(partial)):
                error.filename = str(path)
            raise


@contextmanager
def partial_path(folder: Path, suffix: str = "") -> Iterator[Path]:
    """Yields an unused hidden path in `folder`, for a file or folder that is removed after the block.

    If the process is killed first, the next one that writes into `folder` removes it. Blocks that
    overlap share a lock, so one around a run of writes makes each of them quicker.
    """
    folder.mkdir(parents=True, exist_ok=True)
    with _guard:
        claim = _claims.get(folder.absolute()) or _Claim(folder.absolute())
        _claims[claim.folder] = claim
        claim.users += 1
    partial = folder / f".{claim.token}.partial-{secrets.token_hex(4)}{suffix}"
    try:
        yield partial
    finally:
        _remove(partial)
        with _guard:
            claim.users -= 1
            if not claim.users:
                _claims.pop(claim.folder).release()


def clear_partials(folder: Path) -> None:
    """Removes the unfinished files and folders that killed runs left directly inside `folder`."""
    from filelock import FileLock

    for partial in sorted(folder.glob(_PARTIALS), key=lambda path: path.suffix == _LOCK_SUFFIX):
        # The lock's Timeout is an OSError.
        with suppress(OSError, NotImplementedError):
            with FileLock(_lock_of(partial), timeout=0):
                _remove(partial)
            _remove(_lock_of(partial))


_clear_partials_once = lru_cache(maxsize=256)(clear_partials)
"""Listing a folder for each file that is written into it would take quadratic time."""


def sync_file(path: Path) -> None:
    """Flushes a finished file to its disk, unless another program holds it for longer than a few seconds."""
    for wait_s in _RETRY_WAITS_S:
        with suppress(PermissionError), path.open("rb+") as file:
            os.fsync(file.fileno())
            return
        time.sleep(wait_s)


def commit_all(moves: Iterable[tuple[Path, Path]], *, overwrite: bool = True) -> None:
    """Commits each (partial, path). One that is held costs no other: its RenameError comes at the end."""
    errors = []
    for partial, path in moves:
        try:
            commit(partial, path, overwrite=overwrite)
        except RenameError as error:
            errors.append(error)
    if errors:
        raise errors[0]


def commit(partial: Path, path: Path, *, overwrite: bool = True) -> None:
    """Renames a finished file or folder to `path`, as `rename` does, or keeps it under a name close by."""
    try:
        rename(partial, path, overwrite=overwrite)
    except PermissionError as error:
        kept = path.with_name(f"{path.stem}.unsaved-{secrets.token_hex(3)}{path.suffix}")
        # This copies what cannot be renamed, and may then fail to remove the original.
        try:
            shutil.move(partial, kept)
        except PermissionError:
            if not kept.exists():
                raise error from None
        raise RenameError(
            f"{path} is read-only or held by another program, so the new one was saved as {kept}: "
            "close that program, and rename it."
        ) from error


def rename(source: Path, target: Path, *, overwrite: bool = True) -> None:
    """Renames a file or folder, and waits a few seconds for any program that holds it.

    Without `overwrite`, it raises FileExistsError if `target` exists, even if another process just made it.
    """
    attempt = Path.replace if overwrite else _rename_to_new_name
    for wait_s in _RETRY_WAITS_S:
        with suppress(PermissionError):
            attempt(source, target)
            return
        # Windows refuses to put a file in a folder's place with the same error as for a held file.
        if target.is_dir() and source.is_file():
            raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), str(target))
        time.sleep(wait_s)
    attempt(source, target)


def _rename_to_new_name(source: Path, target: Path) -> None:
    if os.path.lexists(target):
        raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), str(target))
    # Windows never renames over anything, and no system renames a folder over one that has content.
    if sys.platform == "win32" or source.is_dir():
        source.rename(target)
        return
    try:
        os.link(source, target)
    except FileExistsError:
        raise
    except OSError:
        # FAT, exFAT and many network drives have no hard links, so an empty file claims the name.
        target.touch(exist_ok=False)
        try:
            source.replace(target)
        except OSError:
            target.unlink()
            raise
    else:
        _remove(source)


def _lock_of(partial: Path) -> Path:
    return partial.with_name(partial.name.partition(".partial")[0] + _LOCK_SUFFIX)


def _remove(path: Path) -> None:
    """Removes a file or folder. What another program still holds is left for `clear_partials`."""
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        with suppress(OSError):
            path.unlink()
