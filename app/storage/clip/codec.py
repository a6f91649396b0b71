"""How a clip stores each frame's pixels. Every frame stands alone, so seeking reads only one."""

import imagecodecs
import numpy as np

from uncomb.app.storage.clip.records import ClipHeader
from uncomb.models.arrays import Image

_LEVEL = 1
"""A raw frame is mostly noise, so a longer search for repeats would find few."""


def encode_frame(image: Image) -> bytes:
    """Returns a grey or RGB frame of 8 or 16 bits as one Zstandard frame."""
    pixels = np.ascontiguousarray(image, image.dtype.newbyteorder("<"))
    # All low bytes go before all high bytes, which vary far less.
    planes = pixels.view(np.uint8).reshape(-1, image.itemsize).T
    return bytes(imagecodecs.zstd_encode(planes.tobytes(), _LEVEL))


def decode_frame(content: bytes, header: ClipHeader) -> Image | None:
    """Returns the read-only frame in `content`, or None if it is not of the header's size."""
    if header.codec == "raw":
        return np.frombuffer(content, np.dtype(header.dtype).newbyteorder("<")).reshape(header.shape)
    try:
        planes = np.frombuffer(imagecodecs.zstd_decode(content, out=header.frame_bytes), np.uint8)
    except imagecodecs.ZstdError:
        return None
    if planes.size != header.frame_bytes:
        return None
    if header.dtype == "uint8":
        return planes.reshape(header.shape)
    low, high = planes.reshape(2, *header.shape)
    image: Image = high.astype(np.uint16) << 8 | low
    image.flags.writeable = False
    return image
