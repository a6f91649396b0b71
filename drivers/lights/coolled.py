"""CoolLED pE-300 and pE-4000. They have no error reply, so the guard's read-back is the only check."""

import re
from typing import Annotated, Literal, get_args

from pydantic import Field

from uncomb.drivers.errors import DeviceError
from uncomb.drivers.light import LightReading
from uncomb.drivers.lights.base_settings import (
    CAPITALS,
    SerialPortSettings,
)
from uncomb.drivers.lights.serial_line import SerialLight, SerialLine

_Letter = Literal["A", "B", "C", "D"]
_CHANNEL = r"([A-H])([SX])([NF])(\d{3})"
"""A channel's letter, whether it is selected, whether it is on, and its percent. Light needs S and N."""


class CoolLedSettings(SerialPortSettings):
    title = "CoolLED pE"
    port_hint = "coolled"
    driver: Literal["coolled"] = "coolled"
    channel: Annotated[_Letter, CAPITALS] = Field(default="A", title="Channel")

    def make(self) -> "CoolLed":
        return CoolLed(self)


class CoolLed(SerialLight):
    step_percent = 1.0

    def __init__(self, settings: CoolLedSettings) -> None:
        super().__init__(SerialLine(settings.title, settings.port, 57_600, "\r"))
        self._channel: str = settings.channel
        self.channels: tuple[str, ...] = ()

    def choose_channel(self, channel: str) -> None:
        self._channel = channel

    def open(self) -> None:
        self._line.open()
        # No other device gives a channel map, so it serves as the identity too.
        channels = self._exchange("CSS?")
        self.channels = tuple(letter for letter in channels if letter in get_args(_Letter))
        # Deselecting the other channels keeps them dark when this one is switched on.
        for letter, reading in channels.items():
            self._exchange(f"CSS{letter}XF{reading.percent:03.0f}")

    def set_percent(self, percent: float) -> None:
        self._write(self.read().on, percent)

    def switch(self, on: bool) -> None:
        if on:
            self._write(True, self.read().percent)
        else:
            # It darkens every channel, and needs no answer first from a controller that may be failing.
            self._line.ask("CSF", r"\S")

    def read(self) -> LightReading:
        channels = self._exchange("CSS?")
        if self._channel not in channels:
            raise DeviceError(
                f"{self.name} has no channel {self._channel}: choose from {', '.join(channels)}."
            )
        ours = channels.pop(self._channel)
        # Its light would escape the cap, and show while the status said "off".
        if any(other.on for other in channels.values()):
            raise DeviceError(f"{self.name} had another channel lit: use only channel {self._channel}.")
        return ours

    def _write(self, on: bool, percent: float) -> None:
        self._exchange(f"CSS{self._channel}S{'N' if on else 'F'}{percent:03.0f}")

    def _exchange(self, command: str) -> dict[str, LightReading]:
        reply = self._line.ask(command, f"^CSS(?:{_CHANNEL})+$")[0]
        return {
            letter: LightReading(selected + switched == "SN", float(percent))
            for letter, selected, switched, percent in re.findall(_CHANNEL, reply.removeprefix("CSS"))
        }
