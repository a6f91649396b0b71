"""Writing TIFF files that Fiji opens."""

import uuid
from collections.abc import Iterable
from contextlib import closing
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO, Literal

import numpy as np
import tifffile

from uncomb.app.storage.images.file import ImageFileError
from uncomb.models.arrays import Image
from uncomb.models.atomic import atomic_path

_CLASSIC_LIMIT = 2**32 - 2**26
_PAGE_OVERHEAD = 512


def write_tiff(
    path: Path,
    frames: Image | Iterable[Image],
    *,
    count: int = 1,
    white_level: int | None = None,
    frame_rate_hz: float | None = None,
    um_per_px: float | None = None,
    notes: dict[str, Any] | None = None,
) -> None:
    """Writes one image, or a stream of about `count` like frames, whole or not at all.

    It replaces any file at `path`. `notes` go into the description, as JSON.
    """
    pages = iter([frames] if isinstance(frames, np.ndarray) else frames)
    first = next(pages)
    metadata = {"white_level": white_level, "frame_rate_hz": frame_rate_hz, "um_per_px": um_per_px}
    metadata |= notes or {}
    big = count * (first.nbytes + _PAGE_OVERHEAD) > _CLASSIC_LIMIT
    with atomic_path(path) as partial, closing(tifffile.TiffWriter(partial, bigtiff=big)) as writer:
        for number, page in enumerate(chain([first], pages), 1):
            if (page.shape, page.dtype) != (first.shape, first.dtype):
                raise ImageFileError(
                    f"Page {number} of {path.name} differs from the first in size, colour or bit depth: "
                    "split the stack."
                )
            writer.write(
                page,
                contiguous=True,
                photometric=_photometric(page),
                resolution=(1e4 / um_per_px,) * 2 if um_per_px else None,
                resolutionunit="CENTIMETER" if um_per_px else None,
                software="Uncomb",
                metadata={key: value for key, value in metadata.items() if value is not None},
            )


def write_ome_tiff(file: BinaryIO, image: Image, white_level: int | None = None) -> None:
    """Writes one frame, uncompressed, with its significant bits."""
    # tifffile's own UUID would carry the computer's network address into every shared dataset.
    metadata: dict[str, Any] = {"axes": "YXS"[: image.ndim], "UUID": str(uuid.uuid4())}
    if white_level is not None and image.dtype.kind == "u":
        metadata["SignificantBits"] = white_level.bit_length()
    tifffile.imwrite(
        file, image, ome=True, photometric=_photometric(image), software="Uncomb", metadata=metadata
    )


def _photometric(image: Image) -> Literal["rgb", "minisblack"]:
    return "rgb" if image.ndim == 3 else "minisblack"
