"""The CPU's filters for stacks of small maps, as (maps, rows, columns). `backend` describes them.

Each takes a whole stack in one call, since a library's call for each map would cost more than its arithmetic.
"""

import numpy as np

from uncomb.models.arrays import Floats
from uncomb.models.runtime import simd
from uncomb.models.runtime.jit import kernel
from uncomb.models.runtime.simd import load_scalar

_LANES = 16


@kernel
def blur(maps: Floats, taps: Floats) -> Floats:
    """Filters along x and then y. A row's last vector spills into the next, which then overwrites it."""
    (count, height, width), reach = maps.shape, len(taps) // 2
    stride = width + 2 * reach + _LANES
    padded, across = np.zeros((height, stride), np.float32), np.empty((height, stride), np.float32)
    blurred = np.empty(maps.size + _LANES, np.float32)
    for index in range(count):
        for y in range(height):
            row, line = maps[index, y], padded[y, reach:]
            for x in range(width):
                line[x] = row[x]
            for x in range(reach):
                padded[y, x], line[width + x] = row[0], row[width - 1]
        for y in range(height):
            for at in range(y * stride, y * stride + width, _LANES):
                sums = simd.zeros(_LANES)
                for tap in range(len(taps)):
                    sums = simd.fma(simd.load(padded, at + tap, _LANES), load_scalar(taps, tap), sums)
                simd.store(across, at, sums)
        for y in range(height):
            for x in range(0, width, _LANES):
                sums = simd.zeros(_LANES)
                for tap in range(len(taps)):
                    at = min(max(y + tap - reach, 0), height - 1) * stride + x
                    sums = simd.fma(simd.load(across, at, _LANES), load_scalar(taps, tap), sums)
                simd.store(blurred, (index * height + y) * width + x, sums)
    return blurred[: maps.size]


@kernel
def shrink(maps: Floats, factor: int) -> Floats:
    """Sums down the columns and then across them."""
    count, height, width = len(maps), maps.shape[1] // factor, maps.shape[2] // factor
    small, sums = np.empty((count, height, width), np.float32), np.empty(maps.shape[2], np.float32)
    share = np.float32(1 / factor**2)
    for index in range(count):
        for y in range(height):
            for line in range(factor):
                row = maps[index, factor * y + line]
                for x in range(len(sums)):
                    sums[x] = sums[x] + row[x] if line else row[x]
            out = small[index, y]
            # Constant factors let the usual cases be vectorised.
            if factor == 2:
                for x in range(width):
                    out[x] = share * (sums[2 * x] + sums[2 * x + 1])
            elif factor == 4:
                for x in range(width):
                    out[x] = share * (sums[4 * x] + sums[4 * x + 1] + sums[4 * x + 2] + sums[4 * x + 3])
            else:
                for x in range(width):
                    out[x] = 0
                    for column in range(factor * x, factor * (x + 1)):
                        out[x] += share * sums[column]
    return small


@kernel
def sample(maps: Floats, places: Floats) -> Floats:
    """Returns (maps, n), for (2, n) places."""
    (count, height, width), size = maps.shape, places.shape[1]
    corners, across, down = np.empty(size, np.int32), np.empty(size, np.float32), np.empty(size, np.float32)
    for at in range(size):
        x, y = _within(places[0, at], width), _within(places[1, at], height)
        left, top = np.int32(x), np.int32(y)
        corners[at] = top * np.int32(width) + left
        across[at], down[at] = x - np.float32(left), y - np.float32(top)
    values, squares = np.empty((count, size), np.float32), np.empty(4 * size, np.float32)
    for index in range(count):
        # Fetching pairs of pixels in a loop of its own lets the arithmetic be vectorised.
        image, out = maps[index], values[index]
        for at in range(size):
            simd.store(squares, 2 * at, simd.load(image, corners[at], 2))
            simd.store(squares, 2 * (size + at), simd.load(image, corners[at] + width, 2))
        upper, lower = squares[: 2 * size], squares[2 * size :]
        for at in range(size):
            first = upper[2 * at] + down[at] * (lower[2 * at] - upper[2 * at])
            second = upper[2 * at + 1] + down[at] * (lower[2 * at + 1] - upper[2 * at + 1])
            out[at] = first + across[at] * (second - first)
    return values


@kernel
def _within(place: np.float32, side: int) -> np.float32:
    """Is written so that NaN reads the first pixel."""
    last = np.float32(side - 1.001)
    return (place if place < last else last) if place > 0 else np.float32(0)
