"""The main window. It arranges the pages and holds no state of the application's: that is the session's."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import QByteArray, QEvent, QObject, QSize, Qt, QTimer, Signal
from PySide6.QtGui import QCloseEvent, QDragEnterEvent, QDropEvent, QKeySequence, QShortcut, QShowEvent
from PySide6.QtWidgets import QHBoxLayout, QMainWindow, QVBoxLayout, QWidget

from uncomb.app.storage.cases import Case
from uncomb.app.storage.clip.records import is_clip
from uncomb.app.ui.archive_sender import ArchiveSender
from uncomb.app.ui.jobs import Jobs
from uncomb.app.ui.page import Context
from uncomb.app.ui.preferences import Preferences
from uncomb.app.ui.shell.menus import CLINICAL_PAGES, build_menus
from uncomb.app.ui.shell.pages import Pages
from uncomb.app.ui.shell.rail import Rail
from uncomb.app.ui.shell.status_strip import StatusStrip
from uncomb.app.ui.theme import Tone, set_large
from uncomb.app.ui.widgets.controls import pack
from uncomb.app.ui.widgets.notices import UNFINISHED, Action, Notices
from uncomb.app.ui.widgets.patient_banner import PatientBanner
from uncomb.app.ui.widgets.pedals import Pedals
from uncomb.app.ui.workspaces import Workspace, discover
from uncomb.app.workflows.session import Session
from uncomb.drivers.lights.status import LightState

if TYPE_CHECKING:
    from uncomb.app.ui.widgets.calibration import CalibrationDialog

_USER_INPUT = (QEvent.Type.KeyPress, QEvent.Type.MouseButtonPress, QEvent.Type.Wheel)
_TIMEOUT_S = 15


class Window(QMainWindow):
    failed = Signal(str)
    """A signal by which any thread may show a fault."""

    def __init__(self, session: Session, workspaces: Sequence[Workspace] | None = None) -> None:
        super().__init__()
        workspaces = workspaces or discover()
        self.session, self.preferences = session, Preferences()
        self.calibration: CalibrationDialog | None = None
        self._light_message = self._listener_fault = self._camera_problem = ""
        self._probe_id: str | None = None
        self.clinical = self._may_quit = self._is_shut_down = False
        session.cases_folder = Path(self.preferences.get("cases_folder", str(session.cases_folder)))
        stage = QWidget()
        self.notices = Notices(stage)
        self.jobs = Jobs(self.notices.fault, self)
        self.context = Context(
            session,
            self.jobs,
            self.notices,
            self.preferences,
            self.show_page,
            self.change_rig,
            self.calibrate,
            self.toggle_full_screen,
            self.set_clinical,
            Pedals(self.preferences, self),
            self.change_case,
            self._tell_of_capture,
        )
        self.archive_sender = ArchiveSender(self.context, self)
        self.pages = Pages(workspaces, self.context)
        self.banner = PatientBanner(self.context)
        self.rail = Rail(workspaces, self.show_page)
        self.strip = StatusStrip(session, self._switch_light_off)
        self._lay_out(stage)
        self._engineering = build_menus(
            self,
            self.context,
            self.rail.pages,
            self.open_recording,
            lambda: self.set_clinical(not self.clinical),
        )
        self._escape = QShortcut(QKeySequence("Esc"), self, enabled=False)
        self._escape.activated.connect(self.toggle_full_screen)
        self.failed.connect(self.notices.fault)
        self.setWindowTitle("Uncomb")
        self.setAcceptDrops(True)
        self.resize(self.screen().availableSize().boundedTo(QSize(1500, 920)))
        self.restoreGeometry(self.preferences.get("geometry", QByteArray()))
        self._timer = QTimer(self, interval=100)
        self._timer.timeout.connect(self._refresh)
        self._timer.start()
        self._refresh()

    def show_page(self, name: str, at_once: bool = False) -> None:
        if self.clinical and name not in CLINICAL_PAGES:
            return
        self.rail.pages[name].setChecked(True)
        self.banner.refresh(name in CLINICAL_PAGES)
        self.pages.show_page(name, at_once)

    def change_rig(self, change: Callable[[], object], then: Callable[[], object] = lambda: None) -> None:
        """Runs one of the session's ways to open a rig, after asking if that would cut work short."""

        def finish(_: object) -> None:
            self._refresh()
            then()

        def start() -> None:
            self.notices.withdraw("rig")
            self.jobs.run(change, finish, partial(self.notices.post, tone=Tone.FAULT, key="rig"), "rig")

        if self.pages.unfinished_work():
            self._ask_about_work(("Change rig anyway", start), partial(self.change_rig, change, then))
        else:
            start()

    def open_recording(self, path: Path) -> None:
        if is_clip(path):
            self.session.clip_to_review = path
            self.show_page("review")
        else:
            self.change_rig(partial(self.session.open_recording, path), partial(self.show_page, "live"))

    def change_case(self, case: Case | None) -> None:
        self.notices.withdraw_personal()
        self.session.change_case(case)
        self.banner.refresh(self.pages.name in CLINICAL_PAGES)
        for page in self.pages.built.values():
            page.case_changed()

    def set_clinical(self, clinical: bool) -> None:
        """Switches clinical mode: full screen, large controls, and only Live and Review.

        It outlasts a restart.
        """
        self.clinical = self.strip.clinical = self.notices.large = clinical
        self.preferences.set("clinical", clinical)
        for action in self._engineering:
            action.setEnabled(not clinical)
        self.setAcceptDrops(not clinical)
        set_large(self.strip, clinical)
        self.banner.set_clinical(clinical)
        self.pages.set_clinical(clinical)
        self.show_page("live")
        self._fill_screen(clinical)

    def calibrate(self) -> None:
        if self.session.rig is None:
            self.notices.post("There is no rig to calibrate: open one from the File menu.", Tone.WARNING)
            return
        if self.calibration is None:
            # It needs the rig's heavy imports, which are in by now.
            from uncomb.app.ui.widgets.calibration import CalibrationDialog

            self.calibration = CalibrationDialog(self.context, self.session.rig, self.clinical, self)
            self.calibration.finished.connect(self._forget_calibration_dialog)
        self.calibration.show()
        self.calibration.activateWindow()

    def toggle_full_screen(self) -> None:
        # Not by Qt's state, which lapses with no event if the layout outgrows a small screen.
        self._fill_screen(not self.rail.isHidden())

    def quit_now(self) -> None:
        self._may_quit = True
        self.close()

    def shut_down(self) -> None:
        """Closes the light, the cameras, then the pages' writers and threads."""
        if self._is_shut_down:
            return
        self._is_shut_down = True
        self._timer.stop()
        self.jobs.close()
        self.archive_sender.stop()
        try:
            self.session.close()
        finally:
            if self.calibration:
                self.calibration.reject()
            self.pages.shut_down()
            self.jobs.join(_TIMEOUT_S)
            self.preferences.save()

    def closeEvent(self, event: QCloseEvent) -> None:
        if not self._may_quit and self.pages.unfinished_work():
            self._ask_about_work(("Quit anyway", self.quit_now), self.close)
            event.ignore()
            return
        if not self.isFullScreen():
            self.preferences.set("geometry", self.saveGeometry())
        self.shut_down()

    def changeEvent(self, event: QEvent) -> None:
        if event.type() == QEvent.Type.WindowStateChange:
            self._follow_window_state()
        super().changeEvent(event)

    def showEvent(self, _: QShowEvent) -> None:
        # The native window sees all input, whichever widget takes it.
        self.windowHandle().installEventFilter(self)

    def eventFilter(self, _: QObject, event: QEvent) -> bool:
        if event.type() in _USER_INPUT and (light := self.session.light):
            light.keep_awake()
        return False

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        urls = event.mimeData().urls()
        event.setAccepted(len(urls) == 1 and urls[0].isLocalFile())

    def dropEvent(self, event: QDropEvent) -> None:
        path = Path(event.mimeData().urls()[0].toLocalFile())
        if path.suffix.lower() == ".toml":
            self.change_rig(partial(self.session.open_file, path))
        else:
            self.open_recording(path)

    def _ask_about_work(self, anyway: Action, try_again: Callable[[], object]) -> None:
        """Names the unfinished work, and offers to save what can be saved before trying again."""
        offers = (page.offer_to_save(try_again) for page in self.pages.built.values())
        save = next(filter(None, offers), None)
        self.notices.post(
            self.pages.unfinished_work(),
            Tone.WARNING,
            save or anyway,
            UNFINISHED,
            other_action=save and anyway,
        )

    def _lay_out(self, stage: QWidget) -> None:
        pack(QVBoxLayout(stage), self.banner, self.pages)
        self.setCentralWidget(central := QWidget())
        pack(QVBoxLayout(central), pack(QHBoxLayout(), self.rail, stage), self.strip)

    def _fill_screen(self, full: bool) -> None:
        state, flag = self.windowState(), Qt.WindowState.WindowFullScreen
        self.setWindowState(state | flag if full else state & ~flag)
        self._follow_window_state()

    def _follow_window_state(self) -> None:
        full = self.isFullScreen() or self.clinical
        self.rail.setVisible(not full)
        self.menuBar().setVisible(not full)
        self._escape.setEnabled(full and not self.clinical)
        self.pages.set_full_screen(full)

    def _tell_of_capture(self) -> None:
        for page in self.pages.built.values():
            page.captured()

    def _refresh(self) -> None:
        self.pages.follow_rig()
        self.strip.refresh()
        self.banner.refresh(self.pages.name in CLINICAL_PAGES)
        self._relay_light_message()
        self._relay_listener_fault()
        self._relay_camera_problem()
        self._announce_probe()
        if UNFINISHED in self.notices.shown and not self.pages.unfinished_work():
            self.notices.withdraw(UNFINISHED)
        self.notices.arrange()
        if warning := self.session.abandoned_light:
            self.session.abandoned_light = ""
            self.notices.fault(warning)

    def _relay_light_message(self) -> None:
        """Faults, the idle warning and the cap. A manual light's instructions are for the page that asked."""
        status = light.status if (light := self.session.light) else None
        message = status.message if status and not status.manual else ""
        if message == self._light_message:
            return
        self._light_message = message
        if status and message:
            tone = Tone.FAULT if status.state is LightState.FAULT else Tone.WARNING
            self.notices.post(message, tone, key="light")
        else:
            self.notices.withdraw("light")

    def _relay_listener_fault(self) -> None:
        """Posts one notice for each spell of faults, during which the picture may still look well."""
        cameras = rig.cameras.values() if (rig := self.session.rig) else ()
        fault = next(filter(None, (camera.listener_fault() for camera in cameras)), "")
        if fault and not self._listener_fault:
            self.notices.post(fault, Tone.FAULT, key="listener")
        self._listener_fault = fault

    def _relay_camera_problem(self) -> None:
        """Shows a feature that spoils a camera's frames, since the picture may not give it away."""
        cameras = rig.cameras.values() if (rig := self.session.rig) else ()
        texts = (f"{each.name}: {text}" for each in cameras if each.info for text in each.info.problems)
        if (problem := next(texts, "")) == self._camera_problem:
            return
        self._camera_problem = problem
        if problem:
            self.notices.post(problem, Tone.FAULT, key="camera problem")
        else:
            self.notices.withdraw("camera problem")

    def _announce_probe(self) -> None:
        """Names a probe that the rig has switched to by itself."""
        if (rig := self.session.rig) is None or (status := rig.probe_status).state == "loading":
            return
        if status.probe_id != self._probe_id and status.was_recognised:
            self.notices.post(
                f"{status.name} was recognised, and its calibration is in use.", Tone.GOOD, key="probe"
            )
        self._probe_id = status.probe_id

    def _switch_light_off(self) -> None:
        if (light := self.session.light) is None:
            return
        off = light.off()
        if light.status.manual:
            self.notices.post("This light is set by hand: switch it off at its controller.", Tone.WARNING)
        else:
            self.jobs.run(
                partial(off.result, _TIMEOUT_S),
                failed=partial(self.notices.post, tone=Tone.FAULT, key="light"),
            )

    def _forget_calibration_dialog(self) -> None:
        if self.calibration:
            self.calibration.deleteLater()
        self.calibration = None
