"""The Review page: a capture as it was seen, or restored afresh, with its notes."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QHBoxLayout, QVBoxLayout, QWidget

from uncomb.app.storage.capture_notes import CaptureNotes
from uncomb.app.storage.clip.reader import Clip
from uncomb.app.storage.exports.content import DisplayedPicture
from uncomb.app.ui.jobs import Job
from uncomb.app.ui.page import Context, Page
from uncomb.app.ui.theme import Tone, set_large
from uncomb.app.ui.widgets.buttons import Segments, Toggle
from uncomb.app.ui.widgets.case_form import CaseForm
from uncomb.app.ui.widgets.controls import frame, label, pack, row
from uncomb.app.ui.widgets.forms import Panel, Section
from uncomb.app.ui.widgets.instruments import Instruments
from uncomb.app.ui.workspaces.review.browser import Browser
from uncomb.app.ui.workspaces.review.case_sharing import CaseSharing
from uncomb.app.ui.workspaces.review.case_tools import CaseTools
from uncomb.app.ui.workspaces.review.exports import Exports, Shown
from uncomb.app.ui.workspaces.review.notes import NotesEditor
from uncomb.app.ui.workspaces.review.pane import FrameRequest, PicturePane
from uncomb.app.ui.workspaces.review.ruler import Ruler
from uncomb.app.ui.workspaces.review.transport import Transport
from uncomb.app.ui.workspaces.review.view_options import ViewOptions
from uncomb.app.workflows.cases.identity import identifiers_of, name_of
from uncomb.app.workflows.review.clip_list import OpenedCapture, open_capture

_TABS = {"view": "View", "notes": "Notes", "share": "Share", "case": "Case"}
_PANEL_WIDTHS = {False: 320, True: 372}
_LAYOUT_MS = 50
"""Long enough for a new line in the panel to have been given its place."""


class ReviewPage(Page):
    refresh_ms = 8

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._clip: Clip | None = None
        self._opening: Job | None = None
        self._followed_case, self._shown_case, self._shown_index = "", "", -1
        self.browser = Browser(context)
        self.pane = PicturePane(context.jobs, self)
        self.view = self.pane.view
        self.second = PicturePane(context.jobs, self, self.view.viewport)
        self.instruments = Instruments(self.view, context)
        self.options, self.editor = ViewOptions(), NotesEditor(context, lambda: self.browser.case)
        self.method, self.details = self.options.method, self.options.details
        self.transport = Transport(context.jobs, self.editor)
        self.ruler = Ruler(self.instruments, self.pane, self.editor)
        self.key_image = Toggle("Key image", "Y", self._mark_key_image)
        self.patient, self.identifiers = label(role="title", wrap=True), label(role="muted", wrap=True)
        self.caution = label(wrap=True)
        self.exports = Exports(context, self._to_export)
        self.sharing = CaseSharing(context, lambda: self.browser.case)
        self.tools = CaseTools(context, self.browser, lambda: bool(self.unfinished_work()))
        self._panel, self.case_form, self.tabs = Panel(), CaseForm(context), Segments(_TABS)
        self._side = frame("panel")
        self._lay_out()
        self._connect()
        self._open(None)

    @property
    def picture(self) -> DisplayedPicture | None:
        """The picture on the screen, which is what an export of this frame writes."""
        return self.pane.picture

    def entered(self) -> None:
        case = self.context.session.case
        if case and case.id != self._followed_case:
            self._followed_case = case.id
            self.browser.open(case.folder)
        else:
            self.browser.reload()

    def left(self) -> None:
        self.transport.pause()
        self.editor.save_typing()
        self.tools.reset()
        self._close_form()

    def captured(self) -> None:
        """Live leaves the list to be read when this page is next shown."""
        if not self.timer.isActive():
            self._followed_case = ""
            return
        # The clip in view may have been opened while it was still being written.
        if self._clip is None or self._clip.is_unclosed:
            self._open(self.browser.clip)
        self.entered()

    def case_changed(self) -> None:
        self._followed_case = ""
        self.browser.open(None)
        for picker in (self.browser.picker, self.tools.target):
            picker.forget_search()

    def set_clinical(self, clinical: bool) -> None:
        set_large(self, clinical)
        for panel in (self._side, self._panel, self.case_form):
            panel.setFixedWidth(_PANEL_WIDTHS[clinical])
        for part in (
            self.pane,
            self.second,
            self.sharing,
            self.browser,
            self.exports,
            self.options,
            self.tools.target,
        ):
            part.set_clinical(clinical)

    def unfinished_work(self) -> str:
        return "An export is running." if self.exports.is_busy or self.sharing.is_busy else ""

    def shut_down(self) -> None:
        self.exports.cancel()
        self.sharing.cancel()

    def refresh(self) -> None:
        session = self.context.session
        if session.clip_to_review:
            self.browser.open(session.clip_to_review)
            session.clip_to_review = None
        self.transport.advance()
        self.exports.refresh()
        self.sharing.refresh()
        index, playing = self.transport.slider.value(), self.transport.play.isChecked()
        self.pane.ask_for(FrameRequest(index, self.options.treatment(), playing))
        beside = self.options.treatment_beside()
        self.second.view.setVisible(beside is not None)
        if beside:
            self.second.ask_for(FrameRequest(index, beside, playing))
        # The picture comes first.
        if self.pane.request and not session.recording:
            self.transport.judge_more()

    def _lay_out(self) -> None:
        about, self._switches = Section(""), self._panel.section("")
        about.form.setVerticalSpacing(2)
        for text in (self.patient, self.identifiers, self.caution):
            about.add(text)
        self._about = about
        self._switches.add(row(self.options.unenhanced, self.options.best_still, spacing=6))
        self._marking = (
            row(self.ruler.button, self.key_image, spacing=6),
            row(self.ruler.reading, self.ruler.remove),
        )
        for buttons in self._marking:
            self._switches.add(buttons)
        self._panel.section("").add(self.tabs)
        self._tab_contents: dict[str, list[QWidget]] = {
            "view": [self.options],
            "notes": [self.editor],
            "share": [self.exports, self.sharing],
            "case": [self.tools],
        }
        for widgets in self._tab_contents.values():
            for widget in widgets:
                self._panel.add(widget)
        self._show_tab()
        self.case_form.storage.hide()
        middle = pack(
            QVBoxLayout(), pack(QHBoxLayout(), self.view, self.second.view, spacing=1), self.transport
        )
        # The patient never scrolls away, since the banner above may name another.
        pack(QVBoxLayout(self._side), about, self._panel)
        self._side.setFixedWidth(self._panel.width())
        pack(QHBoxLayout(self), self.browser, middle, self._side, self.case_form)
        self.second.view.hide()

    def _connect(self) -> None:
        self.tabs.chosen.connect(self._show_tab)
        self.browser.selected.connect(self._open)
        self.browser.listed.connect(self._show_patient)
        self.case_form.finished.connect(self._close_form)
        self.tools.details_wanted.connect(self._edit_case)
        self.options.best_still.clicked.connect(self.transport.pause)
        # It is of one frame, and too slow to follow the slider.
        self.transport.slider.valueChanged.connect(lambda: self.options.best_still.setChecked(False))
        self.editor.saved.connect(self.browser.reload)
        self.editor.changed.connect(self._show_key_image)
        self.pane.shown.connect(self._follow_picture)
        self.pane.failed.connect(self._follow_failure)
        self.pane.cancelled.connect(self.options.cancel)
        self.second.cancelled.connect(self._close_second)
        for part in (self.pane, self.second, self.exports):
            self.options.contrast_changed.connect(part.set_contrast)
        for section in (self.exports, self.sharing):
            section.told.connect(self._scroll_to)

    def _scroll_to(self, widget: QWidget) -> None:
        QTimer.singleShot(_LAYOUT_MS, self, partial(self._panel.ensureWidgetVisible, widget, 0, 8))

    def _show_tab(self) -> None:
        # The other tabs need the room.
        is_marking = self.tabs.value() in ("view", "notes")
        self.ruler.button.setChecked(is_marking and self.ruler.button.isChecked())
        for buttons in self._marking:
            self._switches.show_row(buttons, is_marking)
        for name, widgets in self._tab_contents.items():
            for widget in widgets:
                widget.setVisible(name == self.tabs.value())

    def _edit_case(self) -> None:
        self._side.hide()
        self.case_form.show()
        self.case_form.begin(self.browser.case)

    def _close_form(self) -> None:
        if self.case_form.isVisible():
            self.view.setFocus()
        self.case_form.hide()
        self.case_form.clear()
        self._side.show()

    def _close_second(self) -> None:
        self.options.beside.show_value("")
        self.second.load(self._clip)

    def _open(self, folder: Path | None) -> None:
        if self._opening:
            self._opening.abandon()
        self._close_form()
        self._load(None, CaptureNotes())
        self.view.viewport.fit()
        if folder:
            self.pane.show_nothing("Opening…")
            fail = partial(self.pane.show_nothing, "This cannot be shown")
            self._opening = self.context.jobs.run(partial(self._read, folder), self._begin, fail)
        else:
            self.pane.show_nothing("Nothing to show", "Choose a case that has captures. Live makes them.")

    def _read(self, folder: Path) -> OpenedCapture:
        # Its notes may still be on their way to the disk.
        self.context.session.cases.wait()
        return open_capture(folder)

    def _begin(self, opened: OpenedCapture) -> None:
        self._load(opened.clip, opened.notes)

    def _load(self, clip: Clip | None, notes: CaptureNotes) -> None:
        self._clip, self._shown_index = clip, -1
        self.instruments.marker.clear()
        for pane in (self.pane, self.second):
            pane.load(clip)
        self.editor.load(clip.folder if clip else None, notes)
        self.transport.load(clip)
        self.options.load(clip)
        self._switches.setEnabled(clip is not None)
        self._show_patient()

    def _show_patient(self) -> None:
        case, clip, session = self.browser.case, self._clip, self.context.session
        if (identity := case.id if case else "") != self._shown_case:
            self._shown_case = identity
            self.exports.case_changed()
        caution = ""
        if case and clip and clip.header.case != case.id:
            case, caution = None, "This capture lies in a case that it was not made under."
        elif case and session.case and not session.cases.is_open(case):
            caution = "This is not the open case."
        self.patient.setText(name_of(case) if case else "No case" if clip else "No capture")
        self.identifiers.setText(identifiers_of(case.patient) if case else "")
        self.caution.tell(caution, Tone.WARNING)
        self._about.show_row(self.identifiers, bool(self.identifiers.text()))
        self._about.show_row(self.caution, bool(caution))

    def _follow_picture(self) -> None:
        if not (self.pane.screen and self.pane.request and self.picture):
            return
        index = self.pane.request.index
        if index != self._shown_index:
            self._shown_index = index
            self.instruments.frame_changed()
        self.details.setText(self.pane.screen.describe(index))
        self.transport.note(index, self.picture.restored)
        self._show_key_image()

    def _follow_failure(self) -> None:
        self.transport.pause()
        self.instruments.marker.clear()
        self.details.clear()

    def _mark_key_image(self) -> None:
        index = self.transport.slider.value() if self.key_image.isChecked() else None
        self.editor.edit(lambda notes: replace(notes, key_frame=index))

    def _show_key_image(self) -> None:
        self.key_image.setChecked(self.editor.notes.key_frame == self.transport.slider.value())

    def _to_export(self) -> Shown | None:
        if self._clip and (request := self.pane.request) and (picture := self.picture):
            return self._clip, request.index, request.treatment, picture
        return None
