"""The patient's details. The form stands beside the picture, which keeps moving."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QLineEdit

from uncomb.app.storage.cases import Case, CaseError, Patient
from uncomb.app.ui import theme
from uncomb.app.ui.page import Context
from uncomb.app.ui.theme import Tone
from uncomb.app.ui.widgets.controls import Button, Choice, label, row
from uncomb.app.ui.widgets.files import ask_folder
from uncomb.app.ui.widgets.forms import Panel
from uncomb.app.workflows.record.captures import save_case

_FIELDS = {"family_name": "Family name", "given_name": "Given name", "id": "Patient ID", "birth_date": "Born"}
_SEXES = {"": "Not given", "F": "Female", "M": "Male", "O": "Other"}


class CaseForm(Panel):
    finished = Signal()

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
        theme.set_tone(self.mistake, Tone.FAULT)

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

    def begin(self) -> None:
        """For the open case, or else for a new one."""
        self._case = case = self._context.session.case
        self.fill(case.patient if case else Patient())
        self._title.setText("This case" if case else "New case")
        self._about.setText(
            f"These apply to all captures since {case.opened:%H:%M}. For another patient, close the case."
            if case
            else "All are optional. They go into DICOM exports, and never into file names or logs. "
            "Starting a case clears the last seconds and the mosaic."
        )
        self._accept.setText("Save details" if case else "Start case")
        self._folder.setText(str(self._context.session.cases_folder))
        self.fields["family_name"].setFocus()

    def fill(self, patient: Patient) -> None:
        """Also empties each field's undo history."""
        for name, field in self.fields.items():
            field.setText(getattr(patient, name))
        self.sex.show_value(patient.sex)
        self.mistake.clear()

    def _save(self) -> None:
        session = self._context.session
        texts = {name: field.text() for name, field in self.fields.items()}
        try:
            patient = Patient(**texts, sex=self.sex.value()).checked()
        except CaseError as error:
            self.mistake.setText(f"{Tone.FAULT.mark} {error}")
            return
        if session.case and not self._case:
            # A pedal has started a case meanwhile, and only the user knows whose it is.
            self.begin()
            self.fill(patient)
            return
        if session.case:
            case = session.case = replace(session.case, patient=patient)
        else:
            case = Case.new(session.cases_folder, patient)
            self._context.change_case(case)
        self._context.jobs.run(
            partial(save_case, case),
            lambda _: self._context.captured(),
            lambda cause: self._context.notices.fault(f"The case's details were not saved. {cause}"),
            key=case.id,
        )
        self.finished.emit()

    def _keep_in(self, folder: Path) -> None:
        self._context.session.cases_folder = folder
        self._context.preferences.set("cases_folder", str(folder))
        self._folder.setText(str(folder))
