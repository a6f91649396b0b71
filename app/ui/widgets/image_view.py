"""The image view: wheel to zoom, drag to pan, double-click to fit, and a divider between two pictures."""

from collections.abc import Callable, Sequence

from PySide6.QtCore import QObject, QPointF, QRectF, QSize, Qt, Signal
from PySide6.QtGui import QColor, QMouseEvent, QPainter, QPaintEvent, QTransform, QWheelEvent
from PySide6.QtWidgets import QApplication, QSizePolicy, QVBoxLayout, QWidget

from uncomb.app.ui import theme
from uncomb.app.ui.widgets import annotations
from uncomb.app.ui.widgets.annotations import Badge
from uncomb.app.ui.widgets.picture import Picture, draw_picture

Overlay = Callable[[QPainter, QTransform], None]
"""Paints in the widget's coordinates. The transform maps image (x, y), first pixel's centre at 0, to them."""

_MAX_ZOOM = 64.0
_GRIP = 16


class Viewport(QObject):
    """The part of an image that is in view. Views that share one are linked, whatever their images' sizes."""

    changed = Signal()

    def __init__(self, parent: QObject | None = None) -> None:
        super().__init__(parent)
        self.zoom = 1.0
        """The magnification, where 1 fits the whole image."""
        self.centre = QPointF(0.5, 0.5)
        """The point in the middle of the view, as shares of the image's width and height."""

    def move(self, zoom: float, centre: QPointF) -> None:
        self.zoom = min(max(zoom, 1.0), _MAX_ZOOM)
        edge = 0.5 / self.zoom
        self.centre = QPointF(*(min(max(share, edge), 1 - edge) for share in (centre.x(), centre.y())))
        self.changed.emit()

    def zoom_by(self, factor: float) -> None:
        self.move(self.zoom * factor, self.centre)

    def fit(self) -> None:
        self.move(1.0, self.centre)


