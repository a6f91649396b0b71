"""Small image operations that keep track of where their pixels lie."""

import cv2
import numpy as np

from uncomb.models.arrays import Doubles, Floats, Mask


def shrink(image: Floats, step: int) -> Floats:
    """Returns the mean of each block of `step` x `step` pixels."""
    if step == 1:
        return image
    height, width = image.shape[0] // step, image.shape[1] // step
    whole = image[: height * step, : width * step]
    return np.asarray(cv2.resize(whole, (width, height), interpolation=cv2.INTER_AREA), np.float32)


def shrink_mask(mask: Mask, step: int) -> Mask:
    return shrink(mask.astype(np.float32), step) > 0.999


def enlargement(step: int) -> Doubles:
    """Returns the 3 x 3 matrix from the pixels of a shrunk image to the original's."""
    return np.array([[step, 0, (step - 1) / 2], [0, step, (step - 1) / 2], [0, 0, 1]])


def blur(image: Floats, sigma: float, mask: Mask | None = None) -> Floats:
    """Blurs by a Gaussian. What lies outside a mask has no weight, and is filled in from nearby."""
    if mask is None:
        return np.asarray(cv2.GaussianBlur(image, (0, 0), sigma), np.float32)
    weights = mask.astype(np.float32)
    return np.asarray(blur(image * weights, sigma) / np.maximum(blur(weights, sigma), 1e-6), np.float32)


def quantile(values: Floats, share: float) -> float:
    """Returns one of the values. numpy's own takes ten times as long on a few thousand."""
    rank = int(share * values.size)
    return float(np.partition(values, rank, axis=None)[rank])


def erode(mask: Mask, pixels: int) -> Mask:
    """Erodes a mask by `pixels`. The frame's border counts as outside."""
    box = np.ones((2 * pixels + 1,) * 2, np.uint8)
    eroded = cv2.erode(mask.astype(np.uint8), box, borderType=cv2.BORDER_CONSTANT, borderValue=(0,))
    return np.asarray(eroded > 0)


def slopes(image: Floats) -> tuple[Floats, Floats]:
    """Returns central differences along x and y."""
    across, down = (cv2.Sobel(image, cv2.CV_32F, dx, 1 - dx, ksize=1, scale=0.5) for dx in (1, 0))
    return np.asarray(across, np.float32), np.asarray(down, np.float32)


def sample(image: Floats, x: Floats, y: Floats) -> Floats:
    """Interpolates linearly at points given as arrays of one or two dimensions, each under 32,767 long."""
    values = cv2.remap(
        image, np.atleast_2d(x), np.atleast_2d(y), cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE
    )
    return np.asarray(values, np.float32).reshape(x.shape)
