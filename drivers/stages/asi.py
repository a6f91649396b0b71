"""ASI's MS-2000, RM-2000 and Tiger controllers, in their high-level command set."""

from typing import Literal

from uncomb.drivers.lights.serial_line import NUMBER
from uncomb.drivers.stage import StageCoordinates, StageReading
from uncomb.drivers.stages.serial_stage import SerialStage
from uncomb.drivers.stages.settings import SerialStageSettings

_UNITS_PER_UM = 10


class AsiSettings(SerialStageSettings):
    driver: Literal["asi"] = "asi"

    def make(self) -> "AsiStage":
        return AsiStage("ASI stage", self, "\r")


class AsiStage(SerialStage):
    def open(self) -> None:
        self._line.open()
        self.read()

    def read(self) -> StageReading:
        moving = self._line.ask("/", "^([NB])$")[1] == "B"
        # One query for several axes is answered in the order of the hardware, whatever order it asks in.
        places = (float(self._line.ask(f"W {axis}", rf"^:A\s+({NUMBER})$")[1]) for axis in self._axes)
        return StageReading(StageCoordinates(*(place / _UNITS_PER_UM for place in places)), moving)

    def start_move(self, target: StageCoordinates) -> None:
        places = zip("XYZ", target, strict=True)
        words = (f"{axis}={um * _UNITS_PER_UM:.1f}" for axis, um in places if um is not None)
        self._line.ask(f"M {' '.join(words)}", "^:A")

    def stop(self) -> None:
        # Error 21 only says that a move was under way.
        self._line.ask("HALT", "^:(A|N-21)")
