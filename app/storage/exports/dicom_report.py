"""A case's PDF report inside a DICOM file, the form in which an archive takes it."""

import uuid
from datetime import datetime
from pathlib import Path

from pydicom import uid
from pydicom.dataset import Dataset

from uncomb.app.storage.cases import Case
from uncomb.app.storage.exports.dicom import describe_case, identify_instance
from uncomb.app.storage.exports.dicom_parts import coded, save_dataset
from uncomb.app.storage.images.metadata import SIMULATED_COMMENT

_SERIES_NUMBER = 999_999
"""A capture's series is numbered by its time of day, so the report comes after them all."""


def write_encapsulated_pdf(path: Path, pdf: bytes, case: Case, series: uuid.UUID, is_live: bool) -> None:
    """Writes `pdf` as the one instance of `series`. Unless `is_live`, it has simulated or replayed images."""
    data, now = Dataset(), datetime.now()
    describe_case(data, case)
    identify_instance(data, series, 1)
    data.SOPClassUID, data.Modality, data.ConversionType = uid.EncapsulatedPDFStorage, "DOC", "WSD"
    data.SeriesNumber = _SERIES_NUMBER
    data.SeriesDescription = "Report" if is_live else f"Report. {SIMULATED_COMMENT} or replay"
    data.ContentDate, data.ContentTime, data.AcquisitionDateTime = f"{now:%Y%m%d}", f"{now:%H%M%S}", ""
    data.DocumentTitle, data.BurnedInAnnotation = "Fibre-bundle endoscopy report", "YES"
    data.ConceptNameCodeSequence = [coded("18748-4", "LN", "Diagnostic Imaging Report")]
    data.MIMETypeOfEncapsulatedDocument = "application/pdf"
    data.EncapsulatedDocument, data.EncapsulatedDocumentLength = pdf + b"\0" * (len(pdf) % 2), len(pdf)
    save_dataset(path, data, owner_only=True)
