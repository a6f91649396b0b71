"""Exporting a video as it is shown, with its warnings, scale bar and source drawn in the corners."""

from pathlib import Path

import cv2

from uncomb.app.storage.exports.content import DisplayedPicture, ExportContent
from uncomb.app.storage.exports.drawing import WARNING_RGB, draw_picture, warning_colour
from uncomb.app.storage.movie import write_mp4
from uncomb.app.storage.scale_bar import scale_bar
from uncomb.models.arrays import Image

_WHITE = (255, 255, 255)
_LINES_IN_A_FRAME = 32
_LEAST_LINE_PX = 14
"""Smaller text is not legible after compression."""
_LONGEST_BAR_SHARE = 0.18
"""A bar of this share of the width stays in the corner that a round field leaves."""
_FONT = cv2.FONT_HERSHEY_SIMPLEX


def write(path: Path, content: ExportContent) -> None:
    """Writes H.264 of 8 bits, with the source, the method and the pixel size in the file's comment."""
    scale = f" Pixel size: {content.um_per_px:.6g} µm." if content.um_per_px else ""
    comment = f"Research use only. Source: {content.clip.source}. {content.derivation or 'Raw'}.{scale}"
    frames = (_draw(picture, content) for picture in content.pictures)
    write_mp4(path, frames, content.times_s, content.frame_rate_hz, comment)


def _draw(picture: DisplayedPicture, content: ExportContent) -> Image:
    canvas = draw_picture(picture)
    height = canvas.shape[0]
    line_px = max(_LEAST_LINE_PX, min(canvas.shape[:2]) // _LINES_IN_A_FRAME)
    _draw_scale_bar(canvas, content.um_per_px, line_px)
    if content.clip.source != "live":
        _draw_label(canvas, content.clip.source.upper(), height - line_px, line_px, WARNING_RGB, right=True)
    for line, warning in enumerate(picture.restored.warnings):
        _draw_label(canvas, warning.kind.label, line * line_px, line_px, warning_colour(warning))
    return canvas


def _draw_scale_bar(canvas: Image, um_per_px: float | None, line_px: int) -> None:
    height, width = canvas.shape[:2]
    length, text = scale_bar(1, um_per_px, _LONGEST_BAR_SHARE * width)
    margin = line_px // 4
    top, right = height - 2 * margin, margin + round(length)
    canvas[top:, : right + margin] = 0
    canvas[top : top + margin, margin:right] = 255
    # OpenCV's font has only ASCII.
    _draw_label(canvas, text.replace("µ", "u"), top - line_px, line_px, _WHITE)


def _draw_label(
    canvas: Image, text: str, top: int, line_px: int, colour: tuple[int, int, int], right: bool = False
) -> None:
    """Writes on black, at the left or the right edge."""
    margin = line_px // 4
    size = cv2.getFontScaleFromHeight(_FONT, line_px - 2 * margin)
    width = cv2.getTextSize(text, _FONT, size, 1)[0][0] + 2 * margin
    left = max(0, canvas.shape[1] - width) if right else 0
    cv2.rectangle(canvas, (left, top, width, line_px), (0, 0, 0), cv2.FILLED)
    cv2.putText(canvas, text, (left + margin, top + line_px - margin), _FONT, size, colour, 1, cv2.LINE_AA)
