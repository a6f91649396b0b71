"""The simulated LED as a controller with two channels, for tests above the drivers."""

from uncomb.app.workflows.rig import RigConfig
from uncomb.drivers.simulated import simulator
from uncomb.drivers.simulated.light import SimulatedLight

CONTROLLER = {"driver": "coolled", "port": "none", "channel": "B"}


class TwoLeds(SimulatedLight):
    channels, channel = ("B", "C"), "B"

    def choose_channel(self, channel):
        self.channel = channel


def with_two_leds(monkeypatch, config):
    """Returns a simulated rig's configuration, whose LED now answers as that controller."""
    monkeypatch.setattr(simulator, "SimulatedLight", TwoLeds)
    monkeypatch.setattr("uncomb.drivers.lights.registry.make_light", lambda _, simulated: simulated)
    return RigConfig(**dict(config) | {"light": CONTROLLER})
