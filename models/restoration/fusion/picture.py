"""Between the canvas and the single-frame picture, in both directions."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import ndimage

from uncomb.models.arrays import Doubles, Floats, Image, Indices, Mask
from uncomb.models.jit import kernel
from uncomb.models.lanes import peek
from uncomb.models.parallel import run_together
from uncomb.models.registration.rigid import Pose
from uncomb.models.restoration.fusion.cells import to_points
from uncomb.models.restoration.fusion.layout import Layout
from uncomb.models.restoration.fusion.samples import PHASES, design_taps, find_window, read_window
from uncomb.models.restoration.fusion.scene import Fused


@dataclass(frozen=True)
class Plane:
    """One channel of the single-frame picture, in which a core's value v shows as gain * v + offset."""

    pixels: Image
    gain: float
    offset: float
    to_canvas: Pose


class Pictures:
    def __init__(self, mask: Mask, layout: Layout) -> None:
        self._mask, self._patches = mask, layout.patches
        nearest = ndimage.distance_transform_edt(~mask, return_distances=False, return_indices=True)
        self._nearest_inside = np.ravel_multi_index(tuple(nearest), mask.shape).astype(np.int32)
        x, y = np.clip(np.rint(layout.centres), 0, np.array(mask.shape[::-1]) - 1).astype(int).T
        self._core_pixels = self._nearest_inside[y, x]
        self._patch_sizes = np.bincount(layout.patches)
        self._taps = design_taps(0)

    def match(self, pixels: Image, values: Floats, peak: float, ceiling: float, to_canvas: Pose) -> Plane:
        """Fits the brightness, because a trained model may have learned the GT camera's."""
        shown = pixels.ravel().take(self._core_pixels)
        shown, measured = (
            np.bincount(self._patches, each) / self._patch_sizes
            for each in (shown, np.where(shown < ceiling, values, np.minimum(values, ceiling / peak)))
        )
        shown_mean, measured_mean = (
            np.average(each, weights=self._patch_sizes) for each in (shown, measured)
        )
        weighted = self._patch_sizes * (measured - measured_mean)
        # An even field shows no slope, and then the flat's own scale holds.
        doubt = len(values) * ((0.003 * measured_mean) ** 2 + 1e-6)
        gain = max(float((weighted @ shown + doubt * peak) / (weighted @ measured + doubt)), 1e-3 * peak)
        return Plane(pixels, gain, float(shown_mean - gain * measured_mean), to_canvas)

    def restart(self, plane: Plane, canvas: Floats, shares: Floats) -> None:
        terms = np.r_[plane.to_canvas.inverse.matrix.ravel(), 1 / plane.gain, -plane.offset / plane.gain]
        _restart(plane.pixels, self._nearest_inside, terms.astype(np.float32), shares, canvas)

    def blend(self, plane: Plane, fused: Fused, ceiling: float) -> Image:
        """A new plane, which is the single-frame picture wherever the share is zero."""
        pixels = plane.pixels.copy()
        rounding = 0 if pixels.dtype.kind == "f" else 0.5
        terms = np.array([plane.gain, plane.offset, rounding, ceiling], np.float32)
        matrix = PHASES * plane.to_canvas.matrix
        blend = partial(
            _blend, fused.canvas, to_points(fused.share), self._taps, matrix, terms, self._mask, pixels
        )
        run_together([partial(blend, 0, len(pixels) // 2), partial(blend, len(pixels) // 2, len(pixels))])
        return pixels


@kernel
def _restart(pixels: Image, nearest_inside: Indices, terms: Floats, shares: Floats, canvas: Floats) -> None:
    height, width = pixels.shape
    for y in range(len(canvas)):
        for x in range(len(canvas)):
            if shares[y, x] > 0.01:
                u = min(max(terms[0] * x + terms[1] * y + terms[2], 0), width - 1.001)
                v = min(max(terms[3] * x + terms[4] * y + terms[5], 0), height - 1.001)
                left, top, value = int(u), int(v), 0.0
                for row, down in ((top, top + 1 - v), (top + 1, v - top)):
                    for column, across in ((left, left + 1 - u), (left + 1, u - left)):
                        value += down * across * peek(pixels, peek(nearest_inside, row * width + column))
                canvas[y, x] += shares[y, x] * (terms[6] * value + terms[7] - canvas[y, x])


@kernel
def _blend(
    canvas: Floats,
    shares: Floats,
    taps: Floats,
    matrix: Doubles,
    terms: Floats,
    mask: Mask,
    pixels: Image,
    top: int,
    bottom: int,
) -> None:
    gain, offset, rounding, ceiling, zero = terms[0], terms[1], terms[2], terms[3], np.float32(0)
    side = len(canvas)
    # Fixed point, with 16 bits below a place's last.
    step_x, step_y = int(65536 * matrix[0, 0]), int(65536 * matrix[1, 0])
    for y in range(top, bottom):
        first_x, first_y = (
            int(65536 * (matrix[0, 1] * y + matrix[0, 2] + 0.5)),
            int(65536 * (matrix[1, 1] * y + matrix[1, 2] + 0.5)),
        )
        inside, row = mask[y], pixels[y]
        for x in range(len(row)):
            if inside[x]:
                corner, across, down = find_window(
                    first_x + x * step_x >> 16, first_y + x * step_y >> 16, side
                )
                share = peek(shares, corner + side + 1)
                if corner >= 0 and share > zero:
                    single = np.float32(row[x])
                    value = single + share * (
                        gain * read_window(canvas, taps, corner, across, down) + offset - single
                    )
                    row[x] = min(max(value + rounding, zero), ceiling)
