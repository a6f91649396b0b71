"""A colour camera's raw mosaic that was saved as grey: noticing one, and reading its colours."""

from enum import IntEnum

import cv2
import numpy as np

from uncomb.models.arrays import Doubles, Floats, Image
from uncomb.models.errors import CalibrationError
from uncomb.models.levels import Levels

_CELLS = 6
"""The cells along each side in which the four pixels of a mosaic's tile are compared."""
_LEAST_IMBALANCE = 0.02
"""Of the light. A smaller difference between the colours costs a picture nothing."""
_LOCKED = 0.3
"""The share of cores on one pixel of the tile, above which the lattice itself looks like a mosaic."""
_NO_NYQUIST = np.array([0.25, 0.5, 0.25], np.float32)


class BayerPattern(IntEnum):
    """The colours of a frame's first two pixels in its first two rows. Files store the values."""

    NONE = 0
    RGGB = 1
    GRBG = 2
    GBRG = 3
    BGGR = 4

    @property
    def red(self) -> tuple[int, int]:
        """The first red pixel, as (x, y)."""
        return (self - 1) % 2, (self - 1) // 2

    @classmethod
    def named(cls, name: str | None) -> "BayerPattern":
        """Returns the pattern with this name, in any case. Raises CalibrationError if there is none."""
        try:
            return cls[(name or cls.NONE.name).strip().upper()]
        except KeyError:
            raise CalibrationError(f"{name!r} is no Bayer pattern: give RGGB, GRBG, GBRG or BGGR.") from None

    @classmethod
    def with_red_at(cls, x: int, y: int) -> "BayerPattern":
        """Returns the pattern that has a red pixel at (x, y)."""
        return cls(1 + x % 2 + 2 * (y % 2))


def find_mosaic(image: Image) -> str | None:
    """Returns the patterns that a grey image may be a raw mosaic of, such as "RGGB or BGGR", or None.

    The two greens read alike, which shows their diagonal. Nothing in the pixels tells red from blue.
    """
    if image.ndim != 2 or min(image.shape) < 8 * _CELLS:
        return None
    rows, columns = (size // (2 * _CELLS) for size in image.shape)
    tiles = np.asarray(image[: 2 * _CELLS * rows, : 2 * _CELLS * columns], np.float32)
    # A taper keeps cores and edges at a cell's border out of the comparison.
    down, across = (_tapers(count) for count in (rows, columns))
    # A matrix product would wake BLAS's threads, which then spin on the cores that the next frames need.
    lines = np.einsum("ty,ctyx->cyx", down, tiles.reshape(_CELLS, rows, 2, -1))
    means = np.einsum("tx,cydtx->yxcd", across, lines.reshape(_CELLS, 2, _CELLS, columns, 2)).reshape(4, -1)
    first, second, third, fourth = means
    light = float(np.linalg.norm(means.mean(axis=0) - min(float(tiles[::5, ::5].min()), float(means.min()))))
    # A mono sensor's channels may differ in offset, by up to about a count in 8 bits.
    offsets = Levels.of(image).white / 255 * _CELLS
    for names, greens, others in (
        ("RGGB or BGGR", (second, third), (first, fourth)),
        ("GRBG or GBRG", (first, fourth), (second, third)),
    ):
        imbalance = max(float(np.linalg.norm(other - np.mean(greens, axis=0))) for other in others)
        if imbalance > max(
            _LEAST_IMBALANCE * light + offsets, 4 * float(np.linalg.norm(greens[0] - greens[1]))
        ):
            return names
    return None


def mimics_mosaic(centres: Doubles) -> bool:
    """Returns whether cores at (cores, 2) repeat every second pixel, as a square lattice may."""
    waves = np.exp(1j * np.pi * centres[:: max(1, len(centres) // 2000)] @ [[1, 0, 1, 1], [0, 1, 1, -1]])
    return bool(np.abs(waves.mean(axis=0)).max() > _LOCKED)


def without_mosaic(grey: Floats) -> Floats:
    """Returns (height, width) with a mosaic's pattern smoothed away, or unchanged if it has none."""
    if not find_mosaic(grey):
        return grey
    return np.asarray(cv2.sepFilter2D(grey, -1, _NO_NYQUIST, _NO_NYQUIST), np.float32)


def demosaic(mosaic: Image, pattern: BayerPattern) -> Image:
    """Returns a raw (height, width) mosaic as RGB of the same type, each colour from its own pixels alone.

    Sharper methods borrow detail between the colours, and would draw a honeycomb's edges in false ones.
    """
    if mosaic.dtype in (np.uint8, np.uint16):
        return np.asarray(cv2.cvtColor(np.ascontiguousarray(mosaic), _TO_RGB[pattern]))
    x, y = pattern.red
    red, blue = np.zeros((2, *mosaic.shape), np.float32)
    red[y::2, x::2], blue[1 - y :: 2, 1 - x :: 2] = mosaic[y::2, x::2], mosaic[1 - y :: 2, 1 - x :: 2]
    green = np.asarray(mosaic, np.float32) - red - blue
    square, cross = 4 * np.outer(_NO_NYQUIST, _NO_NYQUIST), np.array([[0, 1, 0], [1, 4, 1], [0, 1, 0]]) / 4
    colours = [cv2.filter2D(red, -1, square), cv2.filter2D(green, -1, cross), cv2.filter2D(blue, -1, square)]
    return np.asarray(cv2.merge(colours))


_TO_RGB = {
    BayerPattern.RGGB: cv2.COLOR_BayerRGGB2RGB,
    BayerPattern.GRBG: cv2.COLOR_BayerGRBG2RGB,
    BayerPattern.GBRG: cv2.COLOR_BayerGBRG2RGB,
    BayerPattern.BGGR: cv2.COLOR_BayerBGGR2RGB,
}


def _tapers(tiles: int) -> Floats:
    """Returns (tiles, 2): the weights of a mean of a cell's even pixels, and those of its odd ones."""
    window = np.hanning(2 * tiles + 2)[1:-1].reshape(tiles, 2)
    return np.asarray(window / window.sum(axis=0), np.float32)
