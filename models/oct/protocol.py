"""How the paper prepares a scan, and the noise that it adds."""

import numpy as np
import PIL.Image

from uncomb.models.arrays import Floats, Image

CROP = 384
SIDE = 224
SIGMA = 0.1
SEMANTIC_WEIGHT = 0.01


def centre_view(scan: Floats) -> Image:
    """The middle of a grey scan in 0..1, as (SIDE, SIDE) uint8."""
    return _view(scan, CROP, 0, 0)


def random_view(scan: Floats, rng: np.random.Generator) -> Image:
    """Like `centre_view`, but moved and scaled. One in eight keeps nearly the scan's own resolution."""
    crop = rng.uniform(SIDE, 1.3 * SIDE) if rng.random() < 1 / 8 else CROP * rng.uniform(0.88, 1.14)
    return _view(scan, round(crop), *rng.integers(-64, 65, 2).tolist())


def _view(scan: Floats, crop: int, right: int, down: int) -> Image:
    height, width = scan.shape
    crop = min(crop, height, width)
    left = min(max((width - crop) // 2 + right, 0), width - crop)
    top = min(max((height - crop) // 2 + down, 0), height - crop)
    square = PIL.Image.fromarray(scan[top : top + crop, left : left + crop])
    view = np.asarray(square.resize((SIDE, SIDE), PIL.Image.Resampling.BILINEAR))
    return np.asarray(np.rint(255 * view), np.uint8)


def corrupt(clean: Floats, rng: np.random.Generator, sigma: float = SIGMA) -> Floats:
    return np.clip(clean + np.float32(sigma) * rng.standard_normal(clean.shape, np.float32), 0, 1)
