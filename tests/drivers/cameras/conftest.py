import pytest


@pytest.fixture(autouse=True)
def buffers(monkeypatch):
    """Few, because the simulated producer takes its time over each."""
    monkeypatch.setattr("uncomb.drivers.camera.BUFFERS", 6)
    return 6
