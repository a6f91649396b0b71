"""Any controller that takes lines of text on a serial port, with its commands given in the rig file."""

import re
import time
from typing import Annotated, Literal

from pydantic import Field, field_validator

from uncomb.drivers.light import LightReading
from uncomb.drivers.lights.base_settings import (
    CAPITALS,
    Command,
    SerialPortSettings,
)
from uncomb.drivers.lights.serial_line import NUMBER, SerialLight, SerialLine

LEVEL_PLACEHOLDER = "{level}"


class SerialSettings(SerialPortSettings):
    title = "Other serial controller"
    driver: Literal["serial"] = "serial"
    baud: int = Field(default=9600, ge=50, le=4_000_000, title="Baud rate")
    line_ending: Annotated[Literal["LF", "CR", "CRLF", "LFCR"], CAPITALS] = Field(
        default="LF", title="Line ending"
    )
    on_command: Command = Field(min_length=1, title="On command")
    off_command: Command = Field(min_length=1, title="Off command")
    level_command: Command = Field(title="Level command", description="With {level} where the number goes.")
    full_scale: float = Field(default=100, ge=1, title="Full scale", description="The number that is 100%.")
    decimals: int = Field(default=0, ge=0, le=6, title="Decimal places")
    width: int = Field(
        default=0, ge=0, le=12, title="Width", description="Pad the number with zeros to this."
    )
    acknowledgement: Command = Field(
        default="", title="Acknowledgement", description="How the reply to each command starts, if any."
    )
    level_query: Command = Field(default="", title="Level query", description="Its reply ends in the level.")
    state_query: Command = Field(
        default="", title="State query", description="Its reply ends in 1, 0, ON or OFF."
    )
    identity_query: Command = Field(default="", title="Identity query", description="Sent before all else.")
    identity: Command = Field(default="", title="Identity", description="Text that its reply must contain.")
    startup_s: float = Field(
        default=0, ge=0, le=3, title="Start-up, s", description="For boards that restart when the port opens."
    )

    @field_validator("level_command")
    @classmethod
    def _has_placeholder(cls, command: str) -> str:
        if LEVEL_PLACEHOLDER not in command:
            raise ValueError(f"put {LEVEL_PLACEHOLDER} where the number goes")
        return command

    def make(self) -> "GenericSerial":
        return GenericSerial(self)


class GenericSerial(SerialLight):
    def __init__(self, settings: SerialSettings) -> None:
        ending = settings.line_ending.replace("CR", "\r").replace("LF", "\n")
        super().__init__(SerialLine("Light controller", settings.port, settings.baud, ending))
        self._settings = settings
        self._on, self._percent = False, 0.0
        self.step_percent = 100 / (settings.full_scale * 10.0**settings.decimals)

    def open(self) -> None:
        self._line.open()
        time.sleep(self._settings.startup_s)
        if self._settings.identity_query:
            self._line.ask(self._settings.identity_query, re.escape(self._settings.identity))
        self.switch(False)

    def set_percent(self, percent: float) -> None:
        settings = self._settings
        level = f"{percent / 100 * settings.full_scale:.{settings.decimals}f}".zfill(settings.width)
        self._command(settings.level_command.replace(LEVEL_PLACEHOLDER, level))
        self._percent = percent

    def switch(self, on: bool) -> None:
        self._command(self._settings.on_command if on else self._settings.off_command)
        self._on = on

    def read(self) -> LightReading:
        settings, on, percent = self._settings, self._on, self._percent
        self._line.discard_input()
        if settings.state_query:
            on = self._line.ask(settings.state_query, r"(?i)\b(1|0|ON|OFF)$")[1].upper() in ("1", "ON")
        if settings.level_query:
            level = float(self._line.ask(settings.level_query, rf"({NUMBER})\D*$")[1])
            percent = round(100 * level / settings.full_scale, 6)
        return LightReading(on, percent, verified=bool(settings.state_query and settings.level_query))

    def _command(self, command: str) -> None:
        if self._settings.acknowledgement:
            self._line.ask(command, "^" + re.escape(self._settings.acknowledgement))
        else:
            self._line.send(command)
