"""GenICam pixel formats: from a buffer's bytes to a right-aligned mono or RGB image."""

import re
from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np

from uncomb.drivers.camera import IncompleteFrameError
from uncomb.models.arrays import Image

_NAME = re.compile(r"(Mono|Bayer(?:RG|GR|GB|BG)|RGB[aA]?|BGR[aA]?)(8|10|12|14|16)(p|Packed|g..IDS)?")
_GROUPED = {(10, "g40IDS"), (12, "g24IDS")}
_TO_RGB = {
    "BayerRG": cv2.COLOR_BayerRGGB2RGB,
    "BayerGR": cv2.COLOR_BayerGRBG2RGB,
    "BayerGB": cv2.COLOR_BayerGBRG2RGB,
    "BayerBG": cv2.COLOR_BayerBGGR2RGB,
    "BGR": cv2.COLOR_BGR2RGB,
    "RGBA": cv2.COLOR_RGBA2RGB,
    "BGRA": cv2.COLOR_BGRA2RGB,
}


@dataclass(frozen=True)
class PixelFormat:
    layout: str
    channels: int
    bits: int
    packing: str
    """The packing: none, "p" for a stream of bits, "Packed" for GigE's two pixels in three bytes, or
    "grouped" for IDS's groups, in which a byte of low bits follows the pixels' high bytes."""

    @property
    def white_level(self) -> int:
        return (1 << self.bits) - 1

    @property
    def stored_bits(self) -> int:
        """The bits that a whole pixel takes in a buffer."""
        unpacked_bits = 8 if self.bits == 8 else 16
        return self.channels * {"Packed": 12, "": unpacked_bits}.get(self.packing, self.bits)

    def decode(self, data: memoryview, width: int, height: int, padding_bytes: int = 0) -> Image:
        """Returns a new array. Bytes after the image, such as chunks, are ignored."""
        # Without padding, packed rows need not begin on a whole byte.
        rows, row_pixels = (height, width) if padding_bytes else (1, width * height)
        row_bytes = -(-row_pixels * self.stored_bits // 8)
        stride = row_bytes + padding_bytes
        if data.nbytes < rows * stride - padding_bytes:
            raise IncompleteFrameError(f"{data.nbytes} bytes are too few for {width} x {height} pixels.")
        lines: Image = np.ndarray((rows, row_bytes), np.uint8, data, strides=(stride, 1))
        if self.packing:
            values = np.ascontiguousarray(self._unpack(lines)[:, :row_pixels])
        else:
            values = lines.copy().view(np.uint8 if self.bits == 8 else np.uint16)
        image = values.reshape((height, width) if self.channels == 1 else (height, width, self.channels))
        return cv2.cvtColor(image, _TO_RGB[self.layout]) if self.layout in _TO_RGB else image

    def _unpack(self, lines: Image) -> Image:
        group_bytes, group_pixels = (5, 4) if self.stored_bits == 10 else (3, 2)
        lines = np.pad(lines, ((0, 0), (0, -lines.shape[1] % group_bytes)))
        octets = [lines[:, index::group_bytes].astype(np.uint16) for index in range(group_bytes)]
        low_bits = self.bits - 8
        low_mask = (1 << low_bits) - 1
        if self.packing == "p":
            places = [divmod(index * self.bits, 8) for index in range(group_pixels)]
            pixels = [(octets[at] | octets[at + 1] << 8) >> shift & self.white_level for at, shift in places]
        elif self.packing == "grouped":
            pixels = [
                octets[index] << low_bits | octets[-1] >> index * low_bits & low_mask
                for index in range(group_pixels)
            ]
        else:
            pixels = [
                octets[0] << low_bits | octets[1] & low_mask,
                octets[2] << low_bits | octets[1] >> 4 & low_mask,
            ]
        return np.stack(pixels, axis=-1).reshape(len(lines), -1)


@cache
def pixel_format(name: str) -> PixelFormat | None:
    """Parses a GenICam format's name, and returns None for one that is not supported."""
    if not (match := _NAME.fullmatch(name)):
        return None
    layout, bits, packing = match[1], int(match[2]), match[3] or ""
    if layout.startswith(("RGB", "BGR")):
        # The older colour names say "Packed" for interleaved channels.
        return PixelFormat(layout.upper(), len(layout), bits, "") if packing in ("", "Packed") else None
    if packing.endswith("IDS"):
        return PixelFormat(layout, 1, bits, "grouped") if (bits, packing) in _GROUPED else None
    return None if packing and bits not in (10, 12) else PixelFormat(layout, 1, bits, packing)
