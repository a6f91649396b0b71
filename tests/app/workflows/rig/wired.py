"""Two makers' stand-ins on one 60 Hz pulse, lit by the simulated LED, behind the real drivers."""

import numpy as np

from tests.drivers.cameras.makers import basler_gige, chameleon3
from tests.drivers.lights.two_leds import CONTROLLER
from uncomb.app.workflows.rig import CameraConfig, RigConfig
from uncomb.app.workflows.rig import rig as rig_module
from uncomb.drivers.lights import registry
from uncomb.drivers.simulated.light import SimulatedLight

PERIOD_S = 1 / 60


def wire_rig(monkeypatch, ends="2", readout_s=0.015, gain=200, light=None, **changes):
    """Returns the rig's configuration, and its cameras' links by serial.

    The serials in `ends` stamp the end of their exposure. One pixel holds the pulse's number, as the truth.
    """
    light = light or SimulatedLight()

    def picture(link, began_s, size):
        output = np.mean(
            [light.output_at(began_s + share * link.exposure_s) for share in np.linspace(0, 1, 20)]
        )
        data = bytearray([round(gain * output)]) * size
        data[1] = round(began_s / PERIOD_S) % 64
        return data

    links = {"1": basler_gige(), "2": chameleon3(), "3": basler_gige()}
    for serial, link in links.items():
        link.pulse_period_s, link.readout_s, link.stamps_end = PERIOD_S, readout_s, serial in ends
        link.picture = picture.__get__(link)
    monkeypatch.setattr(rig_module, "make_camera", lambda _, camera, __: links[camera.serial].camera())
    monkeypatch.setattr(registry, "make_light", lambda *_: light)
    shared = {"driver": "pylon", "trigger": "hardware", "exposure_ms": 10, "region": (0, 0, 64, 64)} | changes
    fb, gt = (CameraConfig(serial=serial, **shared) for serial in "12")
    return RigConfig(fb_camera=fb, gt_camera=gt, light=CONTROLLER), links


def pulses_apart(rig):
    """Returns by how many pulses the FB frame of a new pair follows its GT frame."""
    pair = rig.fresh_pair()
    return (int(pair.fb.image[0, 1]) - int(pair.gt.image[0, 1])) % 64
