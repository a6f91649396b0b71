"""Drawing a picture as it is shown, for the formats that have no contrast control or overlay."""

import cv2

from uncomb.app.storage.exports.content import DisplayedPicture, draw_outlines
from uncomb.models.arrays import Image
from uncomb.models.restoration.restored import PictureWarning, WarningKind

WARNING_RGB = (242, 189, 86)
_DIFFERS_RGB = (255, 123, 114)
"""The window's amber and red, which tie each outline to its label."""
_OUTLINE_PX = 2
"""H.264 stores colour at half size, so a thinner line would turn grey."""


def warning_colour(warning: PictureWarning) -> tuple[int, int, int]:
    return _DIFFERS_RGB if warning.kind is WarningKind.DIFFERS else WARNING_RGB


def draw_picture(picture: DisplayedPicture) -> Image:
    """Returns the picture as uint8 at its contrast, in RGB if it has colour or warnings to outline."""
    (low, high), image = picture.window, picture.restored.image
    gain = 255 / (high - low)
    shown = cv2.addWeighted(image, gain, image, 0, -low * gain, dtype=cv2.CV_8U)
    if picture.restored.warnings and shown.ndim == 2:
        shown = cv2.cvtColor(shown, cv2.COLOR_GRAY2RGB)
    for warning in picture.restored.warnings:
        draw_outlines(shown, [warning], warning_colour(warning), _OUTLINE_PX)
    return shown
