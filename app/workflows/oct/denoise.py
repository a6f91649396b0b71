"""Denoising files."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from uncomb.app.storage.images import ImageFile, NotedFrame
from uncomb.app.workflows.batch import Batch, BatchResult, plan_batch, process_batch
from uncomb.app.workflows.oct.viewer import Method, Volume
from uncomb.models.arrays import Image
from uncomb.models.errors import UncombError
from uncomb.models.oct.denoiser import load_denoiser
from uncomb.models.oct.scan_denoiser import Denoiser
from uncomb.models.runtime.model_file import OCT_PREFIX


def denoise_files(
    batch: Batch,
    denoiser: Denoiser,
    strength: float = 1,
    white_level: int | None = None,
    on_frame: Callable[[], None] = lambda: None,
) -> BatchResult:
    """Denoises every scan of a batch. `white_level` stands in for the one that each file states."""

    def process(file: ImageFile, scans: Iterator[Image]) -> Iterator[NotedFrame]:
        return (NotedFrame(denoiser(scan, strength, white_level or file.white_level), {}) for scan in scans)

    notes = {"method": OCT_PREFIX + denoiser.method, "strength": strength}
    return process_batch(batch, process, on_frame, white_level=white_level, notes=notes)


class _StoppedError(Exception):
    """Ends an export. It is no UncombError, which a batch would take for the fault of one file."""


@dataclass
class VolumeExport:
    """An export of the open scans. It runs on one thread, while another watches `done` and may stop it."""

    volume: Volume
    method: Method
    strength: float
    folder: Path
    done: int = 0
    _stopping: bool = False

    def run(self) -> BatchResult:
        batch = plan_batch(self.volume.paths, self.folder)
        denoiser = load_denoiser(self.method)
        try:
            return denoise_files(
                batch, denoiser, self.strength if denoiser.adapts else 1, on_frame=self._count
            )
        except _StoppedError:
            raise UncombError(f"The export was stopped: only finished files are in {self.folder}.") from None

    def stop(self) -> None:
        self._stopping = True

    def _count(self) -> None:
        self.done += 1
        if self._stopping:
            raise _StoppedError
