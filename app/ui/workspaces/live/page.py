"""The Live page: pulls the newest snapshot, and paints it with what it is."""

import time
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QKeySequence, QShortcut
from PySide6.QtWidgets import QHBoxLayout, QVBoxLayout, QWidget

from uncomb.app.ui.page import Context, Page
from uncomb.app.ui.theme import set_large
from uncomb.app.ui.widgets.buttons import Button, Segments
from uncomb.app.ui.widgets.case_form import CaseForm
from uncomb.app.ui.widgets.controls import bar, label, pack, row
from uncomb.app.ui.widgets.image_view import ImageView
from uncomb.app.ui.widgets.instruments import Instruments
from uncomb.app.ui.widgets.notices import UNFINISHED
from uncomb.app.ui.widgets.picture import Picture
from uncomb.app.ui.widgets.rig_state import (
    RigOffer,
)
from uncomb.app.ui.workspaces.live import labels
from uncomb.app.ui.workspaces.live.advice import Advice
from uncomb.app.ui.workspaces.live.captures import Captures
from uncomb.app.ui.workspaces.live.column import ActionColumn
from uncomb.app.ui.workspaces.live.fusion_switch import FusionSwitch
from uncomb.app.ui.workspaces.live.mosaic_pane import MosaicPane
from uncomb.app.ui.workspaces.live.panel import LivePanel
from uncomb.app.ui.workspaces.live.pedal_form import PedalForm
from uncomb.app.workflows.live.captions import caption
from uncomb.app.workflows.live.engine import LiveEngine, LiveSnapshot, MeasuredImage
from uncomb.app.workflows.live.meter import PaintMeter
from uncomb.app.workflows.plain_names import in_plain_words

if TYPE_CHECKING:
    from uncomb.app.workflows.rig import Rig

_MODES = {"raw": "Raw", "split": "Split", "restored": "Restored"}
_PANEL_S = 0.2
"""How often the controls and readings are refreshed: numbers that change faster cannot be read."""
_ZOOM_STEP = 2**0.5
_LIGHT_STEP = 1.25
_MOVED_PX = 10
"""How far the bundle may lie from its calibration before the raw view shows the whole sensor instead."""


