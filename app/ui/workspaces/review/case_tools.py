"""Putting mistakes right: moving or deleting a capture, and correcting, reopening or erasing its case."""

from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from pathlib import Path

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QVBoxLayout, QWidget

from uncomb.app.storage.cases import Case, CaseDetails, CaseError, read_case
from uncomb.app.ui.page import Context
from uncomb.app.ui.theme import Tone
from uncomb.app.ui.widgets.buttons import Button
from uncomb.app.ui.widgets.controls import label, pack, row
from uncomb.app.ui.widgets.forms import Section
from uncomb.app.ui.widgets.question import Question
from uncomb.app.ui.workspaces.review.browser import Browser
from uncomb.app.ui.workspaces.review.case_picker import CasePicker
from uncomb.app.workflows.cases.identity import describe_patient

_KEY = "case tools"


class CaseTools(Section):
    """The Case tab. Whatever cannot be undone is asked about first, with the patient's name."""

    details_wanted = Signal()

    def __init__(self, context: Context, browser: Browser, is_exporting: Callable[[], bool]) -> None:
        super().__init__("")
        self._context, self._browser, self._cases = context, browser, context.session.cases
        self._is_exporting = is_exporting
        self.question, self.target = Question(), CasePicker(context)
        self._details = Button("", self.details_wanted.emit)
        self._reopen = Button("Reopen", self._reopen_case)
        self._of_capture = row(Button("Move…", self._choose_target), Button("Delete…", self._ask_to_delete))
        self._menu, self._moving = QWidget(), QWidget()
        pack(
            QVBoxLayout(self._menu),
            label("This capture", "heading"),
            self._of_capture,
            label("The whole case", "heading"),
            self._details,
            row(self._reopen, Button("Erase…", self._ask_to_erase)),
            spacing=8,
        )
        self._to_open = Button("To the open case", lambda: self._ask_to_move(context.session.case))
        pack(
            QVBoxLayout(self._moving),
            label("Move this capture", "heading"),
            self.target,
            self._to_open,
            Button("To a new case", lambda: self._ask_to_move(self._cases.new_case(CaseDetails()))),
            Button("Cancel", self.reset, "quiet"),
            spacing=8,
        )
        parts = QWidget()
        pack(QVBoxLayout(parts), self._menu, self._moving, self.question)
        self.add(parts)
        self.target.chosen.connect(self._read_target)
        # An answer must never apply to another capture than the one that it was asked about.
        browser.selected.connect(self.reset)
        browser.listed.connect(self._offer)
        self.reset()

    def reset(self) -> None:
        """Takes back any question, and shows the buttons."""
        self.question.withdraw()
        self._moving.hide()
        self._menu.show()
        self._offer()

    def _offer(self) -> None:
        case = self._browser.case
        self.setEnabled(case is not None)
        self._of_capture.setEnabled(self._browser.clip is not None)
        self._details.setText("Correct details…" if case and case.patient.title else "Name this case…")
        self._reopen.setEnabled(not self._cases.is_open(case))

    def _ask(self, text: str, answer: str, change: Callable[[], object]) -> None:
        self._menu.hide()
        self._moving.hide()
        self.question.ask(text, ("Cancel", self.reset), (answer, change))

    def _reopen_case(self) -> None:
        if case := self._browser.case:
            closes = " The open case is closed first." if self._context.session.case else ""
            text = f"New captures will go to {_whose(case)}.{closes}"
            self._ask(text, "Reopen this case", partial(self._go_on_with, case))

    def _go_on_with(self, case: Case) -> None:
        self._context.change_case(case)
        self._context.show_page("live")

    def _choose_target(self) -> None:
        self._menu.hide()
        self._moving.show()
        self._to_open.setVisible(
            bool(self._context.session.case) and not self._cases.is_open(self._browser.case)
        )
        self.target.show_folder(None)
        self.target.forget_search()

    def _read_target(self, folder: Path | None) -> None:
        if folder:
            self._context.jobs.run(partial(read_case, folder), self._ask_to_move)

    def _ask_to_move(self, target: Case | None) -> None:
        source, clip = self._browser.case, self._browser.clip
        if source and clip and target and self._moving.isVisible():
            move = partial(self._cases.move, source, clip, target)
            text = (
                f"Move this capture from {_whose(source)} to {_whose(target)}? "
                "Exports outside the case's folder keep the old patient."
            )
            self._ask(text, "Move it", partial(self._change, move, "The capture was moved."))

    def _ask_to_delete(self) -> None:
        if (case := self._browser.case) and (clip := self._browser.clip):
            delete = partial(self._cases.delete, case, clip)
            text = f"Delete this capture of {_whose(case)}? This cannot be undone."
            self._ask(text, "Delete for good", partial(self._change, delete, "The capture was deleted."))

    def _ask_to_erase(self) -> None:
        if case := self._browser.case:
            text = (
                f"Erase the case of {_whose(case)}, with its details, every capture and the exports in its "
                "folder? This cannot be undone. Copies that are elsewhere stay."
            )
            self._ask(
                text,
                "Erase for good",
                partial(self._change, partial(self._erase, case), "The case was erased."),
            )

    def _erase(self, case: Case) -> Future[str]:
        self._browser.open(None)
        for picker in (self._browser.picker, self.target):
            picker.forget_search()
        return self._cases.erase(case, self._context.change_case)

    def _change(self, start: Callable[[], Future[str]], news: str) -> None:
        def finish(text: str, tone: Tone) -> None:
            self._context.notices.post(text, tone, key=_KEY)
            self._browser.reload()

        def succeed(remark: str) -> None:
            finish(f"{news} {remark}".strip(), Tone.WARNING if remark else Tone.GOOD)

        # This saves the capture's notes while it is still in its place.
        self._browser.close_capture()
        try:
            if self._is_exporting():
                raise CaseError("An export is running: wait for it, or cancel it.")
            self._context.jobs.run(start().result, succeed, partial(finish, tone=Tone.FAULT))
        except CaseError as error:
            finish(str(error), Tone.FAULT)


def _whose(case: Case) -> str:
    who = describe_patient(case.patient) if case.patient.title else "an unnamed patient"
    return f"{who} ({case.opened:%d %b, %H:%M})"
