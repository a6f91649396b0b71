"""The simulated rig, drawn small and read out fast."""

from functools import partial

import pytest

from uncomb.app.workflows.rig import devices, read_rig_file
from uncomb.drivers.simulated.simulator import Simulator
from uncomb.models.optics.fibre import FibreSpec

SIDE_PX = 320
_CAMERA = 'driver = "simulated"\nframe_rate_hz = 90\n'


@pytest.fixture(scope="module", autouse=True)
def small_bench():
    """Applies to every test of a module that imports it."""
    with pytest.MonkeyPatch.context() as patch:
        spec = FibreSpec(shape=(SIDE_PX, SIDE_PX), cores=4800)
        patch.setattr(devices, "Simulator", partial(Simulator, spec=spec))
        patch.setattr("uncomb.app.workflows.collect.light_stepper._KNOB_HOLD_S", 0.02)
        yield


def rig_file(folder, light="simulated", extra="", camera=""):
    path, camera = folder / "quick.toml", _CAMERA + camera
    path.write_text(f'[fb_camera]\n{camera}\n[gt_camera]\n{camera}\n[light]\ndriver = "{light}"\n{extra}')
    return path


def rig_config(folder, light="simulated"):
    return read_rig_file(rig_file(folder, light))
