"""One line in the registry makes a camera driver known everywhere."""

import json
import zipfile

import pytest

from tests.app.workflows.rig.emulated import find_with_pylon
from tests.drivers.cameras.helpers import numbered
from uncomb.app.workflows.diagnostics import save_diagnostics
from uncomb.app.workflows.rig import RigFileError, discovery, open_rig, write_rig_file
from uncomb.app.workflows.rig.rig_file import parse_rig
from uncomb.drivers.camera import CameraDriver, FoundCamera
from uncomb.drivers.registry import CAMERA_DRIVERS
from uncomb.drivers.replay import ReplayCamera

TOY = CameraDriver(
    "toy",
    required=("serial",),
    make=lambda serial: ReplayCamera(numbered(1, start=7), 255, name=serial),
    find=lambda: [FoundCamera("toy", "T1", "Toy camera")],
)


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    monkeypatch.setitem(CAMERA_DRIVERS, TOY.name, TOY)
    monkeypatch.delenv("GENICAM_GENTL64_PATH", raising=False)
    monkeypatch.setattr(discovery, "find_light_ports", list)
    find_with_pylon(monkeypatch, list)


def test_a_new_driver_is_found_saved_opened_and_diagnosed(tmp_path):
    write_rig_file(tmp_path / "rig.toml", discovery.propose(discovery.discover_devices(None)))
    with open_rig(tmp_path / "rig.toml", calibrated=False) as rig:
        assert (rig.fb.fresh_frame().image == 7).all()
        assert rig.source == "live"
        save_diagnostics(tmp_path / "help.zip", rig)
    with zipfile.ZipFile(tmp_path / "help.zip") as archive:
        facts = json.loads(archive.read("diagnostics.json"))
    assert facts["rig"]["fb_camera"]["driver"] == "toy"
    assert facts["devices"]["fb_camera"]["serial"] == "T1"


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"driver": " Toy"}, "has no serial, which the toy driver needs"),
        ({"driver": "toy", "serial": "T1", "features": {}}, "has features, which the toy driver does not"),
        ({"driver": "tyo"}, "'simulated' or 'toy'"),
    ],
)
def test_rig_files_are_checked_by_the_registry(table, message):
    with pytest.raises(RigFileError, match=message):
        parse_rig({"fb_camera": table})
