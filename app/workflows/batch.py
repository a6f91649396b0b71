"""Turning each of many input files into FOLDER/<stem>.tif, a frame at a time."""

import os
import unicodedata
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import cache
from itertools import groupby
from pathlib import Path

from uncomb.app.storage.durable import DiskFullError, naming_full_disk
from uncomb.app.storage.images import (
    IMAGE_SUFFIXES,
    ImageFile,
    ImageFileError,
    NotedFrame,
    Notes,
    list_inputs,
    open_file,
    stem_of,
    write_tiff,
)
from uncomb.app.workflows.prefetch import prefetch
from uncomb.models.arrays import Image
from uncomb.models.atomic import clear_partials, partial_path
from uncomb.models.errors import UncombError

Process = Callable[[ImageFile, Iterator[Image]], Iterable[NotedFrame]]
"""Takes a file and its frames, and yields one result for each frame, in order.

It may draw frames ahead of its results, or iterate over the file itself first. An UncombError, even after the
last result, fails that file alone.
"""
_WRITERS = 4
"""Each file waits for the disk to confirm it. On a busy or slow disk, that outlasts restoring a frame."""
_MOST_FAILURES_TOLD = 5
"""More would scroll the first out of sight, and one cause usually lies behind them all."""


@dataclass(frozen=True, eq=False)
class FileJob:
    """An opened input, and the path of its result."""

    source: ImageFile
    target: Path


@dataclass(frozen=True)
class Batch:
    """The work that `plan_batch` found to do in one output folder."""

    folder: Path
    jobs: list[FileJob]
    existing: list[Path]
    """Results that are already there, and stay as they are."""
    unreadable: dict[Path, str]
    """The inputs that could not be opened, each with the cause in a sentence."""
    overwrite: bool = False

    @property
    def frames(self) -> int:
        """The number of frames in all the jobs."""
        return sum(len(job.source) for job in self.jobs)


@dataclass(frozen=True)
class BatchResult:
    """The results that a batch wrote or left alone, and the inputs that failed, each with its cause."""

    written: list[Path]
    frames: int
    existing: list[Path]
    failed: dict[Path, str]

    def problems(self) -> list[str]:
        """Returns sentences that say why some inputs have no new result."""
        causes = list(self.failed.values())
        if len(causes) > _MOST_FAILURES_TOLD + 1:
            more = len(causes) - _MOST_FAILURES_TOLD
            causes[_MOST_FAILURES_TOLD:] = [f"{more:,} more inputs failed: add --json to list them all."]
        if not self.existing:
            return causes
        first, *others = self.existing
        exists = f"{first} and {len(others)} more already exist" if others else f"{first} already exists"
        return [*causes, f"{exists}: add --overwrite to replace, or choose another folder."]


_ReadStep = tuple[FileJob, Image | UncombError]
_ResultStep = tuple[FileJob, NotedFrame | UncombError]


def plan_batch(
    inputs: Iterable[Path], folder: Path, *, overwrite: bool = False, suffix: str = ".tif"
) -> Batch:
    """Works out what to write, and refuses a batch whose results would replace an input or each other."""
    require_output_folder(folder)
    resolve = cache(Path.resolve)
    sources = list({(resolve(path.parent), path.name): path for path in list_inputs(inputs)}.values())
    targets = [folder / f"{stem_of(source)}{suffix}" for source in sources]
    _refuse_collisions(sources, targets)
    refuse_replacing(sources, targets)
    batch = Batch(folder, [], [], {}, overwrite)
    for source, target in zip(sources, targets, strict=True):
        try:
            file = open_file(source)
        except (UncombError, OSError) as error:
            batch.unreadable[source] = _cause(error, f"{source} cannot be read")
            continue
        if target.exists() and not overwrite:
            batch.existing.append(target)
        else:
            batch.jobs.append(FileJob(file, target))
    return batch


def require_output_folder(folder: Path) -> None:
    """Refuses, before any work, a place where results cannot go. It makes nothing."""
    nearest = next((path for path in (folder, *folder.absolute().parents) if path.exists()), folder)
    if nearest.is_file():
        raise UncombError(f"{nearest} is a file: give a folder for the results.")
    if nearest != folder and folder.suffix.lower() in IMAGE_SUFFIXES:
        raise UncombError(f"Uncomb names the results itself: give a folder in place of {folder}.")
    if not os.access(nearest, os.W_OK):
        raise UncombError(f"{nearest} cannot be written to: check its permissions, or choose another folder.")


def refuse_replacing(sources: Iterable[Path], targets: Iterable[Path]) -> None:
    """Refuses a target that is one of the sources, under whatever name or link."""
    originals = {_identity(source) for source in sources if source.exists()}
    for target in targets:
        if target.exists() and _identity(target) in originals:
            raise UncombError(f"The result would replace the input {target}: choose another place for it.")


