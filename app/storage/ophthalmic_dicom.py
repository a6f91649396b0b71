"""Writing denoised B-scans as a derived DICOM series of modality OPT, with one multi-frame file a series.

The usual class is Secondary Capture, which archives take and which needs nothing that the source may lack.
Ophthalmic Tomography is for viewers that want it. `dciodvfy` passes no file of that class, since it
demands a total of concatenated files that is both 1 and more than 1.

A result of a DICOM file joins that file's study, and refers to it. The patient and the dates are left empty
unless they are asked for.
"""

import math
import uuid
from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass, field
from datetime import datetime
from importlib.metadata import version
from itertools import islice
from pathlib import Path

import numpy as np
from pydicom import Dataset, dcmread, uid
from pydicom.misc import is_dicom
from pydicom.tag import Tag

from uncomb.app.storage.cases import Patient
from uncomb.app.storage.exports import EXPORT_FORMATS
from uncomb.app.storage.exports.dicom_parts import (
    coded,
    describe_grey_capture,
    describe_patient,
    describe_pixels,
    describe_warnings,
    item,
    spooling,
)
from uncomb.app.storage.images import ImageFile, ImageSeries, NotedFrame, PixelSize
from uncomb.app.storage.images.metadata import SIMULATED_COMMENT, UM_PER_MM, Examination
from uncomb.app.storage.ophthalmic_tomography import describe_tomography, require_tomography
from uncomb.models.arrays import Image
from uncomb.models.errors import UncombError
from uncomb.models.restoration.restored import WarningKind

_STUDY_FIELDS = ("StudyDate", "StudyTime", "StudyID", "AccessionNumber", "ReferringPhysicianName")
_PATIENT_FIELDS = ("PatientName", "PatientID", "IssuerOfPatientID", "PatientBirthDate", "PatientSex")
_GROUPS = ("SharedFunctionalGroupsSequence", "PerFrameFunctionalGroupsSequence")
_PLACE_GROUPS = ("PlanePositionSequence", "PlaneOrientationSequence")
"""The functional groups that say where a frame lies, which a result shares with its source."""
_SERIES_NUMBER = 9000
"""Viewers sort by it, so results come after the scanner's own series."""
_TWELVE_BITS = 4095
"""Ophthalmic images have 8, 12 or 16 bits."""


