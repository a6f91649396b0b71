"""What every driver's [stage] table in a rig file has in common."""

from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from uncomb.drivers.errors import DeviceError
from uncomb.drivers.lights.base_settings import Address, Number
from uncomb.drivers.stage import StageCoordinates


def _rising(limits: tuple[float, float]) -> tuple[float, float]:
    if limits[0] >= limits[1]:
        raise ValueError("give the lower limit first, as [low, high]")
    return limits


Travel = Annotated[tuple[Number, Number], AfterValidator(_rising)]
"""An axis's lowest and highest allowed place, in micrometres of the controller's own coordinates."""


class BaseStageSettings(BaseModel):
    """The limits have no defaults, since only the rig's builder knows what the stage could hit."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    x_um: Travel
    y_um: Travel
    z_um: Travel | None = None
    """Without it, the Z axis is never moved."""
    settle_s: Number = Field(default=0.1, ge=0, le=10)
    """The wait after a move, for the ringing to die down."""
    tolerance_um: Number = Field(default=2, gt=0, le=1000)
    """How near its target a move must end."""
    focus_step_um: Number = Field(default=6, gt=0, le=1000)
    """The step of the search for focus, about the depth of field."""
    focus_range_um: Number = Field(default=60, gt=0, le=10_000)
    """How far that search may go from the last focus, either way."""

    def require_within(self, target: StageCoordinates, start: StageCoordinates | None = None) -> None:
        """Raises DeviceError unless each axis ends within its limits, or on the way there from `start`."""
        travels = self.x_um, self.y_um, self.z_um
        for axis, place_um, start_um, limits in zip("xyz", target, start or [None] * 3, travels, strict=True):
            if place_um is None:
                continue
            if limits is None:
                raise DeviceError("This stage has no Z axis: give its limits as z_um in the rig file.")
            allowed = limits if start_um is None else (*limits, start_um)
            if not min(allowed) <= place_um <= max(allowed):
                raise DeviceError(
                    f"{axis} = {place_um:,.0f} µm is outside the stage's limits of {limits[0]:,.0f} to "
                    f"{limits[1]:,.0f} µm: stay within them, or change {axis}_um in the rig file."
                )


class SerialStageSettings(BaseStageSettings):
    port: Address
    baud: int = Field(default=9600, ge=50, le=4_000_000)
