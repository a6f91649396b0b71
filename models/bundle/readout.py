"""Measuring an image at given sub-pixel places: each core's value, and the shape of its spot."""

from enum import IntEnum

import numpy as np
from scipy.special import comb

from uncomb.models import lanes
from uncomb.models.arrays import Doubles, Floats, Image, Indices
from uncomb.models.jit import kernel

SUBPIXELS = 32
"""Places are whole numbers of 1/32 px, so that their filters come from a table."""

_LANES = 8


class Shape(IntEnum):
    """The columns of `CoreReader.shapes`: a smoothed image's value and derivatives, and its noise."""

    VALUE = 0
    DX = 1
    DY = 2
    DXX = 3
    DYY = 4
    DXY = 5
    NOISE = 6


def to_places(centres: Doubles) -> Indices:
    return np.ascontiguousarray(np.round(centres * SUBPIXELS), np.int32)


def to_planes(image: Image) -> Image:
    """(channels, height, width), contiguous, in a type that the kernels read."""
    kind = image.dtype if image.dtype in (np.uint8, np.uint16) else np.dtype(np.float32)
    planes = np.ascontiguousarray(image[None] if image.ndim == 2 else image.transpose(2, 0, 1), kind).view()
    # Cameras hand out read-only frames; making all alike spares a second compilation of each kernel.
    planes.flags.writeable = False
    return planes


class CoreReader:
    """Planes must be C-contiguous. Windows stop at their edges."""

    def __init__(self, pitch_px: float) -> None:
        # A narrower filter is noisier, and aliases: its gain would change when the bundle drifts.
        self.sigma_px = max(0.19 * pitch_px, 0.72)
        rows = max(5, round(5.7 * self.sigma_px))
        self._filters = _filters(self.sigma_px, -(-rows // _LANES) * _LANES)
        self.across = self._filters[:, 0].copy()
        self.down = _filters(self.sigma_px, rows)[:, 0].copy()
        self.noise_gain = float((self.down[len(self.down) // 2] ** 2).sum())
        """A value's noise over a pixel's."""

    def values(self, plane: Image, places: Indices) -> Floats:
        """A Gaussian-weighted mean at each place."""
        return self.read(plane, self.windows(places, plane.shape))

    def read(self, plane: Image, windows: Indices) -> Floats:
        """`values`, from windows that were found for a plane of this shape."""
        return _values(plane, windows, self.across, self.down)

    def windows(self, places: Indices, shape: tuple[int, int]) -> Indices:
        """(places, 3): each window's first pixel as a flat index, and its rows of `across` and `down`."""
        self._require_room(shape)
        return _windows(places, self.across.shape[1], self.down.shape[1], *shape)

    def shapes(self, plane: Image, places: Indices) -> Floats:
        """(7, places), indexed by `Shape`."""
        self._require_room(plane.shape)
        return _shapes(plane, places, self._filters)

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
    index = np.arange(window) - (window - _LANES) // 2
    noise = comb(_LANES - 1, index) * (-1.0) ** index
    noise = np.broadcast_to(noise / np.linalg.norm(noise), gauss.shape)
    return np.stack([gauss, slope, curve, noise], axis=1).astype(np.float32)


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
def _values(plane: Image, windows: Indices, across: Floats, down: Floats) -> Floats:
    width, columns, rows = plane.shape[1], across.shape[1], down.shape[1]
    values = np.empty(len(windows), np.float32)
    for core in range(len(windows)):
        corner, x, y = windows[core, 0], windows[core, 1] * columns, windows[core, 2] * rows
        total = lanes.zeros(_LANES)
        for i in range(0, columns, _LANES):
            strip = lanes.zeros(_LANES)
            # Every window has at least five rows, and a loop of known length unrolls.
            for j in range(5):
                strip = lanes.fma(
                    lanes.load(plane, corner + j * width + i, _LANES), lanes.peek(down, y + j), strip
                )
            for j in range(5, rows):
                strip = lanes.fma(
                    lanes.load(plane, corner + j * width + i, _LANES), lanes.peek(down, y + j), strip
                )
            total = lanes.fma(strip, lanes.load(across, x + i, _LANES), total)
        values[core] = lanes.total(total)
    return values


@kernel
def _shapes(plane: Image, places: Indices, filters: Floats) -> Floats:
    height, width = plane.shape
    window = filters.shape[2]
    shapes = np.zeros((7, len(places)), np.float32)
    for core in range(len(places)):
        left, x = _window(places[core, 0], window, width)
        top, y = _window(places[core, 1], window, height)
        for i in range(0, window, _LANES):
            smooth = slope = curve = noise = lanes.zeros(_LANES)
            for j in range(window):
                pixels = lanes.load(plane, (top + j) * width + left + i, _LANES)
                at = y * 4 * window + j
                smooth = lanes.fma(pixels, lanes.peek(filters, at), smooth)
                slope = lanes.fma(pixels, lanes.peek(filters, at + window), slope)
                curve = lanes.fma(pixels, lanes.peek(filters, at + 2 * window), curve)
                noise = lanes.fma(pixels, lanes.peek(filters, at + 3 * window), noise)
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
    return float(lanes.total(lanes.fma(strip, lanes.load(filters, at, _LANES), 0)))
