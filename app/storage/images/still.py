"""PNG, JPEG and BMP files."""

from pathlib import Path

import numpy as np
import PIL.Image

from uncomb.app.storage.images.file import Frames, ImageFile, ImageFileError, too_large
from uncomb.app.storage.images.metadata import ImageMetadata
from uncomb.models.arrays import MAX_PIXELS

_PLAIN_MODES = {"1", "L", "LA", "I", "I;16", "RGB", "RGBA"}
_PNG_DEPTH_AT = 24
"""The offset of the bit depth in a PNG's header."""


def open_still(path: Path) -> ImageFile:
    """Checks a PNG, JPEG or BMP file, whatever its name."""

    def decode() -> Frames:
        with _open(path) as picture:
            if picture.format == "PNG" and picture.mode.startswith("RGB"):
                data = path.read_bytes()
                if data[_PNG_DEPTH_AT] == 16:
                    # Pillow would cut these to 8 bits.
                    import imagecodecs

                    yield imagecodecs.png_decode(data)
                    return
            yield np.array(picture if picture.mode in _PLAIN_MODES else picture.convert("RGBA"))

    with _open(path) as picture:
        if picture.width * picture.height > MAX_PIXELS:
            raise too_large(path)
        if picture.format == "PNG" and getattr(picture, "is_animated", False):
            raise ImageFileError(f"{path} is an animated PNG: save its frames as a TIFF stack.")
    return ImageFile(path, 1, decode, metadata=ImageMetadata(lossy=picture.format in ("JPEG", "MPO")))


def _open(path: Path) -> PIL.Image.Image:
    try:
        return PIL.Image.open(path, formats=["PNG", "JPEG", "BMP"])
    except (PIL.Image.DecompressionBombError, PIL.Image.DecompressionBombWarning):
        raise too_large(path) from None
    except PIL.UnidentifiedImageError:
        raise ImageFileError(
            f"{path} is not an image that Uncomb reads: use TIFF, PNG, JPEG, BMP, DICOM, .npy or a video."
        ) from None