@dataclass(frozen=True)
class OphthalmicExport:
    """The settings of one export. The files that it writes from one source series share a new series."""

    derivation: str
    """How the scans were denoised, in a few words."""
    tomography_class: bool = False
    keep_patient: bool = False
    eye: str = ""
    """The eye, as R or L, for sources that do not say."""
    overwrite: bool = False
    run: uuid.UUID = field(default_factory=uuid.uuid4)

    def write(self, path: Path, source: ImageFile, frames: Iterator[NotedFrame]) -> None:
        """Writes the results of a file's frames. A second series goes to `<stem>.series2.dcm`."""
        all_series = source.metadata.series or (ImageSeries("I", (len(source),)),)
        if len({source.stack_of(index, "ZT") for index in range(len(source))}) > len(all_series):
            raise UncombError(f"{source.path} has several channels or time points: export it as OME-TIFF.")
        header = dcmread(source.path, stop_before_pixels=True) if is_dicom(source.path) else Dataset()
        # Every series is described first, so that a refusal leaves no file.
        described = [self._describe(source, header, number) for number in range(len(all_series))]
        path.parent.mkdir(parents=True, exist_ok=True)
        for number, (series, data) in enumerate(zip(all_series, described, strict=True)):
            with spooling(path.with_stem(f"{path.stem}.series{number + 1}") if number else path) as spool:
                warnings, layouts, white = [], set(), source.white_level or math.inf
                # The last series reads to the end, where a fault in the source may yet be raised.
                for image, notes in frames if series is all_series[-1] else islice(frames, len(series)):
                    layouts.add((image.shape, image.dtype))
                    _require_storable(image, len(series), len(layouts), source.path)
                    spool.add(image)
                    white = max(white, int(image.max()))
                    warnings.append([WarningKind(each["kind"]) for each in notes.get("warnings", ())])
                describe_pixels(
                    data, image, _TWELVE_BITS if white <= _TWELVE_BITS else np.iinfo(image.dtype).max
                )
                _describe_frames(data, header, len(series), series.pixel_size_um)
                if self.tomography_class:
                    describe_tomography(data, header)
                else:
                    _describe_capture(data, series.pixel_size_um)
                if any(warnings):
                    describe_warnings(data, warnings)
                # What was copied from a scanner may hold private elements, and they may name the patient.
                data.remove_private_tags()
                spool.save(data, owner_only=self.keep_patient, overwrite=self.overwrite)

    def _describe(self, source: ImageFile, header: Dataset, number: int) -> Dataset:
        examination = source.examine(number, self.keep_patient) if source.examine else Examination()
        data, now = Dataset(), datetime.now()
        self._describe_patient(data, header, examination)
        self._describe_eye(data, source.path, header, examination)
        # The series of one file are one study if they are of one patient's visit.
        origin = f"{source.path.absolute()} {examination.visit}"
        data.StudyInstanceUID = header.get("StudyInstanceUID") or self._uid(f"study {origin}")
        data.SeriesInstanceUID = self._uid(f"series {number} {header.get('SeriesInstanceUID') or origin}")
        data.SOPInstanceUID, data.InstanceNumber = uid.generate_uid(None), header.get("InstanceNumber") or 1
        data.Modality, data.SeriesNumber = "OPT", _SERIES_NUMBER + number
        data.SeriesDescription, data.ImageComments = "Denoised OCT", "Research use only."
        if source.metadata.simulated:
            data.SeriesDescription = "SYNTHETIC denoised OCT"
            data.ImageComments += f" {SIMULATED_COMMENT}."
        data.ContentDate, data.ContentTime = f"{now:%Y%m%d}", f"{now:%H%M%S}"
        data.Manufacturer, data.SoftwareVersions = "Uncomb", version("uncomb")
        data.BurnedInAnnotation = "YES" if source.metadata.burned_in else "NO"
        data.LossyImageCompression = "01" if source.metadata.lossy else "00"
        self._describe_derivation(data, header)
        if self.tomography_class:
            require_tomography(data, header, source.path)
        return data

    def _describe_patient(self, data: Dataset, header: Dataset, examination: Examination) -> None:
        """`examination` is anonymous unless the patient was asked for."""
        born = f"{examination.born:%Y-%m-%d}" if examination.born else ""
        sex = examination.sex if examination.sex in ("F", "M") else ""
        names = examination.family_name, examination.given_name
        describe_patient(data, Patient(*names, examination.patient_id, born, sex).checked())
        data.update(item(**dict.fromkeys(_STUDY_FIELDS, "")))
        if acquired := examination.acquired:
            data.StudyDate, data.StudyTime = f"{acquired:%Y%m%d}", f"{acquired:%H%M%S}"
            data.AcquisitionDateTime = data.StudyDate + data.StudyTime
        if self.keep_patient:
            names_kept = (*_PATIENT_FIELDS, *_STUDY_FIELDS, "StudyDescription", "AcquisitionDateTime")
            # As text, so that each is encoded afresh in this file's character set.
            data.update(item(**{name: str(header.get(name)) for name in names_kept if header.get(name)}))

    def _describe_eye(self, data: Dataset, path: Path, header: Dataset, examination: Examination) -> None:
        stated = header.get("ImageLaterality") or header.get("Laterality") or examination.eye
        eye = stated if stated in ("R", "L") else self.eye
        if self.eye and eye != self.eye:
            raise UncombError(f"{path} says that it shows the other eye: leave out --eye.")
        if eye:
            data.ImageLaterality = eye
        else:
            data.Laterality = ""

    def _describe_derivation(self, data: Dataset, header: Dataset) -> None:
        data.DerivationDescription = self.derivation
        if all(header.get(name) for name in ("SOPClassUID", "SOPInstanceUID", "SeriesInstanceUID")):
            instance = item(
                ReferencedSOPClassUID=header.SOPClassUID, ReferencedSOPInstanceUID=header.SOPInstanceUID
            )
            series = item(SeriesInstanceUID=header.SeriesInstanceUID, ReferencedInstanceSequence=[instance])
            original = deepcopy(instance)
            purpose = coded("121322", "DCM", "Source image for image processing operation")
            original.PurposeOfReferenceCodeSequence, original.SpatialLocationsPreserved = [purpose], "YES"
            data.SourceImageSequence, data.ReferencedSeriesSequence = [original], [series]

    def _uid(self, name: str) -> str:
        return f"2.25.{uuid.uuid5(self.run, ascii(name)).int}"


