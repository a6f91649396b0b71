"""Where a frame's values end: its white level, and the level at which its pixels are clipped.

A file or a camera may state the white level. Otherwise it is guessed here, and nowhere else. The black level
takes a bundle's geometry to measure, which `bundle.black_level` does for each frame.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from uncomb.models.arrays import Image
from uncomb.models.errors import FrameMismatchError

CAMERA_WHITE_LEVELS = (255, 1023, 4095, 16383, 65535)
"""Cameras have an even number of bits."""

_CLIPPED_SHARE = 1 / 256
"""The top of the range that counts as clipped. Left-aligned in 16 bits, 12 end at 65,520 and 8 at 65,280."""
_LARGEST_UNIT_VALUE = 2.0
"""Floats on a scale of 0 to 1 may overshoot a little once they have been processed."""
_LOWEST_CLIP = 7 / 8
"""Of the white level. A camera that subtracts its black level clips lower by that much, a few percent."""
_ROW_STEP = 7
"""Only these rows are searched for such a clip, for speed. An odd step meets every colour of a mosaic."""
_FEWEST_CLIPPED = 8
"""In those rows. Fewer pixels may share the highest value by chance."""
_CLIPPED_PIXELS = 4
"""By chance, a deeper frame seldom has this many pixels at its very top."""


@dataclass(frozen=True)
class Levels:
    """The top of the range of some frames, in their own counts."""

    white: float
    """The full scale, by which to normalise, display or score the frames."""
    ceiling: float
    """The value at which results stop. A guess never lowers it, and floats have none."""
    clipped_from: float
    """A raw pixel at or above this value is clipped."""
    is_guess: bool
    """Whether `white` rests on the pixels alone, so that it should not be stored as a fact."""

    @classmethod
    def of(cls, frame: Image, stated: float | None = None, likely: float | None = None) -> "Levels":
        """Settles the levels of one image. For the frames of a clip, use a `LevelTracker`.

        Args:
            frame: Pixels of any shape and numeric type.
            stated: The white level that the camera, the file or the user gave for this very frame.
            likely: The white level of related images, such as the flat or a model's training frames. It is
                taken only if the frame's type and values agree with it.
        """
        return cls._from_range(frame, stated, likely)._with_lower_clip(frame)

    @classmethod
    def _from_range(cls, frame: Image, stated: float | None, likely: float | None) -> "Levels":
        top = math.inf if frame.dtype.kind == "f" else float(np.iinfo(frame.dtype).max)
        if stated:
            return cls._known(min(stated, top), top)
        highest = float(frame.max())
        if likely and _agrees(likely, frame, highest):
            return cls._known(min(likely, top), top)
        if top <= CAMERA_WHITE_LEVELS[0]:
            return cls._known(top, top)
        white = min(_least_white_level(highest, frame.dtype.kind == "f"), top)
        # Deeper frames pass through a guessed level unclipped, so only that very value counts.
        return cls(white, top, _clipped_from(white) if white == CAMERA_WHITE_LEVELS[-1] else white, True)

    @classmethod
    def of_all(cls, frames: Iterable[Image], stated: float | None = None) -> "Levels":
        """Settles one set of levels for one or more frames of a type, by the brightest of them."""
        return cls.of(np.array([frame.max() for frame in frames]), stated)

    @classmethod
    def _known(cls, white: float, top: float) -> "Levels":
        return cls(float(white), top if math.isinf(top) else float(white), _clipped_from(white), False)

    def _with_lower_clip(self, frame: Image) -> "Levels":
        """Lowers `clipped_from` to the frame's highest value, if pixels pile up there just short of white."""
        if frame.ndim < 2 or self.white <= CAMERA_WHITE_LEVELS[0]:
            return self
        rows = frame[::_ROW_STEP]
        highest = rows.max()
        if not _LOWEST_CLIP * self.white <= highest < self.clipped_from:
            return self
        at_top = np.count_nonzero(rows == highest)
        if at_top < _FEWEST_CLIPPED:
            return self
        just_below = np.count_nonzero(rows >= highest - self.white * _CLIPPED_SHARE) - at_top
        is_clipped = at_top > just_below and highest == frame.max()
        return replace(self, clipped_from=float(highest)) if is_clipped else self

    def is_guess_proved_by(self, frame: Image) -> bool:
        """Returns whether pixels pile up at a guessed white level, which proves it for their picture."""
        reaches = self.is_guess and frame.dtype.kind != "f" and frame.max() == self.white
        return bool(reaches and np.count_nonzero(frame == int(self.white)) >= _CLIPPED_PIXELS)

    @property
    def bits(self) -> int:
        """The bit depth that holds the white level."""
        return math.ceil(self.white).bit_length()


class LevelTracker:
    """Settles the levels of a clip at its first frame, and keeps them until a frame proves them too low."""

    def __init__(self, stated: float | None = None, likely: float | None = None) -> None:
        """Takes `stated` and `likely` as `Levels.of` does."""
        self._stated, self._likely = stated, likely
        self._settled: dict[np.dtype, Levels] = {}

    def follow(self, frame: Image) -> Levels:
        """Returns the levels of the clip's next frame.

        Raises FrameMismatchError for an integer frame that has more bits than the stated white level.
        """
        levels = self._settled.get(frame.dtype) or Levels._from_range(frame, self._stated, self._likely)
        if not self._stated:
            if _can_exceed(frame, levels.white) and frame.max() > levels.white:
                levels = Levels._from_range(frame, None, self._likely)
        elif frame.dtype.kind != "f":
            limit = 2**levels.bits - 1
            if _can_exceed(frame, limit) and frame.max() > limit:
                raise FrameMismatchError(
                    f"The frame reaches {frame.max()}, above the white level of {levels.white:g}: "
                    "give the right one with --white-level."
                )
        self._settled[frame.dtype] = levels
        return levels._with_lower_clip(frame)

    def reset(self) -> None:
        """Forgets the frames so far, for the start of another clip."""
        self._settled.clear()


def _can_exceed(frame: Image, level: float) -> bool:
    return bool(frame.dtype.kind == "f" or level < _highest_value(frame.dtype))


@cache
def _highest_value(kind: np.dtype) -> int:
    return int(np.iinfo(kind).max)


def _agrees(white: float, frame: Image, highest: float) -> bool:
    if frame.dtype.kind == "f":
        return (white <= _LARGEST_UNIT_VALUE) == (highest <= _LARGEST_UNIT_VALUE) and highest <= 2 * white
    # Eight bits say nothing of where a wider type clips.
    return highest <= white and white > (
        CAMERA_WHITE_LEVELS[0] if frame.itemsize > 1 else _LARGEST_UNIT_VALUE
    )


def _least_white_level(highest: float, is_float: bool) -> float:
    if is_float and highest <= _LARGEST_UNIT_VALUE:
        return 1.0
    holding = (level for level in CAMERA_WHITE_LEVELS if level >= highest)
    return float(next(holding, 2 ** math.ceil(highest).bit_length() - 1))


def _clipped_from(white: float) -> float:
    margin = white * _CLIPPED_SHARE
    return float(white - (math.floor(margin) if white > _LARGEST_UNIT_VALUE else margin))
