"""From an array to the screen's pixels. Only the part in view is converted."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import cast

import cv2
import numpy as np
from PySide6.QtCore import QPointF, QRectF
from PySide6.QtGui import QColor, QImage, QPainter

from uncomb.app.ui import theme
from uncomb.models.arrays import Image, Mask
from uncomb.models.restoration.restored import PictureWarning

_BLOCKS_FROM = 6
"""Screen pixels for each image pixel, from which single pixels are drawn as squares."""


@dataclass(frozen=True, eq=False)
class PictureLayer:
    """Values that the instruments read, on a picture's grid. They are NaN where nothing was measured."""

    name: str
    values: Image


@dataclass(frozen=True, eq=False)
class Picture:
    """An image for a view to show, with its contrast and what is drawn on it."""

    image: Image
    """Grey or RGB; uint8, uint16 or float. It must not change while it is shown."""
    levels: tuple[float, float] = (0, 255)
    """The values that are drawn black and white."""
    caption: str = ""
    marks: Image | None = None
    """A uint8 mask on the image's grid, which is 255 where a pixel is to be marked as saturated."""
    warnings: tuple[PictureWarning, ...] = ()
    """The warnings whose boxes are outlined on the image."""
    field: Mask | None = None
    """The bundle's mask on the image's grid. The view fits it, and a region counts only what is inside."""
    measured: Callable[[], Sequence[PictureLayer]] | None = None
    """Returns the values behind an image that was made only for the eye, as by stretching or blending."""
    is_smooth: bool = False
    """Whether it has no honeycomb or other detail as fine as its pixels, so that it shrinks more cheaply."""

    def layers(self) -> Sequence[PictureLayer]:
        """Returns what the instruments read: the image itself, unless other values lie behind it."""
        if self.measured:
            return self.measured()
        return [PictureLayer(re.split("\n|, | by ", self.caption)[0] or "Value", self.image)]

    def __post_init__(self) -> None:
        if self.field is not None and self.field.shape != self.image.shape[:2]:
            # A calibration for frames of another size says nothing about this one.
            object.__setattr__(self, "field", None)


def draw_picture(painter: QPainter, picture: Picture, whole: QRectF, clip: QRectF) -> None:
    """Draws what lies inside `clip` of a picture that would cover `whole`."""
    height, width = picture.image.shape[:2]
    visible = whole.intersected(clip)
    if visible.isEmpty():
        return
    density = painter.device().devicePixelRatioF()
    left, right, x, across = _span(
        visible.left(), visible.right(), whole.left(), whole.width(), width, density
    )
    top, bottom, y, down = _span(
        visible.top(), visible.bottom(), whole.top(), whole.height(), height, density
    )
    marks = None if picture.marks is None else picture.marks[top:bottom, left:right]
    in_view = picture.image[top:bottom, left:right]
    pixels = to_screen(in_view, picture.levels, (across, down), marks, picture.is_smooth)
    image = QImage(pixels.data, across, down, pixels.strides[0], QImage.Format.Format_RGB32)
    image.setDevicePixelRatio(density)
    painter.save()
    painter.setClipRect(clip)
    painter.drawImage(QPointF(x / density, y / density), image)
    painter.restore()


def to_screen(
    image: Image,
    levels: tuple[float, float],
    size: tuple[int, int],
    marks: Image | None,
    is_smooth: bool = False,
) -> Image:
    """Returns BGRA of `size` (width, height), shrunk by averaging, or a honeycomb would show as moire.

    An image that `is_smooth` is only interpolated, as long as that leaves none of its pixels out.
    """
    low, high = levels
    gain = 255 / max(high - low, 1e-12)
    scale = size[0] / image.shape[1]
    if scale < (0.5 if is_smooth else 1):
        image = _shrink(image, size)
    # Unlike convertScaleAbs, this clips at black instead of folding back.
    image = cv2.addWeighted(image, gain, image, 0, -low * gain, dtype=cv2.CV_8U)
    if image.shape[1::-1] != size:
        blend = cv2.INTER_NEAREST_EXACT if scale >= _BLOCKS_FROM else cv2.INTER_LINEAR
        image = cv2.resize(image, size, interpolation=blend)
    pixels = cv2.cvtColor(image, cv2.COLOR_GRAY2BGRA if image.ndim == 2 else cv2.COLOR_RGB2BGRA)
    if marks is not None:
        marked = (
            _shrink(marks, size)
            if scale < 1
            else cv2.resize(marks, size, interpolation=cv2.INTER_NEAREST_EXACT)
        )
        np.copyto(pixels.view(np.uint32)[..., 0], QColor(theme.SATURATED).rgb(), where=marked > 0)
    return cast(Image, pixels)


def _shrink(image: Image, size: tuple[int, int]) -> Image:
    """Shrinks by halves, since OpenCV averages by any other factor at a third of the speed."""
    while image.shape[1] > 2.5 * size[0] and image.shape[0] > 2:
        image = _halve(image)
    return _halve(cv2.resize(image, (2 * size[0], 2 * size[1])))


def _halve(image: Image) -> Image:
    return cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)


def _span(
    first: float, last: float, origin: float, extent: float, count: int, density: float
) -> tuple[int, int, int, int]:
    """Returns one axis's pixels in view (start, stop) and their place in device pixels (start, size)."""
    scale = extent / count
    start = min(count - 1, max(0, math.floor((first - origin) / scale) - 1))
    stop = min(count, math.ceil((last - origin) / scale) + 1)
    place = round((origin + start * scale) * density)
    return start, stop, place, max(1, round((origin + stop * scale) * density) - place)
