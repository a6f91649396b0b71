"""Writing DICOM stills and multi-frame files.

An 8-bit still is a VL Endoscopic image. That class allows neither 16 bits nor several frames, so the rest
are Secondary Capture.
"""

import json
import uuid
from collections.abc import Sequence
from datetime import timedelta
from importlib.metadata import version
from pathlib import Path

import cv2
import numpy as np
from pydicom import uid
from pydicom.dataset import Dataset
from pydicom.tag import Tag

from uncomb.app.storage.cases import Case, CaseDetails, Patient
from uncomb.app.storage.exports.content import DisplayWindow, ExportContent, draw_outlines
from uncomb.app.storage.exports.dicom_parts import (
    coded,
    describe_grey_capture,
    describe_patient,
    describe_pixels,
    describe_warnings,
    spooling,
)
from uncomb.app.storage.images.dicom import PRIVATE_CREATOR, PRIVATE_GROUP, RECORDS_ELEMENT
from uncomb.models.arrays import Image
from uncomb.models.restoration.restored import PictureWarning

_OVERLAY_GROUP = 0x6000
_LONGEST_DERIVATION_BYTES = 1024
"""DICOM's limit for a short text."""
_MOST_TIME_ERROR = 0.4
"""The share of a frame's period by which one fixed frame time may misplace a frame."""
_DEIDENTIFICATION_METHODS = {
    "113100": "Basic Application Confidentiality Profile",
    "113103": "Clean Graphics Option",
    "113105": "Clean Descriptors Option",
    "113107": "Retain Longitudinal Temporal Information Modified Dates Option",
    "113111": "Retain Safe Private Option",
}
"""The options keep the shifted dates, and the outlines, words and records that Uncomb itself wrote."""


def write(path: Path, content: ExportContent) -> None:
    """Writes the pictures uncompressed. They pass through a temporary file, so memory holds one frame."""
    white = highest = content.clip.white_level
    records, windows, warnings = [], [], []
    with spooling(path) as spool:
        for picture in content.pictures:
            frame = picture.restored.image
            # None of these classes has colour of over 8 bits.
            reduced = frame.ndim == 3 and frame.itemsize > 1
            stored = cv2.convertScaleAbs(frame, alpha=255 / white) if reduced else frame
            spool.add(stored)
            # A viewer drops the bits above those that are stated, and a picture may exceed a guess.
            highest = max(highest, int(frame.max())) if content.clip.is_white_guessed else white
            records.append(picture.restored.to_record())
            windows.append(picture.window)
            warnings.append(picture.restored.warnings)
        derivation = "; ".join(filter(None, (content.derivation, "reduced to 8 bits" if reduced else "")))
        data = Dataset()
        _describe_series(data, content)
        _describe_image(data, content, derivation)
        describe_pixels(data, stored, 255 if reduced else highest)
        if stored.ndim == 2:
            _describe_window(data, content.overall_window(windows))
        _choose_class(data, stored, content.times_s, content.um_per_px)
        if any(warnings):
            describe_warnings(data, [[warning.kind for warning in frame] for frame in warnings])
            _add_overlay(data, warnings)
        private = data.private_block(PRIVATE_GROUP, PRIVATE_CREATOR, create=True)
        private.add_new(RECORDS_ELEMENT, "UT", json.dumps(records))
        if content.is_deidentified:
            _declare_deidentified(data)
        is_named = content.case is not None and content.case.details != CaseDetails()
        spool.save(data, owner_only=is_named and not content.is_deidentified)


def describe_case(data: Dataset, case: Case) -> None:
    """States the patient, the study and the equipment, which all of a case's files share."""
    # An archive would file a known study under its first patient, so changed details make another study.
    changed = json.dumps(vars(case.patient)) if case.former else ""
    study = uuid.uuid5(uuid.NAMESPACE_OID, case.id + changed)
    describe_patient(data, case.patient)
    data.StudyInstanceUID, data.StudyID = case.study_uid or f"2.25.{study.int}", study.hex[:8]
    data.StudyDate, data.StudyTime = f"{case.opened:%Y%m%d}", f"{case.opened:%H%M%S}"
    data.StudyDescription = "Fibre-bundle endoscopy"
    data.AccessionNumber, data.ReferringPhysicianName = case.accession, ""
    data.Manufacturer, data.SoftwareVersions = "Uncomb", version("uncomb")


def identify_instance(data: Dataset, series: uuid.UUID, number: int) -> None:
    """Gives the same UIDs to the same file of a series, by which an archive knows one that it has."""
    data.SeriesInstanceUID, data.InstanceNumber = f"2.25.{series.int}", number
    data.SOPInstanceUID = f"2.25.{uuid.uuid5(series, str(number)).int}"


def _describe_series(data: Dataset, content: ExportContent) -> None:
    clip = content.clip
    describe_case(data, content.case or Case(Path(), clip.id, clip.started, Patient()))
    identify_instance(data, content.series, content.number)
    data.Modality, data.Laterality, data.SeriesNumber = "ES", "", int(f"{clip.started:%H%M%S}")
    source = "" if clip.source == "live" else f"{clip.source.upper()} "
    data.SeriesDescription = f"{source}{'restored' if content.derivation else 'raw'} {clip.kind}"


