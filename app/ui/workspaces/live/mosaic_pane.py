"""The mosaic beside the live picture, with the probe's place ringed."""

from functools import partial

import numpy as np
from PySide6.QtCore import QPointF, Qt
from PySide6.QtGui import QColor, QPainter, QPen, QPolygonF, QTransform
from PySide6.QtWidgets import QVBoxLayout, QWidget

from uncomb.app.ui import theme
from uncomb.app.ui.page import Context
from uncomb.app.ui.theme import Tone
from uncomb.app.ui.widgets.annotations import Badge, warning_badges
from uncomb.app.ui.widgets.buttons import Button
from uncomb.app.ui.widgets.controls import bar, pack
from uncomb.app.ui.widgets.image_view import ImageView
from uncomb.app.ui.widgets.picture import Picture
from uncomb.app.ui.workspaces.live.captures import Captures
from uncomb.app.workflows.live.engine import LiveEngine
from uncomb.app.workflows.live.mapper import Mapper, MosaicState
from uncomb.app.workflows.plain_names import in_plain_words

_COVERAGE_STEPS = 50
"""Covering another fiftieth of the picture is growth, while the tremor of a resting probe is not."""


class MosaicPane(QWidget):
    """Shows the mosaic. Switching it off only pauses it, so that a slip of the finger loses nothing."""

    def __init__(self, context: Context, engine: LiveEngine, captures: Captures) -> None:
        super().__init__()
        self._session, self._jobs = context.session, context.jobs
        self._engine, self._captures = engine, captures
        self.mapper: Mapper | None = None
        self._state: MosaicState | None = None
        self._um_per_px: float | None = None
        self._saved_extent: object = None
        self.clinical = False
        self.view = ImageView()
        self.view.overlays.append(self._ring_probe)
        self._save = Button("Save mosaic", self.keep)
        strip = bar("strip", self._save, Button("Start afresh", self.clear))
        pack(QVBoxLayout(self), self.view, strip).setContentsMargins(1, 0, 0, 0)
        self.hide()

    @property
    def has_picture(self) -> bool:
        return bool(self.mapper and self.mapper.state)

    @property
    def is_unsaved(self) -> bool:
        return self._extent() not in (None, self._saved_extent)

    def switch(self, on: bool) -> None:
        self.setVisible(on)
        self._engine.mapper = self.mapper if on else None

    def clear(self) -> None:
        self.mapper = self._engine.mapper = self._state = self._saved_extent = None
        self.view.show_pictures()
        self.view.show_badges(())
        self.view.viewport.fit()

    def refresh(self, paused: bool) -> None:
        bundle = self._engine.bundle_of(rig) if (rig := self._session.rig) else None
        if self.mapper and not self.has_picture and self.mapper.bundle is not bundle:
            self.mapper = None
        if self.mapper is None and bundle:
            self.mapper = self._engine.mapper = Mapper(bundle)
            self._um_per_px = self._session.um_per_px
            self._jobs.run(self.mapper.prepare, failed=partial(setattr, self.mapper, "fault"))
        mapper = self.mapper
        self._save.setEnabled(self.has_picture)
        if mapper is None or mapper.fault:
            self.view.show_message("No mosaic", mapper.fault if mapper else "It needs a calibration.")
        elif mapper.bundle is not bundle:
            self.view.show_message(
                "This mosaic has ended", "The calibration changed. Save it, or start afresh."
            )
        else:
            self.view.show_message("" if self.has_picture else "Starting the mosaic…")
        if mapper and (state := mapper.state):
            self.view.show_badges(_badges(state, paused))
            if state is not self._state:
                self._state, shrink = state, state.preview.shrink
                self.view.show_scale_bar(self._um_per_px, shrink)
                caption, warnings = f"Restored by {state.method}", state.preview.warnings
                caption = in_plain_words(caption) if self.clinical else caption
                self.view.show_pictures(
                    Picture(state.preview.image, state.levels, caption, warnings=warnings)
                )

    def keep(self) -> None:
        mapper, extent = self.mapper, self._extent()

        def note() -> None:
            # By now this may be the next patient's mosaic.
            if mapper is self.mapper:
                self._saved_extent = extent

        if mapper:
            self._captures.save_mosaic(mapper, self._um_per_px, note)

    def _extent(self) -> object:
        """Returns a value that changes whenever the mosaic grows, or a gap in it is filled."""
        if (state := self.mapper.state if self.mapper else None) is None:
            return None
        image = state.preview.image
        covered = _COVERAGE_STEPS * np.count_nonzero(image) // image.size
        return state.pieces, state.dropped, image.shape, state.preview.shrink, covered

    def _ring_probe(self, painter: QPainter, transform: QTransform) -> None:
        if state := self._state:
            rim = QPolygonF([QPointF(x, y) for x, y in state.preview.outline.tolist()])
            style = Qt.PenStyle.DashLine if state.lost else Qt.PenStyle.SolidLine
            painter.setPen(QPen(QColor(Tone.WARNING.colour if state.lost else theme.ACCENT), 2, style))
            painter.setBrush(Qt.BrushStyle.NoBrush)
            painter.drawPolygon(transform.map(rim))


def _badges(state: MosaicState, paused: bool) -> list[Badge]:
    piece = state.pieces + state.dropped
    badges = [Badge(f"Mosaic, piece {piece}" if piece > 1 else "Mosaic")]
    if paused:
        badges.append(Badge("Paused", Tone.NEUTRAL))
    elif state.lost:
        badges.append(Badge("Tracking lost: starting a new piece", Tone.WARNING))
    if state.dropped:
        badges.append(Badge(f"Oldest pieces let go: {state.dropped}", Tone.WARNING))
    return badges + warning_badges(state.preview.warnings)
