"""The Align page: the overlay, the figures, and the controls beside them."""

import time
from contextlib import suppress
from functools import partial
from pathlib import Path

from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QHBoxLayout, QVBoxLayout

from uncomb.app.ui.page import Context, Page
from uncomb.app.ui.theme import Tone
from uncomb.app.ui.widgets.annotations import Badge
from uncomb.app.ui.widgets.buttons import Segments, Toggle, advise
from uncomb.app.ui.widgets.controls import bar, pack
from uncomb.app.ui.widgets.forms import Panel
from uncomb.app.ui.widgets.instruments import Instruments
from uncomb.app.ui.widgets.rig_state import (
    RigOffer,
    source_badge,
    why_no_frames,
    why_no_rig,
)
from uncomb.app.ui.workspaces.align.gauges import FocusMeter
from uncomb.app.ui.workspaces.align.overlay_view import MODES, OverlayView
from uncomb.app.ui.workspaces.align.practice import PracticeSection
from uncomb.app.ui.workspaces.align.resolution import ResolutionSection
from uncomb.app.ui.workspaces.align.scoreboard import AlignmentFigures
from uncomb.app.ui.workspaces.align.setup import SetUp
from uncomb.app.workflows.align.engine import AlignEngine, AlignSnapshot
from uncomb.app.workflows.align.focus import METERS
from uncomb.app.workflows.align.saved import SignOff, signed_off
from uncomb.app.workflows.align.signing import NAME_NEEDED, sign_off
from uncomb.app.workflows.rig import Rig
from uncomb.drivers.errors import DeviceError

_TABS = {"setup": "Set up", "resolution": "USAF", "practice": "Practice"}
_PANEL_S = 0.2
_SIGNING = "align/sign off"


