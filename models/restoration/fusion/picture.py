"""Between the canvas and the single-frame picture, in both directions."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import ndimage

from uncomb.models.arrays import Doubles, Floats, Image, Indices, Mask
from uncomb.models.registration.rigid import Pose
from uncomb.models.restoration.fusion.cells import to_points
from uncomb.models.restoration.fusion.layout import Layout
from uncomb.models.restoration.fusion.samples import PHASES, design_taps, find_window, read_strip
from uncomb.models.restoration.fusion.scene import Fused
from uncomb.models.restoration.upsampler import mask_runs
from uncomb.models.runtime import simd
from uncomb.models.runtime.jit import kernel
from uncomb.models.runtime.parallel import cores_available, run_together
from uncomb.models.runtime.simd import load_scalar


@dataclass(frozen=True)
class Plane:
    """One channel of the single-frame picture, in which a core's value v shows as gain * v + offset."""

    pixels: Image
    gain: float
    offset: float


class Pictures:
    def __init__(self, mask: Mask, layout: Layout) -> None:
        self._neighbours = layout.neighbours
        self._runs = mask_runs(mask)
        nearest = ndimage.distance_transform_edt(~mask, return_distances=False, return_indices=True)
        self._nearest_inside = np.ravel_multi_index(tuple(nearest), mask.shape).astype(np.int32)
        x, y = np.clip(np.rint(layout.centres), 0, np.array(mask.shape[::-1]) - 1).astype(int).T
        self._core_pixels = self._nearest_inside[y, x]
        self._taps = design_taps(0)

    def match(self, pixels: Image, values: Floats, peak: float, ceiling: float) -> Plane:
        """Fits the brightness, because a trained model may have learned the GT camera's."""
        shown, sizes = pixels.ravel().take(self._core_pixels).astype(np.float32), self._neighbours.patch_sizes
        clipped = np.where(shown < ceiling, values, np.minimum(values, ceiling / peak))
        shown, measured = (self._neighbours.by_patch(each) / sizes for each in (shown, clipped))
        shown_mean, measured_mean = (each @ sizes / len(values) for each in (shown, measured))
        weighted = sizes * (measured - measured_mean)
        # An even field shows no slope, and then the flat's own scale holds.
        doubt = len(values) * ((0.003 * measured_mean) ** 2 + 1e-6)
        gain = max(float((weighted @ shown + doubt * peak) / (weighted @ measured + doubt)), 1e-3 * peak)
        return Plane(pixels, gain, float(shown_mean - gain * measured_mean))

    def restart(self, plane: Plane, to_canvas: Pose, canvas: Floats, shares: Floats) -> None:
        """`shares` is a map of cells."""
        terms = np.r_[to_canvas.inverse.matrix.ravel(), 1 / plane.gain, -plane.offset / plane.gain]
        _restart(plane.pixels, self._nearest_inside, terms.astype(np.float32), to_points(shares), canvas)

    def blend(self, plane: Plane, to_canvas: Pose, fused: Fused, ceiling: float) -> Image:
        """A new plane, which is the single-frame picture wherever the share is zero."""
        pixels = plane.pixels.copy()
        rounding = 0 if pixels.dtype.kind == "f" else 0.5
        terms = np.array([plane.gain, plane.offset, rounding, ceiling], np.float32)
        matrix = PHASES * to_canvas.matrix
        blend = partial(_blend, fused.canvas, to_points(fused.share), self._taps, matrix, terms, pixels)
        # With nothing to blend it is still called, so that warming up on a still frame compiles it.
        parts = np.array_split(self._runs, cores_available()) if fused.share.any() else [self._runs[:0]]
        run_together([partial(blend, runs) for runs in parts])
        return pixels


@kernel
def _restart(pixels: Image, nearest_inside: Indices, terms: Floats, shares: Floats, canvas: Floats) -> None:
    (height, width), zero, one = pixels.shape, np.float32(0), np.float32(1)
    last_u, last_v = np.float32(width - 1.001), np.float32(height - 1.001)
    for y in range(len(canvas)):
        first_u, first_v = terms[1] * np.float32(y) + terms[2], terms[4] * np.float32(y) + terms[5]
        for x in range(len(canvas)):
            if shares[y, x] > np.float32(0.01):
                u = min(max(terms[0] * np.float32(x) + first_u, zero), last_u)
                v = min(max(terms[3] * np.float32(x) + first_v, zero), last_v)
                at, across, down = int(v) * width + int(u), u - np.floor(u), v - np.floor(v)
                value = zero
                for row, weight in ((at, one - down), (at + width, down)):
                    left = np.float32(load_scalar(pixels, load_scalar(nearest_inside, row)))
                    right = np.float32(load_scalar(pixels, load_scalar(nearest_inside, row + 1)))
                    value += weight * (left + across * (right - left))
                canvas[y, x] += shares[y, x] * (terms[6] * value + terms[7] - canvas[y, x])


@kernel
def _blend(
    canvas: Floats, shares: Floats, taps: Floats, matrix: Doubles, terms: Floats, pixels: Image, runs: Indices
) -> None:
    """Each run is (row, start, stop). It takes three loops, so that the first and last are vectorised."""
    gain, offset, rounding, ceiling, zero = terms[0], terms[1], terms[2], terms[3], np.float32(0)
    side, width = len(canvas), pixels.shape[1]
    corners, across, down = np.empty(width, np.int32), np.empty(width, np.int32), np.empty(width, np.int32)
    strips, share = np.zeros(4 * width, np.float32), np.empty(width, np.float32)
    step_x, step_y = np.float32(matrix[0, 0]), np.float32(matrix[1, 0])
    for run in range(len(runs)):
        y, start = runs[run, 0], runs[run, 1]
        row = pixels[y, start : runs[run, 2]]
        first_x = np.float32(matrix[0, 0] * start + matrix[0, 1] * y + matrix[0, 2] + 0.5)
        first_y = np.float32(matrix[1, 0] * start + matrix[1, 1] * y + matrix[1, 2] + 0.5)
        for x in range(len(row)):
            u, v = np.int32(first_x + np.float32(x) * step_x), np.int32(first_y + np.float32(x) * step_y)
            corners[x], across[x], down[x] = find_window(int(u), int(v), side)
        for x in range(len(row)):
            share[x] = zero
            if corners[x] >= 0:
                share[x] = load_scalar(shares, corners[x] + side + 1)
                simd.store(strips, 4 * x, read_strip(canvas, taps, corners[x], across[x], down[x]))
        for x in range(len(row)):
            seen = (
                load_scalar(strips, 4 * x)
                + load_scalar(strips, 4 * x + 1)
                + load_scalar(strips, 4 * x + 2)
                + load_scalar(strips, 4 * x + 3)
            )
            single = np.float32(row[x])
            value = single + share[x] * (gain * seen + offset - single) + rounding
            value = value if value > zero else zero
            row[x] = value if value < ceiling else ceiling