def process_batch(
    batch: Batch,
    process: Process,
    on_frame: Callable[[], None] = lambda: None,
    *,
    white_level: int | None = None,
    notes: Notes | None = None,
    write: Callable[[FileJob, Iterator[NotedFrame]], None] | None = None,
) -> BatchResult:
    """Reads, computes and writes at once. A file that fails leaves no result, and the rest go on.

    Each result inherits its input's metadata, and each frame its input's list of "warnings". `on_frame` is
    called as each frame is written. `white_level` is recorded in place of each input's own, and `notes` go
    into every result. `write` saves a job's frames in another format, and must heed `batch.overwrite`.
    """
    clear_partials(batch.folder)
    failed, existing = dict(batch.unreadable), list(batch.existing)
    given_up: set[FileJob] = set()
    done: list[FileJob] = []
    is_locked = False
    saving: deque[tuple[FileJob, Future[None]]] = deque()

    def write_result(job: FileJob, frames: Iterator[NotedFrame]) -> None:
        write_tiff(
            job.target,
            frames,
            count=len(job.source),
            white_level=white_level or job.source.white_level,
            frame_rate_hz=job.source.frame_rate_hz,
            notes=notes,
            metadata=job.source.metadata,
            overwrite=batch.overwrite,
        )

    def save(job: FileJob, steps: Iterable[_ResultStep], on_page: Callable[[], None] = lambda: None) -> None:
        with naming_full_disk(job.target):
            (write or write_result)(job, _results(steps, on_page))

    @contextmanager
    def outcome_of(job: FileJob) -> Iterator[None]:
        try:
            yield
        except DiskFullError:
            raise
        except FileExistsError:
            existing.append(job.target)
        except (UncombError, OSError) as error:
            given_up.add(job)
            failed[job.source.path] = _cause(error, f"{job.target} cannot be written")
        else:
            done.append(job)

    def wait_until_saving(most: int) -> None:
        while len(saving) > most:
            job, saved = saving.popleft()
            with outcome_of(job):
                saved.result()
                on_frame()

    with (
        ExitStack() as held,
        closing(prefetch(_read(batch.jobs, given_up))) as raw,
        closing(prefetch(_compute(raw, process, given_up))) as computed,
        ThreadPoolExecutor(_WRITERS, "batch-writer") as writers,
    ):
        for job, steps in groupby(computed, lambda step: step[0]):
            if done and not is_locked:
                # The files share this lock, as taking one each would add a third to writing a small image.
                is_locked = bool(held.enter_context(partial_path(batch.folder)))
            if len(job.source) == 1:
                wait_until_saving(_WRITERS - 1)
                saving.append((job, writers.submit(save, job, list(steps))))
            else:
                wait_until_saving(0)
                with outcome_of(job):
                    save(job, steps, on_frame)
        wait_until_saving(0)
    frames = sum(len(job.source) for job in done)
    return BatchResult([job.target for job in done], frames, existing, failed)


def _read(jobs: Sequence[FileJob], given_up: set[FileJob]) -> Generator[_ReadStep, None, None]:
    for job in jobs:
        try:
            with closing(iter(job.source)) as frames:
                for frame in frames:
                    if job in given_up:
                        break
                    yield job, frame
        except (UncombError, OSError) as error:
            yield job, ImageFileError(_cause(error, f"{job.source.path} cannot be read"))


def _compute(
    raw: Iterator[_ReadStep], process: Process, given_up: set[FileJob]
) -> Generator[_ResultStep, None, None]:
    for job, steps in groupby(raw, lambda step: step[0]):
        frames = _FrameStream(job.source, steps)
        try:
            for index, result in enumerate(process(job.source, frames)):
                yield job, _with_earlier_warnings(result, job.source.notes_of(index))
        except UncombError as error:
            given_up.add(job)
            yield job, error if isinstance(error, ImageFileError) else UncombError(f"{frames.place}: {error}")
        except OSError as error:
            given_up.add(job)
            yield job, UncombError(_cause(error, f"{error.filename or job.source.path} cannot be read"))


class _FrameStream(Iterator[Image]):
    """One file's frames from the reading thread, which raises that thread's errors in their turn."""

    def __init__(self, file: ImageFile, steps: Iterator[_ReadStep]) -> None:
        self._file, self._steps = file, enumerate(steps)
        self.place = str(file.path)
        """The frame that was drawn last, or the whole file before the first and after the last."""

    def __next__(self) -> Image:
        self.place = str(self._file.path)
        index, (_, frame) = next(self._steps)
        if isinstance(frame, UncombError):
            raise frame
        self.place = self._file.name_of(index)
        return frame


def _with_earlier_warnings(result: NotedFrame, earlier: Notes) -> NotedFrame:
    """Adds the input's warnings to the result's, as processing a doubtful picture does not mend it."""
    own = list(result.notes.get("warnings", ()))
    inherited = [warning for warning in earlier.get("warnings", ()) if warning not in own]
    return NotedFrame(result.image, {**result.notes, "warnings": own + inherited}) if inherited else result


def _results(steps: Iterable[_ResultStep], on_frame: Callable[[], None]) -> Iterator[NotedFrame]:
    for _, result in steps:
        if isinstance(result, UncombError):
            raise result
        yield result
        on_frame()


def _cause(error: UncombError | OSError, subject: str) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{subject} ({error.strerror}): check its permissions, and that no other program holds it."
    return str(error)


def _refuse_collisions(sources: Sequence[Path], targets: Sequence[Path]) -> None:
    owners: dict[str, Path] = {}
    for source, target in zip(sources, targets, strict=True):
        # Windows and macOS take names that differ only in case for one file.
        owner = owners.setdefault(unicodedata.normalize("NFC", target.name).casefold(), source)
        if owner != source:
            raise UncombError(
                f"{owner} and {source} would both become {target}: "
                "rename one, or give them different output folders."
            )


def _identity(path: Path) -> tuple[int, int] | Path:
    status = path.stat()
    # Some network drives number no files.
    return (status.st_dev, status.st_ino) if status.st_ino else path.resolve()
