"""What every light must do, through its real driver and the guard."""

from contextlib import closing

import pytest

from tests.drivers.lights.conftest import WIRED
from tests.drivers.lights.controllers import Stranger
from tests.waiting import wait_until
from uncomb.drivers.errors import DeviceError, DeviceMissingError
from uncomb.drivers.lights.registry import LIGHT_SETTINGS, make_light, open_light
from uncomb.drivers.lights.status import LightState
from uncomb.drivers.simulated.light import SimulatedLight

UNWIRED = ["manual", "simulated"]
every_wired = pytest.mark.parametrize("kind", WIRED)
every_protocol = pytest.mark.parametrize("kind", [kind for kind in WIRED if kind in LIGHT_SETTINGS])


@pytest.fixture(params=[*WIRED, *UNWIRED])
def light(request, wire):
    if request.param in UNWIRED:
        return make_light(LIGHT_SETTINGS[request.param](), SimulatedLight())
    return wire(request.param).light


def test_the_suite_covers_every_driver():
    assert {table["driver"] for _, table in WIRED.values()} | set(UNWIRED) == set(LIGHT_SETTINGS)


def test_level_and_switch_are_independent(light):
    light.open()
    for on, percent in [(False, 20), (True, 60), (True, 100), (False, 40)]:
        light.switch(on)
        light.set_percent(percent)
        assert (light.read().on, light.read().percent) == (on, pytest.approx(percent))


def test_each_opening_starts_dark_and_closing_is_always_safe(light):
    light.close()
    for _ in range(2):
        light.open()
        assert not light.read().on
        light.switch(True)
        light.close()
        light.close()


def test_levels_snap_to_the_device_and_stay_under_the_cap(light, guarded):
    guard = guarded(light, max_percent=62.5)
    for asked, nearest in [(33.33, 33.33), (0.001, 0), (100, 62.5)]:
        status = guard.set(asked).result(30)
        assert status.on
        assert 0 < status.percent <= 62.5
        assert abs(status.percent - nearest) <= light.step_percent + 1e-6
    assert not guard.off().result(30).on


@every_wired
def test_the_controller_follows_and_never_flashes(kind, wire, guarded):
    rig = wire(kind)
    guard = guarded(rig.light)
    guard.wait_until_ready(30)
    assert not rig.controller.on
    rig.controller.brightest = 0
    assert guard.set(20).result(30).verified
    assert rig.controller.on
    assert rig.controller.percent == rig.controller.brightest == pytest.approx(20)
    guard.close()
    assert not rig.controller.on


@every_wired
def test_the_controllers_own_knob_is_read_back_and_capped(kind, wire, guarded):
    rig = wire(kind)
    guard = guarded(rig.light, max_percent=60)
    generation = guard.set(20).result(30).generation
    rig.controller.percent = 40
    wait_until(lambda: guard.status.percent == pytest.approx(40))
    assert guard.status.generation > generation
    rig.controller.percent = 80
    wait_until(lambda: "cap" in guard.status.message)
    assert rig.controller.percent == pytest.approx(60)


@every_protocol
def test_a_dark_light_that_is_lost_may_have_been_lit_since(kind, wire, guarded):
    rig = wire(kind)
    guard = guarded(rig.light)
    rig.cable.unplug()
    wait_until(lambda: "may still be on" in guard.status.message)
    guard.close()
    assert "may still be on" in guard.exit_warning


@pytest.mark.parametrize(
    ("queries", "percent", "warns"), [(False, 60, True), (False, 0, False), (True, 60, False)]
)
def test_an_off_that_was_only_commanded_is_told_at_exit(queries, percent, warns, wire, guarded, caplog):
    guard = guarded(wire("serial", **({} if queries else {"level_query": "", "state_query": ""})).light)
    guard.set(percent).result(30)
    guard.close()
    assert ("may still be on" in guard.exit_warning) == warns
    assert caplog.messages == [guard.exit_warning] * warns


@every_protocol
def test_after_unplugging_it_says_so_and_comes_back_dark(kind, wire, guarded):
    rig = wire(kind)
    guard = guarded(rig.light)
    guard.set(40).result(30)
    rig.cable.unplug()
    wait_until(lambda: "may still be on" in guard.status.message)
    assert guard.status.state is LightState.FAULT
    for request in (guard.set(50), guard.off()):
        with pytest.raises(DeviceError, match="cable"):
            request.result(30)
    rig.cable.plug()
    wait_until(lambda: guard.status.state is LightState.READY)
    assert not rig.controller.on
    assert guard.set(20).result(30).on


@every_protocol
def test_a_controller_that_stops_answering_is_still_told_to_go_off(kind, wire, guarded, impatient):
    rig = wire(kind)
    guard = guarded(rig.light)
    guard.set(40).result(30)
    impatient()
    if kind == "dc2200":
        rig.light._resource.timeout = 100
    rig.controller.silent = True
    wait_until(lambda: not rig.controller.on)
    wait_until(lambda: guard.status.state is LightState.FAULT)
    assert "does not answer" in guard.status.message
    rig.controller.silent = False


@every_protocol
def test_another_instrument_hears_only_one_question(kind, wire, impatient):
    rig = wire(kind, Stranger())
    impatient(0.25)
    with pytest.raises(DeviceError, match=r"PUMP READY.*check the driver and the port"):
        rig.light.open()
    assert len(rig.controller.heard) == 1


@every_protocol
def test_a_missing_controller_is_named(kind, wire):
    rig = wire(kind)
    rig.cable.unplug()
    with pytest.raises(DeviceMissingError) as caught:
        rig.light.open()
    assert rig.settings.port in str(caught.value)


@every_protocol
def test_the_status_names_the_channel(kind, wire):
    settings = wire(kind).settings
    with closing(open_light(settings)) as light:
        assert light.status.channel == (None if kind == "serial" else str(settings.channel))
