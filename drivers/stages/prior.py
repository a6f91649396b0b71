"""Prior's ProScan and OptiScan controllers, in their standard mode."""

from typing import Literal

from uncomb.drivers.errors import DeviceError
from uncomb.drivers.lights.serial_line import NUMBER
from uncomb.drivers.stage import StageCoordinates, StageReading
from uncomb.drivers.stages.serial_stage import SerialStage
from uncomb.drivers.stages.settings import SerialStageSettings

_XYZ_BITS = 0b111
"""The bits of the motion status that are the stage's. The others are filter wheels'."""


class PriorSettings(SerialStageSettings):
    driver: Literal["prior"] = "prior"

    def make(self) -> "PriorStage":
        return PriorStage("Prior stage", self, "\r")


class PriorStage(SerialStage):
    """The controller sends "R" when a move ends. That is passed over, and the motion status is polled."""

    def open(self) -> None:
        self._line.open()
        # In compatibility mode it would answer nothing until a move had ended.
        self._line.ask("COMP,0", "^0$")
        xy_um = self._unit_um("s")
        self._units_um = [xy_um, xy_um, *([self._unit_um("z")] if "Z" in self._axes else [])]
        self.resolution_um = max(self._units_um)

    def read(self) -> StageReading:
        moving = bool(int(self._line.ask("$", r"^(\d+)$")[1]) & _XYZ_BITS)
        steps = self._line.ask("P", r"^(-?\d+),(-?\d+),(-?\d+)$").groups()
        places = (int(count) * unit for count, unit in zip(steps, self._units_um, strict=False))
        return StageReading(StageCoordinates(*places), moving)

    def start_move(self, target: StageCoordinates) -> None:
        places = zip(target, self._units_um, strict=False)
        self._line.send("G," + ",".join(str(round(um / unit)) for um, unit in places if um is not None))

    def stop(self) -> None:
        # "K" would stop sooner, but lose the position and with it the meaning of the limits.
        self._line.send("I")

    def _unit_um(self, axis: str) -> float:
        unit_um = float(self._line.ask(f"RES,{axis}", f"^({NUMBER})$")[1])
        if unit_um <= 0:
            raise DeviceError(
                f"{self.name} gives its step as {unit_um:g} µm: set it with the command RES,{axis},STEP."
            )
        return unit_um
