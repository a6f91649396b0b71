"""Where a bundle's cores lie on the grid, and the means of moving between cores, maps and canvases."""

import numpy as np

from uncomb.models.arrays import Indices
from uncomb.models.bundle.bundle import Bundle
from uncomb.models.interpolation.grid import BLOCK, POINTS_PER_PITCH
from uncomb.models.interpolation.linear import kriging
from uncomb.models.optics.packing import CELL_AREA
from uncomb.models.runtime.backend import Array, Backend

CORES_PER_BLOCK = float((BLOCK / POINTS_PER_PITCH) ** 2 / CELL_AREA)
_NARROW, _WIDE, _BROAD = 0.8, 1.3, 1.4
"""The sigmas of pooling, in blocks, in squares of 2 x 2 blocks and in squares of 4 x 4."""
_LEAST_GAIN = 0.1


class Geometry:
    """A canvas has the grid's points. A map has one value for each block of them, or about three cores."""

    def __init__(self, bundle: Bundle, backend: Backend) -> None:
        self.backend, self.bundle = backend, bundle
        self.interpolator = kriging(bundle)
        self.grid = grid = self.interpolator.grid
        self.map_shape: tuple[int, int] = grid.active.shape[0], grid.active.shape[1]
        self.order = _spread_out(bundle)
        """The order in which fusion takes the bundle's cores."""
        self.rank = np.argsort(self.order).astype(np.int32)
        """Each of the bundle's cores' position in that order."""
        places = ((bundle.centres[self.order] - grid.corner + 0.5) / grid.step_px - 0.5).T
        self.dimness = backend.array(1 / bundle.gains[self.order].clip(_LEAST_GAIN))
        """The variance of each core's value, over a typical core's in the same light."""
        self.places = backend.array(places)
        """The cores' (2, cores) places in points."""
        self.map_places = backend.array((places - (BLOCK - 1) / 2) / BLOCK)
        self.block_places = backend.array(np.indices(self.map_shape, float)[::-1])
        self._block_middles = BLOCK * self.block_places + (BLOCK - 1) / 2
        columns, rows = ((places + 0.5) // BLOCK).astype(int)
        self._blocks = backend.array(np.ravel_multi_index((rows, columns), self.map_shape, mode="clip"))
        assert self.interpolator.neighbours is not None
        self._neighbours = backend.array(self.rank[self.interpolator.neighbours[self.order]])
        inside = grid.sample(bundle.mask, border=0).reshape(self.map_shape[0], BLOCK, -1, BLOCK).mean((1, 3))
        self.mask = inside > 0.9
        self.inside = backend.array(inside.clip(0, 1))
        """A map of the share of each block that lies within the bundle's outline."""
        self.active = backend.array(grid.active)
        self.counts = self.total(backend.array(np.ones((1, bundle.cores))))
        """A map of the number of cores in each block."""
        self._narrow_share = 1 / (backend.blur(self.counts, _NARROW) + 0.03)
        self._wide_share = 1 / (backend.blur(backend.shrink(self.counts, 2), _WIDE) + 1e-3)
        self._broad_share = 1 / (backend.blur(backend.shrink(self.counts, 4), _BROAD) + 1e-4)
        self._broad_places = (self.block_places - 1.5) / 4
        self.narrow_cores = 4 * np.pi * _NARROW**2 * CORES_PER_BLOCK
        """How many cores' worth of noise the narrow pooling averages."""

    def around(self, values: Array) -> Array:
        """Returns the mean of each core's six neighbours, for (k, cores) values."""
        return self.backend.mean_of(values, self._neighbours)

    def total(self, amounts: Array) -> Array:
        """Returns k maps of the sums of (k, cores) amounts."""
        sums = self.backend.sum_by(self._blocks, amounts, self.map_shape[0] * self.map_shape[1])
        return sums.reshape(-1, *self.map_shape)

    def narrow(self, totals: Array) -> Array:
        """Turns maps from `total` into the mean of the nearest 20 cores or so."""
        return self.backend.blur(totals, _NARROW) * self._narrow_share

    def wide(self, totals: Array) -> Array:
        """Turns maps from `total` into the mean of the nearest 200 cores or so."""
        small = self.backend.blur(self.backend.shrink(totals, 2), _WIDE) * self._wide_share
        return self.backend.resize(small, self.map_shape)

    def broad(self, totals: Array) -> Array:
        """Turns maps from `total` into the mean of the nearest 1,000 cores or so."""
        small = self.backend.blur(self.backend.shrink(totals, 4), _BROAD) * self._broad_share
        return self.backend.sample(small, self._broad_places)

    def at_cores(self, maps: Array) -> Array:
        """Returns (k, cores): the value of each of k maps in each core's block."""
        return self.backend.pick(maps.reshape(len(maps), -1), self._blocks)

    def affine_maps(self, flow: Array) -> Array:
        """Returns six maps: each block's 2 x 3 matrix, which adds a flow in blocks to places in points."""
        columns, size = self.map_shape[1], self.map_shape[0] * self.map_shape[1]
        # Flat, each block's neighbours are slices. They are wrong only at the edge, where nothing is solved.
        flat = flow.reshape(2, size)
        padded = self.backend.xp.concatenate([flat[:, :columns], flat, flat[:, -columns:]], axis=1)
        across = padded[:, columns + 1 :][:, :size] - padded[:, columns - 1 :][:, :size]
        down = padded[:, 2 * columns :] - padded[:, :size]
        maps = self.backend.each(_affine_map, *flat, *across, *down, *self._block_middles.reshape(2, size))
        return maps.reshape(-1, *self.map_shape)

    def at_points(self, maps: Array) -> Array:
        """Returns the maps enlarged to canvases."""
        return self.backend.resize(maps, self.grid.shape)


def _affine_map(
    u: Array, v: Array, u_across: Array, v_across: Array, u_down: Array, v_down: Array, x: Array, y: Array
) -> tuple[Array, ...]:
    """Takes a flow (u, v) in blocks at the point (x, y), and how it changes over two blocks each way."""
    a, b, c, d = 0.5 * u_across, 0.5 * u_down, 0.5 * v_across, 0.5 * v_down
    return 1 + a, b, BLOCK * u - a * x - b * y, c, 1 + d, BLOCK * v - c * x - d * y


def _spread_out(bundle: Bundle) -> Indices:
    """Orders cores in bands from top to bottom, so that the canvas stays cached, and shuffles each band.

    Neighbours' windows overlap, and loading what was just stored at another offset stalls.
    """
    bands = bundle.centres[:, 1] // (4 * bundle.pitch_px)
    return np.argsort(bands + np.random.default_rng(0).random(bundle.cores)).astype(np.int32)
