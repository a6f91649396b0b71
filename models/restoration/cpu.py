"""From core values to the picture on the processor."""

from collections.abc import Callable

import numpy as np

from uncomb.models.arrays import Floats, Image, Indices, Mask
from uncomb.models.bundle.sampler import CoreSampler, LocatedFrame
from uncomb.models.jit import kernel
from uncomb.models.restoration.grid import Grid, unblock
from uncomb.models.restoration.interpolation import Interpolator

Network = Callable[[Floats, float], Floats]
"""From interpolated blocks and the noise level to better blocks."""


class Painter:
    """Enlarges blocks to the sensor's pixels, scales and clips them, and leaves the outside black."""

    def __init__(self, grid: Grid, mask: Mask) -> None:
        self._grid = grid
        self._active = np.flatnonzero(grid.active).astype(np.int32)
        self._points = np.zeros(grid.shape, np.float32)
        self._pixels = np.empty(grid.size_px[::-1], np.float32)
        edges = np.argwhere(np.diff(np.pad(mask, ((0, 0), (1, 1))), axis=1))
        self._runs = np.c_[edges[::2], edges[1::2, 1]].astype(np.int32)

    def paint(self, blocks: Floats, scale: float, ceiling: float, plane: Image) -> None:
        """`plane` is (height, width), contiguous and zero."""
        unblock(blocks, self._active, self._points)
        pixels = self._grid.enlarge(self._points, self._pixels)
        rounding = 0.0 if plane.dtype.kind == "f" else 0.5
        _paint(
            pixels, *self._grid.corner, self._runs, np.array([scale, rounding, ceiling], np.float32), plane
        )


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
            blocks = self._interpolator.apply(values, self._blocks)
            if self._network:
                blocks = self._network(blocks, located.noise)
            self._painter.paint(blocks, peak, ceiling, plane)
        return planes


@kernel
def _paint(pixels: Floats, left: int, top: int, runs: Indices, terms: Floats, plane: Image) -> None:
    scale, rounding, ceiling, zero = terms[0], terms[1], terms[2], np.float32(0)
    for y, start, stop in runs:
        source, target = pixels[y - top, start - left : stop - left], plane[y, start:stop]
        for x in range(len(target)):
            value = source[x] * scale + rounding
            value = value if value > zero else zero
            target[x] = value if value < ceiling else ceiling
