import shutil
import sys
import zipfile
from pathlib import Path

import pytest

from tests.app.cli.running import uncomb
from uncomb.app.workflows.rig import RigFileError, archive, open_rig
from uncomb.app.workflows.rig.archive import pack_rig, unpack_rig

SAMPLES = Path(__file__).parents[3] / "formats/v1"
MANIFEST = {"uncomb-rig.json": '{"version": 1, "rig": "lab.toml"}'}
RIG = MANIFEST | {"lab.toml": '[fb_camera]\ndriver = "simulated"'}


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("[!.]*") if path.is_file()}


def test_a_rig_arrives_with_its_probes_records_and_models(tmp_path):
    old, new, model = tmp_path / "old", tmp_path / "néw", SAMPLES / "model.safetensors"
    shutil.copytree(SAMPLES / "lab.uncomb", old / "lab.uncomb")
    shutil.copy(SAMPLES / "lab.toml", old)
    packed = uncomb("rig", "pack", "--rig", old / "lab.toml", "--model", model, "-o", tmp_path / "lab.zip")
    assert "probes: 1, models: 1" in packed.err
    assert uncomb("rig", "unpack", tmp_path / "lab.zip", "-o", new).code == 0
    assert contents(new) == contents(old) | {Path("models/model.safetensors"): model.read_bytes()}
    assert "not empty" in uncomb("rig", "unpack", tmp_path / "lab.zip", "-o", new).err
    with open_rig(new / "lab.toml") as rig:
        assert rig.wait_ready().bundle.cores == 520


def test_what_stays_behind_is_named(tmp_path):
    rig = tmp_path / ("a b.toml" if sys.platform == "win32" else "a: b.toml")  # Windows allows no colon.
    rig.write_text('[fb_camera]\ndriver = "gentl"\nserial = "1"\nproducer = "x/vendor.cti"')
    assert "vendor.cti" in pack_rig(rig, tmp_path / "a.zip").summary
    assert "vendor.cti" in unpack_rig(tmp_path / "a.zip", tmp_path / "new").summary


@pytest.mark.parametrize(
    ("files", "said"),
    [
        *[
            (RIG | {name: ""}, "no part of a rig")
            for name in ("../a.json", "a//b.json", "a\\..\\b.json", "C:a.json", "NUL.json", "vendor.cti")
        ],
        (RIG | {"a.json": "", "a.json/b.json": ""}, "damaged"),
        (RIG | {"large.npz": "0" * 2000}, "comes to over"),
        (RIG | {"uncomb-rig.json": '{"version": 2}'}, "a.zip was saved by a newer"),
        (RIG | {"uncomb-rig.json": '{"version": 1, "rig": "../lab.toml"}'}, "no rig file"),
        (RIG | {"lab.toml": '[fb_camera]\ndriver = "gentl"\nserial = "1"\nproducer = "a.npz"'}, "no .cti"),
        ({"lab.toml": ""}, "not a rig's archive"),
    ],
)
def test_an_unsound_archive_leaves_nothing_behind(files, said, tmp_path, monkeypatch):
    monkeypatch.setattr(archive, "MAX_BYTES", 1000)
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as zipped:
        for name, text in files.items():
            zipped.writestr(name, text)
    with pytest.raises(RigFileError, match=said):
        unpack_rig(tmp_path / "a.zip", tmp_path / "new")
    assert list(contents(tmp_path)) == [Path("a.zip")]
