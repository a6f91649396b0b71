"""Lays out a case's report on A4 pages with Qt, which shapes any script that the computer has a font for.

All text is drawn as plain text. Any thread may call `render_pdf` once a Qt application exists.
"""

from dataclasses import dataclass
from datetime import datetime
from importlib.metadata import version

from PySide6.QtCore import QBuffer, QLineF, QMarginsF, QPointF, QRectF, QSizeF, Qt
from PySide6.QtGui import (
    QColor,
    QFont,
    QImage,
    QPageLayout,
    QPageSize,
    QPainter,
    QPdfWriter,
    QPen,
    QTextOption,
)

from uncomb.app.storage.exports.drawing import WARNING_RGB
from uncomb.app.storage.scale_bar import scale_bar
from uncomb.app.workflows.sharing.report import CaseReport, KeyImage, ReportEntry

_TITLE = "Fibre-bundle endoscopy report"
_DISCLAIMER = "Research software, not a certified medical device."
_DOTS_PER_INCH = 300
_MM = _DOTS_PER_INCH / 25.4
_MARGIN_MM = 16
_PICTURE, _GAP, _LINE_GAP, _FOOTER = 74 * _MM, 5 * _MM, 1.2 * _MM, 8 * _MM
"""Three pictures of this size fit on a page."""
_INK, _MUTED, _ALERT, _RULE, _MEASURED = "#15191e", "#56606b", "#a33a00", "#c5cbd2", "#5fe0ff"


@dataclass(frozen=True)
class _Passage:
    text: str
    points: float = 10
    colour: str = _INK
    bold: bool = False


@dataclass(frozen=True)
class _ReportBlock:
    """Text, with a picture at its left if there is one, which no page break divides."""

    passages: list[_Passage]
    picture: KeyImage | None = None


def render_pdf(report: CaseReport) -> bytes:
    """Returns the report as a PDF, with its fonts embedded and its pictures stored losslessly."""
    output = QBuffer()
    output.open(QBuffer.OpenModeFlag.WriteOnly)
    writer = QPdfWriter(output)
    writer.setTitle(_TITLE)
    writer.setCreator(f"Uncomb {version('uncomb')}")
    writer.setResolution(_DOTS_PER_INCH)
    writer.setPageSize(QPageSize(QPageSize.PageSizeId.A4))
    writer.setPageMargins(QMarginsF(*[_MARGIN_MM] * 4), QPageLayout.Unit.Millimeter)
    with QPainter(writer) as painter:
        painter.setRenderHint(QPainter.RenderHint.LosslessImageRendering)
        _Typesetter(writer, painter).set(report)
    return bytes(output.data().data())


