"""Reading labelled scans as the paper prepares them."""

import math
import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

import numpy as np

from uncomb.app.storage.durable import naming_full_disk
from uncomb.app.storage.images import open_file
from uncomb.app.workflows.oct.catalogue import Scan
from uncomb.models.arrays import Floats, Image, require_image
from uncomb.models.errors import UncombError
from uncomb.models.oct.batches import Views
from uncomb.models.oct.levels import as_grey
from uncomb.models.oct.protocol import SIDE, centre_view, random_view
from uncomb.models.runtime.parallel import cores_available

_SCANS_AT_ONCE = 64
_TUNING_SCANS = 32
_MOST_UNREADABLE = 0.1
"""Beyond this share, the copy of the folder has failed."""

Made = TypeVar("Made")


def read_grey(scan: Scan) -> Floats:
    """Returns the whole scan as grey in 0..1."""
    file = open_file(scan.path)
    image = file.only_frame()
    require_image(image, f"scan {scan.path}", UncombError)
    return as_grey(image, file.white_level)


def map_readable(
    work: Callable[[int, Floats], Made], scans: Sequence[Scan], on_unreadable: Callable[[str], object]
) -> Iterator[tuple[Scan, Made]]:
    """Gives `work` each scan's index and pixels, on every core. A bad file is named and left out."""

    def attempt(index: int) -> Made | Exception:
        try:
            return work(index, read_grey(scans[index]))
        except (UncombError, OSError) as error:
            return error

    faults = 0
    with ThreadPoolExecutor(cores_available()) as pool:
        for first in range(0, len(scans), _SCANS_AT_ONCE):
            indices = range(len(scans))[first:][:_SCANS_AT_ONCE]
            for index, made in zip(indices, pool.map(attempt, indices), strict=True):
                if not isinstance(made, Exception):
                    yield scans[index], made
                elif (faults := faults + 1) > max(1, _MOST_UNREADABLE * len(scans)) or len(scans) == 1:
                    raise UncombError(f"Too many scans cannot be read to leave them out. {made}") from made
                else:
                    on_unreadable(str(made))


def read_clean(scan: Scan) -> Floats:
    """Returns the scan's central view in 0..1, which the paper takes as free of noise."""
    return np.asarray(centre_view(read_grey(scan)) / np.float32(255), np.float32)


def read_for_tuning(scans: Sequence[Scan]) -> list[Floats]:
    """Returns an even spread of the scans, which is enough to choose a baseline's two settings."""
    return [read_clean(scan) for scan in scans[:: math.ceil(len(scans) / _TUNING_SCANS)]]


def prepare_views(
    scans: Sequence[Scan],
    folder: Path,
    each: int = 1,
    on_progress: Callable[[int], None] = lambda _: None,
    say: Callable[[str], object] = lambda _: None,
) -> Views:
    """Returns the centre of each scan and `each - 1` other views, mapped from a nameless file in `folder`.

    `on_progress` is told how many scans have been read, and `say` which cannot be.
    """

    def views_of(index: int, grey: Floats) -> Image:
        rng = np.random.default_rng(index)
        return np.stack([centre_view(grey), *(random_view(grey, rng) for _ in range(each - 1))])

    labels: list[int] = []
    folder.mkdir(parents=True, exist_ok=True)
    with naming_full_disk(folder / "the prepared scans"), tempfile.TemporaryFile(dir=folder) as file:
        for scan, views in map_readable(views_of, scans, lambda fault: say(f"Left out a scan. {fault}")):
            on_progress(len(labels))
            file.write(views.tobytes())
            labels.append(scan.label)
        file.flush()
        pixels = np.memmap(file, np.uint8, "r+", shape=(len(labels) * each, SIDE, SIDE))
    return Views(pixels, np.repeat(labels, each).astype(np.int64))
