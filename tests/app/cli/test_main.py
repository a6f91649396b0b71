import io
import math
import subprocess
import sys
from importlib.metadata import version

import pytest

from tests.app.cli.running import uncomb
from tests.docs.commands_page import commands
from uncomb.app.cli import main
from uncomb.app.cli.output import report, say
from uncomb.app.storage import dataset
from uncomb.app.storage.log import log_folder


def fail_with(monkeypatch, error):
    def fail(_):
        raise error

    monkeypatch.setattr(dataset, "open_dataset", fail)
    return uncomb("dataset", "check", "pairs")


def test_the_version():
    assert uncomb("--version").out == f"uncomb {version('uncomb')}\n"


def test_help_loads_no_heavy_library():
    ran = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "uncomb.app", "--help"], capture_output=True, text=True
    )
    loaded = {line.rpartition("|")[2].strip() for line in ran.stderr.splitlines()}
    assert "typer" in loaded
    assert not loaded & {"numpy", "pydantic", "PySide6", "rich", "torch"}


def test_every_option_has_help_and_a_name_for_its_value():
    for name, command in commands():
        for parameter in command.params:
            assert parameter.help, (name, parameter.name)
            assert parameter.metavar or getattr(parameter, "is_flag", False), (name, parameter.name)


def test_no_summary_is_cut_short():
    for name, command in commands():
        if hasattr(command, "commands"):
            assert "..." not in uncomb(*name.split()[1:], "--help").out.partition("Commands:")[2]


@pytest.mark.parametrize("option", [["--clinical"], ["--rig", "lab.toml"]])
def test_the_windows_options_are_refused_before_a_command(option):
    assert "only to the window" in uncomb(*option, "rig", "check").err


def test_the_systems_refusal_gets_a_remedy(monkeypatch):
    ran = fail_with(monkeypatch, PermissionError(13, "Permission denied", "pairs"))
    assert ran.code == 1
    assert ran.err == "Error: Permission denied at pairs: check its permissions, or choose another place.\n"


def test_json_has_null_for_what_it_cannot_hold(capsys):
    report(True, {"psnr": [math.inf, math.nan, 1.5]}, "")
    assert capsys.readouterr().out == '{"psnr": [null, null, 1.5]}\n'


def test_ctrl_c_is_quiet(monkeypatch):
    ran = fail_with(monkeypatch, KeyboardInterrupt())
    assert (ran.code, ran.out, ran.err) == (130, "", "")


def test_a_crash_is_logged(monkeypatch):
    with pytest.raises(KeyError):
        fail_with(monkeypatch, KeyError("pairs"))
    assert "KeyError" in (log_folder() / "shareable.log").read_text()


def test_a_command_needs_no_home_folder(monkeypatch, tmp_path):
    (tmp_path / "file").touch()
    monkeypatch.setenv("UNCOMB_HOME", str(tmp_path / "file" / "home"))
    assert "pairs" in uncomb("dataset", "check", tmp_path / "pairs").err


def test_redirected_output_is_utf_8_whatever_the_code_page(monkeypatch):
    streams = {name: io.TextIOWrapper(io.BytesIO(), "cp1252") for name in ("stdout", "stderr")}
    for name, stream in streams.items():
        monkeypatch.setattr(sys, name, stream)
    monkeypatch.setattr(main, "app", lambda **_: (report(False, {}, "Łoś 李"), say("Łoś 李")))
    main.main()
    assert [stream.buffer.getvalue().decode().strip() for stream in streams.values()] == ["Łoś 李"] * 2
