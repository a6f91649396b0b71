"""Switching between a controller's wavelengths while it is connected."""

import threading
from contextlib import closing
from unittest.mock import Mock

import pytest

from tests.drivers.lights.two_leds import TwoLeds
from tests.waiting import wait_until
from uncomb.drivers.errors import DeviceError
from uncomb.drivers.lights.registry import open_light, with_channel
from uncomb.drivers.lights.status import LightState


def lit_channels(kind, controller):
    if kind == "dc4100":
        return {
            str(int(channel) + 1) for channel in controller.others_on | ({"2"} if controller.on else set())
        }
    return (controller.selected if kind == "coolled" else {controller.socket}) if controller.on else set()


@pytest.mark.parametrize(
    ("kind", "channels", "other"), [("coolled", "ABC", "C"), ("dc4100", "234", "4"), ("dc2200", "12", "1")]
)
def test_another_channel_starts_dark_and_is_then_the_only_one_lit(kind, channels, other, wire):
    rig = wire(kind, max_percent=60)
    rig.controller.fitted = {"1", "2"}
    with closing(open_light(rig.settings)) as light:
        before = light.set(50).result(30)
        after = light.choose_channel(other).result(30)
        assert (after.channels, after.channel, after.on, after.percent) == (tuple(channels), other, False, 0)
        assert after.generation > before.generation
        assert lit_channels(kind, rig.controller) == set()
        assert light.set(100).result(30).percent == 60
        assert lit_channels(kind, rig.controller) == {other}
    assert lit_channels(kind, rig.controller) == set()
    assert str(with_channel(rig.settings, other).channel) == other


def test_a_channel_that_fails_leaves_the_light_dark_on_the_old_one(wire):
    rig = wire("dc2200")
    with closing(open_light(rig.settings)) as light:
        light.set(50).result(30)
        with pytest.raises(DeviceError, match="check the LED"):
            light.choose_channel("1").result(30)
        wait_until(lambda: light.status.state is LightState.READY)
        assert (light.status.channel, rig.controller.socket, rig.controller.on) == ("2", "2", False)


def test_a_mightex_cannot_switch_since_its_rating_is_one_leds(wire):
    with closing(open_light(wire("mightex").settings)) as light:
        light.wait_until_ready(30)
        with pytest.raises(DeviceError, match="cannot switch to channel 1"):
            light.choose_channel("1")


def test_a_dc4100_notices_another_channel_lit_from_its_panel(wire, guarded):
    rig = wire("dc4100")
    guarded(rig.light).set(30).result(30)
    rig.controller.others_on.add("1")
    wait_until(lambda: not (rig.controller.on or rig.controller.others_on))


def test_a_level_asked_for_during_the_switch_never_lights_the_new_channel(guarded):
    light, closed, go_on = TwoLeds(), threading.Event(), threading.Event()
    guard = guarded(light, channel="B")
    guard.set(80).result(30)
    light.close = lambda: (closed.set(), go_on.wait(30))
    switch = guard.choose_channel("C")
    assert closed.wait(30)
    level = guard.set(80)
    go_on.set()
    assert (switch.result(30).channel, type(level.exception(30))) == ("C", DeviceError)
    assert not light.read().on


def test_a_light_that_will_not_go_off_keeps_its_channel(guarded):
    light = TwoLeds()
    guard = guarded(light, channel="B")
    guard.set(80).result(30)
    light.switch = Mock()
    with pytest.raises(DeviceError, match="may still be on"):
        guard.choose_channel("C").result(30)
    assert light.channel == guard.status.channel == "B"
