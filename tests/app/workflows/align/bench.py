"""A two-camera simulated rig, just large enough to show groups 6 and 7 of the target."""

from functools import partial

from uncomb.app.workflows.rig import SIMULATED, devices
from uncomb.drivers.simulated.simulator import Simulator
from uncomb.models.optics.fibre import FibreSpec


def align_rig(monkeypatch):
    spec = FibreSpec(shape=(480, 480), cores=10_000)
    monkeypatch.setattr(devices, "Simulator", partial(Simulator, spec=spec))
    slow = {
        role: camera.model_copy(update={"frame_rate_hz": 15}) for role, camera in SIMULATED.cameras.items()
    }
    return SIMULATED.model_copy(update=slow)
