import shutil
from pathlib import Path

import pytest


@pytest.fixture
def v1(tmp_path):
    """A copy of the samples, so that no test can change them."""
    return shutil.copytree(Path(__file__).parent / "v1", tmp_path / "échantillons")
