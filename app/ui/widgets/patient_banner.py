"""Whose case is open. It stands above every page, since the pedals capture on every page."""

from functools import partial

from PySide6.QtCore import QSignalBlocker, Qt
from PySide6.QtWidgets import (
    QBoxLayout,
    QComboBox,
    QHBoxLayout,
    QLineEdit,
    QSizePolicy,
    QStyledItemDelegate,
    QVBoxLayout,
    QWidget,
)

from uncomb.app.storage.capture_notes import LONGEST_TEXTS
from uncomb.app.storage.cases import Case, CaseError, read_case
from uncomb.app.ui.theme import Tone, set_large
from uncomb.app.ui.widgets.buttons import Button
from uncomb.app.ui.widgets.context import Context
from uncomb.app.ui.widgets.controls import StateLabel, bar, label, pack
from uncomb.app.workflows.cases.controller import LeftOpen
from uncomb.app.workflows.cases.identity import describe_patient, identifiers_of, name_of

_SITES = (
    "Oesophagus",
    "Stomach",
    "Duodenum",
    "Bile duct",
    "Terminal ileum",
    "Caecum",
    "Ascending colon",
    "Transverse colon",
    "Descending colon",
    "Sigmoid colon",
    "Rectum",
    "Oral cavity",
    "Bronchus",
    "Bladder",
    "Cervix",
)
_SITE_WIDTH = 200
_NAME_INDENT = 18
"""The room that the name's label leaves for a mark."""


class SiteField(QComboBox):
    """A site, chosen from a list or typed."""

    def __init__(self) -> None:
        super().__init__()
        self.field = field = QLineEdit()
        field.setStyleSheet("border: none; padding: 0; min-height: 0; background: transparent;")
        self.setLineEdit(field)
        self.setItemDelegate(QStyledItemDelegate(self))
        self.setInsertPolicy(QComboBox.InsertPolicy.NoInsert)
        self.setFocusPolicy(Qt.FocusPolicy.ClickFocus)
        self.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.setMaxVisibleItems(len(_SITES))
        self.setAccessibleName("Site")
        self.addItems(_SITES)
        field.setPlaceholderText("Site")
        field.setMaxLength(LONGEST_TEXTS["site"])
        self.show_site("")
        # Gives the page and the pedals their one-letter keys back.
        self.activated.connect(self.clearFocus)
        field.returnPressed.connect(self.clearFocus)

    def show_site(self, site: str) -> None:
        """Shows a site without telling of it."""
        with QSignalBlocker(self):
            self.setCurrentIndex(self.findText(site))
            self.setEditText(site)
        self.field.home(False)


class PatientBanner(QWidget):
    """The open case's patient and site, the buttons that change case, and any question about whose it is."""

    def __init__(self, context: Context) -> None:
        super().__init__()
        self._context, self._session, self._cases = context, context.session, context.session.cases
        self._left_open: LeftOpen | None = None
        self._shown_case: str | None = None
        self._is_wanted = False
        self.name, self.identifiers, self.site = StateLabel(), label(), SiteField()
        self.name.setProperty("role", "title")
        self.site.setFixedWidth(_SITE_WIDTH)
        self._details = Button("Details…", self._edit_details)
        self._close = Button("Close case", partial(context.change_case, None))
        # It never moves, and always means a new patient.
        self._next = Button("", self._next_patient)
        who = QWidget()
        self._who = pack(QHBoxLayout(who), self.name, self.identifiers, spacing=12)
        parts = who, None, self.site, self._details, self._close, self._next
        self.question = label(wrap=True)
        self._yes, self._no = Button("", self._agree, "primary"), Button("", self._disagree)
        self.question.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Preferred)
        self._asking = bar("toolbar", self.question, self._yes, self._no)
        pack(QVBoxLayout(self), bar("toolbar", *parts, spacing=12), self._asking)
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Maximum)
        self.site.currentTextChanged.connect(self._cases.set_site)
        context.jobs.run(self._cases.find_left_open().result, self._offer)

    def set_clinical(self, clinical: bool) -> None:
        """Large buttons leave no room for a long name beside the birth date and ID, so it goes above them."""
        set_large(self, clinical)
        directions = QBoxLayout.Direction
        self._who.setDirection(directions.TopToBottom if clinical else directions.LeftToRight)
        self._who.setSpacing(0 if clinical else 12)
        self.identifiers.setIndent(_NAME_INDENT if clinical else 0)

    def refresh(self, is_wanted: bool) -> None:
        """Follows the session. `is_wanted` keeps the banner in view even with no case open."""
        case, self._is_wanted = self._session.case, is_wanted
        while self._cases.faults:
            self._context.notices.fault(f"The case's record was not saved. {self._cases.faults.pop(0)}")
        self.name.show_state(name_of(case) if case else "No case open", None)
        self.identifiers.setText(identifiers_of(case.patient) if case else "")
        self.identifiers.setVisible(bool(self.identifiers.text()))
        if (identity := case.id if case else None) != self._shown_case:
            self._shown_case = identity
            self.site.show_site(case.site if case else "")
        for widget in (self.site, self._details, self._close):
            widget.setVisible(case is not None)
        self._next.setText("Next patient" if case else "New case…")
        if self._left_open and not self._left_open.case.folder.exists():
            self._left_open = None
        if self._left_open and case and (case.patient.title or self._cases.is_open(self._left_open.case)):
            # The morning has gone on without an answer.
            self._dismiss_offer()
        self._ask()
        self.setVisible(is_wanted or case is not None or self._left_open is not None)

    def _ask(self) -> None:
        question = yes = no = ""
        if left := self._left_open:
            whose = describe_patient(left.case.patient) if left.case.patient.title else name_of(left.case)
            question = f"A case of {left.case.opened:%d %b} was left open: {whose}. {left.recording}".strip()
            yes, no = "Go on with it", "Close it"
        elif self._cases.is_in_doubt():
            question = "This case has lain idle. Is this still the same patient?"
            yes, no = "Same patient", "Another patient"
        if question or self.question.text():
            self.question.tell(question, Tone.WARNING)
        self._yes.setText(yes)
        self._no.setText(no)
        self._asking.setVisible(bool(question))

    def _offer(self, left_open: LeftOpen | None) -> None:
        self._left_open = left_open
        self.refresh(self._is_wanted)

    def _dismiss_offer(self) -> None:
        if (left := self._left_open) and not self._cases.is_open(left.case):
            self._cases.close_left_open(left.case)
        self._left_open = None

    def _agree(self) -> None:
        left, self._left_open = self._left_open, None
        if left:
            # It may have been corrected or erased in Review meanwhile.
            self._context.jobs.run(partial(_read_again, left.case), self._context.change_case)
        self._cases.confirm_patient()
        self.refresh(self._is_wanted)

    def _disagree(self) -> None:
        if self._left_open:
            self._dismiss_offer()
            self.refresh(self._is_wanted)
        else:
            self._next_patient()

    def _next_patient(self) -> None:
        self._dismiss_offer()
        if self._session.case:
            self._cases.next_patient(self._context.change_case)
        self._session.details_form = "new"
        self._context.show_page("live")

    def _edit_details(self) -> None:
        self._session.details_form = "open"
        self._context.show_page("live")


def _read_again(case: Case) -> Case:
    if (stored := read_case(case.folder)) is None:
        raise CaseError("That case has been erased.")
    return stored
