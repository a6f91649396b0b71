"""Measuring an image at given sub-pixel places: each core's value, and the shape of its spot."""

from collections.abc import Callable
from enum import IntEnum
from functools import partial
from itertools import pairwise

import cv2
import numpy as np
from scipy.special import comb

from uncomb.models.arrays import Doubles, Floats, Image, Indices
from uncomb.models.runtime import simd
from uncomb.models.runtime.jit import kernel
from uncomb.models.runtime.parallel import cores_available, run_together

SUBPIXELS = 32
"""Places are whole numbers of 1/32 px, so that their filters come from a table."""

_SIMD_WIDTH = 8
"""The floats in one AVX2 register. A window's width is a multiple of it."""
_LEAST_ROWS = 5
"""The height of the smallest window, which serves pitches of up to 5 px."""
_LEAST_TAPS = 1_200_000
"""Less work is done before another thread has woken."""
_CORES_AHEAD = 6
"""A few scattered cores are the first to be read from a new frame, so their pixels are fetched early."""
_SIGMA_PITCHES, _LEAST_SIGMA_PX = 0.19, 0.72
"""The filter's width. A narrower one is noisier, and aliases: its gain would change with a drift."""
_WINDOW_SIGMAS = 5.7
"""A window of this height holds all but half a percent of the filter."""


class Shape(IntEnum):
    """The rows of `CoreReader.shapes`: a smoothed image's value and derivatives, and its noise."""

    VALUE = 0
    DX = 1
    DY = 2
    DXX = 3
    DYY = 4
    DXY = 5
    NOISE = 6


def to_places(centres: Doubles) -> Indices:
    """Converts (x, y) in pixels to places, which are whole numbers of 1/32 px."""
    return np.ascontiguousarray(np.round(centres * SUBPIXELS), np.int32)


def shifted(places: Indices, shift: tuple[int, int] | Image) -> Indices:
    """Returns the places moved by (x, y) in whole units of 1/32 px."""
    if not (shift[0] or shift[1]):
        return places
    return _shifted(places, int(shift[0]), int(shift[1]))


