import json
import sys
from importlib.metadata import version

import pytest

from tests.app import small_rig
from tests.app.cli.running import uncomb
from tests.app.diagnostics_file import FOLDER, read_diagnostics
from tests.app.small_simulator import write_recording
from uncomb.app.workflows import diagnostics
from uncomb.app.workflows.rig import remember_rig


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(diagnostics, "_STREAM_S", 0.05)
    (tmp_path / FOLDER).mkdir()
    return tmp_path / FOLDER


def diagnose(folder, rig_text):
    rig = folder / f"{FOLDER}.toml"
    rig.write_text(f"# For {FOLDER}\n{rig_text}", encoding="utf-8")
    remember_rig(rig)
    ran = uncomb("diagnostics", "-o", folder / "d.zip", "--json")
    assert ran.json == {"file": str(folder / "d.zip")}, ran.err
    return read_diagnostics(folder / "d.zip", folder.parent)


def test_a_replay_of_a_patients_folder_is_described_without_its_name(folder):
    write_recording(folder)
    assert uncomb("restore", folder / "0.tif", "-o", folder / "1.tif").code == 1
    facts, log = diagnose(folder, f"[fb_camera]\ndriver = 'replay'\npath = {json.dumps(str(folder))}\n")
    assert facts["software"]["numpy"] == version("numpy")
    assert facts["computer"]["logical_cores"] >= 1
    assert "cuda" in facts["gpus"]
    assert facts["rig"]["fb_camera"]["path"] == "(withheld)"
    assert facts["devices"]["fb_camera"]["region"] == [0, 0, *small_rig.SHAPE]
    assert facts["calibration"]["cores"] == small_rig.bundle().cores
    assert "uncomb.app.cli.commands.restore" in log


def test_a_real_driver_gives_its_model_and_typed_text_is_withheld(folder):
    light = f"driver = 'serial'\nport = {json.dumps(str(folder / 'port'))}\nbaud = 19200\n" + "".join(
        f"{key}_command = '{FOLDER} {{level}}'\n" for key in ("on", "off", "level")
    )
    camera = f"driver = 'pylon'\nserial = '0815-0000'\ntrigger_line = '{FOLDER}'\n"
    facts, log = diagnose(folder, f"[fb_camera]\n{camera}[light]\n{light}")
    assert facts["devices"]["fb_camera"]["serial"] == "0815-0000"
    assert facts["devices"]["light"]["state"] == "fault"
    assert facts["rig"]["light"]["baud"] == 19200
    assert "uncomb.drivers.lights" in log


def test_a_broken_rig_file_or_library_is_reported_and_stops_nothing(folder, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    facts, _ = diagnose(folder, f"[fb_camera]\ndriver = '{FOLDER}'\n")
    assert "RigFileError" in facts["rig"]["failed"][0]
    assert "ModuleNotFoundError" in facts["gpus"]["failed"][0]


@pytest.mark.parametrize(
    ("options", "remedy"),
    [(["-o", "d.txt"], ".zip"), (["-o", "old.zip"], "--overwrite"), (["-o", "d.zip", "--rig", "x"], "path")],
)
def test_a_mistake_writes_nothing(folder, monkeypatch, options, remedy):
    monkeypatch.chdir(folder)
    (folder / "old.zip").touch()
    ran = uncomb("diagnostics", *options)
    assert ran.code == 1
    assert remedy in ran.err
    assert [(path.name, path.stat().st_size) for path in folder.iterdir()] == [("old.zip", 0)]
