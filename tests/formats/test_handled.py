"""Stored folders after people, their editors and their file managers have handled them."""

import shutil

import pytest

from tests.app.cli.running import uncomb
from tests.formats.test_refusals import USES
from uncomb.app.storage.cases import read_case
from uncomb.app.storage.clip.reader import open_clip
from uncomb.app.storage.dataset import open_dataset
from uncomb.app.storage.study import StudyFolder


def contents(folder):
    dataset, clip = open_dataset(folder / "dataset"), open_clip(folder / "case/clip")
    case, study = read_case(folder / "case"), StudyFolder(folder / "study")
    return dataset.regions, clip.entries, clip.warnings, case.patient, study.key(), study.all_grades()


def test_notepad_strays_and_a_zip_change_nothing(v1, tmp_path_factory):
    expected = contents(v1)
    for path in list(v1.rglob("*")):
        if path.suffix in (".json", ".jsonl", ".toml"):
            path.write_text(path.read_text("utf-8"), "utf-8-sig", newline="\r\n")
        for stray in (f"._{path.name}", "Thumbs.db", ".DS_Store"):
            path.with_name(stray).write_bytes(b"\0\5\26\7")
    copy = tmp_path_factory.mktemp("copy") / "Größe [1] 图 (2)"
    shutil.unpack_archive(shutil.make_archive(copy, "zip", v1), copy)
    assert contents(copy) == expected
    for sample, use in USES.items():
        use(copy / sample)


@pytest.mark.parametrize(
    ("command", "made"), [(("dataset", "export"), "pairs.csv"), (("study", "create"), "study.json")]
)
def test_a_new_folder_that_a_file_manager_has_seen_is_filled(
    v1, tmp_path_factory, monkeypatch, command, made
):
    monkeypatch.chdir(folder := tmp_path_factory.mktemp("new"))
    (folder / ".DS_Store").touch()
    assert uncomb(*command, v1 / "dataset", "-o", ".").code == 0
    assert (folder / made).is_file()
    assert [path.name for path in folder.glob(".*")] == [".DS_Store"]


def test_a_clip_is_not_taken_for_a_folder_of_images(v1):
    ran = uncomb("restore", v1 / "case/clip", "--bundle", v1 / "calibration.npz", "-o", v1 / "out")
    assert (ran.code, "uncomb export" in ran.err) == (1, True)
