"""What all of Uncomb's DICOM files share: the patient, the pixels, and how a file is saved."""

import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
from pydicom import uid
from pydicom.dataset import Dataset, FileMetaDataset

from uncomb.app.storage.cases import OWNER_ONLY, Patient
from uncomb.models.arrays import Image
from uncomb.models.atomic import atomic_path
from uncomb.models.levels import Levels
from uncomb.models.restoration.restored import WarningKind


class PixelSpool:
    """The frames of one DICOM file. They wait in a temporary file, so that memory holds only one."""

    def __init__(self, path: Path, file: IO[bytes]) -> None:
        self._path, self._file = path, file

    def add(self, frame: Image) -> None:
        self._file.write(np.ascontiguousarray(frame, frame.dtype.newbyteorder("<")).data)

    def save(self, data: Dataset, *, owner_only: bool, overwrite: bool = True) -> None:
        """Writes the file whole or not at all, with `data` describing the frames."""
        file = self._file
        file.write(b"\0" * (file.tell() % 2))
        file.seek(0)
        # On Windows a temporary file is a wrapper, which pydicom does not take.
        data.add_new("PixelData", "OB" if data.BitsAllocated == 8 else "OW", getattr(file, "file", file))
        save_dataset(self._path, data, owner_only=owner_only, overwrite=overwrite)


def save_dataset(path: Path, data: Dataset, *, owner_only: bool, overwrite: bool = True) -> None:
    """Writes a DICOM file whole or not at all."""
    data.file_meta = FileMetaDataset()
    data.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    with atomic_path(path, overwrite=overwrite) as partial:
        if owner_only:
            partial.touch(OWNER_ONLY)
        data.save_as(partial, enforce_file_format=True)


@contextmanager
def spooling(path: Path) -> Iterator[PixelSpool]:
    """Yields a spool for the DICOM file at `path`, in the same folder."""
    with tempfile.TemporaryFile(dir=path.absolute().parent) as file:
        yield PixelSpool(path, file)


def describe_patient(data: Dataset, patient: Patient) -> None:
    data.SpecificCharacterSet = "ISO_IR 192"
    data.PatientName = f"{patient.family_name}^{patient.given_name}" if patient.title else ""
    data.PatientID, data.PatientSex = patient.id, patient.sex
    data.PatientBirthDate = patient.birth_date.replace("-", "")


def describe_pixels(data: Dataset, frame: Image, white: float) -> None:
    """States the size and the depth of grey or RGB frames of 8 or 16 bits."""
    data.Rows, data.Columns = frame.shape[:2]
    data.BitsAllocated, data.PixelRepresentation = 8 * frame.itemsize, 0
    data.BitsStored = 8 if frame.itemsize == 1 else max(9, Levels.of(frame, white).bits)
    data.HighBit = data.BitsStored - 1
    if frame.ndim == 3:
        data.SamplesPerPixel, data.PhotometricInterpretation, data.PlanarConfiguration = 3, "RGB", 0
    else:
        data.SamplesPerPixel, data.PhotometricInterpretation = 1, "MONOCHROME2"


def describe_grey_capture(data: Dataset) -> None:
    """Makes grey pixels, once described, a multi-frame Secondary Capture image."""
    data.SOPClassUID = (
        uid.MultiFrameGrayscaleByteSecondaryCaptureImageStorage
        if data.BitsAllocated == 8
        else uid.MultiFrameGrayscaleWordSecondaryCaptureImageStorage
    )
    data.PresentationLUTShape = "IDENTITY"
    data.RescaleIntercept, data.RescaleSlope, data.RescaleType = 0, 1, "US"


def item(**elements: Any) -> Dataset:
    """Returns an item of a sequence, with these elements by their keywords."""
    data = Dataset()
    for keyword, value in elements.items():
        setattr(data, keyword, value)
    return data


def coded(value: str, scheme: str, meaning: str) -> Dataset:
    """Returns an item that names a concept by its code."""
    return item(CodeValue=value, CodingSchemeDesignator=scheme, CodeMeaning=meaning)


def describe_warnings(data: Dataset, warnings: Sequence[Sequence[WarningKind]]) -> None:
    """Names each frame's warnings in the two texts that most viewers show."""
    data.SeriesDescription += ", with warnings"
    for label, count in Counter(kind.label for frame in warnings for kind in frame).items():
        share = f" ({count} of {len(warnings)} frames)" if len(warnings) > 1 else ""
        data.ImageComments += f" Warning: {label}{share}."