class LivePage(Page):
    refresh_ms = 40
    """A new picture does not wait for the timer, but wakes the page."""
    _woken = Signal()

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        preferences = context.preferences
        context.session.method = preferences.get("live/method", context.session.method)
        self.engine, self.meter = LiveEngine(context.session), PaintMeter()
        self.shown: LiveSnapshot | None = None
        self._advice = Advice(context, self.engine, self)
        self._manual_levels = (0.0, 1.0)
        self._panel_due_s = 0.0
        self._obstacle = ("", "")
        self._clinical = self._full_screen = False
        self._form: QWidget | None = None
        self.captures = Captures(context, self.engine, self._on_screen, self)

        self.view, self.panel = ImageView(), LivePanel(context, self.engine)
        self.instruments = Instruments(self.view, context)
        self.mode = Segments(_MODES, {"raw": "1", "split": "2", "restored": "3"})
        self.column = ActionColumn(context, self.captures.act)
        self.freeze = self.column.freeze
        self._fusion = FusionSwitch(context, self.engine, self.column.fusion)
        self.mosaic = MosaicPane(context, self.engine, self.captures)
        self.case_form, self.pedal_form = CaseForm(context), PedalForm(context.pedals)
        self._rig_offer = RigOffer(context)
        self.view.add_remedy(self._rig_offer)
        self.full_screen = Button("Full screen", context.toggle_full_screen, "quiet", "F")
        self._zoom = label(role="muted")
        self._lay_out()
        self._connect_column()
        context.session.before_case_change.append(self._save_unsaved)

        self.mode.show_value("restored")
        self.mode.show_value(preferences.get("live/mode", "restored"))
        self.view.split = preferences.get("live/split", 0.5)
        self.panel.auto_contrast.setChecked(True)
        self.panel.mark_saturation.setChecked(preferences.get("live/mark_saturation", True))
        self.mode.chosen.connect(self._paint)
        self.panel.mark_saturation.toggled.connect(self._paint)
        self.panel.auto_contrast.toggled.connect(self._keep_levels)
        self.panel.histogram.dragged.connect(self._set_levels)
        self._is_waking = False
        self._woken.connect(self._wake, Qt.ConnectionType.QueuedConnection)
        self.engine.on_snapshot = self._ask_to_wake

    def refresh(self) -> None:
        if self.context.session.details_form:
            self._edit_case()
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
        self._start_afresh()
        self._fusion.reset()

    def case_changed(self) -> None:
        self._start_afresh()
        self._show_form(None)
        self.context.notices.withdraw(UNFINISHED)
        self.captures.forget_news()
        self._panel_due_s = 0.0
        self.refresh()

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
        self._full_screen = full
        self._show_form(self._form)
        self.full_screen.setText("Leave full screen" if full else "Full screen")

    def set_clinical(self, clinical: bool) -> None:
        set_large(self, clinical)
        self._clinical = self._advice.clinical = clinical
        self.mosaic.clinical = clinical
        self._toolbar.setVisible(not clinical)
        self.column.set_clinical(clinical)
        self.case_form.storage.setVisible(not clinical)
        for view in (self.view, self.mosaic.view):
            view.set_clinical(clinical)
        if clinical:
            # Their controls are about to go out of reach.
            self.mode.show_value("restored")
            self.panel.auto_contrast.setChecked(True)
            self.panel.mark_saturation.setChecked(True)
            self.view.viewport.fit()
        self._show_form(None)
        self._paint()

    def unfinished_work(self) -> str:
        return (
            f"{self.captures.unfinished_work()} {'The mosaic is not saved.' * self.mosaic.is_unsaved}".strip()
        )

    def shut_down(self) -> None:
        self.context.session.before_case_change.remove(self._save_unsaved)
        self.captures.close()
        self.engine.close()

    def _ask_to_wake(self) -> None:
        """Runs on the inference thread. At most one signal is under way, so none pile up during a stall."""
        if not self._is_waking:
            self._is_waking = True
            self._woken.emit()

    def _wake(self) -> None:
        self._is_waking = False
        if self.timer.isActive():
            self.refresh()

    def _start_afresh(self) -> None:
        self.captures.controller.follow()
        self.freeze.setChecked(False)
        self.column.mosaic.setChecked(False)
        self.mosaic.clear()
        self.view.viewport.fit()
        self.panel.auto_contrast.setChecked(True)

    def _lay_out(self) -> None:
        viewport = self.view.viewport
        zoom_in = Button("Zoom in", partial(viewport.zoom_by, _ZOOM_STEP), "quiet", "+")
        zoom_out = Button("Zoom out", partial(viewport.zoom_by, 1 / _ZOOM_STEP), "quiet", "-")
        fit = Button("Fit", viewport.fit, "quiet", "0")
        QShortcut(QKeySequence("="), self).activated.connect(zoom_in.click)
        tools = row(self._zoom, zoom_in, zoom_out, fit, self.full_screen, spacing=4)
        self._toolbar = bar("toolbar", self.mode, None, tools)
        pictures = pack(QHBoxLayout(), self.view, self.mosaic)
        pictures.setStretch(0, 2)
        pictures.setStretch(1, 3)
        middle = pack(QVBoxLayout(), self._toolbar, pictures)
        pack(QHBoxLayout(self), middle, self.column, self.panel, self.case_form, self.pedal_form)
        self._show_form(None)

    def _connect_column(self) -> None:
        column = self.column
        column.freeze.toggled.connect(self._hold)
        column.unenhanced.toggled.connect(partial(setattr, self.engine, "unenhanced"))
        column.mosaic.toggled.connect(self.mosaic.switch)
        column.darker.clicked.connect(lambda: self.panel.light.brighten(1 / _LIGHT_STEP))
        column.brighter.clicked.connect(lambda: self.panel.light.brighten(_LIGHT_STEP))
        column.pedal_keys.clicked.connect(lambda: self._show_form(self.pedal_form))
        for form in (self.case_form, self.pedal_form):
            form.finished.connect(partial(self._show_form, None))

    def _show_form(self, form: QWidget | None) -> None:
        """Shows a form in the panel's place, or with None the panel again."""
        self._form = form
        shown = form or (None if self._full_screen else self.panel)
        # The old one goes first: two side by side, even for a moment, would widen the window for good.
        for each in (self.panel, self.case_form, self.pedal_form):
            if each is not shown:
                each.hide()
        if shown:
            shown.show()
        if form is not self.case_form:
            self.case_form.clear()
            self.view.setFocus()

    def _edit_case(self) -> None:
        session = self.context.session
        asked, session.details_form = session.details_form, ""
        self._show_form(self.case_form)
        self.case_form.begin(session.case if asked == "open" else None)

    def _save_unsaved(self) -> None:
        """Saves the frozen picture and the mosaic into the case that is about to close."""
        if self.context.session.case is None:
            return
        if self.freeze.isChecked() and self.shown:
            self.captures.save_frozen(self.shown)
        if self.mosaic.is_unsaved:
            self.mosaic.keep()

    def _on_screen(self) -> tuple[LiveSnapshot | None, bool]:
        return (self.shown, self.freeze.isChecked()) if self.timer.isActive() else (None, False)

    def _refresh_surroundings(self) -> None:
        self._panel_due_s = time.perf_counter() + _PANEL_S
        snapshot, session, frozen = self.shown, self.context.session, self.freeze.isChecked()
        self._obstacle = ("", "") if frozen else labels.obstacle(snapshot, session, self.engine.fault)
        self.view.show_message(*self._obstacle)
        self._rig_offer.refresh(self._clinical)
        self.view.show_scale_bar(session.um_per_px)
        self._show_badges()
        self.freeze.setEnabled(snapshot is not None)
        zoom = self.view.viewport.zoom
        self._zoom.setText(f"{zoom:.1f}\N{MULTIPLICATION SIGN}  " if zoom > 1 else "")
        self.panel.refresh(snapshot, None if frozen or self._obstacle[0] else self.meter.read())
        self._advice.follow(snapshot)
        self._fusion.follow(None if frozen else snapshot)
        self.column.refresh()
        self._paint_mosaic()
        if snapshot:
            layer = self._main_layer(snapshot)
            counts, white = layer.brightness.histogram, snapshot.frame.white_level
            self.panel.histogram.show_counts(counts, self._levels(layer), white)
        else:
            self.panel.histogram.show_counts(np.empty(0), (0, 1), 0)

    def _show_badges(self) -> None:
        snapshot, frozen, session = self.shown, self.freeze.isChecked(), self.context.session
        stale = bool(self._obstacle[0] or (snapshot and snapshot.is_stale()))
        badges = labels.badges(snapshot, session, frozen, stale, self._clinical) if snapshot else []
        badges = [replace(badge, text=self._worded(badge.text)) for badge in badges]
        self.view.show_badges(badges + labels.capture_badges(session, self.captures.news))

    def _worded(self, text: str) -> str:
        return in_plain_words(text) if self._clinical else text

    def _paint(self) -> None:
        """The labels go with the picture, so that neither is ever ahead of the other."""
        pictures = []
        if snapshot := self.shown:
            marks = snapshot.saturated if self.panel.mark_saturation.isChecked() else None
            white, mode = snapshot.frame.white_level, self.mode.value()
            warnings, field = snapshot.result.warnings, snapshot.bundle.mask if snapshot.bundle else None
            if mode == "raw" and np.hypot(*snapshot.result.drift_px) > _MOVED_PX:
                field = None
            made_by = self._worded(caption(snapshot.result.provenance))
            sides = ("restored", snapshot.raw, "Raw"), ("raw", snapshot.restored, made_by)
            for hidden_in, layer, text in sides:
                if mode != hidden_in:
                    low, high = self._levels(layer)
                    picture = Picture(layer.image, (low * white, high * white), text, marks, warnings, field)
                    pictures.append(replace(picture, is_smooth=layer is snapshot.restored))
        self._show_badges()
        self.view.show_pictures(*pictures, at_once=True)
        self._paint_mosaic()

    def _paint_mosaic(self) -> None:
        if self.column.mosaic.isChecked():
            self.mosaic.refresh(self.freeze.isChecked() or self.engine.unenhanced or bool(self._obstacle[0]))

    def _main_layer(self, snapshot: LiveSnapshot) -> MeasuredImage:
        return snapshot.raw if self.mode.value() == "raw" else snapshot.restored

    def _levels(self, layer: MeasuredImage) -> tuple[float, float]:
        return layer.auto_levels if self.panel.auto_contrast.isChecked() else self._manual_levels

    def _keep_levels(self) -> None:
        self._manual_levels = self.panel.histogram.levels
        self._paint()

    def _set_levels(self) -> None:
        self.panel.auto_contrast.setChecked(False)
        self._keep_levels()

    def _hold(self) -> None:
        held = self.shown if self.freeze.isChecked() else None
        self.engine.hold(held)
        self.captures.controller.hold(held)
        self.meter.paints.clear()
        self._show_badges()
        # Leaves time for a new frame, or letting go would flash a message.
        self._panel_due_s = time.perf_counter() + (0 if self.freeze.isChecked() else _PANEL_S)
