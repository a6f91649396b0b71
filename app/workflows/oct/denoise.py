"""Denoising files."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from uncomb.app.storage.images import ImageFile, ImageSeries, NotedFrame, Notes
from uncomb.app.workflows.batch import Batch, BatchResult, FileJob, plan_batch, process_batch
from uncomb.app.workflows.oct.open_scans import OpenScans, stacks_in
from uncomb.app.workflows.oct.viewer import Method
from uncomb.models.arrays import Image
from uncomb.models.errors import UncombError
from uncomb.models.oct.denoiser import load_denoiser
from uncomb.models.oct.methods import DEFAULT_NEIGHBOURS, EXPORT_SUFFIXES, EYES
from uncomb.models.oct.scan_denoiser import Denoiser
from uncomb.models.oct.volume import choose_neighbours, denoise_in_order
from uncomb.models.runtime.model_file import OCT_PREFIX


@dataclass(frozen=True)
class DenoiseSettings:
    """How to denoise files, and what to write."""

    strength: float = 1
    neighbours: int = DEFAULT_NEIGHBOURS
    white_level: int | None = None
    """The white level in place of the one that each file states."""
    format: str = "tiff"
    """One of `EXPORT_SUFFIXES`."""
    keep_patient: bool = False
    eye: str | None = None
    """One of `EYES`, for DICOM from files that do not say."""

    def __post_init__(self) -> None:
        if self.format not in EXPORT_SUFFIXES:
            raise UncombError(
                f"There is no format named {self.format}: choose one of {', '.join(EXPORT_SUFFIXES)}."
            )
        if self.eye and self.eye not in EYES:
            raise UncombError(f"There is no eye named {self.eye}: choose {' or '.join(EYES)}.")
        if (self.keep_patient or self.eye) and not self.is_dicom:
            raise UncombError(
                "Only DICOM holds the patient and the eye: add --format dicom, or leave them out."
            )
        choose_neighbours((), self.neighbours)

    @property
    def is_dicom(self) -> bool:
        return self.format.startswith("dicom")

    def plan(self, inputs: Iterable[Path], folder: Path, overwrite: bool = False) -> Batch:
        return plan_batch(inputs, folder, overwrite=overwrite, suffix=EXPORT_SUFFIXES[self.format])


def denoise_files(
    batch: Batch,
    denoiser: Denoiser,
    settings: DenoiseSettings | None = None,
    on_frame: Callable[[], None] = lambda: None,
) -> BatchResult:
    """Denoises every scan of a batch. Each page of a volume notes how many neighbours took part in it."""
    settings = settings or DenoiseSettings()

    def process(file: ImageFile, scans: Iterator[Image]) -> Iterator[NotedFrame]:
        if file.metadata.burned_in and not settings.keep_patient:
            raise UncombError(
                f"{file.path} says that the patient's details are written into its pixels: "
                "export it without them, or add --format dicom --keep-patient."
            )
        neighbours = choose_neighbours(stacks_in(file), settings.neighbours)
        white_level = settings.white_level or file.white_level
        results = denoise_in_order(denoiser, scans, neighbours, settings.strength, white_level)
        return (
            NotedFrame(image, {"neighbours_used": used} if any(neighbours) else {}) for image, used in results
        )

    notes = {
        "method": OCT_PREFIX + denoiser.method,
        "strength": settings.strength,
        "neighbours": settings.neighbours,
    }
    if settings.format == "ome":
        batch = replace(batch, jobs=[replace(job, source=_as_ome(job.source)) for job in batch.jobs])
    write = _dicom_writer(settings, notes, batch.overwrite) if settings.is_dicom else None
    return process_batch(batch, process, on_frame, white_level=settings.white_level, notes=notes, write=write)


def _as_ome(file: ImageFile) -> ImageFile:
    """OME takes pages of no stated meaning for time points, where B-scans are slices."""
    described = file.metadata.series or (ImageSeries("I", (len(file),)),)
    series = tuple(replace(each, axes="Z") if each.axes in ("I", "Q") else each for each in described)
    return replace(file, metadata=replace(file.metadata, series=series, dialect="ome"))


def _dicom_writer(
    settings: DenoiseSettings, notes: Notes, overwrite: bool
) -> Callable[[FileJob, Iterator[NotedFrame]], None]:
    from uncomb.app.storage.ophthalmic_dicom import OphthalmicExport

    derivation = (
        "Denoised by {method} at strength {strength:g}, with up to {neighbours} neighbours".format_map(notes)
    )
    export = OphthalmicExport(
        derivation,
        settings.format == "dicom-opt",
        settings.keep_patient,
        EYES.get(settings.eye or "", ""),
        overwrite,
    )
    return lambda job, frames: export.write(job.target, job.source, frames)


class _StoppedError(Exception):
    """Ends an export. It is no UncombError, which a batch would take for the fault of one file."""


@dataclass
class VolumeExport:
    """An export of the open scans. It runs on one thread, while another watches `done` and may stop it."""

    volume: OpenScans
    method: Method
    settings: DenoiseSettings
    folder: Path
    done: int = 0
    _stopping: bool = False

    def run(self) -> BatchResult:
        batch, denoiser = self.settings.plan(self.volume.paths, self.folder), load_denoiser(self.method)
        settings = self.settings if denoiser.adapts else replace(self.settings, strength=1)
        try:
            return denoise_files(batch, denoiser, settings, self._count)
        except _StoppedError:
            raise UncombError(f"The export was stopped: only finished files are in {self.folder}.") from None

    def stop(self) -> None:
        self._stopping = True

    def _count(self) -> None:
        self.done += 1
        if self._stopping:
            raise _StoppedError
