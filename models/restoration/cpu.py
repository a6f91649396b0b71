"""From core values to the picture on the CPU, in one band of rows for each thread."""

from collections.abc import Mapping
from functools import partial
from itertools import pairwise

import numpy as np

from uncomb.models.arrays import Floats, Image, Indices, Scratch, Shorts
from uncomb.models.bundle.bundle import Bundle
from uncomb.models.interpolation.linear import Interpolator, interpolate
from uncomb.models.interpolation.upsampler import Upsampler, UpsamplingTables, rounding, upsample
from uncomb.models.restoration.corenet.kernels import REACH
from uncomb.models.restoration.corenet.two_ranges import TwoRanges, correct, prepare_both, ranges
from uncomb.models.restoration.method import CoreReading
from uncomb.models.runtime.jit import kernel
from uncomb.models.runtime.parallel import cores_available, run_together

_LEAST_BAND_ROWS = 24
_LEAST_BAND_PIXELS = 150_000
"""Without the network, a smaller band is done before another thread has woken."""


class CpuBackend:
    """Interpolates a frame's cores, runs a CoreNet if it has one, and upsamples to the frame's pixels."""

    device = "CPU"

    def __init__(
        self, bundle: Bundle, interpolator: Interpolator, corenet: Mapping[str, Image] | None
    ) -> None:
        grid, mask = interpolator.grid, bundle.mask
        self._interpolator = interpolator
        self._planes = Scratch()
        work = np.cumsum(grid.active.sum(axis=1))
        most = len(work) // _LEAST_BAND_ROWS if corenet else int(mask.sum()) // _LEAST_BAND_PIXELS
        bands = max(1, min(cores_available(), most))
        cuts = [0, *np.searchsorted(work, work[-1] * np.arange(1, bands) / bands).tolist(), len(work)]
        blocks, upsampler = interpolator.new_blocks(), Upsampler(grid, mask)
        network, reach = (prepare_both(corenet, grid), REACH) if corenet else (None, 0)
        self._bands = [
            partial(
                _restore_band,
                interpolator.tables(first - reach, last + 1 + reach),
                network,
                (first, min(last + 1, len(work))),
                upsampler.upsampling(first, last),
                blocks,
            )
            for first, last in pairwise(cuts)
        ]

    def run(self, cores: CoreReading, ceiling: float) -> Image:
        """Returns planes like the frame's. The next call overwrites those of a colour picture."""
        located = cores.located
        zeros = self._planes if len(located.planes) > 1 else np.zeros
        planes = zeros(located.planes.shape, located.planes.dtype)
        for values, peak, plane in zip(cores.values, located.layout.peak, planes, strict=True):
            values = self._interpolator.denoised(values, located.noise)
            levels = ranges(values, np.inf if plane.dtype.kind == "f" else float(peak))
            scaling = float(peak), rounding(plane), float(ceiling)
            run_together(
                [partial(band, values, levels, located.noise, scaling, plane) for band in self._bands]
            )
        return planes


@kernel
def _restore_band(
    tables: tuple[Indices, Indices, Shorts],
    network: TwoRanges | None,
    rows: tuple[int, int],
    upsampling: UpsamplingTables,
    blocks: Floats,
    values: Floats,
    levels: tuple[float, float, float],
    noise: float,
    scaling: tuple[float, float, float],
    plane: Image,
) -> None:
    """One kernel, since a thread that came back for the GIL between steps would wait for the window."""
    interpolate(values, *tables, blocks)
    if network is not None:
        blocks = correct(network, blocks, levels, noise, rows)
    upsample(upsampling, blocks, *scaling, plane)
