"""Scores of a restored image against the truth."""

import numpy as np

from uncomb.models.arrays import Image, Mask


def psnr(image: Image, truth: Image, data_range: float, mask: Mask | None = None) -> float:
    """In dB, over the masked pixels."""
    error = np.subtract(image, truth, dtype=np.float64)
    mean_square = np.mean((error if mask is None else error[mask]) ** 2)
    return float(10 * np.log10(data_range**2 / mean_square)) if mean_square else np.inf


def fit_brightness(image: Image, truth: Image, mask: Mask) -> Image:
    """The image under the gain and offset that bring it closest to the truth."""
    source, target = image[mask].astype(np.float64), truth[mask].astype(np.float64)
    source_mean = source.mean()
    gain = np.mean((source - source_mean) * target) / max(source.var(), 1e-30)
    return np.asarray(gain * (image - source_mean) + target.mean(), np.float32)
