"""The simulated XYZ stage, which carries a tilted slide with gaps in it.

The slide is a chequerboard of squares one field wide, each a separate region of the simulator's specimen.
"""

import math
import time
from typing import TYPE_CHECKING, Literal

from pydantic import Field

from uncomb.drivers.errors import DeviceError, DeviceMissingError
from uncomb.drivers.lights.base_settings import Number
from uncomb.drivers.stage import StageCoordinates, StageReading
from uncomb.drivers.stages.settings import BaseStageSettings, Travel
from uncomb.models.errors import UncombError

if TYPE_CHECKING:
    from uncomb.drivers.simulated.simulator import Simulator

_SPEED_UM_S = 10_000
_TILT_X, _TILT_Y = 0.006, -0.004
"""The slide's rise for each micrometre of travel, which is about 3 µm from one field to the next."""
_GAP_EVERY = 7
"""One square in this many is bare glass."""


class SimulatedStageSettings(BaseStageSettings):
    driver: Literal["simulated"] = "simulated"
    x_um: Travel = (0, 25_000)
    y_um: Travel = (0, 25_000)
    z_um: Travel | None = (-500, 500)
    settle_s: Number = Field(default=0, ge=0, le=10)


def focus_at(x_um: float, y_um: float) -> float:
    """Returns the height, in micrometres, at which the simulated slide is in focus at a place."""
    return _TILT_X * x_um + _TILT_Y * y_um


class SimulatedStage:
    """The picture follows when a move ends. Set `plugged_in` to False to pull its cable."""

    name = "Simulated stage"
    resolution_um = 0.1

    def __init__(self, simulator: "Simulator", has_z: bool = True) -> None:
        self.plugged_in = True
        self._simulator, self._has_z = simulator, has_z
        self._start = self._target = (0.0, 0.0, 0.0)
        self._began_s = 0.0
        self._shown = True

    def open(self) -> None:
        self._check()

    def read(self) -> StageReading:
        self._check()
        x_um, y_um, z_um = now = self._now()
        if now == self._target and not self._shown:
            self._shown = True
            self._show(*now)
        return StageReading(StageCoordinates(x_um, y_um, z_um if self._has_z else None), now != self._target)

    def start_move(self, target: StageCoordinates) -> None:
        self._check()
        self._start, self._began_s, self._shown = self._now(), time.perf_counter(), False
        self._target = (target.x_um, target.y_um, self._start[2] if target.z_um is None else target.z_um)

    def start_homing(self) -> None:
        raise DeviceError("The simulated stage never loses its origin.")

    def stop(self) -> None:
        self._check()
        self._start = self._target = self._now()

    def close(self) -> None:
        """Does nothing, as there is no port to free."""

    def _now(self) -> tuple[float, float, float]:
        distance_um = math.dist(self._start, self._target)
        travelled_um = _SPEED_UM_S * (time.perf_counter() - self._began_s)
        if travelled_um >= distance_um:
            return self._target
        share = travelled_um / distance_um
        x, y, z = (
            start + share * (end - start) for start, end in zip(self._start, self._target, strict=True)
        )
        return x, y, z

    def _show(self, x_um: float, y_um: float, z_um: float) -> None:
        simulator = self._simulator
        side_px = max(simulator.shape)
        x_px, y_px = x_um / simulator.um_per_px, y_um / simulator.um_per_px
        column, row = round(x_px / side_px), round(y_px / side_px)
        index = _square_number(abs(column), abs(row))
        has_sample = index % _GAP_EVERY != _GAP_EVERY - 1
        if has_sample and simulator.region.index != index:
            try:
                simulator.go_to_region(index)
            except UncombError:
                # The specimen has no more regions, so this is past its edge.
                has_sample = False
        simulator.adjust(
            sample_in=has_sample,
            # Bare glass gives no fluorescence.
            capped=not has_sample and simulator.specimen == "fluorescence",
            moving=False,
            sample_offset_px=(x_px - column * side_px, y_px - row * side_px),
            sample_defocus_um=z_um - focus_at(x_um, y_um) if self._has_z else 0,
        )

    def _check(self) -> None:
        if not self.plugged_in:
            raise DeviceMissingError("The simulated stage is unplugged: plug it in again.")


def _square_number(column: int, row: int) -> int:
    """Numbers the squares outward from the origin, so that a small specimen lies round it."""
    ring = max(column, row)
    return ring * ring + ring + column - row
