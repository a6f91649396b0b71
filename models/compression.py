"""Whether a frame has been through lossy compression.

JPEG and its kin round the cosine transform of each 8 x 8 block, which zeroes many of its terms. Blocks that
straddle the codec's grid have far fewer zeros, while in a camera's own pixels the grid makes no difference.
"""

import numpy as np

from uncomb.models.arrays import Floats, Image, Indices
from uncomb.models.runtime import simd
from uncomb.models.runtime.jit import kernel

_BLOCK_PX = 8
"""The side of JPEG's and MPEG's blocks."""
_BLOCKS = 64
"""With 64 terms each, chance moves the share of zeros by about 0.01."""
_CANDIDATES_A_SIDE = 24
"""A grid this fine finds enough lit blocks even where the bundle covers a tenth of the frame."""
_NEAR_ZERO = 0.6 / 255
"""As a share of the white level. Rounding decoded pixels to 8 bits moves a zeroed term by 0.3 / 255."""
_LEAST_EXCESS = 0.1
"""The share of terms that are zero on the codec's grid but not off it. Real raw frames stay below 0.04."""
_LUMA, _GREY = np.array([0.299, 0.587, 0.114], np.float32), np.ones(1, np.float32)

_COSINES = np.cos(np.outer(np.arange(_BLOCK_PX), np.arange(_BLOCK_PX) + 0.5) * np.pi / _BLOCK_PX)
_COSINES /= np.linalg.norm(_COSINES, axis=1, keepdims=True)
_TRANSFORM = np.ascontiguousarray(_COSINES.T, np.float32)
"""(pixels, terms), along one axis of a block."""


def is_compressed(frame: Image, white_level: float) -> bool:
    """Returns whether the pixels of a grey or colour frame, with this full scale, show a lossy codec."""
    return excess_zeros(frame, white_level) > _LEAST_EXCESS


def excess_zeros(frame: Image, white_level: float) -> float:
    """Returns how much larger the share of zero terms is on the 8 x 8 grid than off it, in lit blocks."""
    rows, columns = (side // _BLOCK_PX - 1 for side in frame.shape[:2])
    if min(rows, columns) < 1 or rows * columns < 2 * _BLOCKS:
        return 0.0
    step = _BLOCK_PX * max(1, min(rows, columns) // _CANDIDATES_A_SIDE)
    kind = frame.dtype if frame.dtype in (np.uint8, np.uint16) else np.float32
    pixels = np.ascontiguousarray(frame, kind).reshape(*frame.shape[:2], -1)
    # Cameras hand out read-only frames; making all alike spares a second compilation of each kernel.
    pixels.flags.writeable = False
    weights = _LUMA if pixels.shape[2] >= len(_LUMA) else _GREY
    corners = _lit_blocks(pixels, len(weights), rows * _BLOCK_PX, columns * _BLOCK_PX, step)
    if len(corners) < _BLOCKS:
        return 0.0
    chosen = corners[np.arange(_BLOCKS) * len(corners) // _BLOCKS]
    on_grid, off_grid = (
        np.count_nonzero(
            np.abs(_terms(pixels, weights, chosen, offset, _TRANSFORM)) < _NEAR_ZERO * white_level
        )
        for offset in (0, _BLOCK_PX // 2)
    )
    return float((on_grid - off_grid) / (_BLOCKS * _BLOCK_PX**2))


@kernel
def _lit_blocks(pixels: Image, channels: int, height: int, width: int, step: int) -> Indices:
    """Returns the (y, x) of those pixels, `step` apart, whose brightest channel is above their mean."""
    samples, total = np.empty((-(-height // step), -(-width // step)), np.float64), 0.0
    for row in range(samples.shape[0]):
        for column in range(samples.shape[1]):
            brightest = -np.inf
            for channel in range(channels):
                brightest = max(brightest, pixels[row * step, column * step, channel])
            samples[row, column] = brightest
            total += brightest
    corners, count = np.empty((samples.size, 2), np.int32), 0
    for row in range(samples.shape[0]):
        for column in range(samples.shape[1]):
            corners[count, 0], corners[count, 1] = row * step, column * step
            count += samples[row, column] * samples.size > total
    return corners[:count]


@kernel
def _terms(pixels: Image, weights: Floats, corners: Indices, offset: int, transform: Floats) -> Floats:
    """Returns the cosine terms of the blocks that lie `offset` below and right of the corners, in grey."""
    terms = np.empty((len(corners), _BLOCK_PX, _BLOCK_PX), np.float32)
    across, (_, width, channels) = np.empty((_BLOCK_PX, _BLOCK_PX), np.float32), pixels.shape
    for block in range(len(corners)):
        top, left = corners[block, 0] + offset, corners[block, 1] + offset
        for y in range(_BLOCK_PX):
            sums, start = simd.zeros(_BLOCK_PX), ((top + y) * width + left) * channels
            for channel in range(len(weights)):
                for x in range(_BLOCK_PX):
                    value = weights[channel] * simd.load_scalar(pixels, start + x * channels + channel)
                    sums = simd.fma(simd.load(transform, x * _BLOCK_PX, _BLOCK_PX), value, sums)
            simd.store(across, y * _BLOCK_PX, sums)
        for term in range(_BLOCK_PX):
            sums = simd.zeros(_BLOCK_PX)
            for y in range(_BLOCK_PX):
                sums = simd.fma(simd.load(across, y * _BLOCK_PX, _BLOCK_PX), transform[y, term], sums)
            simd.store(terms, (block * _BLOCK_PX + term) * _BLOCK_PX, sums)
    return terms
