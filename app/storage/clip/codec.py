"""How a clip stores each frame's pixels. Every frame stands alone, so seeking reads only one."""

import imagecodecs
import numpy as np

from uncomb.app.storage.clip.records import ClipHeader
from uncomb.models.arrays import Image

_EFFORT = 1
"""libjxl's fast lossless coder. JPEG-LS makes a raw frame about a quarter smaller, in five times as long."""


def encode_frame(image: Image) -> bytes:
    """Returns a grey or RGB frame of 8 or 16 bits as one lossless JPEG XL image."""
    pixels = np.ascontiguousarray(image)
    return bytes(imagecodecs.jpegxl_encode(pixels, lossless=True, effort=_EFFORT, numthreads=1))


def decode_frame(content: bytes, header: ClipHeader) -> Image | None:
    """Returns the read-only frame in `content`, or None if it is not one of the header's size and type."""
    if header.codec == "raw":
        return np.frombuffer(content, np.dtype(header.dtype).newbyteorder("<")).reshape(header.shape)
    image: Image = np.zeros(header.shape, header.dtype)
    try:
        imagecodecs.jpegxl_decode(content, numthreads=1, out=image)
    except (imagecodecs.JpegxlError, ValueError, RuntimeError):
        return None
    image.flags.writeable = False
    return image
