"""Thorlabs DC2200 over USB, through PyVISA. A level is a share of the current limit set on the controller."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Literal, cast

from pydantic import Field, field_validator

from uncomb.drivers.errors import DeviceBusyError, DeviceError, DeviceMissingError, DriverUnavailableError
from uncomb.drivers.light import LightReading
from uncomb.drivers.lights.base_settings import (
    Address,
    BaseLightSettings,
)

if TYPE_CHECKING:
    from pyvisa import ResourceManager
    from pyvisa.resources import MessageBasedResource

_TIMEOUT_MS = 1000


def visa_manager(library: str = "") -> "ResourceManager":
    """Returns PyVISA's manager. All its users share it, so nobody closes it."""
    try:
        import pyvisa

        return pyvisa.ResourceManager(library)
    except Exception as error:  # A broken vendor library can raise anything while it loads.
        raise DriverUnavailableError(
            "No VISA library could be loaded for the Thorlabs DC2200: install Thorlabs' DC2200 software "
            "or NI-VISA, or correct visa_library."
        ) from error


class Dc2200Settings(BaseLightSettings):
    title = "Thorlabs DC2200"
    driver: Literal["dc2200"] = "dc2200"
    port: Address = Field(
        title="VISA resource", description="Such as USB0::0x1313::0x80C8::M00123456::INSTR."
    )
    channel: int = Field(default=1, ge=1, le=2, title="Socket", description="LED1 or LED2 on the back.")
    visa_library: str = Field(default="", title="VISA library", description="Empty lets PyVISA choose.")

    @field_validator("port")
    @classmethod
    def _usb_only(cls, port: str) -> str:
        if not port.upper().startswith("USB"):
            raise ValueError("give the USB resource name, such as USB0::0x1313::0x80C8::M00123456::INSTR")
        return port

    def make(self) -> "Dc2200":
        return Dc2200(self)


class Dc2200:
    step_percent = 0.1
    channels = ("1", "2")

    def __init__(self, settings: Dc2200Settings) -> None:
        self.name = f"{settings.title} at {settings.port}"
        self._settings, self._socket = settings, str(settings.channel)
        self._resource: MessageBasedResource | None = None

    def choose_channel(self, channel: str) -> None:
        self._socket = channel

    def open(self) -> None:
        manager = visa_manager(self._settings.visa_library)
        with self._translated():
            resource = manager.open_resource(
                self._settings.port, timeout=_TIMEOUT_MS, read_termination="\n", write_termination="\n"
            )
        self._resource = cast("MessageBasedResource", resource)
        self._ask("*IDN?", "(?i)thorlabs,\\s*DC2200")
        self._write("*CLS")
        # The socket and the mode can change only while the output is off.
        self.switch(False)
        self._command(f"OUTP:TERM {self._socket}")
        self._command("SOURCE1:MODE CB")

    def set_percent(self, percent: float) -> None:
        self._command(f"SOURCE1:CBRIGHTNESS:BRIGHTNESS {percent:.1f}")

    def switch(self, on: bool) -> None:
        self._command(f"OUTPUT1:STATE {'ON' if on else 'OFF'}")

    def read(self) -> LightReading:
        self._check_errors()
        on = self._ask("OUTPUT1:STATE?", "[01]|ON|OFF") in ("1", "ON")
        percent = self._ask("SOURCE:CBRIGHTNESS:BRIGHTNESS:AMPLITUDE?", r"\+?\d+\.?\d*(?:[eE][-+]?\d+)?")
        return LightReading(on, round(float(percent), 2))

    def close(self) -> None:
        resource, self._resource = self._resource, None
        if resource is not None:
            with suppress(Exception):
                resource.close()

    def _command(self, command: str) -> None:
        self._write(command)
        self._check_errors()

    def _check_errors(self) -> None:
        error = self._ask("SYST:ERR?", r"[-+]?\d+,.*")
        if int(error.partition(",")[0]):
            raise DeviceError(f"{self.name} reports error {error}: check the LED and the interlock.")

    def _write(self, command: str) -> None:
        with self._translated():
            self._opened().write(command)

    def _ask(self, query: str, pattern: str) -> str:
        with self._translated():
            reply = self._opened().query(query).strip()
        if match := re.match(pattern, reply):
            return match[0]
        raise DeviceError(
            f"{self.name} answered {query!r} with {reply[:60]!r}: check the driver and the port."
        )

    def _opened(self) -> "MessageBasedResource":
        if self._resource is None:
            raise ConnectionError
        return self._resource

    @contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # Each VISA back end lets its own kinds of error through.
            if getattr(error, "abbreviation", "") in ("VI_ERROR_RSRC_BUSY", "VI_ERROR_RSRC_LOCKED"):
                raise DeviceBusyError(f"{self.name} is in use: close the program that has it.") from error
            raise DeviceMissingError(
                f"{self.name} does not answer: check its power, its cable and its USB driver or permissions."
            ) from error
