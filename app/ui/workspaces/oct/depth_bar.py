"""The scale bar for depth, which a B-scan needs beside the one for width."""

from PySide6.QtCore import QRectF
from PySide6.QtGui import QPainter, QTransform

from uncomb.app.storage.scale_bar import scale_bar
from uncomb.app.ui.widgets import annotations
from uncomb.app.ui.widgets.image_view import ImageView

_BAR_THICKNESS, _GAP = 36, 10


def draw_depth_bar(view: ImageView, painter: QPainter, transform: QTransform) -> None:
    """Draws a bar on its side, above the view's own. It is an overlay, once given the view."""
    if view.um_per_px:
        painter.translate(0, view.contentsRect().height() - _BAR_THICKNESS - _GAP)
        painter.rotate(-90)
        area = QRectF(0, 0, 0, 2 * annotations.MARGIN + _BAR_THICKNESS)
        annotations.draw_scale_bar(painter, *scale_bar(transform.m22(), view.spacing.down), area)
