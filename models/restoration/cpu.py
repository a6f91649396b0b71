"""From core values to the picture on the CPU, in one band of rows for each thread."""

from collections.abc import Mapping
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from uncomb.models.arrays import Doubles, Floats, Image, Indices, Scratch, Shorts
from uncomb.models.bundle.bundle import Bundle
from uncomb.models.interpolation.grid import POINTS
from uncomb.models.interpolation.linear import Interpolator, interpolate_with_extremes
from uncomb.models.interpolation.undershoot import (
    BACKGROUND_REACH,
    UNDERSHOOT_REACH,
    find_floors,
    limit_blocks,
    typical_value,
)
from uncomb.models.interpolation.upsampler import Upsampler, UpsamplingTables, rounding, upsample_within
from uncomb.models.restoration.corenet.integers import to_layers
from uncomb.models.restoration.corenet.kernels import REACH, CpuCoreNet, prepare
from uncomb.models.restoration.corenet.two_ranges import correct, ranges
from uncomb.models.restoration.method import CoreReading
from uncomb.models.runtime.aligned import aligned
from uncomb.models.runtime.jit import kernel
from uncomb.models.runtime.parallel import cores_available, run_together

_LEAST_BAND_ROWS = 24
_LEAST_BAND_PIXELS = 150_000
"""Without the network, a smaller band is done before another thread has woken."""
_HEAD_START_BLOCKS, _HEAD_START_BLOCKS_LINEAR = 700, 1500
"""What the calling thread gets done, with the network and without, while the others wake."""


class _PictureBand(NamedTuple):
    """One thread's part of the grid, with the rows around it that it reads. Rows count from the top of those.

    No two threads write to one array: cache lines would pass to and fro where their parts overlap.
    """

    rows: tuple[int, int]
    """The rows of blocks that its pixels are made from."""
    pixel_rows: tuple[int, int]
    runs: Indices
    tables: tuple[Indices, Indices, Shorts]
    upsampling: UpsamplingTables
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
        self._interpolator, self._planes = interpolator, Scratch()
        self._has_network, self._sharpens = bool(corenet), interpolator.neighbours is not None
        self._upsampler = Upsampler(interpolator.grid, bundle.mask)
        bands = [self._band(first, last) for first, last in pairwise(self._cuts(bundle))]
        layers, columns = to_layers(corenet) if corenet else None, interpolator.grid.columns
        self._bands = [
            partial(_restore_band, band, prepare(layers, band.runs, columns) if layers else None)
            for band in bands
        ]

    def run(self, cores: CoreReading, ceiling: float) -> Image:
        """Returns planes like the frame's, as a view of a new array of (height, width, channels)."""
        located = cores.located
        (channels, height, width), kind = located.planes.shape, located.planes.dtype
        values = self._interpolator.denoised(cores.values, located.noise)
        levels = np.zeros((channels, 5))
        for channel, peak in enumerate(located.layout.peak.tolist()):
            counts = np.inf if kind.kind == "f" else peak
            spans = ranges(values[channel], counts) if self._has_network else (0, 0, 0)
            levels[channel] = *spans, typical_value(values[channel]) if self._sharpens else 0, peak
        picture = np.empty((height, width, channels), kind)
        shape = channels, height, width
        planes = picture.reshape(shape) if channels == 1 else self._planes(shape, kind)
        frame = values, levels, located.noise, rounding(picture), float(ceiling), planes, picture
        run_together([partial(band, *frame) for band in self._bands])
        return picture.transpose(2, 0, 1)

    def _cuts(self, bundle: Bundle) -> list[int]:
        """Returns the rows of blocks at which the bands start and end, so that all finish together."""
        work = np.cumsum(self._interpolator.grid.active.sum(axis=1))
        if self._has_network:
            most, head_start = len(work) // _LEAST_BAND_ROWS, _HEAD_START_BLOCKS
        else:
            most, head_start = int(bundle.mask.sum()) // _LEAST_BAND_PIXELS, _HEAD_START_BLOCKS_LINEAR
        bands = max(1, min(cores_available(), most))
        head_start = min(head_start // bundle.channels, int(work[-1]) // 4)
        ends = head_start + (work[-1] - head_start) * np.arange(1, bands) / bands
        return [0, *np.searchsorted(work, ends).tolist(), len(work)]

    def _band(self, first: int, last: int) -> _PictureBand:
        """Prepares the pixels that start in these rows of blocks."""
        grid = self._interpolator.grid
        reads_far = self._sharpens or self._has_network
        reach = UNDERSHOOT_REACH + max(REACH, BACKGROUND_REACH) if reads_far else 1
        top, bottom = max(first - reach, 0), min(last + 1 + reach, len(grid.runs))
        blocks, cores, weights = self._interpolator.tables(top, bottom)
        unbounded = np.tile(np.array([0, np.inf], np.float32), (bottom - top, grid.columns, 1))
        points = np.zeros((bottom - top, grid.columns, POINTS))
        return _PictureBand(
            (first - top, min(last + 1, bottom) - top),
            self._upsampler.pixel_rows(first, last),
            grid.runs[top:bottom],
            (blocks - np.int32(top * grid.columns), cores, weights),
            self._upsampler.upsampling(first, last, origin=top),
            aligned(points, np.float32),
            unbounded,
            unbounded.copy(),
            aligned(points, np.float32),
            self._sharpens,
        )


@kernel
def _restore_band(
    band: _PictureBand,
    network: CpuCoreNet | None,
    values: Floats,
    levels: Doubles,
    noise: float,
    half: float,
    ceiling: float,
    planes: Image,
    picture: Image,
) -> None:
    """One kernel, since a thread that came back for the GIL between steps would wait for the window.

    `levels` holds for each channel the three results of `ranges`, the typical value and the flat's peak.
    A grey picture is its own plane. Colour `planes` are zero outside the bundle.
    """
    (first, last), (top, bottom) = band.rows, band.pixel_rows
    wider = max(first - UNDERSHOOT_REACH, 0), min(last + UNDERSHOOT_REACH, len(band.runs))
    if len(planes) == 1:
        _clear(planes[0, top:bottom].reshape(-1))
    for channel in range(len(planes)):
        low, dim, high, typical, peak = levels[channel]
        blocks, limits = band.interpolated, band.extremes
        interpolate_with_extremes(values[channel], *band.tables, blocks, band.extremes)
        if network is not None:
            blocks = correct(network, blocks, (low, dim, high), noise, wider)
        if band.sharpens:
            limits = band.ranges
            find_floors(band.extremes, typical, wider[0], wider[1], limits)
            blocks = limit_blocks(blocks, limits, band.runs, first, last, band.limited)
        upsample_within(band.upsampling, blocks, limits, peak, half, ceiling, planes[channel])
    if len(planes) > 1:
        _interleave(planes, top, bottom, picture[top:bottom].reshape(-1))


@kernel
def _clear(pixels: Image) -> None:
    for at in range(len(pixels)):
        pixels[at] = 0


@kernel
def _interleave(planes: Image, top: int, bottom: int, pixels: Image) -> None:
    """Writes these rows of (3, height, width) into flat RGB `pixels`."""
    red = planes[0, top:bottom].reshape(-1)
    green = planes[1, top:bottom].reshape(-1)
    blue = planes[2, top:bottom].reshape(-1)
    for at in range(len(red)):
        pixels[3 * at], pixels[3 * at + 1], pixels[3 * at + 2] = red[at], green[at], blue[at]
