"""How a patient is named on the screen, and which changes of details must be confirmed."""

from dataclasses import astuple
from datetime import date

from uncomb.app.storage.cases import Case, CaseDetails, Patient


def name_of(case: Case) -> str:
    """Returns the patient's name, or for a case with none, when it began."""
    return case.patient.name or f"Unnamed, {case.opened:%H:%M}"


def identifiers_of(patient: Patient) -> str:
    """Returns the birth date and the ID. The month is a word, so that it reads alike in every country."""
    born = patient.birth_date and f"Born {date.fromisoformat(patient.birth_date):%d %b %Y}"
    return " · ".join(filter(None, (born, patient.id and f"ID {patient.id}")))


def describe_patient(patient: Patient) -> str:
    return " · ".join(filter(None, (patient.name, identifiers_of(patient)))) or "no details"


def may_be_another_patient(case: Case, details: CaseDetails, is_open: bool) -> bool:
    """Returns whether new details for a case might be the next patient's rather than a correction.

    For the open case that is so of any change, since its user may have forgotten to close it. A closed case
    was chosen on purpose, so there it is so only if a detail is replaced.
    """
    old, new = ((*astuple(each.patient), each.accession) for each in (case.details, details))
    return any(before != after and (is_open or before) for before, after in zip(old, new, strict=True))