def _declare_deidentified(data: Dataset) -> None:
    del data.TimezoneOffsetFromUTC
    data.PatientIdentityRemoved, data.LongitudinalTemporalInformationModified = "YES", "MODIFIED"
    data.DeidentificationMethod = "Uncomb: keyed pseudonym, shifted dates, new UIDs, no free text"
    data.DeidentificationMethodCodeSequence = [
        coded(value, "DCM", meaning) for value, meaning in _DEIDENTIFICATION_METHODS.items()
    ]


def _describe_image(data: Dataset, content: ExportContent, derivation: str) -> None:
    time = content.clip.started + timedelta(seconds=content.times_s[0])
    data.ContentDate, data.ContentTime = f"{time:%Y%m%d}", f"{time:%H%M%S.%f}"
    data.TimezoneOffsetFromUTC = f"{time:%z}"
    data.ImageType = ["DERIVED", "SECONDARY"] if derivation else ["ORIGINAL", "PRIMARY"]
    if derivation:
        data.DerivationDescription = derivation.encode()[:_LONGEST_DERIVATION_BYTES].decode(errors="ignore")
    data.ImageComments = f"Research use only. Source: {content.clip.source}. Clip {content.clip.id}."
    data.PatientOrientation = ""
    data.BurnedInAnnotation, data.LossyImageCompression = "NO", "01" if content.clip.lossy else "00"


def _describe_window(data: Dataset, window: DisplayWindow) -> None:
    # DICOM shows centre - width / 2 as black, and one less than centre + width / 2 as white.
    low, high = window
    data.WindowCenter, data.WindowWidth = f"{(low + high + 1) / 2:.8g}", f"{high - low + 1:.8g}"


def _add_overlay(data: Dataset, warnings: Sequence[Sequence[PictureWarning]]) -> None:
    """Outlines each frame's warnings in an overlay plane, which viewers draw over the unaltered pixels."""
    bits = bytearray()
    # Frames are packed with no gap between them, so only a group of eight is sure to fill whole bytes.
    for start in range(0, len(warnings), 8):
        group = warnings[start : start + 8]
        planes = np.zeros((len(group), data.Rows, data.Columns), np.uint8)
        for plane, frame_warnings in zip(planes, group, strict=True):
            draw_outlines(plane, frame_warnings, (1,))
        bits += np.packbits(planes, bitorder="little").tobytes()
    elements: list[tuple[int, str, object]] = [
        (0x0010, "US", data.Rows),
        (0x0011, "US", data.Columns),
        (0x0040, "CS", "G"),  # Overlay Type: graphics
        (0x0050, "SS", [1, 1]),  # Overlay Origin
        (0x0100, "US", 1),  # Overlay Bits Allocated
        (0x0102, "US", 0),  # Overlay Bit Position
        (0x1500, "LO", "Warnings"),  # Overlay Label
        (0x3000, "OW", bytes(bits) + b"\0" * (len(bits) % 2)),
    ]
    if len(warnings) > 1:
        # Number of Frames in Overlay, and Image Frame Origin
        elements += [(0x0015, "IS", len(warnings)), (0x0051, "US", 1)]
    for element, representation, value in elements:
        data.add_new((_OVERLAY_GROUP, element), representation, value)


def _choose_class(data: Dataset, frame: Image, times_s: Sequence[float], um_per_px: float | None) -> None:
    if um_per_px:
        data.PixelSpacing = [f"{um_per_px / 1000:.6g}"] * 2
    if len(times_s) == 1 and frame.itemsize == 1:
        data.SOPClassUID, data.AcquisitionContextSequence = uid.VLEndoscopicImageStorage, []
        return
    data.ConversionType = "WSD"
    if len(times_s) == 1:
        data.SOPClassUID = uid.SecondaryCaptureImageStorage
        return
    _describe_times(data, times_s)
    if frame.ndim == 3:
        data.SOPClassUID = uid.MultiFrameTrueColorSecondaryCaptureImageStorage
        return
    describe_grey_capture(data)


def _describe_times(data: Dataset, times_s: Sequence[float]) -> None:
    """States one frame time, which every viewer knows, unless that would put a frame in another's place."""
    times_ms = 1000 * (np.array(times_s) - times_s[0])
    period_ms = times_ms[-1] / (len(times_ms) - 1)
    data.NumberOfFrames = len(times_ms)
    data.RecommendedDisplayFrameRate = data.CineRate = max(1, round(1000 / period_ms))
    if np.abs(times_ms - period_ms * np.arange(len(times_ms))).max() < _MOST_TIME_ERROR * period_ms:
        data.FrameIncrementPointer, data.FrameTime = Tag("FrameTime"), f"{period_ms:.6g}"
    else:
        data.FrameIncrementPointer = Tag("FrameTimeVector")
        data.FrameTimeVector = [f"{step:.6g}" for step in np.diff(times_ms, prepend=0)]
