"""The linear methods. Each is a table of fixed weights from nearby cores to the points of each block."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property, partial
from weakref import WeakKeyDictionary

import numpy as np
from scipy.spatial import Delaunay, cKDTree

from uncomb.models.arrays import Doubles, Floats, Indices, Shorts
from uncomb.models.bundle.bundle import Bundle
from uncomb.models.interpolation.grid import POINTS, Grid
from uncomb.models.interpolation.undershoot import RANGE_CORES
from uncomb.models.runtime import simd
from uncomb.models.runtime.jit import kernel
from uncomb.models.runtime.parallel import cores_available

WEIGHT_UNIT = 8192
"""Weights are 16-bit multiples of 1/8192: applying them is bound by memory, not by arithmetic."""

SHRINK_SLOPE, SHRINK_FLOOR = 1.35, 0.03
"""A Wiener filter on how each core differs from its neighbours: where noise is a share s of that
difference's variance, SHRINK_SLOPE * (s - SHRINK_FLOOR) of it is dropped. The nugget covers the floor."""
SHRINK_STRIDE = 7
"""That variance is taken from every seventh core."""

_CORES_PER_BLOCK = 18
"""About two rings of a hexagonal lattice. It must be even, since the kernel takes two at a time."""
_BLOCKS_AT_ONCE = 512
"""The blocks that one thread weighs in one call, which bounds the memory for their systems."""

Weigher = Callable[[Indices, Doubles], Floats]
"""From each block's cores (blocks, k) and its points (blocks, 16, 2), in pitches, to (blocks, k, 16)."""


