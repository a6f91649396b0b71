"""Blurring a bundle's core values, without making a picture of them."""

import cv2
import numpy as np
from scipy.spatial import cKDTree

from uncomb.models.arrays import Doubles, Floats, Indices
from uncomb.models.restoration.rig.optics import GLARE_SIGMAS
from uncomb.models.runtime import simd
from uncomb.models.runtime.jit import kernel

_NEIGHBOURS = 6
_CELL_PITCHES = 1.5
"""Glare is smooth, so it is worked out on cells of this size."""
_CELL_VARIANCE = 1 / 12 + 1 / 6
"""The blur, in cells squared, that binning and bilinear reading add by themselves."""
_KERNEL_SIGMAS = 2.7


class CoreFilters:
    """Means of the cores near each core. An even field stays even, right to the rim."""

    def __init__(self, centres: Doubles, pitch_px: float) -> None:
        """`centres` is (cores, 2), as (x, y) in pixels."""
        nearest = cKDTree(centres, balanced_tree=False).query(centres, _NEIGHBOURS + 1)[1]
        self._neighbours = np.ascontiguousarray(nearest[:, 1:], np.int32)
        places = (centres - centres.min(axis=0)) / (_CELL_PITCHES * pitch_px)
        width, height = places.max(axis=0).astype(int) + 2
        self._shape = int(height), int(width)
        self._cells = (np.rint(places) @ [1, width]).astype(np.int32)
        self._corners = (np.floor(places) @ [1, width]).astype(np.int32)
        self._fractions = np.ascontiguousarray(places % 1, np.float32)
        sigmas = np.sqrt(np.square(np.divide(GLARE_SIGMAS, _CELL_PITCHES)) - _CELL_VARIANCE)
        self._kernels = [
            cv2.getGaussianKernel(2 * int(np.ceil(_KERNEL_SIGMAS * sigma)) + 1, sigma, cv2.CV_32F)
            for sigma in sigmas
        ]
        self._scales = [1 / (each + 1e-6) for each in self._blurred(np.ones(len(centres), np.float32))]

    def around(self, values: Floats) -> Floats:
        """Returns the mean of each core's six neighbours, for one channel's (cores,) values."""
        return _mean_of_neighbours(values, self._neighbours)

    def glare(self, values: Floats, weights: Doubles) -> Floats:
        """Returns a weighted sum of the values' blurs by each of `GLARE_SIGMAS`, and of their mean."""
        total = np.full(self._shape, weights[-1] * values.mean(), np.float32)
        for blurred, scale, weight in zip(self._blurred(values), self._scales, weights[:-1], strict=True):
            cv2.scaleAdd(blurred * scale, float(weight), total, total)
        return _read_bilinear(total, self._corners, self._fractions)

    def _blurred(self, values: Floats) -> list[Floats]:
        sums = _sum_by_cell(values, self._cells, self._shape)
        return [
            np.asarray(cv2.sepFilter2D(sums, -1, taps, taps, borderType=cv2.BORDER_CONSTANT), np.float32)
            for taps in self._kernels
        ]


@kernel
def _mean_of_neighbours(values: Floats, neighbours: Indices) -> Floats:
    means = np.empty_like(values)
    for core in range(len(values)):
        total = np.float32(0)
        for rank in range(_NEIGHBOURS):
            total += simd.load_scalar(values, simd.load_scalar(neighbours, _NEIGHBOURS * core + rank))
        means[core] = total / np.float32(_NEIGHBOURS)
    return means


@kernel
def _sum_by_cell(values: Floats, cells: Indices, shape: tuple[int, int]) -> Floats:
    sums = np.zeros(shape[0] * shape[1], np.float32)
    for core in range(len(values)):
        sums[np.uint64(cells[core])] += values[core]
    return sums.reshape(shape)


@kernel
def _read_bilinear(image: Floats, corners: Indices, fractions: Floats) -> Floats:
    values, width = np.empty(len(corners), np.float32), image.shape[1]
    for core in range(len(corners)):
        at, x, y = corners[core], fractions[core, 0], fractions[core, 1]
        a, b = simd.load_scalar(image, at), simd.load_scalar(image, at + 1)
        c, d = simd.load_scalar(image, at + width), simd.load_scalar(image, at + width + 1)
        upper, lower = a + x * (b - a), c + x * (d - c)
        values[core] = upper + y * (lower - upper)
    return values
