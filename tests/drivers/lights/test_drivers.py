"""What is particular to one controller, to the rig file's table, or to finding ports."""

import sys

import pytest
from pydantic import TypeAdapter, ValidationError
from serial.tools.list_ports_common import ListPortInfo

from tests.drivers.lights.conftest import WIRED
from tests.drivers.lights.wiring import VISA_ADDRESS
from tests.waiting import wait_until
from uncomb.drivers.errors import DeviceBusyError, DeviceError, DeviceMissingError, DriverUnavailableError
from uncomb.drivers.lights.dc2200 import Dc2200Settings
from uncomb.drivers.lights.discovery import find_light_ports
from uncomb.drivers.lights.registry import LightSettings, make_light, open_light
from uncomb.drivers.lights.settings import ManualSettings
from uncomb.drivers.lights.status import LightState


def test_a_port_in_use_is_refused(wire):
    rig = wire("coolled")
    rig.light.open()
    with pytest.raises(DeviceBusyError, match="in use"):
        make_light(rig.settings).open()


@pytest.mark.parametrize(
    ("bit", "cause"), [(0x8, "overheating"), (0x200, "no LED"), (0x20000, "open circuit")]
)
def test_a_dc4100_fault_darkens_it_and_stays_until_cured(bit, cause, wire, guarded):
    rig = wire("dc4100")
    guard = guarded(rig.light)
    guard.set(40).result(30)
    rig.controller.status |= bit
    wait_until(lambda: not rig.controller.on)
    with pytest.raises(DeviceError, match=cause):
        guard.set(40).result(30)
    rig.controller.status &= ~bit
    wait_until(lambda: guard.status.state is LightState.READY)
    assert not rig.controller.on


def test_a_dc2200_error_is_quoted(wire):
    rig = wire("dc2200")
    rig.light.open()
    rig.controller.errors.append('+22,"Interlock circuit is open"')
    with pytest.raises(DeviceError, match="Interlock circuit is open"):
        rig.light.read()


def test_a_coolled_lights_only_the_chosen_channel(wire, guarded):
    rig = wire("coolled")
    guarded(rig.light).set(30).result(30)
    assert rig.controller.selected == {"B"}
    assert rig.controller.levels == {"A": 70, "B": 30, "C": 70}


def test_a_coolled_notices_another_channel_lit_from_its_pod(wire, guarded):
    rig = wire("coolled")
    guard = guarded(rig.light)
    guard.set(30).result(30)
    rig.controller.selected.add("A")
    wait_until(lambda: not rig.controller.on)


@pytest.mark.parametrize(
    ("kind", "change", "remedy"),
    [
        ("coolled", {"channel": "D"}, "choose from A, B, C"),
        ("dc4100", {"channel": 1}, "no LED on channel 1"),
        ("mightex", {"channel": 9}, "check channel"),
        ("mightex", {"max_current_ma": 3000}, "max_current_ma"),
    ],
)
def test_a_setting_that_the_controller_lacks_is_named(kind, change, remedy, wire, guarded):
    with pytest.raises(DeviceError, match=remedy):
        guarded(wire(kind, **change).light).wait_until_ready(30)


def test_a_controller_without_queries_works_but_is_not_verified(wire, guarded):
    rig = wire("serial", acknowledgement="", level_query="", state_query="", identity_query="")
    guard = guarded(rig.light)
    assert not guard.set(20).result(30).verified
    wait_until(lambda: rig.controller.heard == ["LED 0", "PWM 051", "LED 1"])
    rig.cable.unplug()
    wait_until(lambda: guard.status.state is LightState.FAULT)


def test_only_the_placeholder_in_a_command_is_replaced(wire):
    rig = wire("serial", level_command='{"v": {level}}', full_scale=5, decimals=2, acknowledgement="")
    rig.light.open()
    rig.light.set_percent(25)
    wait_until(lambda: '{"v": 1.25}' in rig.controller.heard)


def test_a_manual_light_asks_the_operator():
    guard = open_light(ManualSettings(max_percent=70))
    status = guard.set(90).result(30)
    assert (status.manual, status.verified, status.message) == (True, False, "Turn the light's knob to 70%.")
    assert guard.off().result(30).message == "Switch the light off by hand."
    guard.close()


@pytest.mark.parametrize(
    ("table", "key"),
    [
        ({"driver": "mightex", "port": "COM3"}, "max_current_ma"),
        ({"driver": "coolled", "port": " "}, "port"),
        ({"driver": "dc2200", "port": "COM3"}, "port"),
        ({"driver": "manual", "max_percent": 120}, "max_percent"),
        ({"driver": "manual", "idle_limit_s": float("nan")}, "idle_limit_s"),
        ({"driver": "manual", "idle_limit_s": True}, "idle_limit_s"),
        ({"driver": "manual", "max_power": 50}, "max_power"),
        (WIRED["serial"][1] | {"port": "COM3", "level_command": "PWM"}, "level_command"),
        (WIRED["serial"][1] | {"port": "COM3", "off_command": "LED 0\nLED 1"}, "off_command"),
    ],
)
def test_a_mistake_in_the_table_names_its_key(table, key):
    with pytest.raises(ValidationError) as caught:
        TypeAdapter(LightSettings).validate_python(table)
    assert [error["loc"][-1] for error in caught.value.errors()] == [key]


def test_a_broken_visa_library_stops_only_its_own_driver(wire, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyvisa", None)
    with pytest.raises(DriverUnavailableError, match="VISA"):
        make_light(Dc2200Settings(port=VISA_ADDRESS)).open()
    rig = wire("coolled")
    rig.light.open()
    assert not rig.controller.on


def test_a_plain_install_looks_for_a_dc2200_on_usb():
    with pytest.raises(DeviceMissingError) as caught:
        make_light(Dc2200Settings(port=VISA_ADDRESS, visa_library="@py")).open()
    assert "No device found" in str(caught.value.__cause__)


def test_discovery_suggests_drivers_and_says_nothing_to_any_port(wire, monkeypatch):
    visa, serial = wire("dc2200"), wire("dc4100")
    unknown, known = ListPortInfo("COM1"), ListPortInfo(serial.settings.port, skip_link_detection=True)
    known.product = "DC4100 LED driver"
    monkeypatch.setattr("serial.tools.list_ports.comports", lambda: [unknown, known])
    found = [(port.address, port.driver) for port in find_light_ports(visa.settings.visa_library)]
    assert found == [(serial.settings.port, "dc4100"), (VISA_ADDRESS, "dc2200"), ("COM1", None)]
    assert visa.controller.heard == serial.controller.heard == []


def test_discovery_through_pyvisa_py_never_searches_the_network(monkeypatch):
    searches = []
    monkeypatch.setattr(
        "pyvisa_py.highlevel.PyVisaLibrary.list_resources", lambda *call: searches.append(call)
    )
    monkeypatch.setattr("serial.tools.list_ports.comports", lambda: [ListPortInfo("COM1")])
    assert "COM1" in [port.address for port in find_light_ports("@py")]
    assert searches == []
