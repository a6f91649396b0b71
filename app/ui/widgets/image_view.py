"""The image view: wheel to zoom, drag to pan, double-click to fit, and a divider between two pictures."""

from collections.abc import Callable, Sequence

import cv2
import numpy as np
from PySide6.QtCore import QEvent, QMarginsF, QObject, QPointF, QRectF, QSize, Qt, Signal
from PySide6.QtGui import QColor, QMouseEvent, QPainter, QPaintEvent, QResizeEvent, QTransform, QWheelEvent
from PySide6.QtWidgets import QApplication, QSizePolicy, QVBoxLayout, QWidget

from uncomb.app.storage.scale_bar import scale_bar
from uncomb.app.ui import theme
from uncomb.app.ui.widgets import annotations
from uncomb.app.ui.widgets.annotations import Badge
from uncomb.app.ui.widgets.picture import Picture, draw_picture
from uncomb.models.arrays import Mask
from uncomb.models.measurement import Point, Spacing

Overlay = Callable[[QPainter, QTransform], None]
"""Paints in the widget's coordinates. The transform maps image (x, y), first pixel's centre at 0, to them."""

_MAX_ZOOM = 64.0
_GRIP = 16
_FIELD_MARGIN = 0.02
"""The room round a fitted bundle, as a share of its size. An outline that stays in it moves nothing."""


class Viewport(QObject):
    """The part of an image that is in view. Views that share one are linked, whatever their images' sizes."""

    changed = Signal()

    def __init__(self, parent: QObject | None = None) -> None:
        super().__init__(parent)
        self.zoom = 1.0
        """The magnification, where 1 fits the bundle, or the whole image if no bundle is known."""
        self.least_zoom = 1.0
        """The magnification at which the whole image shows."""
        self.centre = QPointF(0.5, 0.5)
        """The point in the middle of the view, as shares of the fitted part's width and height."""

    def move(self, zoom: float, centre: QPointF) -> None:
        self.zoom = self.limit(zoom)
        edge = 0.5 / max(self.zoom, 1)
        self.centre = QPointF(*(min(max(share, edge), 1 - edge) for share in (centre.x(), centre.y())))
        self.changed.emit()

    def limit(self, zoom: float) -> float:
        """Returns the nearest magnification that is allowed."""
        return min(max(zoom, self.least_zoom), _MAX_ZOOM)

    def zoom_by(self, factor: float) -> None:
        self.move(self.zoom * factor, self.centre)

    def fit(self) -> None:
        self.move(1.0, self.centre)


