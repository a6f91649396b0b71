"""Thorlabs DC4100 and DC4104. A level is a share of the current limit set on the controller."""

from typing import Literal

from pydantic import Field

from uncomb.drivers.errors import DeviceError
from uncomb.drivers.light import LightReading
from uncomb.drivers.lights.base_settings import (
    SerialPortSettings,
)
from uncomb.drivers.lights.serial_line import NUMBER, SerialLight, SerialLine

_BRIGHTNESS_MODE = 1
_MULTI_SELECTION = 0
"""The selection mode in which one command may switch every channel."""
_ALL_CHANNELS = -1
_CHANNELS = 4
# Bits of the status register. The last two are the first channel's, and each channel has two of each.
_POWER_FAILED, _OVERHEATED, _NO_LED, _OPEN_CIRCUIT = 0x2, 0x8, 0x20, 0x2000


class Dc4100Settings(SerialPortSettings):
    title = "Thorlabs DC4100 or DC4104"
    port_hint = "dc410"
    driver: Literal["dc4100"] = "dc4100"
    channel: int = Field(
        default=1, ge=1, le=_CHANNELS, title="Channel", description="As on the display, from 1."
    )

    def make(self) -> "Dc4100":
        return Dc4100(self)


class Dc4100(SerialLight):
    step_percent = 1.0

    def __init__(self, settings: Dc4100Settings) -> None:
        super().__init__(SerialLine(settings.title, settings.port, 115_200, "\r\n"))
        self._channel = settings.channel - 1
        self._fitted: list[int] = []

    @property
    def channels(self) -> tuple[str, ...]:
        return tuple(str(channel + 1) for channel in self._fitted)

    def choose_channel(self, channel: str) -> None:
        self._channel = int(channel) - 1

    def open(self) -> None:
        self._line.open()
        self._line.ask("n?", "DC4100|DC4104|LEDD4")
        self._last_error()  # Left by whoever used it before.
        self._command(f"sm {_MULTI_SELECTION}")
        self.switch(False)
        self._command(f"m {_BRIGHTNESS_MODE}")
        status = int(self._number("r?"))
        self._fitted = [channel for channel in range(_CHANNELS) if not status & _NO_LED << 2 * channel]

    def set_percent(self, percent: float) -> None:
        self._command(f"bp {self._channel} {percent:.0f}")

    def switch(self, on: bool) -> None:
        self._command(f"o {self._channel} 1" if on else f"o {_ALL_CHANNELS} 0")

    def read(self) -> LightReading:
        status, shift, shown = int(self._number("r?")), 2 * self._channel, self._channel + 1
        faults = {
            _POWER_FAILED: "a failed power supply: check its mains adapter",
            _OVERHEATED: "overheating: let it cool",
            _NO_LED << shift: f"no LED on channel {shown}: check the channel",
            _OPEN_CIRCUIT << shift: f"an open circuit on channel {shown}: check the LED's cable",
        }
        for bit, fault in faults.items():
            if status & bit:
                raise DeviceError(f"{self.name} reports {fault}.")
        if self._number("m?") != _BRIGHTNESS_MODE:
            raise DeviceError(f"{self.name} has left brightness mode: leave its menu alone while connected.")
        # Its light would escape the cap, and be recorded as this channel's.
        if any(self._is_on(other) for other in self._fitted if other != self._channel):
            raise DeviceError(f"{self.name} had another channel lit: use only channel {shown}.")
        return LightReading(self._is_on(self._channel), self._number(f"bp? {self._channel}"))

    def _is_on(self, channel: int) -> bool:
        return self._number(f"o? {channel}") == 1

    def _number(self, query: str) -> float:
        return float(self._line.ask(query, f"^{NUMBER}")[0])

    def _command(self, command: str) -> None:
        self._line.send(command)
        if error := self._last_error():
            raise DeviceError(f"{self.name} refused {command!r} ({error}): check the LED and its limit.")

    def _last_error(self) -> str:
        code, text = self._line.ask("e?", r"(-?\d+)\s*:\s*(.*)").groups()
        return f"error {code}, {text}" if int(code) else ""
