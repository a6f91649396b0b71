"""What the reader of each format returns, and the rules that they share."""

from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from itertools import chain, takewhile
from pathlib import Path
from traceback import walk_tb

import numpy as np

from uncomb.app.storage.images.metadata import Examination, ImageMetadata, Notes, StackKey
from uncomb.models.arrays import MAX_PIXELS, Image, drop_unused_channels
from uncomb.models.errors import UncombError

Frames = Generator[Image, None, None]

_DEEPEST_NOISE = -512
"""No 16-bit camera's noise reaches this far below a dark that was subtracted."""
_MOST_BELOW_NOISE = 0.01
"""The share of pixels that may lie deeper all the same, as dead ones do."""
_BLANK_RANGE = 32
"""A frame whose values span less than this is too dark to tell whether its camera sees colour."""
_PYTHON_PARSERS = ("tifffile", "pydicom", "PIL")


class ImageFileError(UncombError, ValueError):
    """A file or folder that does not hold the images asked for."""


@dataclass(frozen=True, eq=False)
class ImageFile:
    """The frames of one file. Each iteration opens the file and decodes a frame at a time."""

    path: Path
    count: int
    decode: Callable[[], Frames]
    white_level: int | None = None
    """The value at which pixels clip, or None unless the file states it."""
    frame_rate_hz: float | None = None
    metadata: ImageMetadata = field(default_factory=ImageMetadata)
    notes: Notes = field(default_factory=dict)
    """What Uncomb noted about the whole file, if Uncomb wrote it."""
    frame_notes: tuple[Notes, ...] = ()
    """What Uncomb noted about each frame, or nothing."""
    examine: Callable[[int, bool], Examination] | None = None
    """For a scanner's own format, reads a series' eye by its number and, only if told to, its patient."""

    @property
    def is_result(self) -> bool:
        """Whether Uncomb restored or denoised the frames."""
        return "method" in self.notes

    def notes_of(self, index: int) -> Notes:
        """Returns the notes on frame `index`, counted from 0, which are empty if it has none."""
        return self.frame_notes[index] if index < len(self.frame_notes) else {}

    def stack_of(self, index: int, along: str = "TZ") -> StackKey:
        """Returns a key that frame `index` shares with only the frames of its channel, position and series.

        Those differ along one axis: the first of the letters in `along` that the file has, or else an
        unnamed one. The keys of a multi-file set hold across its files, and a plain stack's key is (0,).
        """
        for series in self.metadata.series:
            if index < len(series):
                return series.stack_of(index, along)
            index -= len(series)
        return (0,)

    def __len__(self) -> int:
        return self.count

    def __iter__(self) -> Frames:
        with decoding(self.path), closing(self.decode()) as decoded:
            frames = (_native(frame, self.path) for frame in decoded)
            for index, frame in enumerate(self._with_steady_channels(frames)):
                if self.white_level is not None and frame.max() > self.white_level:
                    raise ImageFileError(
                        f"{self.name_of(index)} holds values above its stated white level of "
                        f"{self.white_level}: save it again without that metadata."
                    )
                yield np.ascontiguousarray(frame)

    def only_frame(self) -> Image:
        """Returns the file's frame, and refuses a file that holds several."""
        if self.count > 1:
            raise ImageFileError(f"{self.path} holds {self.count} frames: give a file with one.")
        with closing(iter(self)) as frames:
            return next(frames)

    def name_of(self, index: int) -> str:
        """Returns the file and page of frame `index`, counted from 0, for a message."""
        return str(self.path) if self.count == 1 else f"{self.path}, page {index + 1}"

    def _with_steady_channels(self, frames: Iterator[Image]) -> Iterator[Image]:
        """Grey stored as RGB is grey, but a colour stack stays colour through its blank frames."""
        first = next(frames, None)
        if first is None:
            raise cut_short(self.path)
        colour = drop_unused_channels(first).ndim == 3
        if not colour and first.ndim == 3 and self.count > 1 and _is_blank(first):
            with closing(self.decode()) as ahead:
                colour = _turns_colour(ahead)
        for frame in chain([first], frames):
            yield frame[..., :3] if colour and frame.ndim == 3 else drop_unused_channels(frame)


def _is_blank(frame: Image) -> bool:
    return bool(np.ptp(frame[..., 0]) < _BLANK_RANGE)


def _turns_colour(frames: Iterable[Image]) -> bool:
    for frame in frames:
        if drop_unused_channels(frame).ndim == 3:
            return True
        if not _is_blank(np.atleast_3d(frame)):
            break
    return False


def _native(frame: Image, path: Path) -> Image:
    kind = frame.dtype.kind
    if kind == "f":
        return frame.astype(np.float32, copy=False)
    if kind == "b":
        return frame.astype(np.uint8) * 255
    if frame.dtype in (np.uint8, np.uint16):
        return frame
    if kind not in "iu" or frame.max() > 65535:
        raise ImageFileError(
            f"{path} holds {frame.dtype} values outside 0 to 65535: save it as 8 or 16 bits, or as float."
        )
    light = frame.clip(0, None).astype(np.uint16)
    # Noise about a subtracted dark is black. Anything more would be part of the picture.
    if frame.min() < 0 and (
        np.mean(frame < _DEEPEST_NOISE) > _MOST_BELOW_NOISE or frame.mean() < -max(1, light.mean())
    ):
        raise ImageFileError(
            f"{path} lies well below zero, down to {frame.min()}: add its offset back, or save it as float."
        )
    return light


def too_large(path: Path) -> ImageFileError:
    """Returns the error for a file whose frames are past the limit on size."""
    return ImageFileError(
        f"{path} claims frames of over {MAX_PIXELS // 10**6} megapixels: crop it, if it is not damaged."
    )


def cut_short(path: Path) -> ImageFileError:
    """Returns the error for a file that holds less than it states."""
    return ImageFileError(f"{path} is cut short: copy or save it again.")


@contextmanager
def decoding(path: Path) -> Iterator[None]:
    """Names the file in what a decoder raises, which for damaged input is almost any exception."""
    try:
        yield
    except Exception as error:
        if not is_raised_by_decoder(error):
            raise
        raise ImageFileError(f"{path} is damaged or cut short ({error}): copy or save it again.") from error


def is_raised_by_decoder(error: Exception) -> bool:
    """Returns whether a library raised `error` over a file's content, and not over a fault of Uncomb's."""
    if isinstance(error, UncombError | ImportError | PermissionError | MemoryError | NameError):
        return False
    modules = [frame.f_globals.get("__name__", "") for frame, _ in walk_tb(error.__traceback__)]
    inside = list(takewhile(lambda name: not name.startswith("uncomb."), reversed(modules)))
    if isinstance(error, TypeError | AttributeError):
        # These mean a wrong call, unless a parser tripped over a value well inside its own code.
        return len(inside) > 1 and inside[0].startswith(_PYTHON_PARSERS)
    return isinstance(error, OSError) or bool(inside)
