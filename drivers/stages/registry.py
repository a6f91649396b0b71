"""The stage drivers that a rig file can name."""

from typing import TYPE_CHECKING, Annotated

from pydantic import BeforeValidator, Field

from uncomb.drivers.lights.registry import driver_in_any_case
from uncomb.drivers.stages.asi import AsiSettings
from uncomb.drivers.stages.grbl import GrblSettings
from uncomb.drivers.stages.guard import StageGuard
from uncomb.drivers.stages.prior import PriorSettings
from uncomb.drivers.stages.simulated import SimulatedStage, SimulatedStageSettings

if TYPE_CHECKING:
    from uncomb.drivers.simulated.simulator import Simulator

__all__ = ["SimulatedStageSettings", "StageSettings", "open_stage"]

StageSettings = Annotated[
    SimulatedStageSettings | AsiSettings | PriorSettings | GrblSettings,
    Field(discriminator="driver"),
    BeforeValidator(driver_in_any_case),
]


def open_stage(settings: StageSettings, simulator: "Simulator | None" = None) -> StageGuard:
    """Returns a guarded stage at once, while it connects. Close it when done.

    Args:
        settings: A rig file's [stage] table.
        simulator: The simulated rig, which a simulated stage needs.
    """
    if not isinstance(settings, SimulatedStageSettings):
        return StageGuard(settings.make(), settings)
    assert simulator
    return StageGuard(SimulatedStage(simulator, has_z=settings.z_um is not None), settings)
