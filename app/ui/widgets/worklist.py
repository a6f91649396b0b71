"""Choosing the patient from today's modality worklist."""

from functools import partial
from typing import TYPE_CHECKING

from PySide6.QtCore import Signal
from PySide6.QtGui import QHideEvent
from PySide6.QtWidgets import QVBoxLayout, QWidget

from uncomb.app.storage.archive.settings import ArchiveError, ArchiveSettings, read_archive_settings
from uncomb.app.ui.jobs import Job
from uncomb.app.ui.theme import Tone
from uncomb.app.ui.widgets.buttons import Button
from uncomb.app.ui.widgets.context import Context
from uncomb.app.ui.widgets.controls import Choice, label, pack, row

if TYPE_CHECKING:
    from uncomb.app.workflows.sharing.worklist import Worklist, WorklistOrder


class WorklistPicker(QWidget):
    """It stays hidden, and connects to nothing, until a worklist's address is set."""

    chosen = Signal(object)
    """Gives the `CaseDetails` of the order that the user chose."""

    def __init__(self, context: Context) -> None:
        super().__init__()
        self._context = context
        self._job: Job | None = None
        self._orders: list[WorklistOrder] = []
        self.choice, self.state = Choice(), label(role="hint", wrap=True)
        self.choice.setAccessibleName("Today's worklist")
        self.choice.setPlaceholderText("Today's worklist")
        self.choice.chosen.connect(self._choose)
        pack(
            QVBoxLayout(self), row(self.choice, Button("Reload", self.begin, "quiet")), self.state, spacing=4
        )
        self.hide()

    def begin(self) -> None:
        """Asks the worklist afresh. Call it when the form opens."""
        self._clear()
        try:
            settings = read_archive_settings()
        except ArchiveError as error:
            self.show()
            self._fail(str(error))
            return
        self.setVisible(bool(settings.worklist))
        if settings.worklist:
            self.state.tell("Asking the worklist…")
            self._job = self._context.jobs.run(partial(_fetch, settings), self._show, self._fail)

    def hideEvent(self, event: QHideEvent) -> None:
        if not event.spontaneous():
            self._clear()

    def _clear(self) -> None:
        if self._job:
            self._job.abandon()
        self._orders = []
        self.choice.set_choices({})
        self.choice.setEnabled(False)
        self.state.tell("")

    def _show(self, worklist: "Worklist") -> None:
        self._orders = worklist.orders
        self.choice.set_choices({str(index): order.title for index, order in enumerate(self._orders)})
        self.choice.setCurrentIndex(-1)
        self.choice.setEnabled(bool(self._orders))
        text = f"Orders today: {len(self._orders):,}."
        if worklist.problems:
            self.state.tell(
                f"{text} Left out: {len(worklist.problems):,}. {worklist.problems[0]}", Tone.WARNING
            )
        else:
            self.state.tell(text)

    def _fail(self, cause: str) -> None:
        self.state.tell(cause, Tone.WARNING)

    def _choose(self, index: str) -> None:
        self.chosen.emit(self._orders[int(index)].details)


def _fetch(settings: ArchiveSettings) -> "Worklist":
    from uncomb.app.workflows.sharing.worklist import fetch_worklist

    return fetch_worklist(settings)
