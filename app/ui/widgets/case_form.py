"""The patient's details. The form stands beside the picture, which keeps moving."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QLineEdit

from uncomb.app.storage.cases import Case, CaseError, Patient
from uncomb.app.ui.theme import Tone
from uncomb.app.ui.widgets.buttons import Button
from uncomb.app.ui.widgets.context import Context
from uncomb.app.ui.widgets.controls import Choice, label, row
from uncomb.app.ui.widgets.files import ask_folder
from uncomb.app.ui.widgets.forms import Panel
from uncomb.app.workflows.record.captures import save_case

_FIELDS = {"family_name": "Family name", "given_name": "Given name", "id": "Patient ID", "birth_date": "Born"}
_SEXES = {"": "Not given", "F": "Female", "M": "Male", "O": "Other"}


class CaseForm(Panel):
    finished = Signal()
    saved = Signal()

    def __init__(self, context: Context) -> None:
        super().__init__()
        self._context = context
        self._case: Case | None = None
        self.fields = {name: QLineEdit(maxLength=200) for name in _FIELDS}
        self.fields["birth_date"].setPlaceholderText("YYYY-MM-DD")
        self.sex, self.mistake = Choice(_SEXES), label(wrap=True)
        self._title, self._about = label(role="title"), label(role="muted", wrap=True)
        self._folder = label(role="hint", wrap=True)
        self._accept = Button("", self._save, "primary")

        section = self.section("")
        section.add(self._title)
        section.add(self._about)
        for name, title in _FIELDS.items():
            section.add(self.fields[name], title)
            self.fields[name].returnPressed.connect(self._save)
        section.add(self.sex, "Sex")
        section.add(self.mistake)
        section.add(row(self._accept, Button("Cancel", self.finished.emit)))
        self.storage = self.section("New cases are kept in")
        self.storage.add(self._folder)
        self.storage.add(Button("Change folder…", partial(ask_folder, self, "Keep cases in", self._keep_in)))

    def begin(self, case: Case | None) -> None:
        """Opens the form on a case, open or closed, or with None on a new one."""
        self._case = case
        self.fill(case.patient if case else Patient())
        self._title.setText("This case" if case else "New case")
        self._about.setText(
            f"These apply to every capture of the case begun on {case.opened:%d %b at %H:%M}, but not to "
            "files already exported. Another patient needs a new case."
            if case
            else "All are optional. They go into DICOM exports, and never into file names or logs. "
            "Starting a case clears the last seconds and the mosaic."
        )
        self._accept.setText("Save details" if case else "Start case")
        self._folder.setText(str(self._context.session.cases_folder))
        self.fields["family_name"].setFocus()

    def fill(self, patient: Patient) -> None:
        """Shows a patient's details, and empties each field's undo history."""
        for name, field in self.fields.items():
            field.setText(getattr(patient, name))
            field.home(False)
        self.sex.show_value(patient.sex)
        self.mistake.clear()

    def _save(self) -> None:
        session = self._context.session
        texts = {name: field.text() for name, field in self.fields.items()}
        try:
            patient = Patient(**texts, sex=self.sex.value()).checked()
        except CaseError as error:
            self.mistake.tell(str(error), Tone.FAULT)
            return
        if session.case and not self._case:
            # A pedal has started a case meanwhile, and only the user knows whose it is.
            self.begin(session.case)
            self.fill(patient)
            return
        if self._case:
            case = replace(self._case, patient=patient)
            if session.case and session.case.id == case.id:
                session.case = case
        else:
            case = Case.new(session.cases_folder, patient)
            self._context.change_case(case)
        self._context.jobs.run(
            partial(save_case, case),
            self._announce,
            lambda cause: self._context.notices.fault(f"The case's details were not saved. {cause}"),
            key=case.id,
        )
        self.finished.emit()

    def _announce(self, _: None) -> None:
        self._context.captured()
        self.saved.emit()

    def _keep_in(self, folder: Path) -> None:
        self._context.session.cases_folder = folder
        self._context.preferences.set("cases_folder", str(folder))
        self._folder.setText(str(folder))
