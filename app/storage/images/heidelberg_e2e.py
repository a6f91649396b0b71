"""Reading the B-scans of a Heidelberg `.e2e` export through eyepy. Each of its OCT series is one series."""

import math
from pathlib import Path
from typing import Any

from eyepy.io.he.e2e_format import TypesEnum, datacontainer_format
from eyepy.io.he.e2e_reader import MEDIUM_EYE_LENGTH_UM_PER_DEG, HeE2eReader

from uncomb.app.storage.images.file import Frames, ImageFile, ImageFileError, cut_short, too_large
from uncomb.app.storage.images.heidelberg_vol import EYES, PARALLEL_PATTERNS, WHITE_LEVEL, displayed
from uncomb.app.storage.images.metadata import (
    Examination,
    ImageMetadata,
    ImageSeries,
    PixelSize,
    from_mm,
    positive,
)
from uncomb.models.arrays import MAX_PIXELS

_B_SCAN = 35652097
"""The type of an image that is a B-scan, and no picture of the fundus."""
_CIRCLE = 2


def open_heidelberg_e2e(path: Path) -> ImageFile:
    """Checks an `.e2e` file and reads its geometry."""
    with HeE2eReader(path) as reader:
        found = [(series, slices) for series in reader.series if (slices := _slices(series))]
        if not found:
            raise ImageFileError(f"{path} holds no OCT B-scans, or is cut short: export it again.")
        described = [_describe(path, number, slices) for number, (_, slices) in enumerate(found)]
    images = [each.folders[TypesEnum.image] for _, slices in found for each in slices]
    if max(folder.start + folder.size for folders in images for folder in folders) > path.stat().st_size:
        raise cut_short(path)

    def decode() -> Frames:
        # eyepy's own accessors would keep every scan in memory.
        with path.open("rb") as file:
            for folders in images:
                for folder in folders:
                    file.seek(folder.start)
                    if (image := datacontainer_format.parse_stream(file).item).type == _B_SCAN:
                        yield displayed(image.data)
                        break
                else:
                    raise cut_short(path)

    def examine(number: int, identified: bool) -> Examination:
        with HeE2eReader(path) as reader:
            series = [series for series in reader.series if _slices(series)][number]
            sides = series.folders.get(TypesEnum.laterality)
            eye = EYES.get(sides[0].data.laterality.name, "") if sides else ""
            visit = series.patient.id, series.study.id
            patients = series.patient.folders.get(TypesEnum.patient)
            if not (identified and patients):
                return Examination(eye, visit=visit)
            patient = patients[0].data
            return Examination(
                eye, None, patient.surname, patient.firstname, patient.patient_id, None, patient.sex, visit
            )

    metadata = ImageMetadata(tuple(described), dialect="ome")
    return ImageFile(path, len(images), decode, WHITE_LEVEL, metadata=metadata, examine=examine)


def _slices(series: Any) -> list[Any]:
    """Returns the slices that have a B-scan, in the order of their places on the retina."""
    needed = {TypesEnum.image, TypesEnum.bscanmeta}
    slices = [each for each in series.slices.values() if all(kind in each.folders for kind in needed)]
    return sorted(slices, key=lambda each: (each.get_meta()["aktImage"], each.id))


def _describe(path: Path, number: int, slices: list[Any]) -> ImageSeries:
    """The file gives places on the retina in degrees, so sizes across it are those in an average eye."""
    first, last = slices[0].get_meta(), slices[-1].get_meta()
    if first["size_x"] * first["size_y"] > MAX_PIXELS:
        raise too_large(path)
    across = math.dist(first["start_pos"], first["end_pos"]) / first["size_x"]
    between = math.dist(first["start_pos"], last["start_pos"]) / max(1, len(slices) - 1)
    size = PixelSize(
        positive(across, MEDIUM_EYE_LENGTH_UM_PER_DEG) if first["scan_pattern"] != _CIRCLE else None,
        from_mm(first["scale_y"]),
        positive(between, MEDIUM_EYE_LENGTH_UM_PER_DEG)
        if first["scan_pattern"] in PARALLEL_PATTERNS
        else None,
    )
    return ImageSeries("Z", (len(slices),), size, number=number)
