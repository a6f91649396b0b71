"""A training run in a process of its own, so that neither it nor its crash can hold up the window."""

import logging
import multiprocessing
import threading
import time
import traceback
from contextlib import suppress
from dataclasses import dataclass, replace
from multiprocessing.connection import Connection
from typing import Any

from uncomb.app.storage.log import outline
from uncomb.app.workflows.faults import explain
from uncomb.app.workflows.training.kind import Request
from uncomb.app.workflows.training.run import TrainingResult, run_training, stopping_on_signals
from uncomb.models.errors import UncombError
from uncomb.models.training.monitor import Monitor, StoppedEarlyError, TrainingPreview
from uncomb.models.training.schedule import Progress

_TICK_S = 0.2
_log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Status:
    """A snapshot of a training run's progress."""

    activity: str = "Starting"
    done: float = 0
    seconds: float = 0
    first_score: float | None = None
    history: tuple[Progress, ...] = ()
    preview: TrainingPreview | None = None
    stopping: bool = False
    ended: bool = False
    result: TrainingResult | None = None
    fault: str = ""

    @property
    def seconds_left(self) -> float | None:
        return self.seconds * (1 - self.done) / self.done if self.done else None


class TrainingProcess:
    """If this process dies, the run saves a checkpoint and ends."""

    def __init__(self, request: Request, restart: bool = False) -> None:
        self.request, self._status, self._stopping = request, Status(), False
        context = multiprocessing.get_context("spawn")
        self._news, sender = context.Pipe(duplex=False)
        lifeline, self._lifeline = context.Pipe(duplex=False)
        self._process = context.Process(
            target=_work, args=(request, restart, sender, lifeline), name="training"
        )
        self._process.start()
        sender.close()
        lifeline.close()
        self._listener = threading.Thread(target=self._listen, name="training-news", daemon=True)
        self._listener.start()

    @property
    def status(self) -> Status:
        return replace(self._status, stopping=self._stopping)

    @property
    def pid(self) -> int | None:
        return self._process.pid

    def stop(self) -> None:
        """Asks the run to stop. It saves a checkpoint and the best model so far."""
        self._stopping = True
        self._lifeline.close()

    def close(self, patience_s: float = 10) -> None:
        self.stop()
        self._listener.join(patience_s)
        if self._listener.is_alive():
            self._process.kill()
            self._listener.join()

    def _listen(self) -> None:
        with self._news, suppress(EOFError, OSError):
            while True:
                changes = self._news.recv()
                if trace := changes.pop("trace", None):
                    _log.error("Training failed: %s\n%s", *trace)
                if point := changes.pop("point", None):
                    changes["history"] = (*self._status.history, point)
                self._status = replace(self._status, **changes)
        self._process.join()
        status, code = self._status, self._process.exitcode
        if code and not (status.result or status.fault):
            status = replace(
                status, fault=f"Training crashed (exit code {code}), perhaps for lack of memory."
            )
        self._status = replace(status, ended=True)


def _work(request: Request, restart: bool, sender: Connection, lifeline: Connection) -> None:
    ticked_s = 0.0

    def send(**changes: Any) -> None:
        with suppress(OSError):
            sender.send(changes)

    def tick(done: float, seconds: float) -> None:
        nonlocal ticked_s
        if time.perf_counter() - ticked_s > _TICK_S or done == 1:
            ticked_s = time.perf_counter()
            send(done=done, seconds=seconds)

    def is_cut() -> bool:
        try:
            return lifeline.poll()
        except OSError:  # Windows raises where others report the end of the pipe.
            return True

    with stopping_on_signals() as signalled:
        monitor = Monitor(
            stop=lambda: signalled() or is_cut(),
            say=lambda text: send(activity=text),
            begin=lambda name: send(
                activity=f"Training {name}", done=0, seconds=0, first_score=None, history=()
            ),
            start=lambda score: send(first_score=score),
            tick=tick,
            report=lambda point: send(point=point),
            preview=lambda preview: send(preview=preview),
        )
        try:
            send(result=run_training(request, monitor, restart=restart, overwrite=True))
        except StoppedEarlyError as error:
            send(activity=str(error))
        except Exception as error:
            trace = None if isinstance(error, UncombError) else (outline(error), traceback.format_exc())
            send(fault=explain(error), trace=trace)
