import errno
import os
import subprocess
import sys
import time
from pathlib import Path
from unittest.mock import Mock

import pytest

from uncomb.models.atomic import RenameError, atomic_path, clear_partials, commit, commit_all, partial_path


def test_a_failed_write_names_the_users_file_and_leaves_it_whole(tmp_path):
    path = tmp_path / "result.tif"
    path.write_bytes(b"old")

    def fail():
        with atomic_path(path) as partial:
            partial.write_bytes(b"ne")
            raise OSError(errno.ENOSPC, "No space left on device", str(partial))

    with pytest.raises(OSError, match=r"result\.tif"):
        fail()
    assert [(file, file.read_bytes()) for file in tmp_path.iterdir()] == [(path, b"old")]


def write(path, content, **options):
    with atomic_path(path, **options) as partial:
        partial.write_bytes(content)


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


@pytest.mark.parametrize("has_hard_links", [True, False])
def test_a_file_that_appears_at_the_last_moment_is_not_replaced(tmp_path, monkeypatch, has_hard_links):
    def refuse(*_):
        raise PermissionError(errno.EPERM, "Not on FAT")

    if not has_hard_links:
        monkeypatch.setattr(os, "link", refuse)
    monkeypatch.setattr(os.path, "lexists", lambda _: False)
    write(tmp_path / "a.tif", b"first", overwrite=False)
    with pytest.raises(FileExistsError):
        write(tmp_path / "a.tif", b"second", overwrite=False)
    assert contents(tmp_path) == {"a.tif": b"first"}


def hold(monkeypatch, times):
    """Makes renames fail as they do on Windows while another program has the file open."""
    replace, refusals = Path.replace, iter(range(times))

    def held(source, target):
        if next(refusals, None) is not None:
            raise PermissionError(errno.EACCES, "In use")
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", held)
    monkeypatch.setattr(time, "sleep", lambda _: None)


def test_a_rename_waits_for_a_virus_scanner(tmp_path, monkeypatch):
    hold(monkeypatch, 3)
    write(tmp_path / "a.tif", b"new")
    assert contents(tmp_path) == {"a.tif": b"new"}


def test_finished_work_that_cannot_take_its_name_is_kept(tmp_path, monkeypatch):
    write(tmp_path / "a.tif", b"old")
    hold(monkeypatch, 100)
    with pytest.raises(RenameError) as refusal:
        write(tmp_path / "a.tif", b"new")
    (kept,) = tmp_path.glob("a.unsaved-*.tif")
    assert str(kept) in str(refusal.value)
    assert contents(tmp_path) == {"a.tif": b"old", kept.name: b"new"}


on_windows = pytest.mark.skipif(sys.platform != "win32", reason="only Windows refuses to rename an open file")


@on_windows
@pytest.mark.parametrize("held", ["old", "new"])
def test_a_rename_waits_until_a_file_is_really_closed(tmp_path, monkeypatch, held):
    write(tmp_path / "a.tif", b"old")
    with atomic_path(tmp_path / "a.tif") as partial:
        partial.write_bytes(b"new")
        scanner = (partial if held == "new" else tmp_path / "a.tif").open("rb")
        monkeypatch.setattr(time, "sleep", lambda _: scanner.close())
    assert scanner.closed
    assert contents(tmp_path) == {"a.tif": b"new"}


@on_windows
def test_finished_work_that_is_never_closed_is_copied_to_a_name_close_by(tmp_path, monkeypatch):
    monkeypatch.setattr(time, "sleep", lambda _: None)
    with partial_path(tmp_path, ".tif") as partial:
        partial.write_bytes(b"new")
        with partial.open("rb"), pytest.raises(RenameError):
            commit(partial, tmp_path / "a.tif")
    (kept,) = tmp_path.glob("a.unsaved-*.tif")
    assert contents(tmp_path) == {kept.name: b"new"}


@pytest.mark.parametrize(("refusals", "flushes"), [(3, 1), (100, 0)])
def test_a_scanner_that_bars_writing_delays_the_flush_and_loses_nothing(
    tmp_path, monkeypatch, refusals, flushes
):
    hold(monkeypatch, 0)
    open_file, left = Path.open, iter(range(refusals))

    def held(path, mode="r", *arguments, **options):
        if mode == "rb+" and next(left, None) is not None:
            raise PermissionError(errno.EACCES, "In use")
        return open_file(path, mode, *arguments, **options)

    monkeypatch.setattr(Path, "open", held)
    monkeypatch.setattr(os, "fsync", fsync := Mock())
    write(tmp_path / "a.tif", b"new")
    assert (contents(tmp_path), fsync.call_count) == ({"a.tif": b"new"}, flushes)


def test_one_held_file_costs_none_of_those_after_it(tmp_path, monkeypatch):
    hold(monkeypatch, 8)
    for name in "ab":
        (tmp_path / f".{name}").write_text(name)
    with pytest.raises(RenameError, match="unsaved"):
        commit_all([(tmp_path / f".{name}", tmp_path / name) for name in "ab"])
    assert [path.read_text() for path in (*tmp_path.glob("a.unsaved-*"), tmp_path / "b")] == ["a", "b"]


WRITER = """
import pathlib, sys
from uncomb.models.atomic import partial_path
folder = pathlib.Path(sys.argv[1])
with partial_path(folder, ".tif") as file, partial_path(folder) as staging:
    file.touch(), staging.mkdir(), (staging / "piece.tif").touch()
    print(flush=True), input()
"""


def test_a_live_runs_partial_files_stay_and_a_killed_runs_are_cleared_by_the_next(tmp_path):
    command = [sys.executable, "-c", WRITER, tmp_path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as run:
        run.stdout.readline()
        unfinished = set(tmp_path.rglob("*"))
        clear_partials(tmp_path)
        assert set(tmp_path.rglob("*")) == unfinished != set()
        run.kill()
    (tmp_path / ".notes.partial").write_bytes(b"the user's")
    write(tmp_path / "a.tif", b"new")
    assert contents(tmp_path) == {"a.tif": b"new", ".notes.partial": b"the user's"}
