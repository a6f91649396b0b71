"""The scans that the OCT page has open, and their view from the front."""

from bisect import bisect_right
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate
from pathlib import Path

import cv2
import numpy as np

from uncomb.app.storage.images import ImageFile, PixelSize, StackKey, list_inputs, open_file
from uncomb.models.arrays import Floats, Image, require_image
from uncomb.models.errors import UncombError
from uncomb.models.oct.levels import ScanRange, as_grey
from uncomb.models.oct.volume import choose_neighbours

_MOST_BYTES = 4 * 2**30
_DEPTH_BINS = 100
"""An en-face slab begins and ends at a whole percent of the depth, which is about 20 um."""
_MOST_EN_FACE_SCANS, _MOST_EN_FACE_WIDTH = 1024, 768
"""These keep the sums behind an en-face view under about 300 MB."""


def stacks_in(file: ImageFile) -> list[StackKey]:
    """Returns a key for each page, which only the B-scans of one volume share."""
    return [file.stack_of(index, along="ZT") for index in range(len(file))]


@dataclass(frozen=True, eq=False)
class EnFace:
    """A volume seen from the front, with one row for each B-scan."""

    indices: list[int]
    """The place of each row's B-scan among the open scans."""
    sums: Floats
    """(depth bins + 1, rows, columns): the running sum of the brightness down each A-scan."""
    aspect: float
    """A pixel's height over its width. With no scale, it makes the view square."""
    um_per_px: float | None

    def slab(self, top: float, bottom: float) -> Floats:
        """Returns the mean brightness between two depths, given as shares of a B-scan's height."""
        first = min(max(round(top * _DEPTH_BINS), 0), _DEPTH_BINS - 1)
        last = min(max(round(bottom * _DEPTH_BINS), first + 1), _DEPTH_BINS)
        return np.asarray((self.sums[last] - self.sums[first]) / (last - first), np.float32)


class OpenScans:
    """The scans of an image, a stack or a folder. One file at a time is held in memory.

    A file that cannot be opened keeps its place, as one scan that says why.
    """

    def __init__(self, path: Path) -> None:
        self.paths = list_inputs([path])
        self._files = [_try_opening(each) for each in self.paths] if path.is_dir() else [open_file(path)]
        self._starts = [0, *accumulate(1 if isinstance(file, str) else len(file) for file in self._files)]
        self._pages = lru_cache(maxsize=1)(_read)
        self._stacks = lru_cache(maxsize=1)(stacks_in)

    def __len__(self) -> int:
        return self._starts[-1]

    def file_of(self, index: int) -> ImageFile:
        """Returns the file that holds a scan, or raises the reason why it could not be opened."""
        file = self._files[bisect_right(self._starts, index) - 1]
        if isinstance(file, str):
            raise UncombError(file)
        return file

    def page(self, index: int) -> tuple[Image, ScanRange]:
        """Returns a scan as it is stored, and the range that all pages of its file are shown on."""
        pages, levels = self._pages(self.file_of(index))
        return pages[index - self._start(index)], levels

    def scan(self, index: int) -> tuple[Floats, str]:
        """Returns a scan in 0..1 and its name."""
        file, (page, levels) = self.file_of(index), self.page(index)
        place = "" if len(file) == 1 else f", page {index - self._start(index) + 1}"
        return levels.to_unit(page), file.path.name + place

    def neighbours(self, index: int, count: int) -> list[int]:
        """Returns the indices of a scan's nearest neighbours within its own file."""
        start = self._start(index)
        chosen = choose_neighbours(self._stacks(self.file_of(index)), count)
        return [start + page for page in chosen[index - start]]

    def pixel_size_um(self, index: int) -> PixelSize:
        page = index - self._start(index)
        for series in self.file_of(index).metadata.series:
            if page < len(series):
                return series.pixel_size_um
            page -= len(series)
        return PixelSize()

    def en_face(self, index: int) -> EnFace | None:
        """Returns the view of a scan's volume: its stack, or a folder of single scans of one size."""
        file, start = self.file_of(index), self._start(index)
        if len(file) > 1:
            stacks = self._stacks(file)
            indices = [start + page for page, stack in enumerate(stacks) if stack == stacks[index - start]]
        else:
            indices = list(range(len(self))) if len(self) == len(self._files) else []
        if not 1 < len(indices) <= _MOST_EN_FACE_SCANS:
            return None
        shape = self.page(index)[0].shape
        width = min(shape[1], _MOST_EN_FACE_WIDTH)
        sums = np.zeros((_DEPTH_BINS + 1, len(indices), width), np.float32)
        for row, each in enumerate(indices):
            scan, _ = self.scan(each)
            if scan.shape != shape:
                return None
            sums[1:, row] = cv2.resize(as_grey(scan, 1), (width, _DEPTH_BINS), interpolation=cv2.INTER_AREA)
        size = self.pixel_size_um(index)
        across = size.x * shape[1] / width if size.x and size.z else None
        aspect = size.z / across if size.z and across else width / len(indices)
        return EnFace(indices, np.cumsum(sums, axis=0, out=sums), aspect, across)

    def _start(self, index: int) -> int:
        return self._starts[bisect_right(self._starts, index) - 1]


def _read(file: ImageFile) -> tuple[list[Image], ScanRange]:
    pages: list[Image] = []
    for page in file:
        if page.nbytes * len(file) > _MOST_BYTES:
            raise UncombError(
                f"{file.path.name} holds over {_MOST_BYTES // 2**30} GB of scans: "
                "split it, or denoise it with `uncomb oct denoise`."
            )
        require_image(page, f"scan {file.name_of(len(pages))}", UncombError)
        pages.append(page)
    extremes = np.array([(page.min(), page.max()) for page in pages])
    return pages, ScanRange.of(extremes, file.white_level)


def _try_opening(path: Path) -> ImageFile | str:
    try:
        return open_file(path)
    except (UncombError, OSError) as error:
        return str(error)
