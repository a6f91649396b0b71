from pathlib import Path

import pytest

from uncomb.app.workflows.rig.pairing import StampLag
from uncomb.app.workflows.rig.store import RigStore
from uncomb.drivers.camera import CameraSettings


def test_a_stored_correction_of_the_pairing_opens():
    lag = RigStore(Path(__file__).parent / "v2").read("pairing", StampLag)
    settings = CameraSettings(exposure_ms=10, trigger="hardware")
    assert (lag.serials, lag.at(settings, settings)) == (("1", "2"), pytest.approx(0.0105))
