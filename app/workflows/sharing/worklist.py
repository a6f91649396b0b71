"""Today's orders from a modality worklist."""

from dataclasses import dataclass
from datetime import date

from pydicom.dataset import Dataset

from uncomb.app.storage.archive.settings import ArchiveSettings
from uncomb.app.storage.cases import CaseDetails, CaseError, Patient
from uncomb.app.storage.exports.dicom_parts import item
from uncomb.app.workflows.sharing.link import DicomLink

_ASKED = ("PatientName", "PatientID", "PatientBirthDate", "PatientSex", "AccessionNumber", "StudyInstanceUID")


@dataclass(frozen=True, repr=False)
class WorklistOrder:
    """One scheduled procedure."""

    time: str
    """HH:MM, or empty if the worklist gives none."""
    details: CaseDetails

    @property
    def title(self) -> str:
        patient = self.details.patient
        parts = self.time, patient.name, patient.birth_date, patient.id, self.details.accession
        return " · ".join(filter(None, parts))


@dataclass(frozen=True)
class Worklist:
    """Today's orders, in time order."""

    orders: list[WorklistOrder]
    problems: list[str]
    """Why each of the others cannot be used."""


def fetch_worklist(settings: ArchiveSettings) -> Worklist:
    """Asks the worklist in `settings` for today's orders. It blocks."""
    step = item(
        ScheduledProcedureStepStartDate=f"{date.today():%Y%m%d}",
        ScheduledProcedureStepStartTime="",
        Modality=settings.modality,
    )
    query = item(
        SpecificCharacterSet="ISO_IR 192", ScheduledProcedureStepSequence=[step], **dict.fromkeys(_ASKED, "")
    )
    orders, problems = [], []
    for answer in DicomLink(settings.worklist, settings).find_orders(query):
        try:
            orders.append(_read_order(answer))
        except CaseError as error:
            problems.append(str(error))
    return Worklist(sorted(orders, key=lambda order: order.title), problems)


def _read_order(answer: Dataset) -> WorklistOrder:
    name, identity, born, sex, accession, study = (_text(answer, keyword) for keyword in _ASKED)
    if "\N{REPLACEMENT CHARACTER}" in name + identity:
        raise CaseError("The name is not in the character set that the worklist states: type it instead.")
    # A name may be given in up to three scripts, each as family, given, middle, prefix and suffix.
    family, *given = next((group for group in name.split("=") if group.strip("^ ")), "").split("^")
    patient = Patient(family, " ".join(given[:2]), identity, born, sex if sex in ("F", "M", "O") else "")
    (step, *_) = answer.get("ScheduledProcedureStepSequence") or [Dataset()]
    time = _text(step, "ScheduledProcedureStepStartTime").replace(":", "")
    clock = f"{time[:2]}:{time[2:4] or '00'}" if time else ""
    return WorklistOrder(clock, CaseDetails(patient, accession, study).checked())


def _text(data: Dataset, keyword: str) -> str:
    if keyword in data and data[keyword].VM > 1:
        raise CaseError("The order has two values where one belongs: type the details instead.")
    return str(data.get(keyword) or "").strip()
