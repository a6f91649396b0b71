"""Reading a Heidelberg XML export: one XML file, beside an image file for each B-scan."""

import math
from contextlib import suppress
from datetime import datetime
from pathlib import Path, PureWindowsPath
from typing import Any
from xml.etree import ElementTree

from eyepy.io.he.xml_reader import xml_bscan_format, xml_format

from uncomb.app.storage.images.file import Frames, ImageFile, ImageFileError
from uncomb.app.storage.images.metadata import Examination, ImageMetadata, ImageSeries, PixelSize, from_mm
from uncomb.app.storage.images.readers import open_file

_MOST_BYTES = 256 * 2**20
"""An export with every layer of a dense volume segmented has about a tenth of this."""
_B_SCANS = xml_format["n_bscans"][0]
_PARALLEL_WITHIN = 0.05
"""In a volume, the two ends of the B-scans advance alike within this share. In a star, they do not."""


def open_heidelberg_xml(path: Path) -> ImageFile:
    """Checks an export and reads its geometry. eyepy's own reader refuses single scans and mixes series."""
    found = [
        (patient, study, series)
        for patient in _parse(path).iterfind("*/Patient")
        for study in patient.iterfind("Study")
        for series in study.iterfind("Series")
        if series.findall(_B_SCANS)
    ]
    if not found:
        raise ImageFileError(f"{path} is not a Heidelberg export of OCT scans: choose another file.")
    scans = [_open_scan(path, scan) for _, _, series in found for scan in series.findall(_B_SCANS)]

    def decode() -> Frames:
        for scan in scans:
            frame = scan.only_frame()
            yield frame[..., 0] if frame.ndim == 3 else frame

    def examine(number: int, identified: bool) -> Examination:
        patient, study, series = found[number]
        eye = side if (side := series.findtext("Laterality", "")) in ("R", "L") else ""
        visit = ([each for _, each, _ in found].index(study),)
        if not identified:
            return Examination(eye, visit=visit)
        texts = (patient.findtext(name, "") for name in ("LastName", "FirstNames", "PatientID"))
        family_name, given_name, patient_id = texts
        dates = _date(study, "StudyDate"), _date(patient, "Birthdate")
        return Examination(
            eye, dates[0], family_name, given_name, patient_id, dates[1], patient.findtext("Sex", ""), visit
        )

    described = tuple(_describe(series, number) for number, (_, _, series) in enumerate(found))
    metadata = ImageMetadata(described, lossy=any(scan.metadata.lossy for scan in scans), dialect="ome")
    return ImageFile(path, len(scans), decode, metadata=metadata, examine=examine)


def _parse(path: Path) -> ElementTree.Element:
    if path.stat().st_size > _MOST_BYTES:
        raise ImageFileError(f"{path} is over {_MOST_BYTES // 2**20} MB: export fewer series at a time.")
    text = path.read_bytes()
    try:
        return ElementTree.fromstring(text)
    except ElementTree.ParseError:
        # Some exports hold names in Windows' own encoding, and do not say so.
        return ElementTree.fromstring(text.decode("cp1252", "replace"))


def _open_scan(path: Path, scan: ElementTree.Element) -> ImageFile:
    """The export names each image by its path on the scanner, so only the last part is used."""
    image = path.with_name(PureWindowsPath(_field(scan, xml_bscan_format, "scan_name")).name)
    if not image.is_file() or image.suffix.lower() == ".xml":
        raise ImageFileError(f"{path} needs the image {image.name} beside it: copy the whole export.")
    return open_file(image)


def _describe(series: ElementTree.Element, number: int) -> ImageSeries:
    scans, spacing = series.findall(_B_SCANS), None
    # A circle has a centre in place of an end.
    with suppress(TypeError):
        start, end = (
            [
                _field(scans[-1], xml_bscan_format, name) - _field(scans[0], xml_bscan_format, name)
                for name in names
            ]
            for names in (("start_x", "start_y"), ("end_x", "end_y"))
        )
        if math.dist(start, end) < _PARALLEL_WITHIN * math.hypot(*start):
            spacing = math.hypot(*start) / (len(scans) - 1)
    across, down = (_field(series, xml_format, name) for name in ("scale_x", "scale_y"))
    return ImageSeries("Z", (len(scans),), PixelSize(*map(from_mm, (across, down, spacing))), number=number)


def _field(element: ElementTree.Element, fields: Any, name: str) -> Any:
    """Reads a value by one of eyepy's tables, which give each field's path and its parser."""
    xpath, parse = fields[name]
    return parse(element.findall(xpath))


def _date(element: ElementTree.Element, name: str) -> datetime | None:
    with suppress(ValueError):
        year, month, day = (
            int(element.findtext(f"{name}/Date/{part}", "")) for part in ("Year", "Month", "Day")
        )
        return datetime(year, month, day)
    return None
