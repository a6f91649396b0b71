"""Changes that a user makes while watching. Each blocks, so it belongs in a job."""

from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from uncomb.app.workflows.rig import Rig

_PATIENCE_S = 15
_SHOW_S = 0.3


def set_exposure(rig: "Rig", exposure_ms: float) -> None:
    rig.fb.change(exposure_ms=exposure_ms).result(_PATIENCE_S)
    # Each change voids the frames in flight, so a dragged slider has to pause or none would be shown.
    generation = rig.fb.generation
    first = rig.fb.wait_for(lambda frame: frame.generation >= generation, _SHOW_S)
    rig.fb.wait_newer(first, _SHOW_S)


def set_specimen(rig: "Rig", specimen: str | Path) -> None:
    """A generated specimen's name, or a folder of images, for a simulated rig."""
    from uncomb.app.workflows.rig import SIMULATED, SimulatorConfig
    from uncomb.app.workflows.rig.devices import make_simulator

    options = SimulatorConfig.model_validate(
        {"images" if isinstance(specimen, Path) else "specimen": specimen}
    )
    chosen = make_simulator(SIMULATED.model_copy(update={"simulator": options}))
    if rig.simulator and chosen:
        rig.simulator.set_specimen(chosen.specimen)
        rig.mark_change()
