"""Reading the B-scans of a Heidelberg Spectralis raw export, `.vol`, with eyepy's description of it."""

from datetime import datetime
from pathlib import Path
from typing import Any

import construct
import numpy as np
from eyepy.io.he.vol_reader import vol_format

from uncomb.app.storage.images.file import Frames, ImageFile, cut_short, too_large
from uncomb.app.storage.images.metadata import Examination, ImageMetadata, ImageSeries, PixelSize, from_mm
from uncomb.models.arrays import MAX_PIXELS, Floats, Image

WHITE_LEVEL = 65535
EYES = {"OD": "R", "OS": "L"}
PARALLEL_PATTERNS = (0, 1, 3, 4)
"""Heidelberg's numbers for an unknown pattern, a line and two volumes. Circles and stars have no spacing."""

_HEADER_BYTES = 2048
_NO_DATE = datetime(1900, 1, 1)
"""A date that was blanked reads as earlier than this."""


def displayed(power: Floats) -> Image:
    """Returns the scanner's linear values as it shows them, by their fourth root, in 16 bits.

    Values over 1 mark pixels that were not measured, and become black.
    """
    valid = np.where((power >= 0) & (power <= 1), power, 0)
    return np.asarray(np.rint(WHITE_LEVEL * np.sqrt(np.sqrt(valid))), np.uint16)


def open_heidelberg_vol(path: Path) -> ImageFile:
    """Checks a `.vol` file and reads its geometry. eyepy's own reader would hold the whole volume."""
    header = _read_header(path, "bscan_hdr_size")
    count, pixels = header.n_bscans, header.size_x * header.size_y
    if pixels > MAX_PIXELS:
        raise too_large(path)
    first = _HEADER_BYTES + header.size_x_slo * header.size_y_slo
    step = header.bscan_hdr_size + 4 * pixels
    if not count * pixels or path.stat().st_size < first + count * step:
        raise cut_short(path)

    def decode() -> Frames:
        for index in range(count):
            power = np.fromfile(path, "<f4", pixels, offset=first + index * step + header.bscan_hdr_size)
            yield displayed(power.reshape(header.size_y, header.size_x))

    def examine(series: int, identified: bool) -> Examination:
        eye = EYES.get(header.scan_position, "")
        if not identified:
            return Examination(eye)
        patient = _read_header(path, "dob")
        acquired, born = map(datetime.fromisoformat, (header.exam_time, patient.dob))
        born_known = born if born > _NO_DATE else None
        return Examination(
            eye, acquired if acquired > _NO_DATE else None, "", "", patient.patient_id, born_known
        )

    spacing = header.distance if header.scan_pattern in PARALLEL_PATTERNS else None
    size = PixelSize(*map(from_mm, (header.scale_x, header.scale_y, spacing)))
    metadata = ImageMetadata((ImageSeries("Z", (count,), size),), dialect="ome")
    return ImageFile(path, count, decode, WHITE_LEVEL, metadata=metadata, examine=examine)


def _read_header(path: Path, last_field: str) -> Any:
    """Parses the header only as far as needed, since anonymised files have odd values further on."""
    names = [field.name for field in vol_format.subcons]
    return construct.Struct(*vol_format.subcons[: names.index(last_field) + 1]).parse_file(path)
