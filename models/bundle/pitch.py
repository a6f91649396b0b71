"""The ring that a honeycomb makes in an image's spectrum."""

from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np
from scipy import fft

from uncomb.models.arrays import Doubles, Floats, Image, Indices, Mask
from uncomb.models.optics.packing import CELL_AREA

PITCH_RANGE_PX = (3.0, 30.0)

_LARGEST_CROP = 1024
_FREQUENCIES = np.geomspace(0.02, 0.6, 70)
_FLANK = 6
"""Bins from a ring to the background on either side, and short of the next ring."""
_DIAGONAL = 7
"""Bins from a ring to one at the root of two times its frequency."""
_SECTORS = 12
"""Of 15 degrees each, which is fine enough to tell a square lattice's peaks from a hexagonal one's."""
_SQUARE_PEAKS, _SQUARE_SHARE = 8, 0.7
"""A square lattice's two directions both stand this far above the background, and hold most of the ring."""


@dataclass(frozen=True)
class Ring:
    pitch_px: float
    rms: float
    """The honeycomb's deviation in counts, without the noise."""


def to_grey(image: Image) -> Floats:
    grey = np.ascontiguousarray(image, np.float32)
    if grey.ndim == 2:
        return grey
    return np.asarray(cv2.transform(np.ascontiguousarray(grey[..., :3]), np.full((1, 3), 1 / 3)), np.float32)


def find_pitch(image: Image) -> float | None:
    """The distance between cores in pixels, or None if no honeycomb shows."""
    ring = find_ring(brightest_crop(to_grey(image)))
    return ring.pitch_px if ring else None


def brightest_crop(grey: Floats) -> Floats:
    """The part of a large frame around the centre of its light."""
    for axis in (0, 1):
        size = grey.shape[axis]
        if size > _LARGEST_CROP:
            light = grey.mean(axis=1 - axis)
            middle = np.average(np.arange(size), weights=light - light.min() + 1e-9)
            first = int(np.clip(middle - _LARGEST_CROP / 2, 0, size - _LARGEST_CROP))
            grey = (
                grey[first : first + _LARGEST_CROP] if axis == 0 else grey[:, first : first + _LARGEST_CROP]
            )
    return grey


def find_ring(grey: Floats) -> Ring | None:
    if min(grey.shape) < 32:
        return None
    padded, window, bins, counts = _layout(grey.shape)
    spectrum = fft.rfft2((grey - grey.mean()) * window, padded)
    power = spectrum.real**2 + spectrum.imag**2
    sums = np.bincount(bins, power.ravel(), counts.size + 1)[:-1].reshape(counts.shape)
    fine = _three_bins(sums) / np.maximum(_three_bins(counts), 1)
    sums, counts = (each.reshape(3, _SECTORS // 3, -1).sum(axis=1) for each in (sums, counts))
    density = _three_bins(sums) / np.maximum(_three_bins(counts), 1)
    # A honeycomb shows in all three 60-degree sectors; stripes and block patterns do not.
    weakest = density.min(axis=0)
    inner = np.arange(_FLANK, len(_FREQUENCIES) - 1)
    outer = np.minimum(inner + _FLANK, len(_FREQUENCIES) - 1)
    mean = density.mean(axis=0)
    background = np.sqrt(mean[inner - _FLANK] * mean[outer])
    samples = np.maximum(_three_bins(counts).min(axis=0)[inner], 1)
    diagonal = np.minimum(inner + _DIAGONAL, len(_FREQUENCIES) - 1)
    least = background * (1.5 + 12 / np.sqrt(samples))
    square = _is_square(fine[:, inner], fine[:, diagonal], _SQUARE_PEAKS * least)
    stands_out = ((weakest[inner] > least) | square) & (
        mean[inner] > np.maximum(mean[inner - 1], mean[inner + 1])
    )
    # A small image has too few low frequencies to show what lies inside a ring.
    stands_out &= _three_bins(counts).min(axis=0)[inner - _FLANK] > 0
    energy = np.where(stands_out, (mean[inner] - background) * _FREQUENCIES[inner] ** 2, 0)
    if not energy.any():
        return None
    # Harmonics lie further out, and may be the stronger when cores nearly touch.
    best = int(np.argmax(energy > 0.3 * energy.max()))
    band = slice(inner[best] - 3, inner[best] + 4)
    excess = np.maximum(sums.sum(axis=0)[band] - background[best] * counts.sum(axis=0)[band], 1e-30)
    frequency = np.average(_FREQUENCIES[band], weights=excess**2)
    variance = 2 * excess.sum() / (padded[0] * padded[1] * float((window**2).sum()))
    rows_per_pitch = 1 if square[best] else 1 / CELL_AREA
    return Ring(float(rows_per_pitch / frequency), float(np.sqrt(variance)))


def _is_square(density: Doubles, diagonal: Doubles, least: Doubles) -> Mask:
    """Returns which rings of (sectors, rings) have two like peaks at a right angle, both above `least`.

    Spots also peak between those two, on the `diagonal` ring. Crossed stripes and a chequerboard do not.
    """
    # A peak may lie on the border of two sectors.
    first, second = np.split(density + np.roll(density, 1, axis=0), 2)
    weaker, both = np.minimum(first, second), first + second
    peaks = (weaker > least) & (weaker > 0.2 * both) & (both > _SQUARE_SHARE * density.sum(axis=0))
    on_axes = np.add(*np.split(diagonal + np.roll(diagonal, 1, axis=0), 2))
    between = np.roll(on_axes, _SECTORS // 4, axis=0)
    return np.asarray((peaks & (between > 2 * on_axes) & (between > 1e-3 * both)).any(axis=0))


def _three_bins(values: Image) -> Doubles:
    padded = np.pad(values, ((0, 0), (1, 1)))
    return np.asarray(padded[:, :-2] + 2 * padded[:, 1:-1] + padded[:, 2:])


@lru_cache(maxsize=2)
def _layout(shape: tuple[int, int]) -> tuple[tuple[int, int], Floats, Indices, Doubles]:
    """The padded size, the window, each frequency's (sector, radius) bin, and each bin's size."""
    padded = (fft.next_fast_len(shape[0], real=True), fft.next_fast_len(shape[1], real=True))
    fy, fx = fft.fftfreq(padded[0]).astype(np.float32)[:, None], fft.rfftfreq(padded[1]).astype(np.float32)
    ratio = np.log(_FREQUENCIES[1] / _FREQUENCIES[0])
    radius = np.round(np.log(np.maximum(np.hypot(fx, fy), 1e-6) / _FREQUENCIES[0]) / ratio).astype(np.int32)
    # Turned a little, since lattices tend to be set square to the sensor.
    sector = ((np.arctan2(fy, fx) + np.pi + 0.2) / (np.pi / _SECTORS)).astype(np.int32) % _SECTORS
    size = _SECTORS * len(_FREQUENCIES)
    bins = np.where((radius >= 0) & (radius < len(_FREQUENCIES)), sector * len(_FREQUENCIES) + radius, size)
    counts = np.bincount(bins.ravel(), minlength=size + 1)[:-1].reshape(_SECTORS, -1).astype(np.float64)
    # Flat over the middle, so that light anywhere in the frame counts.
    down, across = (np.minimum(1, 8 * np.hanning(side)).astype(np.float32) for side in shape)
    return padded, np.outer(down, across), bins.ravel(), counts
