"""From core values to the picture on the CPU, in one band of rows for each thread."""

from collections.abc import Mapping
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from uncomb.models.arrays import Floats, Image, Indices, Scratch, Shorts
from uncomb.models.bundle.bundle import Bundle
from uncomb.models.interpolation.linear import Interpolator, interpolate_with_extremes
from uncomb.models.interpolation.undershoot import (
    BACKGROUND_REACH,
    UNDERSHOOT_REACH,
    find_floors,
    limit_blocks,
    typical_value,
)
from uncomb.models.interpolation.upsampler import Upsampler, UpsamplingTables, rounding, upsample_within
from uncomb.models.restoration.corenet.kernels import REACH
from uncomb.models.restoration.corenet.two_ranges import TwoRanges, correct, prepare_both, ranges
from uncomb.models.restoration.method import CoreReading
from uncomb.models.runtime.jit import kernel
from uncomb.models.runtime.parallel import cores_available, run_together

_LEAST_BAND_ROWS = 24
_LEAST_BAND_PIXELS = 150_000
"""Without the network, a smaller band is done before another thread has woken."""


class _SharedArrays(NamedTuple):
    """What all bands work in. Where two overlap, they write the very same numbers."""

    runs: Indices
    interpolated: Floats
    extremes: Floats
    ranges: Floats
    limited: Floats
    sharpens: bool


class CpuBackend:
    """Interpolates a frame's cores, runs a CoreNet if it has one, and upsamples to the frame's pixels."""

    device = "CPU"

    def __init__(
        self, bundle: Bundle, interpolator: Interpolator, corenet: Mapping[str, Image] | None
    ) -> None:
        grid, mask = interpolator.grid, bundle.mask
        self._interpolator = interpolator
        self._has_network, self._sharpens = bool(corenet), interpolator.neighbours is not None
        self._planes = Scratch()
        work = np.cumsum(grid.active.sum(axis=1))
        most = len(work) // _LEAST_BAND_ROWS if corenet else int(mask.sum()) // _LEAST_BAND_PIXELS
        bands = max(1, min(cores_available(), most))
        cuts = [0, *np.searchsorted(work, work[-1] * np.arange(1, bands) / bands).tolist(), len(work)]
        upsampler = Upsampler(grid, mask)
        unbounded = np.tile(np.array([0, np.inf], np.float32), (*grid.active.shape, 1))
        shared = _SharedArrays(
            grid.runs,
            interpolator.new_blocks(),
            unbounded,
            unbounded.copy(),
            interpolator.new_blocks(),
            self._sharpens,
        )
        network = prepare_both(corenet, grid) if corenet else None
        reach = UNDERSHOOT_REACH + max(REACH, BACKGROUND_REACH) if self._sharpens or corenet else 1
        self._bands = [
            partial(
                _restore_band,
                interpolator.tables(first - reach, last + 1 + reach),
                network,
                (first, min(last + 1, len(work))),
                upsampler.upsampling(first, last),
                shared,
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
            counts = np.inf if plane.dtype.kind == "f" else float(peak)
            levels = ranges(values, counts) if self._has_network else (0.0, 0.0, 0.0)
            typical = typical_value(values) if self._sharpens else 0.0
            scaling = float(peak), rounding(plane), float(ceiling)
            run_together(
                [
                    partial(band, values, levels, typical, located.noise, scaling, plane)
                    for band in self._bands
                ]
            )
        return planes


@kernel
def _restore_band(
    tables: tuple[Indices, Indices, Shorts],
    network: TwoRanges | None,
    rows: tuple[int, int],
    upsampling: UpsamplingTables,
    shared: _SharedArrays,
    values: Floats,
    levels: tuple[float, float, float],
    typical: float,
    noise: float,
    scaling: tuple[float, float, float],
    plane: Image,
) -> None:
    """One kernel, since a thread that came back for the GIL between steps would wait for the window."""
    blocks, (first, last) = shared.interpolated, rows
    interpolate_with_extremes(values, *tables, blocks, shared.extremes)
    if not shared.sharpens:
        upsample_within(upsampling, blocks, shared.extremes, *scaling, plane)
        return
    wider = max(first - UNDERSHOOT_REACH, 0), min(last + UNDERSHOOT_REACH, len(blocks))
    if network is not None:
        blocks = correct(network, blocks, levels, noise, wider)
    find_floors(shared.extremes, typical, wider[0], wider[1], shared.ranges)
    blocks = limit_blocks(blocks, shared.ranges, shared.runs, first, last, shared.limited)
    upsample_within(upsampling, blocks, shared.ranges, *scaling, plane)
