"""What an image view writes over its picture."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import zip_longest

from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QFontMetricsF, QPainter, QPen, QPolygonF, QTransform

from uncomb.app.ui import theme
from uncomb.app.ui.theme import Tone
from uncomb.app.ui.widgets.controls import breakable
from uncomb.models.restoration.restored import PictureWarning, WarningKind

MARGIN = 12
_HEIGHT = 26
_BACKING = QColor(22, 26, 32, 225)


@dataclass(frozen=True)
class Badge:
    """A short label on a picture."""

    text: str
    tone: Tone | None = None


def warning_badges(warnings: Sequence[PictureWarning]) -> list[Badge]:
    """Returns a badge for each of a picture's warnings, in the colour of its outlines."""
    return [Badge(warning.kind.label, _tone_of(warning)) for warning in warnings]


def draw_warnings(painter: QPainter, warnings: Sequence[PictureWarning], transform: QTransform) -> None:
    """Outlines the parts that warnings apply to. `transform` maps the image's pixels to the painter's."""
    painter.setBrush(Qt.BrushStyle.NoBrush)
    for warning in warnings:
        boxes = [transform.mapRect(QRectF(*box).translated(-0.5, -0.5)) for box in warning.boxes]
        tone = _tone_of(warning)
        # The line's style tells the two tones apart without their colours.
        style = Qt.PenStyle.SolidLine if tone is Tone.FAULT else Qt.PenStyle.DashLine
        for pen in (QPen(QColor(theme.CANVAS), 4), QPen(QColor(tone.colour), 2, style)):
            painter.setPen(pen)
            painter.drawRects(boxes)


def _tone_of(warning: PictureWarning) -> Tone:
    return Tone.FAULT if warning.kind is WarningKind.DIFFERS else Tone.WARNING


def draw_badges(painter: QPainter, badges: Sequence[Badge], caption: str, area: QRectF) -> None:
    """Draws the badges down the top left, where a round field leaves room, and the caption at the right.

    In a narrow view the caption joins the column instead, since it must not be cut or covered.
    """
    lines = [Badge(line) for line in caption.splitlines()]
    metrics, room = QFontMetricsF(theme.font(13, bold=True)), area.width() - 2 * MARGIN
    rows = zip_longest(badges, lines, fillvalue=Badge(""))
    if any(
        right.text and metrics.horizontalAdvance(left.text + right.text) + 64 > room for left, right in rows
    ):
        badges, lines = [*badges, *lines], []
    for column, x in ((badges, MARGIN), (lines, area.right() - MARGIN)):
        for index, badge in enumerate(column):
            draw_badge(painter, badge, QPointF(x, MARGIN + index * (_HEIGHT + 6)), room, column is lines)


def draw_badge(
    painter: QPainter, badge: Badge, corner: QPointF, room: float, leftwards: bool = False
) -> None:
    painter.setFont(theme.font(13, bold=badge.tone is not None))
    metrics = QFontMetricsF(painter.font())
    text = f"{badge.tone.mark} {badge.text}" if badge.tone else badge.text
    text = metrics.elidedText(text, Qt.TextElideMode.ElideRight, room - 20)
    if not text:
        return
    width = metrics.horizontalAdvance(text) + 20
    box = QRectF(corner.x() - width * leftwards, corner.y(), width, _HEIGHT)
    _draw_backing(painter, box)
    painter.setPen(QColor(badge.tone.colour if badge.tone and badge.tone != Tone.NEUTRAL else theme.TEXT))
    painter.drawText(box, Qt.AlignmentFlag.AlignCenter, text)


def draw_divider(painter: QPainter, x: float, area: QRectF, captions: tuple[str, str], lift: float) -> None:
    """Draws the divider at `x`, with each side's caption `lift` above the bottom row."""
    painter.fillRect(QRectF(round(x) - 1, 0, 2, area.height()), QColor(theme.TEXT))
    middle = QPointF(round(x), area.center().y())
    painter.setPen(QPen(QColor(theme.TEXT), 2))
    painter.setBrush(QColor(theme.PANEL))
    painter.drawEllipse(middle, 15, 15)
    for side in (-1, 1):
        arrow = [QPointF(4 * side, -4), QPointF(8 * side, 0), QPointF(4 * side, 4)]
        painter.drawPolyline(QPolygonF(arrow).translated(middle))
    y = area.bottom() - MARGIN - _HEIGHT - lift
    draw_badge(painter, Badge(captions[0]), QPointF(x - 8, y), x - 8, leftwards=True)
    draw_badge(painter, Badge(captions[1].replace("\n", ", ")), QPointF(x + 8, y), area.width() - x - 8)


def draw_scale_bar(painter: QPainter, length: float, text: str, area: QRectF) -> None:
    box = QRectF(MARGIN, area.bottom() - MARGIN - 36, length + 20, 36)
    _draw_backing(painter, box)
    painter.fillRect(QRectF(box.left() + 10, box.bottom() - 11, length, 3), QColor(theme.TEXT))
    painter.setFont(theme.font(12))
    painter.setPen(QColor(theme.TEXT))
    painter.drawText(box.adjusted(0, 2, 0, -12), Qt.AlignmentFlag.AlignCenter, text)


def draw_message(painter: QPainter, title: str, detail: str, area: QRectF, above_middle: bool) -> None:
    flags = Qt.AlignmentFlag.AlignHCenter | Qt.TextFlag.TextWordWrap
    column = QRectF(0, 0, min(460, area.width() - 56), area.height())
    lines = [(title, theme.font(19, bold=True), theme.TEXT), (breakable(detail), theme.font(13), theme.MUTED)]
    sizes = [QFontMetricsF(font).boundingRect(column, flags, text).size() for text, font, _ in lines if text]
    box = QRectF(
        0, 0, max(size.width() for size in sizes) + 48, sum(size.height() + 6 for size in sizes) + 30
    )
    box.moveCenter(area.center())
    if above_middle:
        box.moveBottom(area.center().y())
    _draw_backing(painter, box)
    column.moveCenter(area.center())
    column.moveTop(box.top() + 18)
    for (text, font, colour), size in zip(lines, sizes, strict=False):
        painter.setFont(font)
        painter.setPen(QColor(colour))
        painter.drawText(column, flags, text)
        column.translate(0, size.height() + 6)


def draw_outlined(painter: QPainter, draw: Callable[[], object], width: float) -> None:
    """Draws in the accent colour over a dark line, which keeps it visible on bright tissue."""
    painter.setBrush(Qt.BrushStyle.NoBrush)
    for colour, extra in ((theme.CANVAS, 2), (theme.ACCENT, 0)):
        painter.setPen(QPen(QColor(colour), width + extra))
        draw()


def _draw_backing(painter: QPainter, box: QRectF) -> None:
    painter.setPen(Qt.PenStyle.NoPen)
    painter.setBrush(_BACKING)
    painter.drawRoundedRect(box, 6, 6)
