"""Noticing a second, see-through layer, such as one that stays with the probe while the tissue passes.

No one motion fits both, so fusing them would smear one and print false detail. Aliasing and noise leave
residuals that differ from core to core, while the other layer leaves residuals that neighbours share.
"""

from uncomb.models.arrays import Floats
from uncomb.models.registration.filters import quantile
from uncomb.models.restoration.fusion.agreement import CoreMeasurement
from uncomb.models.restoration.fusion.cells import TINY, Cells
from uncomb.models.restoration.fusion.neighbours import Neighbours

_REACH = 1.5
"""In blocks."""
_HARMLESS, _HARMFUL = 0.06, 0.12
"""The shared residuals' power over the detail's."""
_MEMORY = 0.87


class LayerWatch:
    """It remembers, because the layers line up by chance whenever the probe comes near an earlier place."""

    def __init__(self, neighbours: Neighbours) -> None:
        self._neighbours = neighbours
        self._suspicion = 0.0

    def credit(
        self, blocks: Cells, reading: CoreMeasurement, residuals: Floats, known: Floats, gain_error: float
    ) -> float:
        """1 for one layer, down to 0. `gain_error` is the deviation that has been learned in the gains."""
        nearby = self._neighbours.mean_around(residuals)
        shared = blocks.around(nearby * (residuals + nearby), _REACH)
        detail = blocks.around(known * (reading.detail + 3 * reading.noise), _REACH)
        # Smaller parts fall back on their own, so it has to hold for most of the detail, and for most of the
        # area that shows any.
        ratios, shows = shared / (detail + TINY), detail >= 0.15 * blocks.read(detail).mean()
        evidence = min(_weighted_median(ratios, detail), quantile(ratios[shows], 0.5), 2 * _HARMFUL)
        # What looked like a layer may have been the errors in the gains.
        self._suspicion = max(evidence, (0.3 if gain_error > 0.01 else _MEMORY) * self._suspicion)
        return min(max((_HARMFUL - self._suspicion) / (_HARMFUL - _HARMLESS), 0.0), 1.0)


def _weighted_median(values: Floats, weights: Floats) -> float:
    order = values.argsort(axis=None)
    totals = weights.take(order).cumsum()
    return float(values.take(order[totals.searchsorted(totals[-1] / 2)]))
