"""Changes that a user makes while watching. Each blocks, so it belongs in a job."""

from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from uncomb.app.workflows.rig import Rig

_CHANGE_TIMEOUT_S = 15
"""Longer than any camera takes to accept a setting or to fail."""
_SHOW_S = 0.3
"""The longest that a change waits for each of its first two frames."""


def set_exposure(rig: "Rig", exposure_ms: float) -> None:
    rig.fb.change(exposure_ms=exposure_ms).result(_CHANGE_TIMEOUT_S)
    # Each change voids the frames in flight, so a dragged slider has to pause or none would be shown.
    generation = rig.fb.generation
    first = rig.fb.wait_for(lambda frame: frame.generation >= generation, _SHOW_S)
    rig.fb.wait_newer(first, _SHOW_S)


def set_specimen(rig: "Rig", specimen: str | Path) -> None:
    """Shows a simulated rig a generated specimen, by its name, or a folder of images."""
    from uncomb.app.workflows.rig import SIMULATED, SimulatorConfig
    from uncomb.app.workflows.rig.devices import make_simulator

    options = SimulatorConfig.model_validate(
        {"images" if isinstance(specimen, Path) else "specimen": specimen}
    )
    chosen = make_simulator(SIMULATED.model_copy(update={"simulator": options}))
    if rig.simulator and chosen:
        rig.simulator.set_specimen(chosen.specimen)
        rig.mark_change()
