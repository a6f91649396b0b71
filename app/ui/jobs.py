"""Slow work off the GUI thread, with its outcome delivered back on it."""

import logging
import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, TypeVar

from PySide6.QtCore import QObject, Qt, Signal

from uncomb.app.workflows.faults import explain

T = TypeVar("T")
_log = logging.getLogger(__name__)


@dataclass(eq=False)
class Job:
    work: Callable[[], Any]
    done: Callable[[Any], object] | None
    failed: Callable[[str], object]
    key: Hashable | None
    abandoned: bool = False

    def abandon(self) -> None:
        """Drops the job's callbacks. Work that has begun still runs to its end."""
        self.abandoned = True


class Jobs(QObject):
    """Each job has its own thread, so that switching the light off never waits in a queue."""

    _ended = Signal(object, object, object)

    def __init__(self, report_failure: Callable[[str], object], parent: QObject) -> None:
        super().__init__(parent)
        self._report_failure = report_failure
        self._running: dict[Job, threading.Thread] = {}
        self._waiting: dict[Hashable, Job] = {}
        self._closed = False
        self._ended.connect(self._deliver, Qt.ConnectionType.QueuedConnection)

    def run(
        self,
        work: Callable[[], T],
        done: Callable[[T], object] | None = None,
        failed: Callable[[str], object] | None = None,
        key: Hashable | None = None,
    ) -> Job:
        """Calls `work` on a thread, then `done(result)` or `failed(sentence)` on the GUI thread.

        Without `failed`, a failure becomes a notice. Jobs with one `key` run one at a time, and only the
        newest of those that wait is kept, which suits a slider that drives a device.
        """
        job = Job(work, done, failed or self._report_failure, key)
        if key is not None and self.is_busy(key):
            self._waiting[key] = job
        else:
            self._start(job)
        return job

    def is_busy(self, key: Hashable | None = None) -> bool:
        """Returns whether a job with this key, or without a key any job, has yet to deliver its outcome."""
        return any(key is None or job.key == key for job in self._running)

    def close(self) -> None:
        """Starts and delivers nothing more."""
        self._closed = True

    def join(self, timeout_s: float) -> None:
        for thread in list(self._running.values()):
            thread.join(timeout_s)
            if thread.is_alive():
                _log.warning("A job was still running at exit")

    def _start(self, job: Job) -> None:
        if not (self._closed or job.abandoned):
            self._running[job] = threading.Thread(target=self._work, args=(job,), name="job", daemon=True)
            self._running[job].start()

    def _work(self, job: Job) -> None:
        result, failure = None, None
        try:
            result = job.work()
        except Exception as error:
            failure = explain(error)
        if not self._closed:
            self._ended.emit(job, result, failure)

    def _deliver(self, job: Job, result: object, failure: str | None) -> None:
        self._running.pop(job).join()
        if job.key in self._waiting:
            self._start(self._waiting.pop(job.key))
        if self._closed or job.abandoned:
            return
        if failure is not None:
            job.failed(failure)
        elif job.done:
            job.done(result)
