"""Lends the simulated rig a USAF target at rest, and gives it back its specimen and region afterwards."""

from uncomb.app.workflows.rig import Rig
from uncomb.drivers.simulated.specimens import Specimen

TARGETS = {"usaf": "Positive target", "usaf-negative": "Negative target"}


class PracticeTarget:
    """Swaps the simulated specimen for a target and back. Both methods block briefly, and must take turns."""

    def __init__(self) -> None:
        self._put_aside: tuple[Rig, Specimen, int, bool] | None = None

    def insert(self, rig: Rig, target: Specimen) -> None:
        if (simulator := rig.simulator) is None:
            return
        if self._put_aside is None or self._put_aside[0] is not rig:
            self._put_aside = rig, simulator.specimen, simulator.region.index, simulator.bench.moving
        simulator.adjust(moving=False)
        simulator.set_specimen(target)
        rig.mark_change()

    def remove(self) -> None:
        put_aside, self._put_aside = self._put_aside, None
        if put_aside and (simulator := put_aside[0].simulator):
            rig, specimen, region, moving = put_aside
            simulator.set_specimen(specimen)
            simulator.go_to_region(region)
            simulator.adjust(moving=moving)
            rig.mark_change()
