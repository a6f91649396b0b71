"""Turning each of many input files into FOLDER/<stem>.tif, a frame at a time."""

import unicodedata
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

from uncomb.app.storage.durable import DiskFullError, naming_full_disk
from uncomb.app.storage.images import ImageFile, list_inputs, open_file, write_tiff
from uncomb.app.workflows.prefetch import prefetch
from uncomb.models.arrays import Image
from uncomb.models.errors import UncombError

Process = Callable[[ImageFile], Callable[[Image], Image]]
"""Called at the start of each file, for the function that its frames go through."""


@dataclass(frozen=True, eq=False)
class Job:
    source: ImageFile
    target: Path


@dataclass(frozen=True)
class Batch:
    folder: Path
    jobs: list[Job]
    existing: list[Path]
    """Results that are already there, and stay as they are."""
    unreadable: dict[Path, str]

    @property
    def frames(self) -> int:
        return sum(len(job.source) for job in self.jobs)


@dataclass(frozen=True)
class BatchResult:
    written: list[Path]
    frames: int
    existing: list[Path]
    failed: dict[Path, str]

    def problems(self) -> list[str]:
        """Why some inputs have no new result, in sentences."""
        if not self.existing:
            return list(self.failed.values())
        first, *others = self.existing
        exists = f"{first} and {len(others)} more already exist" if others else f"{first} already exists"
        return [*self.failed.values(), f"{exists}: add --overwrite to replace, or choose another folder."]


_Step = tuple[Job, Image | UncombError]
_Steps = Generator[_Step, None, None]


def plan_batch(inputs: Iterable[Path], folder: Path, *, overwrite: bool = False) -> Batch:
    """Works out what to write, and refuses a batch whose results would replace an input or each other."""
    if folder.exists() and not folder.is_dir():
        raise UncombError(f"{folder} is a file: give a folder for the results.")
    sources = list({path.parent.resolve() / path.name: path for path in list_inputs(inputs)}.values())
    targets = [folder / f"{source.stem}.tif" for source in sources]
    _refuse_collisions(sources, targets)
    refuse_replacing(sources, targets)
    batch = Batch(folder, [], [], {})
    for source, target in zip(sources, targets, strict=True):
        try:
            file = open_file(source)
        except (UncombError, OSError) as error:
            batch.unreadable[source] = str(error)
            continue
        if target.exists() and not overwrite:
            batch.existing.append(target)
        else:
            batch.jobs.append(Job(file, target))
    return batch


def refuse_replacing(sources: Iterable[Path], targets: Iterable[Path]) -> None:
    """Refuses a target that is one of the sources, under whatever name or link."""
    originals = {_identity(source) for source in sources if source.exists()}
    for target in targets:
        if target.exists() and _identity(target) in originals:
            raise UncombError(f"The result would replace the input {target}: choose another place for it.")


def run_batch(
    batch: Batch,
    process: Process,
    on_frame: Callable[[], None] = lambda: None,
    *,
    white_level: int | None = None,
    notes: dict[str, Any] | None = None,
) -> BatchResult:
    """Reads, computes and writes on a thread each. A file that fails leaves no result, and the rest go on.

    `white_level` is recorded in the results, in place of each input's own.
    """
    failed = dict(batch.unreadable)
    given_up: set[Job] = set()
    written, frames = [], 0
    with (
        closing(prefetch(_read(batch.jobs, given_up))) as raw,
        closing(prefetch(_compute(raw, process, given_up))) as computed,
    ):
        for job, steps in groupby(computed, lambda step: step[0]):
            try:
                with naming_full_disk(job.target):
                    write_tiff(
                        job.target,
                        _results(steps, on_frame),
                        count=len(job.source),
                        white_level=white_level or job.source.white_level,
                        frame_rate_hz=job.source.frame_rate_hz,
                        notes=notes,
                    )
            except DiskFullError:
                raise
            except (UncombError, OSError) as error:
                given_up.add(job)
                failed[job.source.path] = str(error)
            else:
                written.append(job.target)
                frames += len(job.source)
    return BatchResult(written, frames, batch.existing, failed)


def _read(jobs: Sequence[Job], given_up: set[Job]) -> _Steps:
    for job in jobs:
        try:
            with closing(iter(job.source)) as frames:
                for frame in frames:
                    if job in given_up:
                        break
                    yield job, frame
        except (UncombError, OSError) as error:
            yield job, UncombError(str(error))


def _compute(raw: Iterator[_Step], process: Process, given_up: set[Job]) -> _Steps:
    for job, steps in groupby(raw, lambda step: step[0]):
        transform = None
        for index, (_, frame) in enumerate(steps):
            if isinstance(frame, UncombError):
                yield job, frame
                break
            try:
                transform = transform or process(job.source)
                yield job, transform(frame)
            except UncombError as error:
                given_up.add(job)
                yield job, UncombError(f"{job.source.name_of(index)}: {error}")
                break


def _results(steps: Iterator[_Step], on_frame: Callable[[], None]) -> Iterator[Image]:
    for _, result in steps:
        if isinstance(result, UncombError):
            raise result
        yield result
        on_frame()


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
