"""Mightex Sirius SLC over RS-232. A level is a share of the LED's rated current."""

from typing import Literal

from pydantic import Field

from uncomb.drivers.errors import DeviceError
from uncomb.drivers.light import LightReading
from uncomb.drivers.lights.base_settings import (
    Number,
    SerialPortSettings,
)
from uncomb.drivers.lights.serial_line import SerialLight, SerialLine

_TENTHS_OF_A_MILLIAMP = ("FA", "FV", "XA", "XV")
_LIMIT_FIELDS = (10, 6, 2)
"""Where different models put the limit in the reply to ?CURRENT. The set current follows it."""


class MightexSettings(SerialPortSettings):
    title = "Mightex SLC"
    port_hint = "mightex"
    driver: Literal["mightex"] = "mightex"
    channel: int = Field(default=1, ge=1, le=32, title="Channel")
    max_current_ma: Number = Field(
        ge=1, le=3500, title="LED rating, mA", description="The current at 100%, from the LED's data sheet."
    )

    def make(self) -> "Mightex":
        return Mightex(self)


class Mightex(SerialLight):
    def __init__(self, settings: MightexSettings) -> None:
        super().__init__(SerialLine(settings.title, settings.port, 9600, "\n\r"))
        self._channel = settings.channel
        self._rating_ma = settings.max_current_ma
        self._limit = int(self._rating_ma)
        self._current_field = 0

    @property
    def step_percent(self) -> float:
        return 100 / self._limit

    def open(self) -> None:
        self._line.open()
        family = self._line.ask("DEVICEINFO", r"SL[A-Z]-([A-Z]{2})")[1]
        self._limit = int(self._rating_ma * (10 if family in _TENTHS_OF_A_MILLIAMP else 1))
        self._line.send("ECHOOFF")
        # Waiting for a number passes over any reply to ECHOOFF, which could be taken for a later one.
        self._line.ask(f"?MODE {self._channel}", r"#[\d!?]")
        self.switch(False)
        self._command(f"NORMAL {self._channel} {self._limit} 0")
        fields = self._numbers("?CURRENT")
        places = [place for place in _LIMIT_FIELDS if fields[place : place + 2] == [self._limit, 0]]
        if not places:
            raise DeviceError(
                f"{self.name} did not take a limit of {self._rating_ma:g} mA: lower max_current_ma."
            )
        self._current_field = places[0] + 1

    def set_percent(self, percent: float) -> None:
        current = round(percent / self.step_percent)
        # CURRENT works only on a lit channel; NORMAL stores the level for the next switch-on.
        if self._is_on():
            self._command(f"CURRENT {self._channel} {current}")
        else:
            self._command(f"NORMAL {self._channel} {self._limit} {current}")

    def switch(self, on: bool) -> None:
        self._command(f"MODE {self._channel} {int(on)}")

    def read(self) -> LightReading:
        current = self._numbers("?CURRENT")[self._current_field]
        return LightReading(self._is_on(), round(current * self.step_percent, 6))

    def _is_on(self) -> bool:
        return self._numbers("?MODE") != [0]

    def _numbers(self, query: str) -> list[int]:
        reply = self._exchange(f"{query} {self._channel}", r"-?\d+(?: +-?\d+)*")
        return [int(field) for field in reply.split()]

    def _command(self, command: str) -> None:
        self._exchange(command, "#")

    def _exchange(self, command: str, expected: str) -> str:
        reply = self._line.ask(command, f"#({expected}|[!?])")[1]
        if reply in ("!", "?"):
            raise DeviceError(f"{self.name} refused {command!r}: check channel and max_current_ma.")
        return reply