class _Typesetter:
    def __init__(self, writer: QPdfWriter, painter: QPainter) -> None:
        self._writer, self._painter, self._width = writer, painter, writer.width()
        self._option = QTextOption(Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignAbsolute)
        self._option.setWrapMode(QTextOption.WrapMode.WrapAtWordBoundaryOrAnywhere)

    def set(self, report: CaseReport) -> None:
        heading = _ReportBlock(
            [_Passage(report.name, 14, bold=True), _Passage("   ·   ".join(report.details))]
        )
        blocks = [_ReportBlock([_Passage(_TITLE, 12, bold=True), _Passage(report.summary)])]
        blocks += [_ReportBlock([_Passage(warning, 9, _ALERT, True)]) for warning in report.warnings]
        blocks += map(_block_of, report.entries)
        bottom = self._writer.height() - _FOOTER
        pages = self._paginate(blocks, bottom - self._height(heading))
        made = f"Made {datetime.now():%Y-%m-%d %H:%M} by Uncomb. {_DISCLAIMER}"
        for number, page in enumerate(pages, 1):
            if number > 1:
                self._writer.newPage()
            top = 0.0
            for block in (heading, *page):
                self._draw(block, top)
                top += self._height(block)
            footer = _Passage(f"Page {number} of {len(pages)}   ·   {made}", 8, _MUTED)
            self._write(footer, 0, bottom + _FOOTER / 2)

    def _paginate(self, blocks: list[_ReportBlock], room: float) -> list[list[_ReportBlock]]:
        pages: list[list[_ReportBlock]] = [[]]
        used = 0.0
        for block in blocks:
            height = self._height(block)
            if used + height > room and pages[-1]:
                pages.append([])
                used = 0
            pages[-1].append(block)
            used += height
        return pages

    def _height(self, block: _ReportBlock) -> float:
        left = _PICTURE + _GAP if block.picture else 0
        text = sum(self._place(passage, left, 0).height() + _LINE_GAP for passage in block.passages)
        return max(text, _size_of(block.picture).height() if block.picture else 0) + _GAP

    def _draw(self, block: _ReportBlock, top: float) -> None:
        rule = top + self._height(block) - _GAP / 2
        self._painter.setPen(QPen(QColor(_RULE), 0.2 * _MM))
        self._painter.drawLine(QLineF(0, rule, self._width, rule))
        if block.picture:
            self._draw_picture(block.picture, QRectF(QPointF(0, top), _size_of(block.picture)))
        for passage in block.passages:
            top += self._write(passage, _PICTURE + _GAP if block.picture else 0, top) + _LINE_GAP

    def _draw_picture(self, picture: KeyImage, area: QRectF) -> None:
        painter, (height, width) = self._painter, picture.image.shape[:2]
        layout = QImage.Format.Format_Grayscale8 if picture.image.ndim == 2 else QImage.Format.Format_RGB888
        painter.drawImage(area, QImage(picture.image.data, width, height, picture.image.strides[0], layout))
        dots_per_px = area.width() / width
        for each in picture.measurements:
            start, end = (
                area.topLeft() + QPointF(x + 0.5, y + 0.5) * dots_per_px for x, y in (each.start, each.end)
            )
            painter.setPen(QPen(QColor(_MEASURED), 0.3 * _MM))
            painter.drawLine(start, end)
            lower = max(start, end, key=QPointF.y)
            self._tag(each.text(picture.um_per_px), lower + QPointF(_MM, _MM), _MEASURED, area)
        length, text = scale_bar(dots_per_px, picture.um_per_px, _PICTURE / 5)
        bar = QRectF(area.left() + _MM, area.bottom() - 1.7 * _MM, length, 0.7 * _MM)
        painter.fillRect(bar.adjusted(-_MM, -_MM, _MM, _MM), QColor("black"))
        self._tag(text, bar.topLeft() - QPointF(0, 4 * _MM), "white", area)
        painter.fillRect(bar, QColor("white"))
        if picture.mark:
            self._tag(picture.mark, area.bottomRight(), QColor(*WARNING_RGB).name(), area)

    def _tag(self, text: str, corner: QPointF, colour: str, area: QRectF) -> None:
        """Writes on black at `corner`, or as near to it as lies inside `area`."""
        passage = _Passage(text, 7.5, colour, True)
        box = self._place(passage, 0, 0)
        box.moveTo(
            min(corner.x(), area.right() - box.width() - _MM), min(corner.y(), area.bottom() - box.height())
        )
        self._painter.fillRect(box, QColor("black"))
        self._write(passage, box.left(), box.top())

    def _place(self, passage: _Passage, left: float, top: float) -> QRectF:
        """Sets the passage's font, and returns the rectangle that it fills."""
        font = QFont()
        font.setPointSizeF(passage.points)
        font.setBold(passage.bold)
        self._painter.setFont(font)
        return self._painter.boundingRect(self._column(left, top), passage.text, self._option)

    def _write(self, passage: _Passage, left: float, top: float) -> float:
        """Draws a passage, and returns its height."""
        height = self._place(passage, left, top).height()
        self._painter.setPen(QColor(passage.colour))
        self._painter.drawText(self._column(left, top), passage.text, self._option)
        return height

    def _column(self, left: float, top: float) -> QRectF:
        return QRectF(left, top, self._width - left, self._writer.height())


def _block_of(entry: ReportEntry) -> _ReportBlock:
    passages = [_Passage(entry.title, 11, bold=True), *map(_Passage, entry.notes)]
    passages += [_Passage(f"Warning: {warning}", 9, _ALERT) for warning in entry.warnings]
    passages += [_Passage(" ".join(entry.method), 8, _MUTED)] if entry.method else []
    return _ReportBlock(passages, entry.picture)


def _size_of(picture: KeyImage) -> QSizeF:
    height, width = picture.image.shape[:2]
    return QSizeF(width, height).scaled(_PICTURE, _PICTURE, Qt.AspectRatioMode.KeepAspectRatio)