class ImageView(QWidget):
    clicked = Signal(float, float)
    """Image (x, y) of a click that was not a drag."""

    def __init__(self, viewport: Viewport | None = None) -> None:
        super().__init__()
        self.viewport = viewport or Viewport(self)
        self.pictures: tuple[Picture, ...] = ()
        self.badges: tuple[Badge, ...] = ()
        self.message = ("", "")
        self.overlays: list[Overlay] = []
        self.split = 0.5
        """Where the divider stands, as a share of the view's width."""
        self.has_scale_bar = False
        self.um_per_px: float | None = None
        self.pixel_aspect = 1.0
        """The height over the width at which a pixel is drawn."""
        self.label_size = 1.0
        """Enlarges the badges, the caption and the message."""
        self._shrink = 1.0
        self._remedy: QWidget | None = None
        self._pressed_at: QPointF | None = None
        self._centre_at_press = QPointF()
        self._dragging = ""
        self.viewport.changed.connect(self._repaint)
        self.setAttribute(Qt.WidgetAttribute.WA_OpaquePaintEvent)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Expanding)
        self.setMinimumSize(80, 80)
        self.setMouseTracking(True)
        self.setFocusPolicy(Qt.FocusPolicy.ClickFocus)

    def show_pictures(self, *pictures: Picture, at_once: bool = False) -> None:
        """Shows one picture, or two either side of the divider. With none, it clears the view.

        With `at_once`, they have been handed to the screen when this returns.
        """
        self.pictures = pictures
        if at_once:
            self.repaint()
        else:
            self.update()

    def show_badges(self, badges: Sequence[Badge]) -> None:
        if tuple(badges) != self.badges:
            self.badges = tuple(badges)
            self.update()

    def show_message(self, title: str = "", detail: str = "") -> None:
        """Dims the picture under a message, as for a stale or missing image. No title takes it away."""
        if (title, detail) != self.message:
            self.message = (title, detail)
            self.update()

    def add_remedy(self, buttons: QWidget) -> None:
        """Adds buttons that stand under the message while they are visible."""
        self._remedy = buttons
        column = QVBoxLayout(self)
        column.setContentsMargins(0, 72, 0, 0)
        column.addWidget(buttons, alignment=Qt.AlignmentFlag.AlignCenter)

    def show_scale_bar(self, um_per_px: float | None, shrink: float = 1) -> None:
        """Shows a bar, in pixels if there is no scale. A picture's pixel spans `shrink` of the camera's."""
        if (True, um_per_px, shrink) != (self.has_scale_bar, self.um_per_px, self._shrink):
            self.has_scale_bar, self.um_per_px, self._shrink = True, um_per_px, shrink
            self.update()

    def image_to_widget(self) -> QTransform:
        if not self.pictures:
            return QTransform()
        whole = self._whole()
        height, width = self.pictures[0].image.shape[:2]
        across, down = whole.width() / width, whole.height() / height
        return QTransform(across, 0, 0, down, whole.left() + across / 2, whole.top() + down / 2)

    def sizeHint(self) -> QSize:
        return QSize(320, 320)

    def paintEvent(self, _: QPaintEvent) -> None:
        area = QRectF(self.rect())
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), QColor(theme.CANVAS))
            if self.pictures:
                self._paint_pictures(painter, area)
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.scale(self.label_size, self.label_size)
            area.setSize(area.size() / self.label_size)
            if self.message[0]:
                annotations.draw_message(
                    painter, *self.message, area, bool(self._remedy and self._remedy.isVisible())
                )
            caption = self.pictures[0].caption if len(self.pictures) == 1 else ""
            annotations.draw_badges(painter, self.badges, caption, area)

    def wheelEvent(self, event: QWheelEvent) -> None:
        if not self.pictures:
            return
        viewport, whole = self.viewport, self._whole()
        zoom = min(max(viewport.zoom * 1.25 ** (event.angleDelta().y() / 120), 1.0), _MAX_ZOOM)
        # Keeps the point under the pointer where it is.
        offset = (event.position() - QRectF(self.rect()).center()) * (1 - viewport.zoom / zoom)
        viewport.move(
            zoom, viewport.centre + QPointF(offset.x() / whole.width(), offset.y() / whole.height())
        )

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if self.pictures and event.button() == Qt.MouseButton.LeftButton:
            self._pressed_at, self._centre_at_press = event.position(), self.viewport.centre
            self._dragging = "divider" if self._is_on_divider(event.position()) else ""

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if self._pressed_at is None or not self.pictures:
            pan = Qt.CursorShape.OpenHandCursor if self.viewport.zoom > 1 else Qt.CursorShape.ArrowCursor
            self.setCursor(Qt.CursorShape.SplitHCursor if self._is_on_divider(event.position()) else pan)
            return
        moved = event.position() - self._pressed_at
        if self._dragging == "divider":
            self.split = min(max(event.position().x() / self.width(), 0.02), 0.98)
            self.update()
        elif self._dragging or moved.manhattanLength() >= QApplication.startDragDistance():
            self._dragging, whole = "image", self._whole()
            shift = QPointF(moved.x() / whole.width(), moved.y() / whole.height())
            self.viewport.move(self.viewport.zoom, self._centre_at_press - shift)

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        was_click = self._pressed_at is not None and not self._dragging
        self._pressed_at, self._dragging = None, ""
        if was_click and self.pictures and self._whole().contains(event.position()):
            point = self.image_to_widget().inverted()[0].map(event.position())
            self.clicked.emit(point.x(), point.y())

    def mouseDoubleClickEvent(self, _: QMouseEvent) -> None:
        self.viewport.fit()

    def _repaint(self) -> None:
        self.update()

    def _is_on_divider(self, point: QPointF) -> bool:
        return len(self.pictures) == 2 and abs(point.x() - self.split * self.width()) <= _GRIP

    def _whole(self) -> QRectF:
        """Returns where the whole image would lie in the widget."""
        rows, width = self.pictures[0].image.shape[:2]
        height = rows * self.pixel_aspect
        scale = self.viewport.zoom * min(self.width() / width, self.height() / height)
        centre, across, down = self.viewport.centre, width * scale, height * scale
        return QRectF(
            self.width() / 2 - centre.x() * across, self.height() / 2 - centre.y() * down, across, down
        )

    def _paint_pictures(self, painter: QPainter, area: QRectF) -> None:
        whole, first, last = self._whole(), self.pictures[0], self.pictures[-1]
        divider = round(self.split * area.width()) if len(self.pictures) == 2 else 0
        draw_picture(painter, first, whole, QRectF(0, 0, divider, area.height()))
        draw_picture(painter, last, whole, area.adjusted(divider, 0, 0, 0))
        transform = self.image_to_widget()
        # On both sides of the divider, so that the raw frame can be compared where it matters.
        annotations.draw_warnings(painter, last.warnings, transform)
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        for overlay in self.overlays:
            painter.save()
            overlay(painter, transform)
            painter.restore()
        if self.message[0]:
            painter.fillRect(area, QColor(0, 0, 0, 170))
        if len(self.pictures) == 2:
            annotations.draw_divider(painter, divider, area, (first.caption, last.caption))
        if self.has_scale_bar:
            annotations.draw_scale_bar(
                painter, *annotations.scale_bar(transform.m11() / self._shrink, self.um_per_px), area
            )
