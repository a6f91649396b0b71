"""Whether a frame has been through lossy compression.

JPEG and its kin round the cosine transform of each 8 x 8 block, which zeroes many of its terms. Blocks that
straddle the codec's grid have far fewer zeros, while in a camera's own pixels the grid makes no difference.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from uncomb.models.arrays import Image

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
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)

_COSINES = np.cos(np.outer(np.arange(_BLOCK_PX), np.arange(_BLOCK_PX) + 0.5) * np.pi / _BLOCK_PX)
_COSINES /= np.linalg.norm(_COSINES, axis=1, keepdims=True)
_TRANSFORM = np.kron(_COSINES, _COSINES).T.astype(np.float32)


def is_compressed(frame: Image, white_level: float) -> bool:
    """Returns whether the pixels of a grey or colour frame, with this full scale, show a lossy codec."""
    return excess_zeros(frame, white_level) > _LEAST_EXCESS


def excess_zeros(frame: Image, white_level: float) -> float:
    """Returns how much larger the share of zero terms is on the 8 x 8 grid than off it, in lit blocks."""
    rows, columns = (side // _BLOCK_PX - 1 for side in frame.shape[:2])
    if min(rows, columns) < 1 or rows * columns < 2 * _BLOCKS:
        return 0.0
    step = _BLOCK_PX * max(1, min(rows, columns) // _CANDIDATES_A_SIDE)
    pixels = frame[..., :3] if frame.ndim == 3 and frame.shape[2] >= 3 else np.atleast_3d(frame)[..., :1]
    samples = pixels[: rows * _BLOCK_PX : step, : columns * _BLOCK_PX : step].max(axis=2)
    tops, lefts = np.nonzero(samples > samples.mean())
    if len(tops) < _BLOCKS:
        return 0.0
    chosen = np.arange(_BLOCKS) * len(tops) // _BLOCKS
    offsets = np.array([[0], [_BLOCK_PX // 2]])
    windows = sliding_window_view(pixels, (_BLOCK_PX, _BLOCK_PX), axis=(0, 1))
    blocks = windows[tops[chosen] * step + offsets, lefts[chosen] * step + offsets].astype(np.float32)
    blocks = blocks.reshape(*blocks.shape[:3], _BLOCK_PX**2)
    grey = _LUMA @ blocks if pixels.shape[2] == 3 else blocks[:, :, 0]
    # Products this small stay on one thread, where BLAS would otherwise wake several.
    on_grid, off_grid = (
        np.abs(grey.reshape(2, -1, _BLOCK_PX, _BLOCK_PX**2) @ _TRANSFORM) < _NEAR_ZERO * white_level
    )
    return float((np.count_nonzero(on_grid) - np.count_nonzero(off_grid)) / on_grid.size)
