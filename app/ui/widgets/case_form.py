"""The patient's details. The form stands beside the picture, which keeps moving."""

from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from pathlib import Path

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QLineEdit

from uncomb.app.storage.cases import Case, CaseDetails, CaseError, Patient
from uncomb.app.ui.jobs import Job
from uncomb.app.ui.theme import Tone
from uncomb.app.ui.widgets.buttons import Button
from uncomb.app.ui.widgets.context import Context
from uncomb.app.ui.widgets.controls import Choice, label, row
from uncomb.app.ui.widgets.files import ask_folder
from uncomb.app.ui.widgets.forms import Panel
from uncomb.app.ui.widgets.notices import Action
from uncomb.app.ui.widgets.question import Question
from uncomb.app.ui.widgets.worklist import WorklistPicker
from uncomb.app.workflows.cases.identity import describe_patient, may_be_another_patient

_FIELDS = {"family_name": "Family name", "given_name": "Given name", "id": "Patient ID", "birth_date": "Born"}
_SEXES = {"": "Not given", "F": "Female", "M": "Male", "O": "Other"}
_KEY = "details"


class CaseForm(Panel):
    """Starts a case or corrects one, and asks wherever the details might be another patient's."""

    finished = Signal()
    saved = Signal()

    def __init__(self, context: Context) -> None:
        super().__init__()
        self._context, self._cases = context, context.session.cases
        self._case: Case | None = None
        self._filled = CaseDetails()
        self._lookup: Job | None = None
        self.fields = {name: QLineEdit(maxLength=200) for name in _FIELDS}
        self.fields["birth_date"].setPlaceholderText("YYYY-MM-DD")
        self.worklist = WorklistPicker(context)
        self.worklist.chosen.connect(self.fill)
        self.accession = QLineEdit(maxLength=200)
        self.sex, self.mistake, self.question = Choice(_SEXES), label(wrap=True), Question()
        self._title, self._about = label(role="title"), label(role="muted", wrap=True)
        self._folder, self._former = label(role="hint", wrap=True), label(role="muted", wrap=True)
        self._accept = Button("", self._check, "primary")

        self._asking = self.section("")
        self._asking.add(self.question)
        section = self._entry = self.section("")
        section.add(self._title)
        section.add(self._about)
        section.add(self.worklist)
        for name, title in _FIELDS.items():
            section.add(self.fields[name], title)
        section.add(self.sex, "Sex")
        section.add(self.accession, "Accession")
        for field in (*self.fields.values(), self.accession):
            field.returnPressed.connect(self._check)
        section.add(self.mistake)
        section.add(row(self._accept, Button("Cancel", self.finished.emit)))
        self._undoing = self.section("")
        self._undoing.add(self._former)
        self._undoing.add(Button("Undo that change", self._undo_in_form))
        self.storage = self.section("New cases are kept in")
        self.storage.add(self._folder)
        self.storage.add(Button("Change folder…", partial(ask_folder, self, "Keep cases in", self._keep_in)))

    def begin(self, case: Case | None) -> None:
        """Opens the form on a case, open or closed, or with None on a new one."""
        self.clear()
        self._case = case
        self.fill(case.details if case else CaseDetails())
        self._title.setText("This case" if case else "New case")
        self._about.setText(
            f"These apply to every capture of the case begun on {case.opened:%d %b at %H:%M}."
            if case
            else "All are optional. They never go into file names or logs."
        )
        self._accept.setText("Save details" if case else "Start case")
        if case and case.former:
            self._former.setText(f"Before the last change: {describe_patient(case.former[-1].patient)}")
            self._undoing.show()
        self._folder.setText(str(self._context.session.cases_folder))
        self.worklist.begin()
        self.fields["family_name"].setFocus()

    def fill(self, details: CaseDetails) -> None:
        """Shows details, such as a worklist's, and empties each field's undo history."""
        self._filled = details
        texts = {field: getattr(details.patient, name) for name, field in self.fields.items()}
        for field, text in (texts | {self.accession: details.accession}).items():
            field.setText(text)
            field.home(False)
        self.sex.show_value(details.patient.sex)
        self.mistake.clear()

    def clear(self) -> None:
        """Forgets every detail of the patient."""
        if self._lookup:
            self._lookup.abandon()
        self._case = self._lookup = None
        self.fill(CaseDetails())
        self._former.clear()
        self._undoing.hide()
        self._show_fields()

    def _show_fields(self) -> None:
        self.question.withdraw()
        self._asking.hide()
        self._entry.show()

    def _go_back(self) -> None:
        self._show_fields()
        self.worklist.begin()

    def _ask(self, text: str, *answers: Action) -> None:
        self._entry.hide()
        self._asking.show()
        self.question.ask(text, *answers, ("Back to the form", self._go_back))

    def _typed(self) -> CaseDetails:
        texts, filled = {name: field.text() for name, field in self.fields.items()}, self._filled
        typed = CaseDetails(Patient(**texts, sex=self.sex.value()), self.accession.text()).checked()
        # The worklist's study belongs to its patient and its order, and to no other.
        is_same_order = (typed.patient.id, typed.accession) == (filled.patient.id, filled.accession)
        is_same_order &= bool(typed.patient.id) or typed.patient == filled.patient
        return CaseDetails(typed.patient, typed.accession, filled.study_uid if is_same_order else "")

    def _check(self) -> None:
        try:
            details = self._typed()
        except CaseError as error:
            self.mistake.tell(str(error), Tone.FAULT)
            return
        if self._case and details == self._case.details:
            self.finished.emit()
        elif details.patient.id:
            root = self._context.session.cases_folder
            look_up = partial(self._cases.index.known_otherwise, root, details.patient, self._case)
            if self._lookup:
                self._lookup.abandon()
            self._lookup = self._context.jobs.run(
                look_up, partial(self._check_id, details), lambda _: self._check_case(details)
            )
        else:
            self._check_case(details)

    def _check_id(self, details: CaseDetails, other: Case | None) -> None:
        if other is None:
            self._check_case(details)
            return
        self._ask(
            f"This ID was used on {other.opened:%d %b %Y} for {describe_patient(other.patient)}.\n\n"
            f"You typed {describe_patient(details.patient)}.",
            ("What I typed is right", partial(self._check_case, details)),
        )

    def _check_case(self, details: CaseDetails) -> None:
        # A pedal may have started a case while the form was open, and only the user knows whose that is.
        case = self._case or self._context.session.case
        if case is None:
            self._start(details)
            return
        is_open, typed = self._cases.is_open(case), describe_patient(details.patient)
        if not may_be_another_patient(case, details, is_open):
            self._correct(case, details)
            return
        so_far = f"The captures since {case.opened:%d %b, %H:%M}"
        correct = partial(self._correct, case, details)
        if case.patient == Patient():
            text = f"{so_far} have no name. Are they of {typed}?"
            same, other = ("Yes, name them", correct), "No, start a new case"
        else:
            text = f"{so_far} are of {describe_patient(case.patient)}.\n\nYou typed {typed}."
            same, other = ("Same patient: correct it", correct), "Next patient: new case"
        start = partial(self._start, self._without_leftovers(details))
        self._ask(text, *([(other, start), same] if is_open else [same]))

    def _without_leftovers(self, details: CaseDetails) -> CaseDetails:
        """Drops whatever the form still holds of its own case, which must not pass to the next patient."""
        if self._case is None:
            return details
        if details == self._filled != self._case.details:
            # The worklist has replaced every field.
            return details
        old, typed = self._case.details, details.patient
        retyped = {name for name, field in self.fields.items() if field.isModified()}
        fresh = {
            name: text
            for name, text in vars(typed).items()
            if name in retyped or text != vars(old.patient)[name]
        }
        if details.accession == old.accession:
            return CaseDetails(Patient(**fresh))
        return CaseDetails(Patient(**fresh), details.accession, details.study_uid)

    def _start(self, details: CaseDetails) -> None:
        self._cases.next_patient(self._context.change_case, details)
        self._follow(self._cases.wait)

    def _correct(self, case: Case, details: CaseDetails) -> None:
        if details != case.details:
            self._tell_of(self._cases.correct(case, details), case)
        else:
            self.finished.emit()

    def _undo_in_form(self) -> None:
        if self._case:
            self._undo(self._case)

    def _undo(self, case: Case) -> None:
        self._tell_of(self._cases.undo_correction(case), None)

    def _tell_of(self, change: Future[str], undoable: Case | None) -> None:
        notices = self._context.notices
        text = "The details were changed. Export again whatever bore the old ones."
        undo = ("Undo", partial(self._undo, undoable)) if undoable else None
        notices.post(text if undoable else "The change was undone.", Tone.GOOD, undo, _KEY)
        self._follow(change.result)

    def _follow(self, wait: Callable[[], str | None]) -> None:
        def fail(cause: str) -> None:
            self._context.notices.post(f"The case's details were not saved. {cause}", Tone.FAULT, key=_KEY)

        self._context.jobs.run(wait, self._announce, fail)
        self.finished.emit()

    def _announce(self, remark: str | None) -> None:
        if remark:
            self._context.notices.post(remark, Tone.WARNING)
        self._context.captured()
        self.saved.emit()

    def _keep_in(self, folder: Path) -> None:
        self._context.session.cases_folder = folder
        self._context.preferences.set("cases_folder", str(folder))
        self._folder.setText(str(folder))
