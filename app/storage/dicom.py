"""Writing DICOM stills and multi-frame files.

An 8-bit still is a VL Endoscopic image. That class allows neither 16 bits nor several frames, so the rest
are Secondary Capture.
"""

import tempfile
import uuid
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import partial
from importlib.metadata import version
from pathlib import Path

import cv2
import numpy as np
from pydicom import uid
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.tag import Tag
from pydicom.uid import generate_uid

from uncomb.app.storage.cases import OWNER_ONLY, Case, Patient
from uncomb.app.storage.clip.records import ClipHeader
from uncomb.models.arrays import Image
from uncomb.models.atomic import atomic_path

_MOST_BYTES = 2**31 - 2**20
"""The format allows twice this, but readers with signed lengths do not."""
_MOST_FRAMES = 5000
"""Their times must fit in one element of 64 kB."""


@dataclass(frozen=True)
class DicomSeries:
    """What the files of one export share."""

    clip: ClipHeader
    case: Case | None
    derivation: str
    """How the pictures were made from the raw frames. Empty for the raw frames themselves."""
    um_per_px: float | None
    uid: str = field(default_factory=partial(generate_uid, None))


def frames_in_a_file(header: ClipHeader) -> int:
    return max(1, min(_MOST_FRAMES, _MOST_BYTES // header.frame_bytes))


def write_dicom(
    path: Path, frames: Iterable[Image], times_s: Sequence[float], series: DicomSeries, number: int = 1
) -> None:
    """`times_s` count from the clip's start. The pixels pass through a file, so memory holds one frame."""
    white, path = series.clip.white_level, path.absolute()
    with atomic_path(path) as hidden, tempfile.TemporaryFile(dir=path.parent) as pixels:
        for frame in frames:
            # None of these classes has colour of over 8 bits.
            reduced = frame.ndim == 3 and frame.itemsize > 1
            stored = cv2.convertScaleAbs(frame, alpha=255 / white) if reduced else frame
            pixels.write(np.ascontiguousarray(stored, stored.dtype.newbyteorder("<")).data)
        pixels.write(b"\0" * (pixels.tell() % 2))
        pixels.seek(0)
        derivation = "; ".join(filter(None, (series.derivation, "reduced to 8 bits" if reduced else "")))
        data = Dataset()
        _describe_study(data, series)
        _describe_image(data, series, derivation, number, series.clip.started + timedelta(seconds=times_s[0]))
        _describe_pixels(data, stored, 255 if reduced else white)
        _choose_class(data, stored, times_s, series.um_per_px)
        # On Windows a temporary file is a wrapper, which pydicom does not take.
        data.add_new("PixelData", "OB" if stored.itemsize == 1 else "OW", getattr(pixels, "file", pixels))
        data.file_meta = FileMetaDataset()
        data.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
        if series.case and series.case.patient != Patient():
            hidden.touch(OWNER_ONLY)
        data.save_as(hidden, enforce_file_format=True)


def _describe_study(data: Dataset, series: DicomSeries) -> None:
    case, clip = series.case, series.clip
    patient, opened = (case.patient, case.opened) if case else (Patient(), clip.started)
    study = uuid.uuid5(uuid.NAMESPACE_OID, case.id if case else clip.id)
    data.SpecificCharacterSet = "ISO_IR 192"
    data.PatientName = f"{patient.family_name}^{patient.given_name}" if patient.title else ""
    data.PatientID, data.PatientSex = patient.id, patient.sex
    data.PatientBirthDate = patient.birth_date.replace("-", "")
    data.StudyInstanceUID, data.StudyID = f"2.25.{study.int}", study.hex[:8]
    data.StudyDate, data.StudyTime = f"{opened:%Y%m%d}", f"{opened:%H%M%S}"
    data.StudyDescription = "Fibre-bundle endoscopy"
    data.AccessionNumber = data.ReferringPhysicianName = data.Laterality = ""
    data.Modality, data.SeriesInstanceUID = "ES", series.uid
    data.SeriesNumber = int(f"{clip.started:%H%M%S}")
    source = "" if clip.source == "live" else f"{clip.source.upper()} "
    data.SeriesDescription = f"{source}{'restored' if series.derivation else 'raw'} {clip.kind}"
    data.Manufacturer, data.SoftwareVersions = "Uncomb", version("uncomb")


def _describe_image(data: Dataset, series: DicomSeries, derivation: str, number: int, time: datetime) -> None:
    data.SOPInstanceUID, data.InstanceNumber = generate_uid(None), number
    data.ContentDate, data.ContentTime = f"{time:%Y%m%d}", f"{time:%H%M%S.%f}"
    data.TimezoneOffsetFromUTC = f"{time:%z}"
    data.ImageType = ["DERIVED", "SECONDARY"] if derivation else ["ORIGINAL", "PRIMARY"]
    if derivation:
        data.DerivationDescription = derivation.encode()[:1024].decode(errors="ignore")
    data.ImageComments = f"Research use only. Source: {series.clip.source}. Clip {series.clip.id}."
    data.PatientOrientation = ""
    data.BurnedInAnnotation, data.LossyImageCompression = "NO", "00"


def _describe_pixels(data: Dataset, frame: Image, white: int) -> None:
    data.Rows, data.Columns = frame.shape[:2]
    data.BitsAllocated, data.PixelRepresentation = 8 * frame.itemsize, 0
    data.BitsStored = 8 if frame.itemsize == 1 else max(9, white.bit_length())
    data.HighBit = data.BitsStored - 1
    if frame.ndim == 3:
        data.SamplesPerPixel, data.PhotometricInterpretation, data.PlanarConfiguration = 3, "RGB", 0
    else:
        data.SamplesPerPixel, data.PhotometricInterpretation = 1, "MONOCHROME2"
        data.WindowCenter, data.WindowWidth = (white + 1) / 2, white + 1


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
    data.SOPClassUID = (
        uid.MultiFrameGrayscaleByteSecondaryCaptureImageStorage
        if frame.itemsize == 1
        else uid.MultiFrameGrayscaleWordSecondaryCaptureImageStorage
    )
    data.PresentationLUTShape = "IDENTITY"
    data.RescaleIntercept, data.RescaleSlope, data.RescaleType = 0, 1, "US"


def _describe_times(data: Dataset, times_s: Sequence[float]) -> None:
    """One frame time, which every viewer knows, unless that would put a frame in another's place."""
    times_ms = 1000 * (np.array(times_s) - times_s[0])
    period_ms = times_ms[-1] / (len(times_ms) - 1)
    data.NumberOfFrames = len(times_ms)
    data.RecommendedDisplayFrameRate = data.CineRate = max(1, round(1000 / period_ms))
    if np.abs(times_ms - period_ms * np.arange(len(times_ms))).max() < 0.4 * period_ms:
        data.FrameIncrementPointer, data.FrameTime = Tag("FrameTime"), f"{period_ms:.6g}"
    else:
        data.FrameIncrementPointer = Tag("FrameTimeVector")
        data.FrameTimeVector = [f"{step:.6g}" for step in np.diff(times_ms, prepend=0)]