@dataclass(frozen=True)
class Interpolator:
    """The fixed weights that take one bundle's core values to the grid."""

    grid: Grid
    blocks: Indices
    """The flat indices of the grid's filled blocks."""
    cores: Indices
    """(blocks, k)"""
    weights: Shorts
    """(blocks, k, 16); each point's weights add up to exactly `WEIGHT_UNIT`."""
    neighbours: Indices | None
    """(cores, 6), for a method that sharpens and so must hold back in noise."""

    @classmethod
    def build(
        cls, bundle: Bundle, weigher_for: Callable[[Doubles], Weigher], sharpens: bool = False
    ) -> "Interpolator":
        """Computes the weights for a bundle. `weigher_for` takes all the cores' centres, in pitches."""
        grid = Grid.over(bundle.mask, bundle.pitch_px)
        filled = grid.filled
        centres, points = bundle.centres / bundle.pitch_px, grid.points(filled) / bundle.pitch_px
        tree, weigh = cKDTree(centres, balanced_tree=False), weigher_for(centres)

        def weigh_some(some: Doubles) -> tuple[Indices, Shorts]:
            cores = tree.query((some[:, 0] + some[:, -1]) / 2, _CORES_PER_BLOCK)[1].astype(np.int32)
            return cores, _quantise(weigh(cores, some))

        with ThreadPoolExecutor(cores_available()) as pool:
            parts = pool.map(weigh_some, np.array_split(points, -(-len(points) // _BLOCKS_AT_ONCE)))
            neighbours = tree.query(centres, 7)[1][:, 1:].astype(np.int32) if sharpens else None
            cores, weights = map(np.concatenate, zip(*parts, strict=True))
        return cls(grid, np.flatnonzero(filled).astype(np.int32), cores, weights, neighbours)

    def new_blocks(self) -> Floats:
        return np.zeros((*self.grid.active.shape, POINTS), np.float32)

    def apply(self, values: Floats, out: Floats, noise: float = 0) -> Floats:
        """Writes one channel's core values into the filled blocks of `out`, from `new_blocks`.

        `noise` is the deviation of a value.
        """
        interpolate(self.denoised(values[None], noise)[0], self.blocks, self.cores, self.weights, out)
        return out

    def denoised(self, values: Floats, noise: float) -> Floats:
        """Shrinks (channels, cores) toward their neighbours, as far as the deviation `noise` warrants."""
        if not noise or self.neighbours is None:
            return values
        return _shrink_noise(values, self.neighbours, self._sampled_neighbours, noise)

    @cached_property
    def _sampled_neighbours(self) -> Indices:
        """A table of their own, since striding through the whole one would fetch half of it."""
        assert self.neighbours is not None
        return self.neighbours[::SHRINK_STRIDE].copy()

    def tables(self, first: int, last: int) -> tuple[Indices, Indices, Shorts]:
        """Returns what `interpolate` needs for these rows of blocks."""
        part = slice(*np.searchsorted(self.blocks, np.multiply([first, last], self.grid.columns)))
        return self.blocks[part], self.cores[part], self.weights[part]


def _squared_distances(first: Floats, second: Floats) -> Floats:
    across, down = (first[:, :, None, axis] - second[:, None, :, axis] for axis in (0, 1))
    return np.asarray(across * across + down * down)


def _local(centres: Doubles, cores: Indices, points: Doubles) -> tuple[Floats, Floats]:
    """About each block's first point, where float32 is exact enough."""
    return (centres[cores] - points[:, :1]).astype(np.float32), (points - points[:, :1]).astype(np.float32)


def _kriging(centres: Doubles, cores: Indices, points: Doubles) -> Floats:
    """Ordinary kriging. Cores are modelled as blurrier than points, so the estimate undoes a core's blur."""
    between_cores, core_to_point, length, nugget = 0.7, 0.47, 1.7, 0.004
    count = cores.shape[1]
    sources, targets = _local(centres, cores, points)
    system = np.ones((len(sources), count + 1, count + 1), np.float32)
    wanted = np.ones((len(sources), count + 1, POINTS), np.float32)
    system[:, :count, :count] = np.exp(
        np.sqrt(_squared_distances(sources, sources) + between_cores**2) / -length
    )
    system += np.diag([nugget] * count + [-1]).astype(np.float32)
    wanted[:, :count] = np.exp(np.sqrt(_squared_distances(sources, targets) + core_to_point**2) / -length)
    return np.asarray(np.linalg.solve(system, wanted)[:, :count], np.float32)


def _gaussian(centres: Doubles, cores: Indices, points: Doubles) -> Floats:
    squares = _squared_distances(*_local(centres, cores, points))
    weights = np.exp(np.maximum((squares.min(axis=1, keepdims=True) - squares) / (2 * 0.4**2), -25))
    return np.asarray(weights / weights.sum(axis=1, keepdims=True))


def _triangular(mesh: Delaunay, cores: Indices, points: Doubles) -> Floats:
    centres, triangles = mesh.points, mesh.find_simplex(points)
    corners = mesh.simplices[triangles]
    a, b, c = np.moveaxis((centres[corners] - points[:, :, None]) @ [1, 1j], 2, 0)
    areas = np.abs([(b.conj() * c).imag, (c.conj() * a).imag, (a.conj() * b).imag]).astype(np.float32)
    areas /= areas.sum(axis=0)
    weights = sum((cores[:, :, None] == corners[:, None, :, i]) * areas[i][:, None] for i in range(3))
    # Beyond the outermost cores there is no triangle, or only a sliver that spans the rim.
    covered = (triangles >= 0) & (np.sum(weights, axis=1) > 0.9999)
    return np.asarray(np.where(covered[:, None], weights, _gaussian(centres, cores, points)))


def _mesh(centres: Doubles) -> Delaunay:
    from threadpoolctl import threadpool_limits

    mesh = Delaunay(centres)
    # Fills its lazy tables before several threads ask for them. That is one tiny LAPACK call a triangle,
    # and waking BLAS's threads for each takes a minute on a busy machine.
    with threadpool_limits(1, "blas"):
        mesh.find_simplex(centres[0])
    return mesh


_KRIGED = WeakKeyDictionary[Bundle, Interpolator]()


def kriging(bundle: Bundle) -> Interpolator:
    """Returns the best linear estimate from the nearest cores, which also undoes a core's blur.

    All callers with one bundle share the tables, so that a method and fusion pass one copy through the cache.
    """
    tables = _KRIGED.get(bundle)
    if tables is None:
        tables = Interpolator.build(bundle, lambda centres: partial(_kriging, centres), sharpens=True)
        _KRIGED[bundle] = tables
    return tables


def triangular(bundle: Bundle) -> Interpolator:
    """Returns linear interpolation over the cores' Delaunay triangles."""
    return Interpolator.build(bundle, lambda centres: partial(_triangular, _mesh(centres)))


def gaussian(bundle: Bundle) -> Interpolator:
    """Returns a Gaussian-weighted mean of the nearest cores."""
    return Interpolator.build(bundle, lambda centres: partial(_gaussian, centres))


def _quantise(weights: Floats) -> Shorts:
    whole = np.rint(np.clip(weights, -3, 3) * WEIGHT_UNIT).astype(np.int16)
    whole[:, 0] += WEIGHT_UNIT - whole.sum(axis=1, dtype=np.int16)
    return whole


@kernel
def _shrink_noise(values: Floats, neighbours: Indices, sampled: Indices, noise: float) -> Floats:
    """`values` are (channels, cores), and `sampled` holds every `SHRINK_STRIDE`th row of `neighbours`."""
    channels, cores = values.shape

    def difference(first: int, core: int, table: Indices, row: int) -> np.float32:
        around = np.float32(0)
        for at in range(6 * row, 6 * row + 6):
            around += simd.load_scalar(values, first + simd.load_scalar(table, at))
        return np.float32(simd.load_scalar(values, first + core) - around * np.float32(1 / 6))

    dropped = np.empty(channels, np.float32)
    for channel in range(channels):
        total = 0.0
        for row in range(len(sampled)):
            total += float(difference(channel * cores, row * SHRINK_STRIDE, sampled, row)) ** 2
        share = noise**2 / (total / len(sampled) + 1e-20)
        dropped[channel] = min(max(SHRINK_SLOPE * (share - SHRINK_FLOOR), 0), 1)
    if not dropped.any():
        return values
    shrunk = np.empty_like(values)
    for channel in range(channels):
        for core in range(cores):
            change = dropped[channel] * difference(channel * cores, core, neighbours, core)
            shrunk[channel, core] = values[channel, core] - change
    return shrunk


@kernel
def interpolate(values: Floats, blocks: Indices, cores: Indices, weights: Shorts, out: Floats) -> None:
    """Writes the weighted sums of the cores' values into the listed blocks of `out`."""
    interpolate_with_extremes(values, blocks, cores, weights, out, np.empty((0, 0, 2), np.float32))


@kernel
def interpolate_with_extremes(
    values: Floats, blocks: Indices, cores: Indices, weights: Shorts, out: Floats, extremes: Floats
) -> None:
    """Does what `interpolate` does, and writes the range of each block's nearest cores, from zero up.

    `extremes` is (rows, columns, 2). They cost little here, where the time goes in reading the weights.
    """
    flat, zero = extremes.reshape(-1), np.float32(0)
    for block in range(len(blocks)):
        even = odd = simd.zeros(POINTS)
        low, high = np.float32(np.inf), zero
        for rank in range(0, _CORES_PER_BLOCK, 2):
            at = block * _CORES_PER_BLOCK + rank
            first = simd.load_scalar(values, simd.load_scalar(cores, at))
            second = simd.load_scalar(values, simd.load_scalar(cores, at + 1))
            even = simd.fma(simd.load(weights, at * POINTS, POINTS), first, even)
            odd = simd.fma(simd.load(weights, (at + 1) * POINTS, POINTS), second, odd)
            if rank < RANGE_CORES:
                less, more = first if first < second else second, first if first > second else second
                low, high = less if less < low else low, more if more > high else high
        if len(flat):
            flat[np.uint64(2 * blocks[block])] = low if low > zero else zero
            flat[np.uint64(2 * blocks[block] + 1)] = high
        simd.store(out, blocks[block] * POINTS, simd.fma(simd.fma(even, 1, odd), 1 / WEIGHT_UNIT, 0))
