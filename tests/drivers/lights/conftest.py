from contextlib import ExitStack
from functools import partial
from types import SimpleNamespace

import pytest

from tests.drivers.lights import controllers
from tests.drivers.lights.wiring import SerialCable, VisaCable
from uncomb.drivers.lights.guard import LightGuard
from uncomb.drivers.lights.registry import LIGHT_SETTINGS, make_light

MIGHTEX = {"driver": "mightex", "channel": 2, "max_current_ma": 500}
WIRED = {
    "dc2200": (controllers.Dc2200Controller, {"driver": "dc2200", "channel": 2}),
    "dc4100": (controllers.Dc4100Controller, {"driver": "dc4100", "channel": 3}),
    "coolled": (controllers.CoolLedController, {"driver": "coolled", "channel": "B"}),
    "mightex": (controllers.MightexController, MIGHTEX),
    "mightex-ma": (partial(controllers.MightexController, "MA", 6), MIGHTEX),
    "mightex-fa": (partial(controllers.MightexController, "FA", 10, counts_per_ma=10), MIGHTEX),
    "serial": (
        controllers.HomeMadeController,
        {
            "driver": "serial",
            "on_command": "LED 1",
            "off_command": "LED 0",
            "level_command": "PWM {level}",
            "full_scale": 255,
            "width": 3,
            "acknowledgement": "OK",
            "level_query": "PWM?",
            "state_query": "LED?",
            "identity_query": "WHO",
            "identity": "LED box",
        },
    ),
}


@pytest.fixture
def cleanup():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def wire(tmp_path, cleanup):
    """Joins the real driver to a stand-in, and opens nothing."""

    def wire(kind, controller=None, **changes):
        make_controller, table = WIRED[kind]
        controller = controller or make_controller()
        controller.ending = make_controller().ending
        cable = (VisaCable if kind == "dc2200" else SerialCable)(controller, tmp_path)
        cleanup.callback(cable.unplug)
        settings = LIGHT_SETTINGS[table["driver"]](**table | cable.settings | changes)
        light = make_light(settings)
        cleanup.callback(light.close)
        return SimpleNamespace(light=light, controller=controller, cable=cable, settings=settings)

    return wire


@pytest.fixture
def guarded(cleanup):
    def guarded(light, poll_s=0.02, **options):
        guard = LightGuard(light, poll_s=poll_s, **options)
        cleanup.callback(guard.close)
        return guard

    return guarded


@pytest.fixture
def impatient(monkeypatch):
    """Shortens the wait for a reply, from when it is called."""

    def impatient(timeout_s=0.1):
        monkeypatch.setattr("uncomb.drivers.lights.serial_line.REPLY_TIMEOUT_S", timeout_s)

    impatient(10)
    return impatient
