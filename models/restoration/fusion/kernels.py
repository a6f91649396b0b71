"""The CPU's loops over samples and canvas points. `gpu` has the same operations in torch.

A canvas is (rows, columns) of grid points, and a map has one value for each block of 4 x 4 points. Places are
(2, n), as x and y in points. A sample sees 4 x 4 points at each end of its streak, or once if it has none.
"""

from typing import Any

import numpy as np

from uncomb.models.arrays import Floats, Indices
from uncomb.models.interpolation.grid import BLOCK
from uncomb.models.restoration.fusion.taps import PHASE_BITS, PHASES, TAPS
from uncomb.models.runtime import simd
from uncomb.models.runtime.jit import kernel
from uncomb.models.runtime.simd import load_scalar

WARP_TAPS, WARP_LANES = 6, 8
LEAST_WEIGHT = 1e-3
_LANES = 4
_BATCH = 256
"""How many samples are taken at once, so that what passes between the loops stays in the nearest cache."""


@kernel
def _phase(place: np.float32, side: int, taps: int) -> np.int32:
    """Returns a window's first point in 1/64, kept within the canvas even if the place is NaN."""
    first = (place - np.float32(taps // 2 - 1)) * np.float32(PHASES) + np.float32(0.5)
    last = np.float32((side - (TAPS if taps == TAPS else WARP_LANES)) * PHASES)
    return np.int32((first if first < last else last) if first > 0 else np.float32(0))


@kernel
def _find_windows(places: Floats, x: np.float32, y: np.float32, canvas: Floats, windows: Indices) -> None:
    """Fills (3, n): each window's first point as a flat index, and where its taps start along x and y."""
    height, width = canvas.shape
    for at in range(places.shape[1]):
        u, v = _phase(places[0, at] + x, width, TAPS), _phase(places[1, at] + y, height, TAPS)
        windows[0, at] = (v >> PHASE_BITS) * np.int32(width) + (u >> PHASE_BITS)
        windows[1, at], windows[2, at] = (u & PHASES - 1) * TAPS, (v & PHASES - 1) * TAPS


@kernel
def _strip(canvas: Floats, taps: Floats, corner: int, down: int) -> Any:
    strip = simd.zeros(TAPS)
    for row in range(TAPS):
        points = simd.load(canvas, corner + row * canvas.shape[1], TAPS)
        strip = simd.fma(points, load_scalar(taps, down + row), strip)
    return strip


@kernel
def read_window(canvas: Floats, taps: Floats, corner: int, across: int, down: int) -> np.float32:
    """Returns the sum of 4 x 4 points from the flat index `corner` on, under two rows of `taps`."""
    strip = _strip(canvas, taps, corner, down)
    return np.float32(simd.reduce_add(simd.fma(strip, simd.load(taps, across, TAPS), 0)))


@kernel
def _ends(places: Floats, streak: Floats, canvas: Floats, windows: Indices) -> int:
    """Finds the windows at each end of a streak, and returns how many ends there are."""
    ends = 2 if streak[0] != 0 or streak[1] != 0 else 1
    for end in range(ends):
        sign = np.float32(1 - 2 * end)
        _find_windows(places, sign * streak[0], sign * streak[1], canvas, windows[end])
    return ends


@kernel
def read(canvas: Floats, taps: Floats, places: Floats, streak: Floats, terms: int) -> Floats:
    """Returns (terms, n): what each place sees, then its slopes x and y, then its xx - yy and 2 xy.

    `taps` is (3, phases, 4), for the value and two derivatives, and `terms` is 1, 3 or 5.
    """
    size, slope, curve = places.shape[1], PHASES * TAPS, 2 * PHASES * TAPS
    windows, seen = np.empty((2, 3, size), np.int32), np.zeros((terms, size), np.float32)
    ends, lanes = _ends(places, streak, canvas, windows), np.empty((5, TAPS * _BATCH), np.float32)
    share = np.float32(1 / ends)

    def put(term: int, at: int, strip: Any, across: int, addend: Any) -> None:
        sums = simd.fma(strip, simd.load(taps, across, TAPS), addend)
        simd.store(lanes, TAPS * (term * _BATCH + at), sums)

    for end in range(ends):
        for first in range(0, size, _BATCH):
            batch = slice(first, first + _BATCH)
            corners, across, down = windows[end, 0, batch], windows[end, 1, batch], windows[end, 2, batch]
            for at in range(len(corners)):
                corner, x, y = corners[at], across[at], down[at]
                level = _strip(canvas, taps, corner, y)
                if terms > 1:
                    rising = _strip(canvas, taps, corner, slope + y)
                    bending = simd.fma(_strip(canvas, taps, corner, curve + y), simd.load(taps, x, TAPS), 0)
                    put(1, at, level, slope + x, 0)
                    put(2, at, rising, x, 0)
                    put(3, at, level, curve + x, simd.fma(bending, -1, 0))
                    put(4, at, simd.fma(rising, 1, rising), slope + x, 0)
                put(0, at, level, x, 0)
            # Summing each vector's lanes is quicker for many vectors at once.
            for term in range(terms):
                parts, sums = lanes[term], seen[term, batch]
                for at in range(len(sums)):
                    sums[at] += share * (
                        parts[4 * at] + parts[4 * at + 1] + parts[4 * at + 2] + parts[4 * at + 3]
                    )
    return seen


@kernel
def misfit(
    canvas: Floats,
    taps: Floats,
    samples: tuple[Floats, Floats, Floats],
    wanted: tuple[Floats, int, Floats, Floats],
    gradient: Floats,
) -> float:
    """Returns the weighted sum of squares by which the samples miss what is wanted.

    Args:
        canvas: The canvas that the samples see.
        taps: (phases, 4).
        samples: The places (frames, 2, cores), streaks (frames, 2) and weights (frames, cores).
        wanted: Values (frames, channels, cores), the channel, and each core's offset and scale for them.
            With no offsets, zeros are wanted.
        gradient: Half the sum's gradient is added to this canvas, unless it is empty.
    """
    (places, streaks, weights), (values, channel, offsets, scales) = samples, wanted
    cores, width, total = weights.shape[1], canvas.shape[1], 0.0
    windows, errors = np.empty((2, 3, cores), np.int32), np.empty(cores, np.float32)
    for frame in range(len(weights)):
        ends, weight = _ends(places[frame], streaks[frame], canvas, windows), weights[frame]
        share, power = np.float32(1 / ends), np.float32(0)
        if len(offsets):
            for core in range(cores):
                errors[core] = (offsets[core] - values[frame, channel, core]) * scales[core]
        else:
            errors[:] = 0
        for end in range(ends):
            corners, across, down = windows[end, 0], windows[end, 1], windows[end, 2]
            for core in range(cores):
                errors[core] += share * read_window(canvas, taps, corners[core], across[core], down[core])
        for core in range(cores):
            power += weight[core] * errors[core] * errors[core]
        # The sum has a loop of its own, so that its order cannot depend on where the arrays lie.
        for core in range(cores):
            errors[core] *= share * weight[core]
        total += float(power)
        for end in range(ends if gradient.size else 0):
            corners, across, down = windows[end, 0], windows[end, 1], windows[end, 2]
            for core in range(cores):
                if errors[core] != 0:
                    strip = simd.fma(simd.load(taps, across[core], TAPS), errors[core], 0)
                    corner, y = corners[core], down[core]
                    for row in range(TAPS):
                        at = corner + row * width
                        sums = simd.fma(strip, load_scalar(taps, y + row), simd.load(gradient, at, TAPS))
                        simd.store(gradient, at, sums)
    return total


@kernel
def carry(places: Floats, weights: Floats, values: Floats, maps: Floats, most: float) -> Floats:
    """Moves samples in place, scales their values and weights (to `most`), and returns a map of weight.

    `values` is (frames, channels, cores). `maps` is (7 + channels, rows, columns): for each block, the affine
    map of its samples' places, the factor for their weights, and one for each channel's values.
    """
    (_, height, width), (frames, channels, cores), limit = maps.shape, values.shape, np.float32(most)
    table, depth = _carry_table(maps), 3 * _LANES
    totals, blocks = np.zeros(height * width, np.float32), np.empty(cores, np.int32)
    moved = np.empty(_LANES * _BATCH, np.float32)
    for frame in range(frames):
        for first in range(0, cores, _BATCH):
            batch = slice(first, first + _BATCH)
            xs, ys, weight = places[frame, 0, batch], places[frame, 1, batch], weights[frame, batch]
            own, scaled = blocks[batch], values[frame, 0, batch]
            for core in range(len(own)):
                own[core] = _block(ys[core], height) * np.int32(width) + _block(xs[core], width)
            for core in range(len(own)):
                at = own[core] * depth
                terms = simd.fma(
                    simd.load(table, at + _LANES, _LANES), xs[core], simd.load(table, at, _LANES)
                )
                terms = simd.fma(simd.load(table, at + 2 * _LANES, _LANES), ys[core], terms)
                simd.store(moved, _LANES * core, terms)
            for core in range(len(own)):
                xs[core], ys[core] = moved[_LANES * core], moved[_LANES * core + 1]
                kept = min(weight[core] * moved[_LANES * core + 2], limit)
                # Weights that sink into denormal numbers are slow.
                weight[core] = kept if kept > np.float32(LEAST_WEIGHT) else np.float32(0)
                scaled[core] *= moved[_LANES * core + 3]
            for core in range(len(own)):
                totals[np.uint32(own[core])] += weight[core]
        for channel in range(1, channels):
            scaled, factors = values[frame, channel], maps[7 + channel]
            for core in range(cores):
                scaled[core] *= load_scalar(factors, blocks[core])
    return totals.reshape(height, width)


@kernel
def _carry_table(maps: Floats) -> Floats:
    """Returns three vectors for each block: a constant, and what x and y multiply.

    Their lanes give a sample's new x and y, and the factors for its weight and its first channel.
    """
    size = maps.shape[1] * maps.shape[2]
    table = np.zeros((size, 3 * _LANES), np.float32)
    for block in range(size):
        for index, lane in enumerate((4, 8, 0, 5, 9, 1, 2, 3)):
            table[block, lane] = load_scalar(maps, index * size + block)
    return table


@kernel
def _block(place: np.float32, side: int) -> np.int32:
    block, last = (place + np.float32(0.5)) * np.float32(1 / BLOCK), np.float32(side - 1)
    return np.int32((block if block < last else last) if block > 0 else np.float32(0))


@kernel
def warp(canvases: Floats, taps: Floats, maps: Floats, runs: Indices, out: Floats) -> None:
    """Blends the (channels, rows, columns) canvases into `out`, in each run of blocks (row, start, stop).

    `maps` are as in `carry`, with where each point reads the canvases, their share, and each one's factor.
    `taps` is (phases, 8), of which the first six count.
    """
    channels, height, width = canvases.shape
    # Each row takes three loops, so that the first and the last are vectorised.
    terms, windows = np.empty((len(maps), width), np.float32), np.empty((3, width), np.int32)
    seen = np.empty(width, np.float32)
    for run in range(len(runs)):
        row, first, count = runs[run, 0], BLOCK * runs[run, 1], BLOCK * (runs[run, 2] - runs[run, 1])
        for term in range(len(maps)):
            for block in range(count // BLOCK):
                value = load_scalar(maps, (term * maps.shape[1] + row) * maps.shape[2] + runs[run, 1] + block)
                simd.store(terms, term * width + BLOCK * block, simd.fma(simd.zeros(BLOCK), 0, value))
        for y in range(BLOCK * row, BLOCK * (row + 1)):
            for at in range(count):
                x = np.float32(first + at)
                u = _phase(terms[0, at] * x + terms[1, at] * np.float32(y) + terms[2, at], width, WARP_TAPS)
                v = _phase(terms[3, at] * x + terms[4, at] * np.float32(y) + terms[5, at], height, WARP_TAPS)
                windows[0, at] = (v >> PHASE_BITS) * np.int32(width) + (u >> PHASE_BITS)
                windows[1, at], windows[2, at] = (u & PHASES - 1) * WARP_LANES, (v & PHASES - 1) * WARP_LANES
            for channel in range(channels):
                for at in range(count):
                    strip, down = simd.zeros(WARP_LANES), windows[2, at]
                    corner = channel * height * width + windows[0, at]
                    for line in range(WARP_TAPS):
                        lanes = simd.load(canvases, corner + line * width, WARP_LANES)
                        strip = simd.fma(lanes, load_scalar(taps, down + line), strip)
                    across = simd.load(taps, windows[1, at], WARP_LANES)
                    seen[at] = simd.reduce_add(simd.fma(strip, across, 0))
                points, factors = out[channel, y, first : first + count], terms[7 + channel]
                for at in range(count):
                    points[at] += terms[6, at] * (factors[at] * seen[at] - points[at])
