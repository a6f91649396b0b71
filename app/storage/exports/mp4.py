"""Exporting a video as it is shown. A player has no contrast control or overlay, so both are drawn in."""

from pathlib import Path

import cv2

from uncomb.app.storage.exports.content import DisplayedPicture, ExportContent, draw_outlines
from uncomb.app.storage.movie import write_mp4
from uncomb.models.arrays import Image
from uncomb.models.restoration.restored import WarningKind

_WARNING_RGB = (242, 189, 86)
_DIFFERS_RGB = (255, 123, 114)
"""The window's amber and red, which tie each outline to its label."""
_OUTLINE_PX = 2
"""H.264 stores colour at half size, so a thinner line would turn grey."""
_LINES_IN_A_FRAME = 32
_LEAST_LINE_PX = 14
"""Smaller text is not legible after compression."""
_FONT = cv2.FONT_HERSHEY_SIMPLEX


def write(path: Path, content: ExportContent) -> None:
    """Writes H.264 of 8 bits, with the source, the method and the pixel size in the file's comment."""
    scale = f" Pixel size: {content.um_per_px:.6g} µm." if content.um_per_px else ""
    comment = f"Research use only. Source: {content.clip.source}. {content.derivation or 'Raw'}.{scale}"
    write_mp4(path, map(_draw, content.pictures), content.times_s, content.frame_rate_hz, comment)


def _draw(picture: DisplayedPicture) -> Image:
    (low, high), image, warnings = picture.window, picture.restored.image, picture.restored.warnings
    gain = 255 / (high - low)
    shown = cv2.addWeighted(image, gain, image, 0, -low * gain, dtype=cv2.CV_8U)
    if warnings and shown.ndim == 2:
        shown = cv2.cvtColor(shown, cv2.COLOR_GRAY2RGB)
    colours = [_DIFFERS_RGB if warning.kind is WarningKind.DIFFERS else _WARNING_RGB for warning in warnings]
    for warning, colour in zip(warnings, colours, strict=True):
        draw_outlines(shown, [warning], colour, _OUTLINE_PX)
    for line, warning in enumerate(warnings):
        _draw_label(shown, warning.kind.label, line, colours[line])
    return shown


def _draw_label(canvas: Image, text: str, line: int, colour: tuple[int, int, int]) -> None:
    """Writes on black at the top left, where a round field leaves room."""
    line_px = max(_LEAST_LINE_PX, min(canvas.shape[:2]) // _LINES_IN_A_FRAME)
    margin, top = line_px // 4, line * line_px
    size = cv2.getFontScaleFromHeight(_FONT, line_px - 2 * margin)
    (width, _), _ = cv2.getTextSize(text, _FONT, size, 1)
    canvas[top : top + line_px, : width + 2 * margin] = 0
    cv2.putText(canvas, text, (margin, top + line_px - margin), _FONT, size, colour, 1, cv2.LINE_AA)
