"""Scores of a restored image against the truth."""

from typing import Literal

import cv2
import numpy as np

from uncomb.models.arrays import Image, Mask
from uncomb.models.errors import UncombError

Window = Literal["gaussian", "uniform"]

_C1, _C2 = 0.01**2, 0.03**2
"""SSIM's stabilising constants, from Wang et al. 2004, for a range of 1."""


def psnr(image: Image, truth: Image, data_range: float, mask: Mask | None = None) -> float:
    """Returns the peak signal-to-noise ratio in dB, over the masked pixels."""
    error = np.subtract(image, truth, dtype=np.float64)
    mean_square = np.mean((error if mask is None else error[mask]) ** 2)
    return float(10 * np.log10(data_range**2 / mean_square)) if mean_square else np.inf


def fit_brightness(image: Image, truth: Image, mask: Mask) -> Image:
    """Returns the image under the gain and offset that bring it closest to the truth."""
    source, target = image[mask].astype(np.float64), truth[mask].astype(np.float64)
    source_mean = source.mean()
    gain = np.mean((source - source_mean) * target) / max(source.var(), 1e-30)
    return np.asarray(gain * (image - source_mean) + target.mean(), np.float32)


def ssim(
    image: Image, truth: Image, data_range: float, mask: Mask | None = None, window: Window = "gaussian"
) -> float:
    """Returns the mean SSIM over every window that lies wholly inside the mask, and over all channels.

    "gaussian" is the window of Wang et al. 2004: 11 px with a sigma of 1.5. "uniform" is scikit-image's
    default: 7 px, with sample variances.
    """
    taps = cv2.getGaussianKernel(11, 1.5) if window == "gaussian" else np.full(7, 1 / 7)
    unbiased = 1 if window == "gaussian" else taps.size**2 / (taps.size**2 - 1)
    valid = np.ones(truth.shape[:2], np.uint8) if mask is None else mask.astype(np.uint8)
    square = np.ones((taps.size, taps.size), np.uint8)
    inside = cv2.erode(valid, square, borderType=cv2.BORDER_CONSTANT, borderValue=[0])
    if not inside.any():
        raise UncombError(f"SSIM needs a valid area of at least {taps.size} x {taps.size} px.")

    def local_mean(values: Image) -> Image:
        return np.asarray(cv2.sepFilter2D(values, -1, taps, taps))

    def of_plane(*planes: Image) -> float:
        x, y = (np.divide(each, data_range, dtype=np.float64) for each in planes)
        mean_x, mean_y = local_mean(x), local_mean(y)
        product, squares = mean_x * mean_y, mean_x**2 + mean_y**2
        covariance = unbiased * (local_mean(x * y) - product)
        variances = unbiased * (local_mean(x * x + y * y) - squares)
        similarity = (2 * product + _C1) * (2 * covariance + _C2) / ((squares + _C1) * (variances + _C2))
        return float(similarity[inside > 0].mean())

    # A channel at a time takes a third of the memory.
    channels = (np.moveaxis(np.atleast_3d(each), 2, 0) for each in (image, truth))
    return float(np.mean([of_plane(*planes) for planes in zip(*channels, strict=True)]))
