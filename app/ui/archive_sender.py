"""Works through the archive's queue in the background, whichever page is shown."""

from typing import TYPE_CHECKING

from PySide6.QtCore import QObject, QTimer

from uncomb.app.storage.archive.queue import is_queue_empty
from uncomb.app.ui.theme import Tone
from uncomb.app.ui.widgets.context import Context

if TYPE_CHECKING:
    from uncomb.app.workflows.sharing.outbox import QueueWorker

_KEY = "archive"
_LOOK_EVERY_MS = 1000


class ArchiveSender(QObject):
    """With an empty queue it loads nothing and starts no job."""

    def __init__(self, context: Context, parent: QObject) -> None:
        super().__init__(parent)
        self._context, self._is_stopped, self._told = context, False, ""
        self._worker: QueueWorker | None = None
        self._timer = QTimer(self, interval=_LOOK_EVERY_MS)
        self._timer.timeout.connect(self._look)
        self._timer.start()

    def stop(self) -> None:
        """Cuts off any transfer, which the next start repeats."""
        self._is_stopped = True
        self._timer.stop()
        if self._worker:
            self._worker.stop()

    def _look(self) -> None:
        if self._context.jobs.is_busy(_KEY):
            return
        if not is_queue_empty():
            self._context.jobs.run(self._send, self._tell, self._tell, _KEY)
        elif self._told:
            self._told = ""
            self._context.notices.withdraw(_KEY)

    def _send(self) -> str:
        from uncomb.app.ui.report_pdf import render_pdf
        from uncomb.app.workflows.sharing.outbox import QueueWorker

        self._worker = self._worker or QueueWorker(render_pdf, self._is_recording)
        return "" if self._is_stopped else self._worker.send_due()

    def _is_recording(self) -> bool:
        recording = self._context.session.recording
        return recording is not None and recording.is_taking_frames

    def _tell(self, problem: str) -> None:
        if problem and problem != self._told:
            self._told = problem
            self._context.notices.post(
                f"Not everything is in the archive yet. {problem}", Tone.WARNING, key=_KEY
            )
