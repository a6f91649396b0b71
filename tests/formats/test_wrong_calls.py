"""A library whose calls have changed is a fault of the program's, and the file is not to be blamed."""

import zipfile
from pathlib import Path

import pytest

from uncomb.models import Bundle
from uncomb.models.errors import is_wrong_call
from uncomb.models.runtime import model_file
from uncomb.models.training import checkpoint

CALIBRATION = Path(__file__).parent / "v1/calibration.npz"


def changed():
    """Stands for a function that no longer takes what it is given."""


def test_a_good_model_is_not_called_damaged(monkeypatch):
    monkeypatch.setattr(model_file, "load", changed)
    with pytest.raises(TypeError):
        model_file.ModelFile.load(model_file.shipped_path("corenet"))


def test_a_good_calibration_is_not_called_damaged(monkeypatch):
    monkeypatch.setattr(zipfile.ZipFile, "infolist", changed)
    with pytest.raises(TypeError):
        Bundle.load(CALIBRATION)


def test_a_checkpoint_is_not_called_damaged(monkeypatch, tmp_path):
    monkeypatch.setattr(checkpoint, "safe_open", changed)
    (path := tmp_path / "run.checkpoint").touch()
    with pytest.raises(TypeError):
        checkpoint.Checkpoint(path).load()


@pytest.mark.parametrize(
    ("step", "is_wrong"),
    [
        (lambda: zipfile.gone, True),
        (lambda: changed(option=1), True),
        (lambda: int(None), False),
        (lambda: None.items(), False),
        (lambda: zipfile.ZipInfo(damaged=1), False),
    ],
)
def test_a_wrong_call_is_told_from_a_wrong_value(step, is_wrong):
    with pytest.raises((TypeError, AttributeError)) as raised:
        step()
    assert is_wrong_call(raised.value) == is_wrong
