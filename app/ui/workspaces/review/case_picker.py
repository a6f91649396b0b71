"""Searching for a case, and choosing one of those found."""

from functools import partial
from pathlib import Path

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QLineEdit, QVBoxLayout, QWidget

from uncomb.app.ui.page import Context
from uncomb.app.ui.widgets.controls import Choice, pack
from uncomb.app.workflows.review.clip_list import FoundCases, find_cases


class CasePicker(QWidget):
    """A search field over a list of cases. In clinical mode it names only the patient who is searched for."""

    chosen = Signal(object)
    """A case's folder, or None."""

    def __init__(self, context: Context) -> None:
        super().__init__()
        self._context, self._clinical = context, False
        self._folder: Path | None = None
        self._found, self._request = FoundCases({}, 0), 0
        self.search, self.cases = QLineEdit(maxLength=200), Choice()
        self.search.setPlaceholderText("Search name, ID or date")
        self.search.setAccessibleName("Search cases")
        self.cases.setAccessibleName("Case")
        pack(QVBoxLayout(self), self.search, self.cases, spacing=8)
        self.search.textChanged.connect(self.reload)
        self.search.returnPressed.connect(self._accept)
        self.cases.chosen.connect(lambda folder: self._choose(Path(folder) if folder else None))

    def set_clinical(self, clinical: bool) -> None:
        self._clinical = clinical
        self.forget_search()

    def forget_search(self) -> None:
        """Empties the field with its undo history, and drops at once any names that the list holds."""
        self._list(FoundCases({}, 0))
        self.search.setText("")
        self.reload()

    def show_folder(self, folder: Path | None) -> None:
        self._folder = folder
        self._list(self._found)

    def reload(self) -> None:
        def arrive(request: int, found: FoundCases) -> None:
            if request == self._request:
                self._list(found)

        self._request += 1
        session = self._context.session
        work = partial(
            find_cases, session.cases.index, session.cases_folder, self.search.text(), self._clinical
        )
        self._context.jobs.run(work, partial(arrive, self._request), key=self)

    def _list(self, found: FoundCases) -> None:
        self._found, folder = found, self._folder
        is_searching = bool(self.search.text().strip())
        heading = f"{found.total:,} found" if is_searching else "Choose a case"
        if found.total > len(found.titles):
            heading += f" (newest {len(found.titles)})"
        titles = ({folder: folder.name} if folder and not is_searching else {}) | found.titles
        if folder in found.titles:
            titles = found.titles
        self.cases.set_choices({"": heading} | {str(each): title for each, title in titles.items()})
        self.cases.show_value(str(folder) if folder in titles else "")

    def _accept(self) -> None:
        if self._context.jobs.is_busy(self):
            return
        if self._found.total == 1:
            self._choose(next(iter(self._found.titles)))
        else:
            self.cases.showPopup()

    def _choose(self, folder: Path | None) -> None:
        self.search.clearFocus()
        self.show_folder(folder)
        self.chosen.emit(folder)
