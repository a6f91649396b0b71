"""Stages on Grbl 1.1, in machine coordinates. Moves are jogs, since only a jog can be cancelled cleanly."""

import re
import time
from typing import Literal

from pydantic import Field

from uncomb.drivers.errors import DeviceError
from uncomb.drivers.lights.base_settings import Number
from uncomb.drivers.lights.serial_line import NUMBER
from uncomb.drivers.stage import StageCoordinates, StageReading
from uncomb.drivers.stages.serial_stage import SerialStage
from uncomb.drivers.stages.settings import SerialStageSettings

_STATUS, _CANCEL_JOG, _RESET = b"?", b"\x85", b"\x18"
_REPORT_MASK, _REPORTS_INCHES, _HOMING_ENABLED, _X_STEPS_PER_MM = 10, 13, 22, 100
_UM_PER_MM, _UM_PER_INCH = 1000, 25_400
_REPORT = re.compile(rf"<(\w+)[:\d]*\|MPos:({NUMBER}),({NUMBER}),({NUMBER})")


class GrblSettings(SerialStageSettings):
    driver: Literal["grbl"] = "grbl"
    baud: int = Field(default=115_200, ge=50, le=4_000_000)
    speed_um_s: Number = Field(default=2000, ge=1, le=1e6)
    startup_s: Number = Field(default=2, ge=0, le=5)
    """Most boards restart when the port opens."""
    homing: bool = True
    """If false, the origin and so the limits lie wherever the stage stood when the board started."""

    def make(self) -> "GrblStage":
        return GrblStage(self)


class GrblStage(SerialStage):
    def __init__(self, settings: GrblSettings) -> None:
        super().__init__("GRBL stage", settings, "\n")
        self._settings = settings
        self._homing_replies: str | None = None
        """What the controller has said since homing began, or None when it is not homing."""

    def open(self) -> None:
        self._line.open()
        self._homing_replies = None
        time.sleep(self._settings.startup_s)
        stored = {
            int(match[1]): float(match[2])
            for line in self._command("$$")
            if (match := re.match(rf"\$(\d+)=({NUMBER})", line))
        }
        steps_per_mm = min(stored.get(_X_STEPS_PER_MM + axis, 0) for axis in range(len(self._axes)))
        if steps_per_mm <= 0:
            raise DeviceError(f"{self.name} does not list Grbl's settings: check the driver and the port.")
        if not int(stored.get(_REPORT_MASK, 0)) & 1:
            raise DeviceError(f"{self.name} does not report machine positions: set $10=1 on it.")
        if self._settings.homing and not stored.get(_HOMING_ENABLED):
            raise DeviceError(
                f"{self.name} has no homing, so the limits have no fixed origin: set $22=1 on it, "
                "or homing = false in the rig file."
            )
        self._unit_um = _UM_PER_INCH if stored.get(_REPORTS_INCHES) else _UM_PER_MM
        self.resolution_um = _UM_PER_MM / steps_per_mm
        self.read()

    def read(self) -> StageReading:
        if self._is_homing():
            return StageReading(StageCoordinates(0, 0), moving=True, needs_homing=True)
        self._line.discard_input()
        self._line.send_bytes(_STATUS)
        report = _REPORT.match(self._line.read_until("<")[-1])
        if report is None:
            raise DeviceError(f"{self.name} does not report as Grbl 1.1 does: update its firmware.")
        state, *places = report.groups()
        if state not in ("Idle", "Jog", "Run", "Home", "Alarm"):
            raise DeviceError(f"{self.name} is in its {state} state: clear the cause, and reset it.")
        position = StageCoordinates(*(float(place) * self._unit_um for place in places[: len(self._axes)]))
        return StageReading(position, state in ("Jog", "Run", "Home"), needs_homing=state == "Alarm")

    def start_move(self, target: StageCoordinates) -> None:
        places = zip("XYZ", target, strict=True)
        words = (f"{axis}{um / _UM_PER_MM:.4f}" for axis, um in places if um is not None)
        feed_mm_min = self._settings.speed_um_s * 60 / _UM_PER_MM
        self._command(f"$J=G21 G90 G53 {' '.join(words)} F{feed_mm_min:.2f}")

    def start_homing(self) -> None:
        self._line.send("$H")
        self._homing_replies = ""

    def stop(self) -> None:
        if self._homing_replies is None:
            self._line.send_bytes(_CANCEL_JOG)
            return
        # Only a reset ends homing.
        self._homing_replies = None
        self._line.send_bytes(_RESET)
        self._line.read_until("Grbl")

    def _is_homing(self) -> bool:
        """Tells from the reply to $H, since Grbl gives no status reports while it homes."""
        if self._homing_replies is not None:
            self._homing_replies += self._line.waiting_text()
            if re.search("ok|error|ALARM", self._homing_replies):
                self._homing_replies = None
        return self._homing_replies is not None

    def _command(self, command: str) -> list[str]:
        self._line.send(command)
        *lines, verdict = self._line.read_until("ok", "error")
        if verdict != "ok":
            raise DeviceError(
                f"{self.name} answered {command!r} with {verdict[:20]!r}: check its own limits and state."
            )
        return lines
