"""The two cameras on one grid, with insets on the outermost detail."""

import time
from functools import partial

import cv2
import numpy as np
from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QTransform
from PySide6.QtWidgets import QHBoxLayout, QVBoxLayout, QWidget

from uncomb.app.ui import theme
from uncomb.app.ui.widgets.annotations import draw_outlined
from uncomb.app.ui.widgets.controls import pack
from uncomb.app.ui.widgets.image_view import ImageView
from uncomb.app.ui.widgets.picture import Picture, PictureLayer
from uncomb.app.workflows.align.engine import AlignSnapshot
from uncomb.app.workflows.align.insets import NAMES, Window, inset_windows
from uncomb.models.arrays import Doubles, Image, Mask
from uncomb.models.registration.geometry import covered
from uncomb.models.registration.overlay import Blend, blend, has_dark_features, stretch

MODES = {
    "colour": "Colour",
    "checkerboard": "Checker",
    "flicker": "Flicker",
    "difference": "Difference",
    "beside": "Side by side",
}
_BLENDS: dict[str, tuple[Blend, str]] = {
    "colour": ("colour", "FB magenta, GT green"),
    "checkerboard": ("checkerboard", "FB and GT in turn"),
    "difference": ("difference", "Dark where they agree"),
}
# Under three flashes a second, the usual limit for people who are sensitive to them.
_FLICKER_S = 0.35


class OverlayView(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.main = ImageView()
        self.beside = ImageView(self.main.viewport)
        self.insets = {name: ImageView() for name in NAMES}
        self._windows: dict[str, Window] = {}
        self._flipped_s, self._shows_gt = 0.0, False
        self._dark_features = False
        self.main.overlays.append(self._outline_insets)
        self._inset_column = QWidget()
        self._inset_column.setFixedWidth(132)
        pack(QVBoxLayout(self._inset_column), *self.insets.values(), spacing=2)
        pack(QHBoxLayout(self), self.main, self.beside, self._inset_column, spacing=2)
        self.beside.hide()
        # The two pictures stay the same size while the instruments take room under one.
        self.main.resized.connect(lambda: self.beside.setContentsMargins(self.main.contentsMargins()))

    def show_snapshot(self, snapshot: AlignSnapshot | None, mode: str, registered: bool) -> None:
        """Shows the overlay. With `registered`, the GT lies as measured, and not by the nominal geometry."""
        shown, before, self._windows = None, self._windows, {}
        has_gt = snapshot is not None and snapshot.gt is not None
        self.beside.setVisible(has_gt and mode == "beside")
        self._inset_column.setVisible(has_gt and mode != "beside")
        # Without a calibration the mask follows the light, and the view would not keep still.
        field = snapshot.mask if snapshot and snapshot.rig.bundle else None
        if snapshot and snapshot.gt and snapshot.nominal is not None:
            matrix = (
                snapshot.registration.matrix if registered and snapshot.registration else snapshot.nominal
            )
            fb, (gt, valid) = snapshot.picture, _place(snapshot, snapshot.gt.image, matrix)
            picture = partial(Picture, field=field, measured=partial(_layers, snapshot, matrix))
            if mode == "beside":
                shown = picture(fb, caption="FB")
                self.beside.show_pictures(picture(gt, caption="GT"))
            elif mode == "flicker":
                # Not by the clock's phase, with which a slow camera could keep step.
                if time.perf_counter() - self._flipped_s >= _FLICKER_S:
                    self._flipped_s, self._shows_gt = time.perf_counter(), not self._shows_gt
                shown = picture(gt, caption="GT") if self._shows_gt else picture(fb, caption="FB")
            else:
                how, caption = _BLENDS[mode]
                self._dark_features = has_dark_features(fb, snapshot.mask, self._dark_features)
                if how == "colour":
                    caption += "\nfor dark features" if self._dark_features else "\nfor bright features"
                shown = picture(blend(fb, gt, how, self._dark_features, valid), caption=caption)
            if mode != "beside":
                self._windows = inset_windows(fb, snapshot.mask, before)
        elif snapshot:
            shown = Picture(snapshot.picture, caption="FB", field=field, measured=partial(_layers, snapshot))
        self.main.show_pictures(*([shown] if shown else []))
        for name, inset in self.insets.items():
            window = self._windows.get(name)
            inset.show_pictures(*([Picture(shown.image[window], caption=name)] if shown and window else []))

    def show_obstacle(self, title: str, detail: str) -> None:
        self.main.show_message(title, detail)
        if title:
            for view in (self.beside, *self.insets.values()):
                view.show_pictures()

    def _outline_insets(self, painter: QPainter, transform: QTransform) -> None:
        painter.setFont(theme.font(12, bold=True))
        for name, (rows, columns) in self._windows.items():
            side = rows.stop - rows.start
            box = transform.mapRect(QRectF(columns.start - 0.5, rows.start - 0.5, side, side))
            draw_outlined(painter, partial(painter.drawRect, box), 1)
            tag = QRectF(box.left(), box.top(), 16, 16)
            painter.fillRect(tag, QColor(theme.PANEL))
            painter.drawText(tag, Qt.AlignmentFlag.AlignCenter, name)


def _place(snapshot: AlignSnapshot, gt: Image, matrix: Doubles) -> tuple[Image, Mask]:
    """Warps the GT onto the FB grid linearly, which is several times quicker than the warp for datasets."""
    shape = snapshot.picture.shape
    valid = covered(gt.shape, matrix, shape)
    placed = cv2.warpAffine(gt, matrix, shape[::-1], borderMode=cv2.BORDER_REPLICATE)
    return stretch(placed, valid if snapshot.mask is None else valid & snapshot.mask), valid


def _layers(snapshot: AlignSnapshot, matrix: Doubles | None = None) -> list[PictureLayer]:
    """Returns both cameras' counts. The GT's are its nearest pixels, since blending would hide its noise."""
    layers = [PictureLayer("FB", snapshot.values)]
    if snapshot.gt and matrix is not None:
        gt, size = snapshot.gt.image.astype(np.float32), snapshot.picture.shape[::-1]
        placed = cv2.warpAffine(gt, matrix, size, flags=cv2.INTER_NEAREST, borderValue=(np.nan,) * 3)
        layers.append(PictureLayer("GT", placed))
    return layers
