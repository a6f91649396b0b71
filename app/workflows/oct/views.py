"""Reading labelled scans as the paper prepares them."""

import math
import tempfile
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from uncomb.app.storage.durable import naming_full_disk
from uncomb.app.storage.images import open_file, read_image
from uncomb.app.workflows.oct.catalogue import Scan
from uncomb.models.arrays import Floats, Image
from uncomb.models.oct.batches import Views
from uncomb.models.oct.levels import as_grey
from uncomb.models.oct.protocol import SIDE, centre_view, random_view
from uncomb.models.parallel import cores_available

_SCANS_AT_ONCE = 64
_TUNING_SCANS = 32


def read_grey(scan: Scan) -> Floats:
    return as_grey(read_image(scan.path), open_file(scan.path).white_level)


def read_clean(scan: Scan) -> Floats:
    return np.asarray(centre_view(read_grey(scan)) / np.float32(255), np.float32)


def read_for_tuning(scans: Sequence[Scan]) -> list[Floats]:
    """An even spread of them, enough to choose a baseline's two settings."""
    return [read_clean(scan) for scan in scans[:: math.ceil(len(scans) / _TUNING_SCANS)]]


def prepare_views(
    scans: Sequence[Scan], folder: Path, each: int = 1, on_progress: Callable[[int], None] = lambda _: None
) -> Views:
    """The centre of each scan and `each - 1` other views of it, mapped from a nameless file in `folder`.

    `on_progress` is told how many scans have been read.
    """

    def views_of(index: int) -> Image:
        grey, rng = read_grey(scans[index]), np.random.default_rng(index)
        return np.stack([centre_view(grey), *(random_view(grey, rng) for _ in range(each - 1))])

    folder.mkdir(parents=True, exist_ok=True)
    with (
        naming_full_disk(folder / "the prepared scans"),
        tempfile.TemporaryFile(dir=folder) as file,
        ThreadPoolExecutor(cores_available()) as pool,
    ):
        for first in range(0, len(scans), _SCANS_AT_ONCE):
            on_progress(first)
            file.writelines(
                map(np.ndarray.tobytes, pool.map(views_of, range(len(scans))[first:][:_SCANS_AT_ONCE]))
            )
        file.flush()
        pixels = np.memmap(file, np.uint8, "r+", shape=(len(scans) * each, SIDE, SIDE))
    return Views(pixels, np.repeat([scan.label for scan in scans], each).astype(np.int64))
