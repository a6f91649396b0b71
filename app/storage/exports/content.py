"""What every export format is given to write."""

import uuid
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import cv2

from uncomb.app.storage.cases import Case
from uncomb.app.storage.clip.records import ClipHeader
from uncomb.models.arrays import Image
from uncomb.models.restoration.restored import PictureWarning, Restored

DisplayWindow = tuple[float, float]
"""The pixel values that are shown as black and as white."""


@dataclass(frozen=True, eq=False)
class DisplayedPicture:
    """A picture with the contrast at which it is shown."""

    restored: Restored
    window: DisplayWindow


@dataclass(frozen=True, eq=False)
class ExportContent:
    """The pictures of one exported file, and the facts that go with them."""

    pictures: Iterable[DisplayedPicture]
    """They are made one at a time, and can be gone through only once."""
    times_s: Sequence[float]
    """Each picture's time since the start of the clip."""
    frame_rate_hz: float
    um_per_px: float | None
    derivation: str
    """How the pictures were made from the raw frames, or empty for the raw frames themselves."""
    clip: ClipHeader
    case: Case | None
    window: DisplayWindow | None
    """The contrast on the screen, if the export was made from Review."""
    series: uuid.UUID
    """An id that the files of one export share."""
    number: int
    """This file's place among them, from 1."""
    is_deidentified: bool = False
    """Whether `clip` and `case` are stand-ins, and the pictures' records hold no free text."""

    def overall_window(self, windows: Sequence[DisplayWindow]) -> DisplayWindow:
        """Returns one contrast for the whole file: the screen's, or else one that spans all of `windows`."""
        return self.window or (min(low for low, _ in windows), max(high for _, high in windows))


def draw_outlines(
    canvas: Image, warnings: Iterable[PictureWarning], colour: tuple[int, ...], width_px: int = 1
) -> None:
    """Draws on `canvas` around each part that a warning applies to, or around its edge for the whole."""
    height, width = canvas.shape[:2]
    for warning in warnings:
        for box in warning.boxes or [(0, 0, width, height)]:
            cv2.rectangle(canvas, box, colour, width_px)