class ImageView(QWidget):
    clicked = Signal(float, float)
    """Image (x, y) of a click that was not a drag."""
    resized = Signal()
    clinical_changed = Signal(bool)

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
        self.spacing = Spacing()
        """The true size of a picture's pixel, however it is drawn."""
        self.pixel_aspect = 1.0
        """The height over the width at which a pixel is drawn."""
        self.label_size = 1.0
        """Enlarges the badges, the caption and the message."""
        self.corner_height = 0
        """The height of a button in the bottom right corner, above which the divider's captions stand."""
        self._field: Mask | None = None
        self._fitted = QRectF(0, 0, 1, 1)
        """The part that a zoom of 1 shows, as shares of the image's width and height."""
        self._pointer: QPointF | None = None
        self._remedy: QWidget | None = None
        self._pressed_at: QPointF | None = None
        self._centre_at_press = QPointF()
        self._holds_divider = self._is_dragging = False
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
        if pictures and pictures[0].field is not self._field:
            self._fit_to(pictures[0].field)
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

    def show_scale_bar(
        self, um_per_px: float | None, shrink: float = 1, down_um: float | None = None
    ) -> None:
        """Shows a bar, and sets the scale of every measurement.

        Args:
            um_per_px: The width of a camera pixel. With None, lengths are in pixels.
            shrink: How many of the camera's pixels one of the picture's spans.
            down_um: The height of a camera pixel, if it differs from its width.
        """
        across, down = (um_per_px, down_um or um_per_px) if um_per_px else (1, 1)
        spacing = Spacing(shrink * across, shrink * down, "µm" if um_per_px else "px")
        if (True, um_per_px, spacing) != (self.has_scale_bar, self.um_per_px, self.spacing):
            self.has_scale_bar, self.um_per_px, self.spacing = True, um_per_px, spacing
            self.update()

    def set_clinical(self, clinical: bool) -> None:
        """Enlarges the labels and puts the instruments away, or undoes that."""
        self.label_size = theme.LARGE_LABELS if clinical else 1
        self.clinical_changed.emit(clinical)

    def leave_room(self, height: int) -> None:
        """Keeps the picture out of the view's lowest `height` pixels."""
        if height != self.contentsMargins().bottom():
            self.setContentsMargins(0, 0, 0, height)
            self.resized.emit()

    def pointer(self) -> Point | None:
        """Returns the image (x, y) under the mouse, or None if the mouse is elsewhere."""
        return None if self._pointer is None else self._image_point(self._pointer)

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
        area = QRectF(self.contentsRect())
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
        viewport = self.viewport
        zoom = viewport.limit(viewport.zoom * 1.25 ** (event.angleDelta().y() / 120))
        # Keeps the point under the pointer where it is.
        offset = (event.position() - QRectF(self.contentsRect()).center()) * (1 - viewport.zoom / zoom)
        viewport.move(zoom, viewport.centre + self._as_shares(offset))

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if self.pictures and event.button() == Qt.MouseButton.LeftButton:
            self._pressed_at, self._centre_at_press = event.position(), self.viewport.centre
            self._holds_divider = self._is_on_divider(event.position())

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        self._pointer = event.position()
        if self._pressed_at is None or not self.pictures:
            pan = Qt.CursorShape.OpenHandCursor if self.viewport.zoom > 1 else Qt.CursorShape.ArrowCursor
            self.setCursor(Qt.CursorShape.SplitHCursor if self._is_on_divider(event.position()) else pan)
            return
        moved = event.position() - self._pressed_at
        self._is_dragging |= moved.manhattanLength() >= QApplication.startDragDistance()
        if self._is_dragging and self._holds_divider:
            self.split = min(max(event.position().x() / self.width(), 0.02), 0.98)
            self.update()
        elif self._is_dragging:
            self.viewport.move(self.viewport.zoom, self._centre_at_press - self._as_shares(moved))

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        was_click = self._pressed_at is not None and not self._is_dragging
        self._pressed_at, self._is_dragging = None, False
        if was_click and (point := self._image_point(event.position())):
            self.clicked.emit(*point)

    def leaveEvent(self, _: QEvent) -> None:
        self._pointer = None

    def resizeEvent(self, _: QResizeEvent) -> None:
        self.resized.emit()

    def mouseDoubleClickEvent(self, _: QMouseEvent) -> None:
        self.viewport.fit()

    def _repaint(self) -> None:
        self.update()

    def _is_on_divider(self, point: QPointF) -> bool:
        return len(self.pictures) == 2 and abs(point.x() - self.split * self.width()) <= _GRIP

    def _image_point(self, place: QPointF) -> Point | None:
        if not (self.pictures and (self._whole() & QRectF(self.contentsRect())).contains(place)):
            return None
        point = self.image_to_widget().inverted()[0].map(place)
        return point.x(), point.y()

    def _as_shares(self, offset: QPointF) -> QPointF:
        """Converts a step on the screen to shares of the fitted part."""
        whole, fitted = self._whole(), self._fitted
        return QPointF(
            offset.x() / (whole.width() * fitted.width()), offset.y() / (whole.height() * fitted.height())
        )

    def _fit_to(self, field: Mask | None) -> None:
        self._field, fitted = field, QRectF(0, 0, 1, 1)
        if field is not None and field.any():
            to_shares = QTransform.fromScale(1 / field.shape[1], 1 / field.shape[0])
            box = to_shares.mapRect(QRectF(*cv2.boundingRect(field.astype(np.uint8))))
            margin = QMarginsF(box.width(), box.height(), box.width(), box.height()) * _FIELD_MARGIN
            if self._fitted.contains(box) and box.marginsAdded(margin * 2).contains(self._fitted):
                return
            fitted &= box.marginsAdded(margin)
        self._fitted, middle = fitted, fitted.center()
        self.viewport.least_zoom = min(
            size / (2 * max(centre, 1 - centre))
            for size, centre in ((fitted.width(), middle.x()), (fitted.height(), middle.y()))
        )
        self.viewport.zoom_by(1)

    def _whole(self) -> QRectF:
        """Returns where the whole image would lie in the widget."""
        rows, width = self.pictures[0].image.shape[:2]
        height, area, fitted = rows * self.pixel_aspect, self.contentsRect(), self._fitted
        fit = min(area.width() / (width * fitted.width()), max(area.height(), 1) / (height * fitted.height()))
        across, down = width * fit * self.viewport.zoom, height * fit * self.viewport.zoom
        x = fitted.left() + self.viewport.centre.x() * fitted.width()
        y = fitted.top() + self.viewport.centre.y() * fitted.height()
        return QRectF(area.width() / 2 - x * across, area.height() / 2 - y * down, across, down)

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
            annotations.draw_divider(
                painter, divider, area, (first.caption, last.caption), self.corner_height
            )
        if self.has_scale_bar:
            screen_per_px = transform.m11() * (self.um_per_px or 1) / self.spacing.across
            annotations.draw_scale_bar(painter, *scale_bar(screen_per_px, self.um_per_px), area)