def _require_storable(image: Image, count: int, layouts: int, source: Path) -> None:
    limits = EXPORT_FORMATS["dicom"]
    if image.ndim != 2 or image.dtype not in (np.uint8, np.uint16) or layouts > 1:
        raise UncombError(f"DICOM takes grey scans of one size in 8 or 16 bits: export {source} as OME-TIFF.")
    if count > limits.most_frames or count * image.nbytes > limits.most_bytes:
        raise UncombError(f"{source} holds over 2 GB or {limits.most_frames:,} scans: export it as OME-TIFF.")


def _describe_frames(data: Dataset, header: Dataset, count: int, size: PixelSize) -> None:
    """States the scale of the frames, and where they lie."""
    measures = Dataset()
    if size.x and size.y:
        measures.PixelSpacing = [f"{um / UM_PER_MM:.8g}" for um in (size.y, size.x)]
    if size.z:
        measures.SliceThickness = measures.SpacingBetweenSlices = f"{size.z / UM_PER_MM:.8g}"
    data.NumberOfFrames = count
    data.SharedFunctionalGroupsSequence = [item(PixelMeasuresSequence=[measures])]
    data.PerFrameFunctionalGroupsSequence = [Dataset() for _ in range(count)]
    for name in _GROUPS if header.get("FrameOfReferenceUID") else ():
        for ours, theirs in zip(data.get(name), header.get(name) or (), strict=False):
            ours.update({group: deepcopy(theirs.get(group)) for group in _PLACE_GROUPS if theirs.get(group)})
    shared, frames = (data.get(name) for name in _GROUPS)
    data.FrameOfReferenceUID, data.PositionReferenceIndicator = header.get("FrameOfReferenceUID"), ""
    if all(group in shared[0] or group in frames[-1] for group in _PLACE_GROUPS):
        return
    # DICOM gives a scale only with places, so the frames are stacked in a frame of reference of their own.
    data.FrameOfReferenceUID = uid.generate_uid(None)
    shared[0].pop("PlanePositionSequence", None)
    shared[0].PlaneOrientationSequence = [item(ImageOrientationPatient=[1, 0, 0, 0, 1, 0])]
    for index, frame in enumerate(frames):
        frame.pop("PlaneOrientationSequence", None)
        frame.PlanePositionSequence = [
            item(ImagePositionPatient=[0, 0, f"{index * (size.z or 0) / UM_PER_MM:.8g}"])
        ]


def _describe_capture(data: Dataset, size: PixelSize) -> None:
    describe_grey_capture(data)
    data.ImageType, data.ConversionType, data.PatientOrientation = ["DERIVED", "SECONDARY"], "WSD", ""
    # Many viewers look for the spacing only here.
    if spacing := data.SharedFunctionalGroupsSequence[0].PixelMeasuresSequence[0].get("PixelSpacing"):
        data.PixelSpacing = spacing
    if not all(size):
        for name in (*_GROUPS, "FrameOfReferenceUID", "PositionReferenceIndicator"):
            del data[name]
    if data.NumberOfFrames > 1:
        data.FrameIncrementPointer = Tag("PageNumberVector")
        data.PageNumberVector = list(range(1, data.NumberOfFrames + 1))
