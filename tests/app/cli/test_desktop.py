import configparser
import os
import sys
from pathlib import Path

import pytest
from PySide6.QtCore import QFileInfo

from tests.app.cli.running import uncomb
from uncomb.app.cli import main, no_console


@pytest.mark.skipif(sys.platform != "linux", reason="reads a desktop entry")
def test_a_shortcut_starts_the_window_and_replaces_nothing_unasked(tmp_path):
    assert uncomb("shortcut", "-o", tmp_path).code == 0
    entry = configparser.ConfigParser()
    entry.read(tmp_path / "uncomb.desktop", encoding="utf-8")
    assert os.access(entry["Desktop Entry"]["Exec"].strip('"'), os.X_OK)
    assert os.access(entry["Desktop Entry"]["Icon"], os.R_OK)
    assert "already exists" in uncomb("shortcut", "-o", tmp_path).err
    assert uncomb("shortcut", "-o", tmp_path, "--overwrite").code == 0


@pytest.mark.skipif(sys.platform != "win32", reason="reads a Windows shortcut")
def test_on_windows_a_shortcut_leads_to_the_window(tmp_path):
    assert uncomb("shortcut", "-o", tmp_path).code == 0
    program = Path(QFileInfo(tmp_path / "Uncomb.lnk").symLinkTarget())
    assert program.name.lower() == "uncomb-window.exe"
    assert program.is_file()
    assert "already exists" in uncomb("shortcut", "-o", tmp_path).err
    assert uncomb("shortcut", "-o", tmp_path, "--overwrite").code == 0


@pytest.mark.parametrize(
    ("arguments", "words"),
    [(["--clinical", "rig"], "only to the window"), (["--no-such"], "No such option"), (["--version"], None)],
)
def test_with_no_console_an_error_shows_in_a_dialog(monkeypatch, arguments, words):
    shown = []
    monkeypatch.setattr(no_console, "_show", shown.append)
    monkeypatch.setattr(sys, "argv", ["uncomb", *arguments])
    monkeypatch.setattr(sys, "stderr", None)
    with pytest.raises(SystemExit):
        main.main()
    assert [words in text for text in shown] == ([True] if words else [])