def nearest_pixels(places: Indices, width: int) -> Indices:
    """Returns the flat index of the pixel nearest to each place, in a plane of this width."""
    x, y = ((places + SUBPIXELS // 2) // SUBPIXELS).T
    return np.asarray(y * width + x)


def to_planes(image: Image, empty: Callable[[tuple[int, ...], np.dtype], Image] = np.empty) -> Image:
    """Returns contiguous (channels, height, width) in a type that kernels read, allocated by `empty`."""
    kind = image.dtype if image.dtype in (np.uint8, np.uint16) else np.dtype(np.float32)
    if image.ndim == 3 and image.shape[2] > 1 and image.flags.c_contiguous and image.dtype == kind:
        planes = empty((image.shape[2], *image.shape[:2]), kind).view()
        cv2.split(image, list(planes))
    else:
        planes = np.ascontiguousarray(
            image[None] if image.ndim == 2 else image.transpose(2, 0, 1), kind
        ).view()
    # Cameras hand out read-only frames; making all alike spares a second compilation of each kernel.
    planes.flags.writeable = False
    return planes


def mean_plane(planes: Image, empty: Callable[[tuple[int, ...], np.dtype], Image] = np.empty) -> Image:
    """Returns the mean of (3, height, width) from `to_planes`, of their type and allocated by `empty`."""
    mean = empty(planes.shape[1:], planes.dtype)
    _mean_of_three(
        planes.reshape(3, -1), np.float32(0 if planes.dtype.kind == "f" else 0.5), mean.reshape(-1)
    )
    return np.asarray(to_planes(mean)[0])


class CoreReader:
    """Reads C-contiguous planes through a Gaussian window at each place. Windows stop at the edges."""

    def __init__(self, pitch_px: float) -> None:
        self.sigma_px = max(_SIGMA_PITCHES * pitch_px, _LEAST_SIGMA_PX)
        rows = max(_LEAST_ROWS, round(_WINDOW_SIGMAS * self.sigma_px))
        self._filters = _filters(self.sigma_px, -(-rows // _SIMD_WIDTH) * _SIMD_WIDTH)
        self.across = self._filters[:, 0].copy()
        self.down = _filters(self.sigma_px, rows)[:, 0].copy()
        self.noise_gain = float((self.down[len(self.down) // 2] ** 2).sum())
        """A value's noise over a pixel's."""

    def values(self, plane: Image, places: Indices) -> Floats:
        """Returns the Gaussian-weighted mean of (height, width) at each place."""
        return np.asarray(self.read(plane[None], self.windows(places, plane.shape))[0])

    def read(self, planes: Image, windows: Indices) -> Floats:
        """Returns `values` as (planes, places), from windows that were found for planes of this shape."""
        out = np.empty((len(planes), len(windows)), np.float32)
        taps = out.size * self.across.shape[1] * self.down.shape[1]
        parts = min(cores_available(), taps // _LEAST_TAPS)
        if parts <= 1:
            _values(planes, windows, self.across, self.down, 0, len(windows), out)
            return out
        cuts = pairwise(len(windows) * part // parts for part in range(parts + 1))
        run_together([partial(_values, planes, windows, self.across, self.down, *cut, out) for cut in cuts])
        return out

    def windows(self, places: Indices, shape: tuple[int, int]) -> Indices:
        """Returns (places, 3): each window's first flat index, and its rows of `across` and `down`."""
        self._require_room(shape)
        return _windows(places, self.across.shape[1], self.down.shape[1], *shape)

    def shapes(self, plane: Image, places: Indices) -> Floats:
        """Returns the value, derivatives and noise at each place as (7, places), indexed by `Shape`."""
        self._require_room(plane.shape)
        return _shapes(plane, places, self._filters)

    def curvatures(self, shapes: Floats) -> Floats:
        """Returns how far each spot peaks above its surroundings, in counts, from the result of `shapes`."""
        return np.asarray(-(self.sigma_px**2) * (shapes[Shape.DXX] + shapes[Shape.DYY]))

    def fits(self, shape: tuple[int, ...]) -> bool:
        """Whether a plane has room for a window, as any of 32 px a side has at a pitch of up to 29 px."""
        return bool(min(shape) >= self.across.shape[1])

    def _require_room(self, shape: tuple[int, ...]) -> None:
        if not self.fits(shape):
            raise ValueError(f"a plane of {shape} is smaller than a core's window")


def _filters(sigma: float, window: int) -> Floats:
    """(places in the window, 4, window): a Gaussian, its two derivatives and a filter for noise."""
    offsets = np.arange(window) - np.arange((window - 1) * SUBPIXELS + 1)[:, None] / SUBPIXELS
    gauss = np.exp(np.maximum(-0.5 * (offsets / sigma) ** 2, -25))
    gauss /= gauss.sum(axis=1, keepdims=True)
    slope, curve = (
        gauss * (factor - (gauss * factor).sum(axis=1, keepdims=True))
        for factor in (offsets / sigma**2, offsets**2 / sigma**4)
    )
    # A seventh difference: cores and scene have next to nothing in the spectrum's far corner.
    index = np.arange(window) - (window - _SIMD_WIDTH) // 2
    noise = comb(_SIMD_WIDTH - 1, index) * (-1.0) ** index
    noise = np.broadcast_to(noise / np.linalg.norm(noise), gauss.shape)
    return np.stack([gauss, slope, curve, noise], axis=1).astype(np.float32)


@kernel
def _mean_of_three(planes: Image, half: np.float32, mean: Image) -> None:
    red, green, blue = planes[0], planes[1], planes[2]
    for at in range(len(mean)):
        total = np.float32(red[at]) + np.float32(green[at]) + np.float32(blue[at])
        mean[at] = total * np.float32(1 / 3) + half


@kernel
def _shifted(places: Indices, x: int, y: int) -> Indices:
    """Numpy is slow to broadcast along an axis of two."""
    moved = np.empty_like(places)
    for core in range(len(places)):
        moved[core, 0], moved[core, 1] = places[core, 0] + x, places[core, 1] + y
    return moved


@kernel
def _window(place: int, window: int, size: int) -> tuple[int, int]:
    """A window's first pixel, and its row in the filter table."""
    first = min(max((place + SUBPIXELS - window * (SUBPIXELS // 2)) >> 5, 0), size - window)
    return first, min(max(place - first * SUBPIXELS, 0), (window - 1) * SUBPIXELS)


@kernel
def _windows(places: Indices, columns: int, rows: int, height: int, width: int) -> Indices:
    windows = np.empty((len(places), 3), np.int32)
    for core in range(len(places)):
        left, windows[core, 1] = _window(places[core, 0], columns, width)
        top, windows[core, 2] = _window(places[core, 1], rows, height)
        windows[core, 0] = top * width + left
    return windows


@kernel
def _values(
    planes: Image, windows: Indices, across: Floats, down: Floats, first: int, last: int, out: Floats
) -> None:
    width, columns, rows = planes.shape[2], across.shape[1], down.shape[1]
    for channel in range(len(planes)):
        plane, values = planes[channel], out[channel]
        if columns == _SIMD_WIDTH and rows == _LEAST_ROWS:
            _smallest_values(plane, windows, across, down, first, last, values)
            continue
        for core in range(np.uint64(first), np.uint64(last)):
            corner, x, y = windows[core, 0], windows[core, 1] * columns, windows[core, 2] * rows
            total = simd.zeros(_SIMD_WIDTH)
            for i in range(0, columns, _SIMD_WIDTH):
                strip = simd.zeros(_SIMD_WIDTH)
                # A loop of known length unrolls.
                for j in range(_LEAST_ROWS):
                    pixels = simd.load(plane, corner + j * width + i, _SIMD_WIDTH)
                    strip = simd.fma(pixels, simd.load_scalar(down, y + j), strip)
                for j in range(_LEAST_ROWS, rows):
                    pixels = simd.load(plane, corner + j * width + i, _SIMD_WIDTH)
                    strip = simd.fma(pixels, simd.load_scalar(down, y + j), strip)
                total = simd.fma(strip, simd.load(across, x + i, _SIMD_WIDTH), total)
            values[core] = simd.reduce_add(total)


@kernel
def _smallest_values(
    plane: Image, windows: Indices, across: Floats, down: Floats, first: int, last: int, values: Floats
) -> None:
    """Reads the smallest windows, where loops of unknown length would cost as much as the sums."""
    width = plane.shape[1]
    for core in range(np.uint64(first), np.uint64(last)):
        corner, x, y = windows[core, 0], windows[core, 1] * _SIMD_WIDTH, windows[core, 2] * _LEAST_ROWS
        strip = simd.zeros(_SIMD_WIDTH)
        for j in range(_LEAST_ROWS):
            pixels = simd.load(plane, corner + j * width, _SIMD_WIDTH)
            strip = simd.fma(pixels, simd.load_scalar(down, y + j), strip)
        values[core] = _dot(strip, across, x)


@kernel
def _shapes(plane: Image, places: Indices, filters: Floats) -> Floats:
    height, width = plane.shape
    window = filters.shape[2]
    shapes = np.zeros((7, len(places)), np.float32)
    for core in range(len(places)):
        ahead = min(core + _CORES_AHEAD, len(places) - 1)
        corner = _window(places[ahead, 1], window, height)[0] * width + places[ahead, 0] // SUBPIXELS
        for j in range(window):
            simd.prefetch(plane, corner + j * width)
        left, x = _window(places[core, 0], window, width)
        top, y = _window(places[core, 1], window, height)
        for i in range(0, window, _SIMD_WIDTH):
            smooth = slope = curve = noise = simd.zeros(_SIMD_WIDTH)
            for j in range(window):
                pixels = simd.load(plane, (top + j) * width + left + i, _SIMD_WIDTH)
                at = y * 4 * window + j
                smooth = simd.fma(pixels, simd.load_scalar(filters, at), smooth)
                slope = simd.fma(pixels, simd.load_scalar(filters, at + window), slope)
                curve = simd.fma(pixels, simd.load_scalar(filters, at + 2 * window), curve)
                noise = simd.fma(pixels, simd.load_scalar(filters, at + 3 * window), noise)
            at = x * 4 * window + i
            shapes[Shape.VALUE.value, core] += _dot(smooth, filters, at)
            shapes[Shape.DX.value, core] += _dot(smooth, filters, at + window)
            shapes[Shape.DY.value, core] += _dot(slope, filters, at)
            shapes[Shape.DXX.value, core] += _dot(smooth, filters, at + 2 * window)
            shapes[Shape.DYY.value, core] += _dot(curve, filters, at)
            shapes[Shape.DXY.value, core] += _dot(slope, filters, at + window)
            shapes[Shape.NOISE.value, core] += _dot(noise, filters, at + 3 * window)
    return shapes


@kernel
def _dot(strip: object, filters: Floats, at: int) -> float:
    return float(simd.reduce_add(simd.fma(strip, simd.load(filters, at, _SIMD_WIDTH), 0)))