class AlignPage(Page):
    refresh_ms = 15

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.engine = AlignEngine(context.session)
        self.shown: AlignSnapshot | None = None
        """The snapshot on the screen, or None while there is no current one."""
        self._panel_due_s = 0.0

        self.view = OverlayView()
        self.instruments = Instruments(self.view.main, context)
        self.mode = Segments(MODES, {mode: str(number) for number, mode in enumerate(MODES, 1)})
        self.mode.show_value(context.preferences.get("align/mode", "colour"))
        self.registered = Toggle("Warp", "W", self._paint)
        self.registered.setToolTip("Show the overlay after software registration, instead of as built")
        self.meters = {meter: FocusMeter(title) for meter, title in METERS.items()}
        self.scoreboard = AlignmentFigures(self.engine.restart, self._sign_off)
        self.setup = SetUp(context, self.engine.restart)
        self.resolution = ResolutionSection(context, self.engine)
        self.practice = PracticeSection(context, self.engine.restart)
        self.tabs, self.panel = Segments(_TABS), Panel(290)
        self._rig_offer = RigOffer(context)
        self.view.main.add_remedy(self._rig_offer)
        self._lay_out()

        self.mode.chosen.connect(self._paint)
        self.tabs.chosen.connect(self._show_tab)
        for view in (self.view.main, self.view.beside):
            view.clicked.connect(self.resolution.clicked)

    def refresh(self) -> None:
        newest = self.engine.newest()
        obstacle = self._obstacle(newest)
        current = None if obstacle[0] else newest
        self.view.show_obstacle(*obstacle)
        if current is not self.shown:
            self.shown = current
            self._paint()
        if time.perf_counter() > self._panel_due_s:
            self._panel_due_s = time.perf_counter() + _PANEL_S
            self._rig_offer.refresh()
            self.setup.refresh()
            self.practice.refresh()
            self.resolution.follow(self.shown)
            self._offer_sign_off()

    def rig_changed(self, rig: Rig | None) -> None:
        simulated = rig is not None and rig.simulator is not None
        self.tabs.buttons["practice"].setVisible(simulated)
        self.tabs.show_value("practice" if simulated else "setup")
        self._show_tab()
        self.setup.show_rig(rig)
        self.resolution.clear()
        self.view.main.viewport.fit()
        self.shown = None
        self._paint()
        self.setup.show_sign_off(None)
        if rig:
            self.context.jobs.run(partial(_last_sign_off, rig), self.setup.show_sign_off, key="align/last")
        if self.timer.isActive():
            self.practice.insert_target()

    def entered(self) -> None:
        self.practice.insert_target()
        self.engine.resume()

    def left(self) -> None:
        self.engine.pause()
        self.resolution.follow(None)
        self.practice.remove_target()
        self.context.notices.withdraw(_SIGNING)
        self.context.preferences.set("align/mode", self.mode.value())

    def set_full_screen(self, full: bool) -> None:
        self.panel.setVisible(not full)
        room = self.screen().size()
        self.scoreboard.magnify(max(1, min(room.width() / 1366, room.height() / 768)) if full else 1)

    def unfinished_work(self) -> str:
        return "The alignment is being signed off." if self.context.jobs.is_busy(_SIGNING) else ""

    def shut_down(self) -> None:
        self.engine.close()

    def _lay_out(self) -> None:
        self.panel.section("").add(self.tabs)
        for tab in (self.setup, self.resolution, self.practice):
            self.panel.add(tab)
        toolbar = bar("toolbar", self.mode, None, self.registered, spacing=0)
        meters = bar("strip", *self.meters.values(), spacing=20)
        pictures = pack(QVBoxLayout(), toolbar, self.view, meters)
        pictures.setStretch(1, 1)
        pack(QHBoxLayout(self), pictures, self.scoreboard, self.panel)

    def _show_tab(self) -> None:
        for name, tab in zip(_TABS, (self.setup, self.resolution, self.practice), strict=True):
            tab.setVisible(name == self.tabs.value())

    def _obstacle(self, snapshot: AlignSnapshot | None) -> tuple[str, str]:
        """Returns why there is no current picture, as a title and its detail.

        Both are empty if there is one.
        """
        session = self.context.session
        if (rig := session.rig) is None:
            return why_no_rig(session)
        for camera in rig.cameras.values():
            if (obstacle := why_no_frames(camera))[0]:
                return obstacle
        if self.engine.fault:
            return "The picture cannot be shown", self.engine.fault
        if snapshot is None:
            return "Waiting for the first frames…", ""
        return ("No new picture", "Check the cameras' triggers.") if snapshot.is_stale() else ("", "")

    def _paint(self) -> None:
        snapshot, um_per_px = self.shown, self.context.session.um_per_px
        self.view.show_snapshot(snapshot, self.mode.value(), self.registered.isChecked())
        self.view.main.show_badges(self._badges(snapshot) if snapshot else ())
        self.view.main.show_scale_bar(um_per_px)
        self.scoreboard.show_snapshot(snapshot, um_per_px)
        for name, meter in self.meters.items():
            meter.show_reading(snapshot.focus.get(name) if snapshot else None)
        self._offer_sign_off()

    def _badges(self, snapshot: AlignSnapshot) -> list[Badge]:
        rig = snapshot.rig
        badges = [source_badge(rig.source)]
        if self.registered.isChecked() and snapshot.registration:
            badges.append(Badge("After software registration", Tone.WARNING))
        elif snapshot.gt:
            badges.append(Badge("As built"))
        if rig.bundle is None:
            badges.append(Badge("Not calibrated", Tone.WARNING))
        if self.setup.light.is_light_off():
            badges.append(Badge("The light is off: see Set up", Tone.WARNING))
        return badges

    def _offer_sign_off(self) -> None:
        found, button = self.shown.misalignment if self.shown else None, self.scoreboard.sign_off
        busy, failing = (
            self.context.jobs.is_busy(_SIGNING),
            bool(found and self.shown and not self.shown.passes),
        )
        button.setEnabled(found is not None and not busy)
        button.setText("Signing off…" if busy else "Sign off as failing" if failing else "Sign off")
        advise(None if failing else button, button)

    def _sign_off(self) -> None:
        name, pointer, shown = self.setup.signed_by.text(), self.resolution.pointer, self.shown
        failed = partial(self.context.notices.post, tone=Tone.WARNING, key=_SIGNING)
        if not name.strip():
            failed(NAME_NEEDED)
            self._ask_for_name()
        if not (shown and name.strip()):
            return
        work = partial(
            sign_off,
            self.context.session,
            name,
            pointer,
            best_focus=shown.best_focus,
            even_if_failing=not shown.passes,
        )
        self.context.jobs.run(
            partial(self.engine.run_with_priority, work), self._signed, failed, key=_SIGNING
        )
        self._offer_sign_off()

    def _ask_for_name(self) -> None:
        self.tabs.show_value("setup")
        self._show_tab()
        self.panel.show()
        self.setup.signed_by.setFocus()
        # Once the tab has been laid out.
        QTimer.singleShot(0, self, lambda: self.panel.ensureWidgetVisible(self.setup.signed_by))

    def _signed(self, outcome: tuple[SignOff, Path]) -> None:
        record, _ = outcome
        self.setup.show_sign_off(record)
        self.context.notices.post(
            f"Signed off{'' if record.passes else ' as failing'}. The rig keeps {record.signed_by}'s report.",
            Tone.GOOD if record.passes else Tone.WARNING,
            action=("Open the report", self.setup.open_report),
            key=_SIGNING,
        )


def _last_sign_off(rig: Rig) -> SignOff | None:
    # The page already shows a camera's fault.
    with suppress(DeviceError):
        for camera in rig.cameras.values():
            camera.wait_ready()
    return signed_off(rig)
