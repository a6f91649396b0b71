"""Where the cores of a bundle lie."""

from typing import Literal

import numpy as np
from scipy.spatial import cKDTree

from uncomb.models.arrays import Doubles

CELL_AREA = np.sqrt(3) / 2
"""The area of one core's cell in a hexagonal lattice, in square pitches."""

Packing = Literal["hexagonal", "square"]


def cell_area(packing: Packing) -> float:
    """Returns the area of one core's cell, in square pitches."""
    return 1.0 if packing == "square" else float(CELL_AREA)


def bundle_radius(cores: int, packing: Packing = "hexagonal") -> float:
    """Returns the radius, in pitches, of a bundle with this many cores."""
    return float(np.sqrt(cores * cell_area(packing) / np.pi))


def pack_square(cores: int, disorder: float, rng: np.random.Generator) -> Doubles:
    """Returns (cores, 2) centres in pitches about the origin, in one square lattice at a random angle.

    Each core strays by half of `disorder`, as stacked fibres hold each other in line.
    """
    reach = int(bundle_radius(cores, "square")) + 2
    axis = np.arange(-reach, reach + 1)
    sites = (axis + 1j * axis[:, None]).ravel() * np.exp(1j * rng.uniform(0, np.pi / 2))
    points = np.c_[sites.real, sites.imag] + rng.normal(0, disorder / 2, (len(sites), 2))
    points = points[np.argsort(np.hypot(*points.T))[:cores]]
    return np.asarray(points[np.lexsort((points[:, 0], np.round(points[:, 1])))])


def pack_cores(cores: int, grain: float, disorder: float, rng: np.random.Generator) -> Doubles:
    """Returns (cores, 2) centres in pitches about the origin.

    A drawn bundle is a mosaic of hexagonal grains, about `grain` pitches across and each at its own
    angle, of fibres whose sizes differ by `disorder`. Letting them push each other closes the seams.
    """
    radius = bundle_radius(cores)
    points = _grains(radius + 4, grain, rng)
    points += rng.normal(0, disorder, points.shape)
    sizes = 1 + rng.normal(0, disorder, len(points))
    for _ in range(2):
        points = _relax(points, sizes)
    points = points[np.sort(np.argsort(np.hypot(*points.T))[:cores])]
    points *= radius / np.quantile(np.hypot(*points.T), 0.9) * np.sqrt(0.9)
    return points[np.lexsort((points[:, 0], np.round(points[:, 1])))]


def _grains(radius: float, grain: float, rng: np.random.Generator) -> Doubles:
    seeds = rng.uniform(-radius, radius, (max(1, round((2 * radius / grain) ** 2)), 2))
    # Every lattice site that a grain owns is the nearest site to some point of a fine raster.
    axis = np.arange(-radius, radius, 0.6)
    raster = (axis[None, :] + 1j * axis[:, None]).ravel()
    raster = raster[np.abs(raster) < radius]
    tree = cKDTree(seeds)
    owner = tree.query(np.c_[raster.real, raster.imag])[1]
    turn = np.exp(1j * rng.uniform(0, np.pi, len(seeds)))[owner]
    origin = (seeds[:, 0] + 1j * seeds[:, 1])[owner]
    local = (raster - origin) / turn
    row = np.round(local.imag / CELL_AREA)
    column = np.round(local.real - row / 2)
    first = np.unique((owner * 4096 + row) * 4096 + column, return_index=True)[1]
    sites = ((column + row / 2 + 1j * row * CELL_AREA) * turn + origin)[first]
    points = np.c_[sites.real, sites.imag]
    return np.asarray(points[tree.query(points)[1] == owner[first]])


def _relax(points: Doubles, sizes: Doubles) -> Doubles:
    first, second = cKDTree(points).query_pairs(1.5, output_type="ndarray").T
    contact = 1.12 * (sizes[first] + sizes[second]) / 2
    z = points[:, 0] + 1j * points[:, 1]
    # The outermost fibres stand in for the jacket.
    free = np.abs(z) < np.abs(z).max() - 2
    for _ in range(12):
        gap = z[first] - z[second]
        push = 0.3 * gap * np.maximum(contact / np.abs(gap) - 1, 0)
        move = np.zeros_like(z)
        np.add.at(move, first, push)
        np.subtract.at(move, second, push)
        z += move * free
    return np.column_stack([z.real, z.imag])
