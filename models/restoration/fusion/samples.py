"""Cores as samples of a canvas: reading it as they would, and the transpose.

A place is (x, y) in 1/64 of a canvas point. A core sees 4 x 4 points, and one whose window leaves the
canvas sees nothing.
"""

from typing import Any

import numpy as np

from uncomb.models.arrays import Floats, Indices
from uncomb.models.runtime import simd
from uncomb.models.runtime.jit import kernel

PHASE_BITS = 6
PHASES = 1 << PHASE_BITS
_TAPS = 4


def design_taps(sigma: float) -> Floats:
    """(phases, 4): the closest that four points come to a Gaussian of `sigma` points, on a natural scene."""
    frequencies = np.linspace(0.002, 0.5, 100)
    offsets = np.arange(_TAPS) - 1 - np.arange(PHASES)[:, None] / PHASES
    amplitude = np.exp(-6 * frequencies**2) / frequencies
    waves = amplitude[:, None] * np.exp(2j * np.pi * frequencies[:, None] * offsets[:, None])
    wanted = amplitude * np.exp(-2 * (np.pi * sigma * frequencies) ** 2)
    taps = np.linalg.pinv(np.concatenate([waves.real, waves.imag], axis=1)) @ np.r_[wanted, 0 * wanted]
    return np.ascontiguousarray(taps / taps.sum(axis=1, keepdims=True), np.float32)


@kernel
def find_window(x: int, y: int, side: int) -> tuple[int, int, int]:
    """The flat index of a place's first point, or -1, and where its taps start along x and y."""
    left, top = (x >> PHASE_BITS) - 1, (y >> PHASE_BITS) - 1
    inside = min(left, top) >= 0 and max(left, top) <= side - _TAPS
    return top * side + left if inside else -1, (x & PHASES - 1) * _TAPS, (y & PHASES - 1) * _TAPS


@kernel
def _window(places: Indices, sample: int, side: int) -> tuple[int, int, int]:
    return find_window(simd.load_scalar(places, 2 * sample), simd.load_scalar(places, 2 * sample + 1), side)


@kernel
def read_strip(canvas: Floats, taps: Floats, corner: int, x: int, y: int) -> Any:
    """Four lanes, whose sum is what the place sees."""
    strip = simd.zeros(_TAPS)
    for row in range(_TAPS):
        points = simd.load(canvas, corner + row * canvas.shape[1], _TAPS)
        strip = simd.fma(points, simd.load_scalar(taps, y + row), strip)
    return simd.fma(strip, simd.load(taps, x, _TAPS), 0)


@kernel
def read_window(canvas: Floats, taps: Floats, corner: int, x: int, y: int) -> np.float32:
    return np.float32(simd.reduce_add(read_strip(canvas, taps, corner, x, y)))


@kernel
def _add(canvas: Floats, taps: Floats, corner: int, x: int, y: int, amount: np.float32) -> None:
    strip = simd.fma(simd.load(taps, x, _TAPS), amount, 0)
    for row in range(_TAPS):
        at = corner + row * len(canvas)
        simd.store(canvas, at, simd.fma(strip, simd.load_scalar(taps, y + row), simd.load(canvas, at, _TAPS)))


@kernel
def gather_shapes(canvas: Floats, taps: Floats, places: Indices) -> Floats:
    """(samples, 4): what each place sees, its slopes along x and y, and its curvature."""
    side, half = len(canvas), np.float32(0.5)
    shapes = np.zeros((len(places), 4), np.float32)
    for sample in range(len(places)):
        corner, x, y = _window(places, sample, side)
        if side < corner < side * (side - _TAPS - 1):
            middle = read_window(canvas, taps, corner, x, y)
            left = read_window(canvas, taps, corner - 1, x, y)
            right = read_window(canvas, taps, corner + 1, x, y)
            up = read_window(canvas, taps, corner - side, x, y)
            down = read_window(canvas, taps, corner + side, x, y)
            shapes[sample, 0], shapes[sample, 3] = middle, left + right + up + down - np.float32(4) * middle
            shapes[sample, 1], shapes[sample, 2] = half * (right - left), half * (down - up)
    return shapes


@kernel
def scale_shapes(shapes: Floats, factors: Floats) -> None:
    for sample in range(len(factors)):
        simd.store(shapes, 4 * sample, simd.fma(simd.load(shapes, 4 * sample, 4), factors[sample], 0))


@kernel
def scatter(amounts: Floats, taps: Floats, places: Indices, canvas: Floats) -> None:
    """Adds each amount to the points that its place sees."""
    for sample in range(len(places)):
        corner, x, y = _window(places, sample, len(canvas))
        if corner >= 0:
            _add(canvas, taps, corner, x, y, simd.load_scalar(amounts, sample))


@kernel
def add_misfit(
    canvas: Floats, taps: Floats, places: Indices, wanted: Floats, weights: Floats, out: Floats
) -> None:
    """Scatters, weighted, how much more than `wanted` each place sees."""
    for sample in range(len(places)):
        corner, x, y = _window(places, sample, len(canvas))
        if corner >= 0:
            misfit = read_window(canvas, taps, corner, x, y) - simd.load_scalar(wanted, sample)
            _add(out, taps, corner, x, y, simd.load_scalar(weights, sample) * misfit)


@kernel
def power_seen(canvas: Floats, taps: Floats, places: Indices, weights: Floats) -> float:
    """The weighted sum of the squares of what each place sees."""
    power = 0.0
    for sample in range(len(places)):
        corner, x, y = _window(places, sample, len(canvas))
        if corner >= 0:
            seen = read_window(canvas, taps, corner, x, y)
            power += float(simd.load_scalar(weights, sample) * seen * seen)
    return power
