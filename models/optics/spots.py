"""Gaussian spots on a pixel grid: summing an image under them, and drawing them."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from uncomb.models.arrays import Doubles, Floats, Indices
from uncomb.models.runtime import simd
from uncomb.models.runtime.jit import kernel

_SIMD_WIDTH = 8


@dataclass(frozen=True)
class Spots:
    """Separable spots of unit sum on an image of one shape, cut off at its edges."""

    shape: tuple[int, int]
    corners: Indices
    """The first pixel of each spot's window, as (spots, 2) in (x, y)."""
    across: Floats
    down: Floats
    """The weights along x (`across`) and y (`down`), each (spots, window)."""

    @classmethod
    def at(cls, shape: tuple[int, int], centres: Doubles, sigma_px: ArrayLike, reach: float = 3) -> "Spots":
        """Places spots at `centres`.

        `sigma_px` broadcasts to (spots, 2), and windows span `reach` sigmas each way.
        """
        sigma = np.broadcast_to(np.asarray(sigma_px, np.float32), centres.shape)
        rows = max(3, int(np.ceil(2 * reach * sigma.mean())))
        columns = -(-rows // _SIMD_WIDTH) * _SIMD_WIDTH
        if rows > shape[0] or columns > shape[1]:
            raise ValueError(f"An image of shape {shape} is smaller than one spot.")
        left, across = _profiles(centres[:, 0], sigma[:, :1], columns, shape[1])
        top, down = _profiles(centres[:, 1], sigma[:, 1:], rows, shape[0])
        return cls(shape, np.c_[left, top], across, down)

    def gather(self, image: Floats) -> Floats:
        """Returns the weighted mean of the image under each spot."""
        if image.shape != self.shape:
            raise ValueError(f"Expected an image of shape {self.shape}, not {image.shape}.")
        return _gather(np.ascontiguousarray(image, np.float32), self.corners, self.across, self.down)

    def draw(self, totals: Floats) -> Floats:
        """Returns an image in which each spot adds up to its total: the transpose of `gather`."""
        image = np.zeros(self.shape, np.float32)
        totals = np.ascontiguousarray(totals, np.float32).reshape(len(self.corners))
        _draw(image, self.corners, self.across, self.down, totals)
        return image


def _profiles(centres: Doubles, sigma: Floats, window: int, size: int) -> tuple[Indices, Floats]:
    def weights(first: Doubles) -> Floats:
        offsets = (first - centres).astype(np.float32)[:, None] + np.arange(window, dtype=np.float32)
        # The floor keeps products of two weights clear of denormal numbers, which are slow.
        return np.asarray(np.exp(np.maximum(-0.5 * (offsets / sigma) ** 2, -25)))

    first = np.ceil(centres - window / 2)
    inside = np.clip(first, 0, size - window)
    return inside.astype(np.int32), weights(inside) / weights(first).sum(axis=1, keepdims=True)


@kernel
def _gather(image: Floats, corners: Indices, across: Floats, down: Floats) -> Floats:
    width, columns, rows = image.shape[1], across.shape[1], down.shape[1]
    values = np.empty(len(corners), np.float32)
    for spot in range(len(corners)):
        corner = corners[spot, 1] * width + corners[spot, 0]
        total = simd.zeros(_SIMD_WIDTH)
        for i in range(0, columns, _SIMD_WIDTH):
            strip = simd.zeros(_SIMD_WIDTH)
            for j in range(rows):
                strip = simd.fma(simd.load(image, corner + j * width + i, _SIMD_WIDTH), down[spot, j], strip)
            total = simd.fma(strip, simd.load(across, spot * columns + i, _SIMD_WIDTH), total)
        values[spot] = simd.reduce_add(total)
    return values


@kernel
def _draw(image: Floats, corners: Indices, across: Floats, down: Floats, totals: Floats) -> None:
    width, columns, rows = image.shape[1], across.shape[1], down.shape[1]
    # Neighbours overlap, and loading what was just stored at another offset stalls; so take every fourth.
    for start in range(4):
        for spot in range(start, len(corners), 4):
            corner = corners[spot, 1] * width + corners[spot, 0]
            for i in range(0, columns, _SIMD_WIDTH):
                row = simd.fma(simd.load(across, spot * columns + i, _SIMD_WIDTH), totals[spot], 0)
                for j in range(rows):
                    at = corner + j * width + i
                    simd.store(image, at, simd.fma(row, down[spot, j], simd.load(image, at, _SIMD_WIDTH)))
