"""What `pip install` gets: a wheel, built from the sdist."""

import tarfile
import zipfile
from pathlib import Path

from hatchling import build

CHECKOUT = Path(__file__).parents[1]


def test_the_wheel_holds_every_source_file_weight_and_icon(tmp_path, monkeypatch):
    monkeypatch.chdir(CHECKOUT)
    with tarfile.open(tmp_path / build.build_sdist(str(tmp_path))) as sdist:
        sdist.extractall(tmp_path / "source", filter="data")
    monkeypatch.chdir(next((tmp_path / "source").iterdir()))
    with zipfile.ZipFile(tmp_path / build.build_wheel(str(tmp_path))) as wheel:
        packed = {name for name in wheel.namelist() if ".dist-info/" not in name}
    sources = {
        f"uncomb/{path.relative_to(CHECKOUT).as_posix()}"
        for folder in ("app", "drivers", "models", "resources")
        for path in (CHECKOUT / folder).rglob("[!.]*")
        if path.is_file() and "__pycache__" not in path.parts
    }
    assert packed == sources - {"uncomb/resources/launch.py"}
    assert {"uncomb/resources/weights/corenet.safetensors", "uncomb/resources/icons/uncomb.svg"} <= packed
