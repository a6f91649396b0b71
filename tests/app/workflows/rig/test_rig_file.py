from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

import pytest

from uncomb.app.workflows.rig import RigFileError, last_rig, read_rig_file, remember_rig, write_rig_file
from uncomb.app.workflows.rig.store import RigStore

PYLON = '[fb_camera]\ndriver = "pylon"\nserial = "1"\n'
EXAMPLES = sorted(Path(str(files("uncomb.resources") / "rigs")).glob("*.toml"))


def read(tmp_path, text, encoding="utf-8"):
    (tmp_path / "lab.toml").write_bytes(text.encode(encoding))
    return read_rig_file(tmp_path / "lab.toml")


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("", r"fb_camera is missing: add a \[fb_camera\] table"),
        ("[fb_cam]", "fb_cam is not a known key: change it to fb_camera"),
        ('fb_camera = "pylon"', r"write it as \[fb_camera\]"),
        ('[fb_camera]\ndriver = "basler"', "fb_camera.driver = 'basler' is not allowed: make it 'pylon', "),
        ('[fb_camera]\ndriver = "pylon"', "fb_camera has no serial"),
        ('[fb_camera]\ndriver = "replay"', "fb_camera has no path"),
        (PYLON + "exposure = 5", "fb_camera.exposure is not a known key: change it to exposure_ms"),
        (PYLON + "exposure_ms = -1", "fb_camera.exposure_ms = -1 is not allowed: make it greater than 0"),
        (PYLON + "exposure_ms = nan", "fb_camera.exposure_ms = nan"),
        (PYLON + "exposure_ms = true", "fb_camera.exposure_ms = 'True'"),
        (PYLON + "region = [0, 0, 800]", r"fb_camera.region is not a region: give \[x, y, width, height\]"),
        (PYLON + 'producer = "x.cti"', "fb_camera has producer, which the pylon driver does not take"),
        (PYLON + 'producer = "C:\\Users\\x.cti"', "line 4.*Windows paths in 'single'"),
        (PYLON + PYLON.replace("fb_", "gt_"), "same serial"),
        (PYLON + '[light]\ndriver = "led"', "light.driver is missing or unknown: use one of manual, "),
        (PYLON + '[light]\ndriver = "coolled"', "light.port is missing"),
        (
            PYLON + '[light]\ndriver = "coolled"\nprot = "COM1"',
            "light.prot is not a known key: change it to port",
        ),
        (PYLON + '[light]\ndriver = "dc2200"\nport = "COM1"', "light.port is not allowed: give the USB"),
        (PYLON + '[light]\ndriver = "simulated"', "simulated light needs a simulated camera"),
        ("version = 3\n" + PYLON, "version = 3.*upgrade"),
        ("#" * (2 << 20), "over 1 MB"),
    ],
    ids=lambda value: value[-24:],
)
def test_a_mistake_names_the_key_and_the_remedy(text, said, tmp_path):
    with pytest.raises(RigFileError, match=said):
        read(tmp_path, text)


def test_files_as_editors_save_them(tmp_path):
    clean = read(tmp_path, PYLON)
    assert read(tmp_path, PYLON.replace("\n", "\r\n"), "utf-8-sig") == clean
    assert read(tmp_path, PYLON.replace('"1"', "1")) == clean
    assert read(tmp_path, PYLON.replace('"1"', '" 1 "')) == clean
    assert read(tmp_path, PYLON.replace("pylon", "Pylon")) == clean
    light = PYLON + '[light]\nport = "COM3"\ndriver = "{}"\nchannel = "{}"'
    assert read(tmp_path, light.format("CoolLED", "b")) == read(tmp_path, light.format("coolled", "B"))
    assert read(tmp_path, PYLON + 'gain = "2.5"').fb_camera.gain == 2.5
    with pytest.raises(RigFileError, match="UTF-8"):
        read(tmp_path, PYLON, "utf-16")


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.name)
def test_each_example_is_valid_and_survives_saving(example, tmp_path):
    config = read(tmp_path, example.read_text(encoding="utf-8"))
    write_rig_file(tmp_path / "copy.toml", config)
    assert read_rig_file(tmp_path / "copy.toml") == config


def test_saving_keeps_comments_and_relative_paths(tmp_path):
    config = read(tmp_path, '# Room 12\n[fb_camera]\ndriver = "replay"  # old\npath = "a/b"\ngain = 3\n')
    assert config.fb_camera.path == tmp_path / "a" / "b"
    camera = config.fb_camera.model_copy(update={"gain": None, "frame_rate_hz": 12.5})
    write_rig_file(tmp_path / "lab.toml", changed := config.model_copy(update={"fb_camera": camera}))
    text = (tmp_path / "lab.toml").read_text()
    assert all(kept in text for kept in ("# Room 12", "# old", '"a/b"'))
    assert read_rig_file(tmp_path / "lab.toml") == changed


def test_the_last_rig_is_remembered(tmp_path):
    assert last_rig() is None
    for path in (tmp_path / "läb.toml", None):
        remember_rig(path)
        assert last_rig() == path


@dataclass(frozen=True)
class Record:
    shift: tuple[float, float]


def test_a_record_is_kept_with_its_version(tmp_path):
    store = RigStore.beside(tmp_path / "lab.toml")
    assert store.read("alignment", Record) is None
    store.write("alignment", Record((1.5, 2)))
    assert store.read("alignment", Record) == Record((1.5, 2))
    (tmp_path / "lab.uncomb" / "alignment.json").write_text('{"version": 2}')
    with pytest.raises(RigFileError, match="newer"):
        store.read("alignment", Record)
    (tmp_path / "lab.uncomb" / "alignment.json").write_text("[")
    with pytest.raises(RigFileError, match="damaged"):
        store.read("alignment", Record)
