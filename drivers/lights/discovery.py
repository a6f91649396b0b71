"""Where a light may be plugged in. It lists ports, and sends no command to any of them."""

import logging
from dataclasses import dataclass

from uncomb.drivers.lights.dc2200 import Dc2200Settings, visa_manager
from uncomb.drivers.lights.registry import LIGHT_SETTINGS

logger = logging.getLogger(__name__)

_DC2200_USB_IDS = (0x1313, 0x80C8)


@dataclass(frozen=True)
class LightPort:
    address: str
    """The value for the `port` setting."""
    description: str
    driver: str | None
    """The driver that the port's own description suggests."""


def find_light_ports(visa_library: str = "") -> list[LightPort]:
    """Lists ports, recognised controllers first. It may take a second, so keep it off the GUI thread."""
    ports = []
    for kind, find in (("serial", _serial_ports), ("VISA", lambda: _dc2200_ports(visa_library))):
        try:
            ports += find()
        except Exception as error:  # A missing or broken library hides only its own ports.
            logger.info("Could not list %s ports: %s", kind, error)
    return sorted(ports, key=lambda port: port.driver is None)


def _serial_ports() -> list[LightPort]:
    from serial.tools.list_ports import comports

    hints = {model.port_hint: driver for driver, model in LIGHT_SETTINGS.items() if model.port_hint}
    ports = []
    for port in sorted(comports()):
        text = f"{port.manufacturer} {port.product} {port.description}".lower()
        driver = next((driver for hint, driver in hints.items() if hint in text), None)
        ports.append(
            LightPort(port.device, "Serial port" if port.description == "n/a" else port.description, driver)
        )
    return ports


def _dc2200_ports(visa_library: str) -> list[LightPort]:
    manager = visa_manager(visa_library)
    if type(manager.visalib).__module__.startswith("pyvisa_py"):
        # PyVISA-py filters by the query only after it has broadcast on every network.
        from pyvisa_py.usb import USBInstrSession  # type: ignore[import-untyped]

        names = USBInstrSession.list_resources()
    else:
        names = list(manager.list_resources("USB?*INSTR"))
    ports = []
    for name in names:
        _, vendor, product, serial, *_ = name.split("::")
        if (int(vendor, 0), int(product, 0)) == _DC2200_USB_IDS:
            ports.append(LightPort(name, f"{Dc2200Settings.title}, serial {serial}", "dc2200"))
    return ports
