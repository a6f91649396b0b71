"""Any controller that takes lines of text on a serial port, with its commands given in the rig file."""

import re
import time

from uncomb.drivers.light import LightReading
from uncomb.drivers.lights.serial_line import NUMBER, SerialLight, SerialLine
from uncomb.drivers.lights.settings import LEVEL_PLACEHOLDER, SerialSettings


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
