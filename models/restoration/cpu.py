"""From core values to the picture on the processor."""

from collections.abc import Callable

import numpy as np

from uncomb.models.arrays import Floats, Image
from uncomb.models.bundle.sampler import CoreSampler, LocatedFrame
from uncomb.models.restoration.interpolation import Interpolator
from uncomb.models.restoration.painter import Painter

Network = Callable[[Floats, float], Floats]
"""From interpolated blocks and the noise level to better blocks."""


class CpuPath:
    device = "CPU"

    def __init__(self, sampler: CoreSampler, interpolator: Interpolator, network: Network | None) -> None:
        self._sampler, self._interpolator, self._network = sampler, interpolator, network
        self._blocks = interpolator.new_blocks()
        self._painter = Painter(interpolator.grid, sampler.bundle.mask)

    def run(self, located: LocatedFrame, ceiling: float) -> Image:
        """(channels, height, width), of the same type as the frame's planes."""
        planes = np.zeros(located.planes.shape, located.planes.dtype)
        for values, peak, plane in zip(
            self._sampler.values(located), located.layout.peak, planes, strict=True
        ):
            blocks = self._interpolator.apply(values, self._blocks, located.noise)
            if self._network:
                blocks = self._network(blocks, located.noise)
            self._painter.paint(blocks, peak, ceiling, plane)
        return planes
