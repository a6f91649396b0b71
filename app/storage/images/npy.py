"""NumPy's .npy files. They are memory-mapped, and never unpickled."""

from pathlib import Path

import numpy as np

from uncomb.app.storage.images.file import Frames, ImageFile, ImageFileError, too_large
from uncomb.models.arrays import MAX_PIXELS, Image

_SAMPLES = (1, 3, 4)
"""The lengths of a last axis that holds grey, RGB or RGBA."""
_NARROWEST_FRAME = 16
"""A shorter last axis, behind two longer ones, more likely counts frames than columns."""


def open_npy(path: Path) -> ImageFile:
    """Checks an array of one frame or several, with the frames first and any colour last."""
    stack = _stack(path)
    if stack.shape[1] * stack.shape[2] > MAX_PIXELS:
        raise too_large(path)

    def decode() -> Frames:
        for frame in _stack(path):
            yield np.array(frame, order="C")

    return ImageFile(path, len(stack), decode)


def _stack(path: Path) -> Image:
    """Returns the array as (frames, height, width) or (frames, height, width, samples)."""
    not_numbers = ImageFileError(f"{path} holds no array of real numbers: save the frames with numpy.save.")
    try:
        array: Image = np.lib.format.open_memmap(path, mode="r")
    except ValueError as error:
        if "Python objects" in str(error):
            raise not_numbers from None
        raise
    if array.dtype.kind not in "buif" or not array.size:
        raise not_numbers
    shape = array.shape
    if array.ndim == 2 or (array.ndim == 3 and shape[2] in _SAMPLES):
        return array[None]
    if array.ndim == 4 and shape[3] in _SAMPLES:
        return array
    if array.ndim == 4 and shape[1] == 1:
        return array[:, 0]
    if array.ndim == 3 and not shape[2] < _NARROWEST_FRAME <= min(shape[:2]):
        return array
    raise ImageFileError(
        f"{path} has the shape {shape}, which does not tell frames from channels: save it as "
        "(height, width) or (frames, height, width), with a last axis of 3 for colour."
    )
