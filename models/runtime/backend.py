"""The array operations that numpy and torch spell differently, so that an algorithm is written once for both.

This is the CPU's side, and `torch_backend` is the GPU's. All arrays are float32 unless they hold indices.
A stack of maps has any leading axes, and then rows and columns.
"""

from collections.abc import Callable
from functools import cache
from types import ModuleType
from typing import Any, TypeAlias

import cv2
import numpy as np
from scipy import fft

from uncomb.models.arrays import Doubles, Floats, Image, Indices
from uncomb.models.runtime import simd, stacks
from uncomb.models.runtime.formulas import Formula, evaluate, in_formulas
from uncomb.models.runtime.jit import kernel
from uncomb.models.runtime.simd import load_scalar

Array: TypeAlias = Any
"""A numpy array or a torch tensor, as the backend has it."""
TINY = 1e-12
"""Keeps a ratio finite where there are no samples, or no light."""
NEIGHBOURS = 6
_FEW = 4
"""So many rows, such as a colour frame's, fit the lanes of one short vector."""
MATMUL_COLUMNS = 16
"""A product is quickest with at least this many columns."""


class Backend:
    """Computes with numpy, OpenCV and compiled kernels."""

    xp: ModuleType = np
    """The module for what both libraries spell alike, such as `stack`, `sqrt` and `where`."""
    fft: ModuleType = fft
    in_torch = False
    """Whether its arrays are tensors, which compiled kernels cannot read."""

    def array(self, values: Any) -> Array:
        """Returns host values as an array of the backend: int32 for integers, and otherwise float32."""
        values = np.asarray(values)
        return np.ascontiguousarray(values, np.int32 if values.dtype.kind in "iu" else np.float32)

    def pixels(self, image: Image) -> Array:
        """Returns a host image of uint8, uint16 or float32 as float32. It reaches a GPU in its own type."""
        return np.asarray(image, np.float32)

    def to_numpy(self, array: Array) -> Image:
        """Returns an array's values on the host, which waits for a GPU to finish."""
        return np.asarray(array)

    def each(self, formula: Formula, *arguments: Array) -> Array:
        """Returns a stack of the results of one of `formulas`, for each element of the arguments.

        They are numbers, and arrays of one shape. With a leading axis of channels, an array may also be
        the same for all channels, or hold one number for each.
        """
        return evaluate(formula, arguments)

    def blur(self, maps: Array, sigma: float) -> Array:
        """Returns the maps through a Gaussian of `sigma` pixels, repeating their borders."""
        return stacks.blur(_stack(maps), gaussian_taps(sigma)).reshape(maps.shape)

    def wide_blur(self, image: Array, sigma: float) -> Array:
        """Returns one map through a Gaussian that reaches four sigmas each way, mirroring its borders."""
        return cv2.GaussianBlur(image, (0, 0), sigma)

    def shrink(self, maps: Array, factor: int) -> Array:
        """Returns the mean of each whole square of `factor` pixels a side."""
        small = stacks.shrink(_stack(maps), factor)
        return small.reshape(*maps.shape[:-2], *small.shape[1:])

    def resize(self, maps: Array, shape: tuple[int, int]) -> Array:
        """Returns the maps enlarged to (rows, columns) by linear interpolation."""
        large = np.empty((*maps.shape[:-2], *shape), np.float32)
        for one, out in zip(_stack(maps), large.reshape(-1, *shape), strict=True):
            cv2.resize(one, shape[::-1], out)
        return large

    def sample(self, maps: Array, places: Array) -> Array:
        """Returns (k, ...): the (k, rows, columns) maps interpolated linearly at (2, ...) places, as x and y.

        Places beyond the border read the border.
        """
        values = stacks.sample(_stack(maps), np.ascontiguousarray(places).reshape(2, -1))
        return values.reshape(len(maps), *places.shape[1:])

    def sum_by(self, index: Array, amounts: Array, count: int) -> Array:
        """Returns (k, count): the sums of the (k, n) amounts that share each of the n indices."""
        return _sum_by(index, np.ascontiguousarray(amounts), count)

    def pick(self, values: Array, index: Array) -> Array:
        """Returns (k, n): each row of the (k, m) values at the n indices."""
        return _pick(np.ascontiguousarray(values), index)

    def mean_of(self, values: Array, indices: Array) -> Array:
        """Returns (k, n): for each row of the (k, m) values, the mean of those at each of (n, 6) indices."""
        mean_of = _mean_of_few if 1 < len(values) <= _FEW else _mean_of
        return mean_of(np.ascontiguousarray(values), indices)

    def median(self, values: Array) -> Array:
        """Returns the lower median of all the values."""
        rank = (values.size - 1) // 2
        return np.partition(values, rank, axis=None)[rank]

    def quantile_among(self, values: Array, among: Array, share: float) -> Array:
        """Returns the value that lies `share` of the way up those where the mask `among` is true."""
        chosen = values[among]
        rank = int(share * len(chosen))
        return np.partition(chosen, rank)[rank]

    def products(self, rows: Array) -> Array:
        """Returns (k, k) in float64: the dot product of each pair of the (k, n) rows."""
        return _products(np.ascontiguousarray(rows))

    def matmul(self, first: Array, second: Array) -> Array:
        """Multiplies two small matrices. BLAS would wake its threads, which spin and starve the window."""
        columns = second.shape[1]
        if columns < MATMUL_COLUMNS:
            return self.matmul(first, np.pad(second, ((0, 0), (0, MATMUL_COLUMNS - columns))))[:, :columns]
        return _matmul(np.ascontiguousarray(first), np.ascontiguousarray(second))

    def solver(self, matrix: Array) -> Callable[[Array], Array]:
        """Factorises a positive definite matrix, and returns the function that solves it for a vector."""
        factor = _cholesky(matrix.astype(np.float64))
        return lambda vector: _substitute(factor, vector.astype(np.float64)).astype(np.float32)


