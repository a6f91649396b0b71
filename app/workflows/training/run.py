"""One training run in this process. Until it ends, MODEL.run/ beside the model holds what a resume needs."""

import json
import os
import shutil
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import filelock

from uncomb.app.storage.durable import naming_full_disk
from uncomb.app.workflows.training.kind import Request
from uncomb.app.workflows.training.kinds import load_kind
from uncomb.models.atomic import atomic_path
from uncomb.models.errors import UncombError
from uncomb.models.restoration.rig.optics import RigOptics
from uncomb.models.training.monitor import Monitor

_REQUEST = "request.json"
_REQUEST_VERSION = 1


@dataclass(frozen=True)
class TrainingResult:
    """The model has been saved at the request's output."""

    method: str
    record: dict[str, Any]
    verdict: str
    recommended: bool
    stopped: bool
    resumed: bool

    @property
    def optics(self) -> RigOptics | None:
        """The rig's optics, if the run measured them."""
        return RigOptics.from_record(self.record["optics"]) if "optics" in self.record else None


def run_folder(output: Path) -> Path:
    """Returns the folder that holds a run's checkpoints."""
    return output.with_name(f"{output.name}.run")


def can_resume(output: Path) -> bool:
    # A hidden one is half written.
    return any(run_folder(output).glob("[!.]*.checkpoint"))


def unfinished_request(output: Path) -> Request | None:
    """Returns what a run that stopped or crashed was asked for."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        fields = json.loads((run_folder(output) / _REQUEST).read_bytes())
        if fields.pop("version") <= _REQUEST_VERSION and can_resume(output):
            return Request(**fields | {"data": Path(fields["data"]), "output": output})
    return None


def run_training(
    request: Request, monitor: Monitor, *, restart: bool = False, overwrite: bool = False
) -> TrainingResult | None:
    """Resumes an unfinished run unless told to restart. Under torchrun, only rank 0 has a result."""
    # Read when torch loads. Threads that spin while they wait make steps many times slower on a busy machine.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    from uncomb.models.training import ranks

    output, folder = request.output, run_folder(request.output)
    if output.suffix != ".safetensors" or output.is_dir():
        raise UncombError(f"{output} cannot be a model: give a file name that ends in .safetensors.")
    if output.exists() and not (overwrite or can_resume(output)):
        raise UncombError(f"{output} already exists: add --overwrite, or choose another name.")
    with ranks.joined(request.device) as device:
        first = ranks.rank() == 0
        with _holding(request, restart) if first else nullcontext():
            ranks.wait_for_all()
            resumed = can_resume(output)
            monitor = replace(monitor, checkpoint=folder) if first else Monitor(folder, monitor.stop)
            if resumed:
                monitor.say("Resuming")
            with naming_full_disk(folder), _naming_full_gpu():
                outcome = load_kind(request.kind).run(replace(request, device=device), monitor)
                if not first:
                    return None
                record = outcome.model.record | {
                    "verdict": outcome.verdict,
                    "recommended": outcome.recommended,
                }
                replace(outcome.model, record=record).save(output)
            if not outcome.stopped:
                _drop_checkpoints(folder)
    return TrainingResult(
        outcome.model.method, record, outcome.verdict, outcome.recommended, outcome.stopped, resumed
    )


@contextmanager
def stopping_on_signals() -> Iterator[Callable[[], bool]]:
    """Yields whether Ctrl+C or a scheduler has asked to stop. A second request ends the process at once."""
    asked = threading.Event()

    def restore() -> None:
        for number, handler in before.items():
            signal.signal(number, handler)

    def ask(*_: object) -> None:
        asked.set()
        restore()

    before = {number: signal.signal(number, ask) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield asked.is_set
    finally:
        restore()


@contextmanager
def _holding(request: Request, restart: bool) -> Iterator[None]:
    folder = run_folder(request.output)
    folder.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(folder / "lock", blocking=False)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise UncombError(
            f"Another Uncomb is training {request.output}: stop it, or choose another name."
        ) from None
    try:
        if restart:
            _drop_checkpoints(folder)
        if not can_resume(request.output):
            fields = asdict(request) | {"version": _REQUEST_VERSION, "data": request.data.absolute()}
            with atomic_path(folder / _REQUEST) as partial:
                partial.write_text(json.dumps(fields, default=str, indent=1), "utf-8")
        elif (earlier := unfinished_request(request.output)) and (change := _first_change(earlier, request)):
            raise UncombError(
                f"An unfinished run of {request.output.name} has {change}: repeat its settings to resume it, "
                "or add --restart."
            )
        yield
    finally:
        lock.release()
        if not can_resume(request.output):
            shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def _naming_full_gpu() -> Iterator[None]:
    import torch

    try:
        yield
    except torch.OutOfMemoryError as error:
        raise UncombError(
            "The GPU ran out of memory: close other programs that use it, and resume."
        ) from error


def _first_change(earlier: Request, request: Request) -> str:
    """Data may have moved, so the checkpoint judges that by its content."""
    was, now = (
        {name: getattr(each, name) for name in ("method", "preset", "minutes", "seed")} | dict(each.options)
        for each in (earlier, request)
    )
    for name in was | now:
        if was.get(name) != now.get(name):
            return f"{name} {was[name]}" if was.get(name) is not None else f"no {name} set"
    return ""


def _drop_checkpoints(folder: Path) -> None:
    for path in folder.glob("*.checkpoint"):
        path.unlink()
