"""How the paper prepares a scan, and the noise that it adds."""

import numpy as np
import PIL.Image

from uncomb.models.arrays import Floats, Image

CROP, SIDE = 384, 224
"""The authors' code for classifying OCT resizes a square of CROP px to SIDE px."""
SIGMA = 0.1
"""The deviation of the paper's noise, as a share of full scale."""
SEMANTIC_WEIGHT = 0.01
"""The weight of the classifier's cross-entropy in the paper's Eq. 2."""

_UNSHRUNK_SHARE = 1 / 8
"""This share of random views keeps nearly the scan's own resolution, at which scans are denoised in use."""
_MOST_SHIFT_PX = 64


def centre_view(scan: Floats) -> Image:
    """Returns the middle of a grey scan in 0..1, as (SIDE, SIDE) uint8."""
    return _view(scan, CROP, 0, 0)


def random_view(scan: Floats, rng: np.random.Generator) -> Image:
    """Returns a view like that of `centre_view`, moved and scaled at random."""
    crop = rng.uniform(SIDE, 1.3 * SIDE) if rng.random() < _UNSHRUNK_SHARE else CROP * rng.uniform(0.88, 1.14)
    return _view(scan, round(crop), *rng.integers(-_MOST_SHIFT_PX, _MOST_SHIFT_PX + 1, 2).tolist())


def _view(scan: Floats, crop: int, right: int, down: int) -> Image:
    height, width = scan.shape
    crop = min(crop, height, width)
    left = min(max((width - crop) // 2 + right, 0), width - crop)
    top = min(max((height - crop) // 2 + down, 0), height - crop)
    square = PIL.Image.fromarray(scan[top : top + crop, left : left + crop])
    view = np.asarray(square.resize((SIDE, SIDE), PIL.Image.Resampling.BILINEAR))
    return np.asarray(np.rint(255 * view), np.uint8)


def corrupt(clean: Floats, rng: np.random.Generator, sigma: float = SIGMA) -> Floats:
    """Returns a scan in 0..1 with the paper's clipped Gaussian noise added."""
    return np.clip(clean + np.float32(sigma) * rng.standard_normal(clean.shape, np.float32), 0, 1)