@cache
def gaussian_taps(sigma: float) -> Floats:
    """Returns a Gaussian of unit sum that reaches 2.5 sigmas each way."""
    return np.asarray(cv2.getGaussianKernel(2 * round(2.5 * sigma) + 1, sigma, cv2.CV_32F), np.float32)


def grey(channels: Array) -> Array:
    """Returns the mean along the first axis, which for a single channel is a view of it."""
    return channels[0] if len(channels) == 1 else sum(channels[1:], channels[0]) * (1 / len(channels))


@in_formulas
def ramp(values: Array, zero_at: float, one_at: float) -> Array:
    """Returns 0 at `zero_at` and 1 at `one_at`, linear between them and constant beyond."""
    return ((values - zero_at) * (1 / (one_at - zero_at))).clip(0, 1)


def _stack(maps: Image) -> Floats:
    return np.ascontiguousarray(maps, np.float32).reshape(-1, *maps.shape[-2:])


@kernel
def _sum_by(index: Indices, amounts: Floats, count: int) -> Floats:
    totals = np.zeros((len(amounts), count), np.float32)
    for row in range(len(amounts)):
        for at in range(len(index)):
            totals[row, np.uint32(index[at])] += amounts[row, at]
    return totals


@kernel
def _pick(values: Floats, index: Indices) -> Floats:
    picked = np.empty((len(values), len(index)), np.float32)
    for row in range(len(values)):
        for at in range(len(index)):
            picked[row, at] = values[row, np.uint32(index[at])]
    return picked


@kernel
def _mean_of(values: Floats, indices: Indices) -> Floats:
    means = np.empty((len(values), len(indices)), np.float32)
    for row in range(len(values)):
        source = values[row]
        for at in range(len(indices)):
            total = np.float32(0)
            for column in range(NEIGHBOURS):
                total += load_scalar(source, load_scalar(indices, at * NEIGHBOURS + column))
            means[row, at] = total * np.float32(1 / NEIGHBOURS)
    return means


