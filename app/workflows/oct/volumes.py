"""Finding a clinic's unlabelled volumes, and reading runs of neighbouring B-scans from them."""

import hashlib
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import groupby, islice
from pathlib import Path

import numpy as np

from uncomb.app.storage.images import ImageFile, ImageFileError, list_inputs, open_file
from uncomb.app.workflows.oct.open_scans import stacks_in
from uncomb.models.arrays import Floats, Image
from uncomb.models.errors import UncombError
from uncomb.models.oct.levels import ScanRange, as_grey, dim_range
from uncomb.models.oct.scan_denoiser import usable_scan

_MOST_FOLDERS = 10_000
_MOST_VOLUMES, _MOST_SCANS = 48, 288
"""More would add to the time before the first step, and little to what the network learns of a scanner."""
_MOST_PIXELS = 96_000_000
"""The prepared pairs take six bytes a pixel."""
_HELD_OUT_SHARE = 0.2
_LEAST_SCANS = 4
"""Two neighbours to learn from, and two to validate on."""


@dataclass(frozen=True)
class ScanRun:
    """Consecutive B-scans, each as its file and its index there."""

    places: Sequence[tuple[ImageFile, int]]

    def middle(self, count: int) -> "ScanRun":
        first = max(0, (len(self.places) - count) // 2)
        return ScanRun(self.places[first : first + count])

    def read(self, most_pixels: int) -> list[Floats]:
        """Returns the first scans, up to about `most_pixels`, as grey on one scale that fills 0..1."""
        scans: list[Image] = []
        with closing(self._scans()) as stream:
            for scan in stream:
                if len(scans) * scan.size > most_pixels:
                    break
                scans.append(usable_scan(scan))
        extremes = np.array([(scan.min(), scan.max()) for scan in scans])
        levels = ScanRange.of(extremes, self.places[0][0].white_level)
        grey = [as_grey(levels.to_unit(scan), 1) for scan in scans]
        used = dim_range(grey[0])
        return [used.to_unit(scan).clip(0, 1) for scan in grey] if used else grey

    def _scans(self) -> Generator[Image, None, None]:
        for file, places in groupby(self.places, lambda place: place[0]):
            wanted = {index for _, index in places}
            with closing(iter(file)) as frames:
                for index, frame in enumerate(islice(frames, max(wanted) + 1)):
                    if index in wanted:
                        yield frame


@dataclass(frozen=True)
class VolumeSplit:
    """Runs to train and to validate on. With several volumes, no volume is in both."""

    train: list[ScanRun]
    validation: list[ScanRun]

    @property
    def digest(self) -> str:
        """A digest of the scans' names and sizes, by which a run knows that it may resume."""
        places = [place for run in self.train + self.validation for place in run.places]
        names = [(file.path.name, file.path.stat().st_size, index) for file, index in places]
        return hashlib.sha256(repr(names).encode()).hexdigest()[:16]

    def read(self, runs: Sequence[ScanRun], say: Callable[[str], object]) -> Iterator[list[Floats]]:
        """Yields the scans of each run. One that cannot be read is named and left out."""
        for run in runs:
            try:
                yield run.read(_MOST_PIXELS // len(self.train + self.validation))
            except (UncombError, OSError) as error:
                say(f"Left out a volume. {error}")


def split_volumes(data: Path, say: Callable[[str], object] = lambda _: None) -> VolumeSplit:
    """Chooses runs from the middle of each volume in a file or a folder, at any depth."""
    volumes = [run for run in _find_volumes(data, say) if len(run.places) > 1]
    if sum(len(run.places) for run in volumes) < _LEAST_SCANS:
        raise UncombError(
            f"{data} holds fewer than {_LEAST_SCANS} neighbouring B-scans: give a scanner's volumes, "
            "or a folder of labelled scans named like CNV-1016042-1.jpeg."
        )
    volumes = volumes[:: -(-len(volumes) // _MOST_VOLUMES)]
    runs = [run.middle(_MOST_SCANS // len(volumes)) for run in volumes]
    if len(runs) == 1:
        places = runs[0].places
        held_out = max(2, round(_HELD_OUT_SHARE * len(places)))
        return VolumeSplit([ScanRun(places[:-held_out])], [ScanRun(places[-held_out:])])
    held_out = max(1, round(_HELD_OUT_SHARE * len(runs)))
    return VolumeSplit(runs[:-held_out], runs[-held_out:])


def _find_volumes(data: Path, say: Callable[[str], object]) -> Iterator[ScanRun]:
    """Yields each stack of each file, and each folder's single images as one volume."""
    if not data.exists():
        raise UncombError(f"{data} does not exist: give a volume, or a folder of them.")
    folders = sorted(islice(data.glob("**/"), _MOST_FOLDERS + 1)) if data.is_dir() else [data]
    if len(folders) > _MOST_FOLDERS:
        raise UncombError(f"{data} holds over {_MOST_FOLDERS:,} folders: give the folder of volumes itself.")
    for folder in folders:
        files = _open_all(folder, say)
        yield ScanRun([(file, 0) for file in files if len(file) == 1])
        for file in files:
            stacks: dict[object, list[tuple[ImageFile, int]]] = {}
            for index, stack in enumerate(stacks_in(file)):
                stacks.setdefault(stack, []).append((file, index))
            yield from map(ScanRun, stacks.values())


def _open_all(place: Path, say: Callable[[str], object]) -> list[ImageFile]:
    """Opens the images at a place, but for Uncomb's own results, which have no speckle left."""
    try:
        paths = list_inputs([place])
    except ImageFileError:
        return []
    files = []
    for path in paths:
        try:
            files.append(open_file(path))
        except (UncombError, OSError) as error:
            say(f"Left out a file. {error}")
    return [file for file in files if not file.is_result]
