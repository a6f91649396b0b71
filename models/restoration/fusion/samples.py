"""Cores as samples of a canvas: reading it as they would, and the transpose.

A place is (x, y) in 1/64 of a canvas point. A core sees 4 x 4 points, and one whose window leaves the
canvas sees nothing.
"""

import numpy as np

from uncomb.models import lanes
from uncomb.models.arrays import Floats, Indices
from uncomb.models.jit import kernel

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
    return find_window(lanes.peek(places, 2 * sample), lanes.peek(places, 2 * sample + 1), side)


@kernel
def read_window(canvas: Floats, taps: Floats, corner: int, x: int, y: int) -> np.float32:
    strip = lanes.zeros(_TAPS)
    for row in range(_TAPS):
        points = lanes.load(canvas, corner + row * len(canvas), _TAPS)
        strip = lanes.fma(points, lanes.peek(taps, y + row), strip)
    return np.float32(lanes.total(lanes.fma(strip, lanes.load(taps, x, _TAPS), 0)))


@kernel
def _add(canvas: Floats, taps: Floats, corner: int, x: int, y: int, amount: np.float32) -> None:
    strip = lanes.fma(lanes.load(taps, x, _TAPS), amount, 0)
    for row in range(_TAPS):
        at = corner + row * len(canvas)
        lanes.store(canvas, at, lanes.fma(strip, lanes.peek(taps, y + row), lanes.load(canvas, at, _TAPS)))


@kernel
def gather(canvas: Floats, taps: Floats, places: Indices) -> Floats:
    """What each of the (samples, 2) places sees."""
    values = np.zeros(len(places), np.float32)
    for sample in range(len(places)):
        corner, x, y = _window(places, sample, len(canvas))
        if corner >= 0:
            values[sample] = read_window(canvas, taps, corner, x, y)
    return values


@kernel
def gather_shapes(canvas: Floats, taps: Floats, places: Indices) -> Floats:
    """(4, samples): what each place sees, its slopes along x and y, and its curvature."""
    side = len(canvas)
    shapes = np.zeros((4, len(places)), np.float32)
    for sample in range(len(places)):
        corner, x, y = _window(places, sample, side)
        if side < corner < side * (side - _TAPS - 1):
            middle = read_window(canvas, taps, corner, x, y)
            left, right = (
                read_window(canvas, taps, corner - 1, x, y),
                read_window(canvas, taps, corner + 1, x, y),
            )
            up, down = (
                read_window(canvas, taps, corner - side, x, y),
                read_window(canvas, taps, corner + side, x, y),
            )
            shapes[0, sample], shapes[1, sample], shapes[2, sample] = (
                middle,
                (right - left) / 2,
                (down - up) / 2,
            )
            shapes[3, sample] = left + right + up + down - 4 * middle
    return shapes


@kernel
def scatter(amounts: Floats, taps: Floats, places: Indices, canvas: Floats) -> None:
    """Adds the transpose of `gather` to the canvas."""
    for sample in range(len(places)):
        corner, x, y = _window(places, sample, len(canvas))
        if corner >= 0:
            _add(canvas, taps, corner, x, y, lanes.peek(amounts, sample))


@kernel
def add_misfit(
    canvas: Floats, taps: Floats, places: Indices, wanted: Floats, weights: Floats, out: Floats
) -> None:
    """scatter(weights * (gather(canvas) - wanted)), in one pass."""
    for sample in range(len(places)):
        corner, x, y = _window(places, sample, len(canvas))
        if corner >= 0:
            misfit = read_window(canvas, taps, corner, x, y) - lanes.peek(wanted, sample)
            _add(out, taps, corner, x, y, lanes.peek(weights, sample) * misfit)