@kernel
def _mean_of_few(values: Floats, indices: Indices) -> Floats:
    """Interleaves the rows, so that one load fetches all of a neighbour's values."""
    (rows, size), count = values.shape, len(indices)
    mixed, sums = np.empty(_FEW * size, np.float32), np.empty(_FEW * count, np.float32)
    a, b, c, d = values[0], values[1], values[2 % rows], values[3 % rows]
    for at in range(size):
        mixed[4 * at], mixed[4 * at + 1], mixed[4 * at + 2], mixed[4 * at + 3] = a[at], b[at], c[at], d[at]
    for at in range(count):
        total = simd.zeros(_FEW)
        for column in range(NEIGHBOURS):
            neighbour = simd.load(mixed, _FEW * load_scalar(indices, at * NEIGHBOURS + column), _FEW)
            total = simd.fma(neighbour, 1 / NEIGHBOURS, total)
        simd.store(sums, _FEW * at, total)
    means = np.empty((_FEW, count), np.float32)
    a, b, c, d = means[0], means[1], means[2], means[3]
    for at in range(count):
        a[at], b[at], c[at], d[at] = sums[4 * at], sums[4 * at + 1], sums[4 * at + 2], sums[4 * at + 3]
    return means[:rows]


@kernel
def _products(rows: Floats) -> Doubles:
    products = np.empty((len(rows), len(rows)))
    for first in range(len(rows)):
        for second in range(first + 1):
            one, other, total = rows[first], rows[second], np.float32(0)
            for at in range(len(one)):
                total += one[at] * other[at]
            products[first, second] = products[second, first] = total
    return products


@kernel
def _matmul(first: Floats, second: Floats) -> Floats:
    """Takes four rows and 16 columns at a time. The last of each overlap those before, or repeat."""
    (rows, depth), columns = first.shape, second.shape[1]
    product = np.zeros((rows, columns), np.float32)
    for start in range(0, columns, MATMUL_COLUMNS):
        column = min(start, columns - MATMUL_COLUMNS)
        for top in range(0, rows, 4):
            p, q, r, s = top, min(top + 1, rows - 1), min(top + 2, rows - 1), min(top + 3, rows - 1)
            a = b = c = d = simd.zeros(MATMUL_COLUMNS)
            for inner in range(depth):
                source = simd.load(second, inner * columns + column, MATMUL_COLUMNS)
                a = simd.fma(source, load_scalar(first, p * depth + inner), a)
                b = simd.fma(source, load_scalar(first, q * depth + inner), b)
                c = simd.fma(source, load_scalar(first, r * depth + inner), c)
                d = simd.fma(source, load_scalar(first, s * depth + inner), d)
            for row, sums in ((p, a), (q, b), (r, c), (s, d)):
                simd.store(product, row * columns + column, sums)
    return product


@kernel
def _cholesky(matrix: Doubles) -> Doubles:
    """Overwrites the lower triangle with its factor. Columns go in turn, and rows four at a time."""
    last = len(matrix) - 1
    for column in range(len(matrix)):
        pivot, inverse = matrix[column, :column], 0.0
        for top in range(column, len(matrix), 4):
            p, q, r, s = top, min(top + 1, last), min(top + 2, last), min(top + 3, last)
            a, b, c, d = matrix[p, column], matrix[q, column], matrix[r, column], matrix[s, column]
            for inner in range(len(pivot)):
                a -= matrix[p, inner] * pivot[inner]
                b -= matrix[q, inner] * pivot[inner]
                c -= matrix[r, inner] * pivot[inner]
                d -= matrix[s, inner] * pivot[inner]
            if top == column:
                a = max(a, 1e-30)
                inverse = 1 / np.sqrt(a)
            for row, rest in ((s, d), (r, c), (q, b), (p, a)):
                matrix[row, column] = rest * inverse
    return matrix


@kernel
def _substitute(factor: Doubles, vector: Doubles) -> Doubles:
    for row in range(len(vector)):
        total = vector[row]
        for inner in range(row):
            total -= factor[row, inner] * vector[inner]
        vector[row] = total / factor[row, row]
    for row in range(len(vector) - 1, -1, -1):
        solved = vector[row] = vector[row] / factor[row, row]
        for inner in range(row):
            vector[inner] -= factor[row, inner] * solved
    return vector
