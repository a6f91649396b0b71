"""The Live page: pulls the newest snapshot, and paints it with what it is."""

import time
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from PySide6.QtGui import QKeySequence, QShortcut
from PySide6.QtWidgets import QGridLayout, QHBoxLayout

from uncomb.app.ui.page import Context, Page
from uncomb.app.ui.widgets.controls import Button, Segments, frame, label, row
from uncomb.app.ui.widgets.image_view import ImageView
from uncomb.app.ui.widgets.picture import Picture
from uncomb.app.ui.workspaces.live import labels
from uncomb.app.ui.workspaces.live.advice import Advice
from uncomb.app.ui.workspaces.live.panel import LivePanel
from uncomb.app.workflows.live.engine import Layer, LiveEngine, Snapshot
from uncomb.app.workflows.live.meter import PaintMeter

if TYPE_CHECKING:
    from uncomb.app.workflows.rig import Rig

_MODES = {"raw": "Raw", "split": "Split", "restored": "Restored"}
_PANEL_S = 0.2
_ZOOM_STEP = 2**0.5


class LivePage(Page):
    refresh_ms = 3

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        preferences = context.preferences
        context.session.method = preferences.get("live/method", context.session.method)
        self.engine, self.meter = LiveEngine(context.session), PaintMeter()
        self.shown: Snapshot | None = None
        self._advice = Advice(context, self.engine, self)
        self._manual_levels = (0.0, 1.0)
        self._panel_due_s = 0.0
        self._obstacle = ("", "")

        self.view, self.panel = ImageView(), LivePanel(context, self.engine)
        self.mode = Segments(_MODES, {"raw": "1", "split": "2", "restored": "3"})
        self.freeze = Button("Freeze", self._toggle_freeze, key="Space", checkable=True)
        self.full_screen = Button("Full screen", context.toggle_full_screen, "quiet", "F")
        self._zoom = label(role="muted")
        self._lay_out()

        self.mode.show_value("restored")
        self.mode.show_value(preferences.get("live/mode", "restored"))
        self.view.split = preferences.get("live/split", 0.5)
        self.panel.auto_contrast.setChecked(True)
        self.panel.mark_saturation.setChecked(preferences.get("live/mark_saturation", True))
        self.mode.chosen.connect(self._paint)
        self.panel.mark_saturation.toggled.connect(self._paint)
        self.panel.auto_contrast.toggled.connect(self._keep_levels)
        self.panel.histogram.dragged.connect(self._set_levels)

    def refresh(self) -> None:
        snapshot = self.engine.newest()
        is_new = snapshot is not self.shown
        self.shown = snapshot
        if time.perf_counter() > self._panel_due_s or (is_new and self._obstacle[0]):
            self._refresh_surroundings()
        if is_new:
            self._paint()
            if snapshot and not self.freeze.isChecked():
                self.meter.add(snapshot.frame.arrived_s)

    def rig_changed(self, rig: "Rig | None") -> None:
        self.freeze.setChecked(False)
        self.engine.hold(None)
        self.view.viewport.fit()
        self.panel.auto_contrast.setChecked(True)

    def entered(self) -> None:
        self.engine.resume()
        self._panel_due_s = 0.0

    def left(self) -> None:
        self.engine.pause()
        self._advice.follow(None)
        self.context.preferences.set("live/mode", self.mode.value())
        self.context.preferences.set("live/split", self.view.split)
        self.context.preferences.set("live/mark_saturation", self.panel.mark_saturation.isChecked())

    def set_full_screen(self, full: bool) -> None:
        self.panel.setVisible(not full)
        self.full_screen.setText("Leave full screen" if full else "Full screen")

    def shut_down(self) -> None:
        self.engine.close()

    def _lay_out(self) -> None:
        viewport = self.view.viewport
        zoom_in = Button("Zoom in", partial(viewport.zoom_by, _ZOOM_STEP), "quiet", "+")
        zoom_out = Button("Out", partial(viewport.zoom_by, 1 / _ZOOM_STEP), "quiet", "-")
        fit = Button("Fit", viewport.fit, "quiet", "0")
        QShortcut(QKeySequence("="), self).activated.connect(zoom_in.click)
        toolbar = frame("toolbar")
        bar = QHBoxLayout(toolbar)
        bar.setContentsMargins(10, 6, 10, 6)
        bar.addWidget(row(self.mode, self.freeze))
        bar.addWidget(row(None, self._zoom, zoom_in, zoom_out, fit, self.full_screen, spacing=2), 1)
        grid = QGridLayout(self)
        grid.setContentsMargins(0, 0, 0, 0)
        grid.setSpacing(0)
        grid.addWidget(toolbar, 0, 0)
        grid.addWidget(self.view, 1, 0)
        grid.addWidget(self.panel, 0, 1, 2, 1)

    def _refresh_surroundings(self) -> None:
        self._panel_due_s = time.perf_counter() + _PANEL_S
        snapshot, session, frozen = self.shown, self.context.session, self.freeze.isChecked()
        self._obstacle = ("", "") if frozen else labels.obstacle(snapshot, session, self.engine.fault)
        self.view.show_message(*self._obstacle)
        self.view.show_scale_bar(session.um_per_px)
        self._show_badges()
        self.freeze.setEnabled(snapshot is not None)
        zoom = self.view.viewport.zoom
        self._zoom.setText(f"{zoom:.1f}\N{MULTIPLICATION SIGN}  " if zoom > 1 else "")
        self.panel.refresh(snapshot, None if frozen or self._obstacle[0] else self.meter.read())
        self._advice.follow(snapshot)
        if snapshot:
            layer = self._main_layer(snapshot)
            counts, white = layer.brightness.histogram, snapshot.frame.white_level
            self.panel.histogram.show_counts(counts, self._levels(layer), white)
        else:
            self.panel.histogram.show_counts(np.empty(0), (0, 1), 0)

    def _show_badges(self) -> None:
        snapshot, frozen, stale = self.shown, self.freeze.isChecked(), bool(self._obstacle[0])
        self.view.show_badges(
            labels.badges(snapshot, self.context.session, frozen, stale) if snapshot else ()
        )

    def _paint(self) -> None:
        """The labels go with the picture, so that neither is ever ahead of the other."""
        pictures = []
        if snapshot := self.shown:
            marks = snapshot.saturated if self.panel.mark_saturation.isChecked() else None
            white, mode = snapshot.frame.white_level, self.mode.value()
            sides = ("restored", snapshot.raw, "Raw"), ("raw", snapshot.restored, labels.caption(snapshot))
            for hidden_in, layer, caption in sides:
                if mode != hidden_in:
                    low, high = self._levels(layer)
                    pictures.append(Picture(layer.image, (low * white, high * white), caption, marks))
        self._show_badges()
        self.view.show_pictures(*pictures, at_once=True)

    def _main_layer(self, snapshot: Snapshot) -> Layer:
        return snapshot.raw if self.mode.value() == "raw" else snapshot.restored

    def _levels(self, layer: Layer) -> tuple[float, float]:
        return layer.auto_levels if self.panel.auto_contrast.isChecked() else self._manual_levels

    def _keep_levels(self) -> None:
        self._manual_levels = self.panel.histogram.levels
        self._paint()

    def _set_levels(self) -> None:
        self.panel.auto_contrast.setChecked(False)
        self._keep_levels()

    def _toggle_freeze(self) -> None:
        self.engine.hold(self.shown if self.freeze.isChecked() else None)
        self.meter.paints.clear()
        self._show_badges()
        # Leaves time for a new frame, or letting go would flash a warning.
        self._panel_due_s = time.perf_counter() + (0 if self.freeze.isChecked() else _PANEL_S)
