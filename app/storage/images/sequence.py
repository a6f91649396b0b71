"""Finding image files, and reading several of them as one run of frames."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from uncomb.app.storage.images.file import Frames, ImageFile, ImageFileError
from uncomb.app.storage.images.readers import (
    IMAGE_SUFFIXES,
    VIDEO_SUFFIXES,
    is_heidelberg_xml,
    is_unnamed_dicom,
    open_file,
    stem_of,
)
from uncomb.models.arrays import Image

_CLIP_HEADER = "clip.json"
"""The file that marks a folder as a clip, whose frames are not images."""


@dataclass(frozen=True)
class Sequence:
    """The frames of one or more files, in order. It can be iterated any number of times."""

    files: tuple[ImageFile, ...]

    @property
    def white_level(self) -> int | None:
        """The value at which pixels clip, or None unless the files state it."""
        stated = {file.white_level: file.path for file in self.files if file.white_level is not None}
        if len(stated) > 1:
            first, second, *_ = stated.values()
            raise ImageFileError(f"{first} and {second} differ in bit depth: use files of one pixel format.")
        return next(iter(stated), None)

    @property
    def frame_rate_hz(self) -> float | None:
        """The frames a second of the first file, if it states them."""
        return self.files[0].frame_rate_hz

    def __len__(self) -> int:
        return sum(map(len, self.files))

    def __iter__(self) -> Frames:
        for file in self.files:
            yield from file

    def named(self) -> Iterator[tuple[str, Image]]:
        """Yields each frame with its file and page, for messages."""
        for file in self.files:
            for index, frame in enumerate(file):
                yield file.name_of(index), frame


def open_sequence(*paths: Path) -> Sequence:
    """Opens images, stacks, videos and folders of them as one run of frames."""
    return Sequence(tuple(open_file(path) for path in list_inputs(paths)))


def read_image(path: Path) -> Image:
    """Returns the one frame that a file holds."""
    return open_file(path).only_frame()


def read_mean(sequence: Sequence) -> tuple[Image, int | None]:
    """Returns the average frame, as float32, and its white level. A single frame is left as it is."""
    frames = sequence.named()
    first_name, first = next(frames)
    total, count = first.astype(np.float64), 1
    for name, frame in frames:
        if (frame.shape, frame.dtype) != (first.shape, first.dtype):
            raise ImageFileError(
                f"{name} differs from {first_name} in size, colour or bit depth: give frames that match."
            )
        total += frame
        count += 1
    if count == 1:
        return first, sequence.white_level
    # A 16-bit file may hold 10, 12 or 14 bits, so only 8 bits tell where they clip.
    full_scale = 255 if first.dtype == np.uint8 else None
    return (total / count).astype(np.float32), sequence.white_level or full_scale


def list_images(folder: Path, *, videos: bool = False) -> list[Path]:
    """Lists a folder's images in natural order, without hidden files, other files or subfolders."""
    if not folder.is_dir():
        raise ImageFileError(f"{folder} is not a folder: check the path.")
    if (folder / _CLIP_HEADER).is_file():
        raise ImageFileError(f"{folder} is a clip: turn it into images with `uncomb export`.")
    suffixes = IMAGE_SUFFIXES + VIDEO_SUFFIXES if videos else IMAGE_SUFFIXES
    found = [
        path
        for path in folder.iterdir()
        if not path.name.startswith(".")
        and not path.is_dir()
        and (path.suffix.lower() in suffixes or is_unnamed_dicom(path))
    ]
    if not found:
        raise ImageFileError(f"{folder} holds no images: choose the folder with the image files in it.")
    return natural_order(found)


def list_inputs(paths: Iterable[Path]) -> list[Path]:
    """Lists the files that the paths name, with each folder replaced by its images and videos."""
    return [file for path in paths for file in (_inputs_in(path) if path.is_dir() else [path])]


def _inputs_in(folder: Path) -> list[Path]:
    """The pictures of a Heidelberg XML export have their order and their scale only through its XML."""
    exports = natural_order(filter(is_heidelberg_xml, folder.iterdir()))
    if not exports:
        return list_images(folder, videos=True)
    named = b"".join(export.read_bytes() for export in exports)
    others = [path for path in list_images(folder, videos=True) if os.fsencode(path.name) not in named]
    return exports + others


def natural_order(paths: Iterable[Path]) -> list[Path]:
    """Sorts paths as people count: 2 before 10, whatever the case."""
    from natsort import natsorted, ns

    return natsorted(sorted(paths), key=stem_of, alg=ns.IGNORECASE)
