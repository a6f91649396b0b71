"""The Review page: a capture as it was seen, or restored afresh."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

from PySide6.QtWidgets import QHBoxLayout, QVBoxLayout

from uncomb.app.storage.cases import Case, Patient
from uncomb.app.storage.exports.content import DisplayedPicture
from uncomb.app.ui.jobs import Job
from uncomb.app.ui.page import Context, Page
from uncomb.app.ui.theme import Tone, set_large
from uncomb.app.ui.widgets.annotations import Badge, warning_badges
from uncomb.app.ui.widgets.buttons import Button, Toggle
from uncomb.app.ui.widgets.case_form import CaseForm
from uncomb.app.ui.widgets.controls import Choice, label, pack
from uncomb.app.ui.widgets.files import MODELS, ask_file
from uncomb.app.ui.widgets.forms import Panel
from uncomb.app.ui.widgets.image_view import ImageView
from uncomb.app.ui.widgets.instruments import Instruments
from uncomb.app.ui.widgets.picture import Picture
from uncomb.app.ui.widgets.rig_state import UNENHANCED
from uncomb.app.ui.workspaces.review.browser import Browser
from uncomb.app.ui.workspaces.review.exports import Exports, Shown
from uncomb.app.ui.workspaces.review.ruler import Ruler
from uncomb.app.ui.workspaces.review.transport import Transport
from uncomb.app.workflows.live.captions import RAW
from uncomb.app.workflows.live.loader import FUSED_FRAMES
from uncomb.app.workflows.review.clip_list import open_for_review
from uncomb.app.workflows.review.player import AS_SEEN, Player, Treatment
from uncomb.app.workflows.review.screen import Screen
from uncomb.models.restoration.registry import FALLBACK_METHOD, REGISTRY, method_name

_ASK = "?"
_METHODS = {AS_SEEN: "As seen", RAW: "Raw"} | {name: name for name in REGISTRY}
_KEY = "review"


@dataclass(frozen=True)
class _FrameRequest:
    index: int
    treatment: Treatment
    playing: bool


class ReviewPage(Page):
    refresh_ms = 8

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._screen: Screen | None = None
        self._job: Job | None = None
        self._asked: _FrameRequest | None = None
        self._shown: _FrameRequest | None = None
        self.picture: DisplayedPicture | None = None
        """The picture on the screen, which is what an export of this frame writes."""
        self._method, self._clinical = AS_SEEN, False
        self._followed_case = ""
        self._case: Case | None = None
        """The case of the capture in view."""
        self.browser, self.view, self.transport = Browser(context), ImageView(), Transport()
        self.instruments = Instruments(self.view, context)
        self.method, self.ruler = Choice(), Ruler(self.instruments)
        self.fusion = Toggle("Fusion", "U")
        self.unenhanced = Toggle(UNENHANCED, "K")
        self.patient, self.details = label(role="title", wrap=True), label(role="muted", wrap=True)
        self.exports = Exports(context, self._to_export)
        self._panel, self.case_form = Panel(), CaseForm(context)
        self._edit = Button("", self._edit_case)
        self._lay_out()
        self.case_form.finished.connect(self._close_form)
        self.case_form.saved.connect(lambda: self._open(self.browser.clip))
        self.method.chosen.connect(self._choose_method)
        self.browser.selected.connect(self._open)
        self._open(None)

    def entered(self) -> None:
        case = self.context.session.case
        if case and case.id != self._followed_case:
            self._followed_case = case.id
            self.browser.open(case.folder)
        else:
            self.browser.reload()

    def left(self) -> None:
        self.transport.pause()
        self._close_form()

    def captured(self) -> None:
        """Live leaves the list to be read when this page is next shown."""
        if not self.timer.isActive():
            self._followed_case = ""
            return
        # The clip in view may have been opened while it was still being written.
        if self._screen is None or self._screen.player.clip.is_unclosed:
            self._open(self.browser.clip)
        self.entered()

    def case_changed(self) -> None:
        self._followed_case = ""
        self.browser.open(None)

    def set_clinical(self, clinical: bool) -> None:
        set_large(self, clinical)
        self._clinical = clinical
        self.view.set_clinical(clinical)
        self.browser.set_clinical(clinical)
        self.exports.set_clinical(clinical)
        self._choose_method(self._method)

    def unfinished_work(self) -> str:
        return "An export is running." if self.exports.is_busy else ""

    def shut_down(self) -> None:
        self.exports.cancel()

    def refresh(self) -> None:
        session = self.context.session
        if session.clip_to_review:
            self.browser.open(session.clip_to_review)
            session.clip_to_review = None
        self.transport.advance()
        self.exports.refresh()
        request = _FrameRequest(
            self.transport.slider.value(), self._treatment(), self.transport.play.isChecked()
        )
        if self._screen and request != self._asked and not self.context.jobs.is_busy(_KEY):
            self._asked = request
            work = partial(self._screen.show, request.index, request.treatment, request.playing)
            self._job = self.context.jobs.run(work, partial(self._show, request), self._fail, _KEY)

    def _lay_out(self) -> None:
        self._about = self._panel.section("")
        for widget in (self.patient, self.details, self._edit):
            self._about.add(widget)
        self._tools = self._panel.section("")
        self._tools.add(self.method, "Method")
        for tool in (self.unenhanced, self.fusion, self.ruler.button, self.ruler.reading):
            self._tools.add(tool)
        self._panel.add(self.exports)
        self.case_form.storage.hide()
        middle = pack(QVBoxLayout(), self.view, self.transport)
        pack(QHBoxLayout(self), self.browser, middle, self._panel, self.case_form)

    def _edit_case(self) -> None:
        self._panel.hide()
        self.case_form.show()
        self.case_form.begin(self._case)

    def _close_form(self) -> None:
        if self.case_form.isVisible():
            self.view.setFocus()
        self.case_form.hide()
        self.case_form.fill(Patient())
        self._panel.show()

    def _treatment(self) -> Treatment:
        if self.unenhanced.isChecked():
            return Treatment(FALLBACK_METHOD)
        fused = not self.fusion.isHidden() and self.fusion.isChecked()
        return Treatment(self._method, FUSED_FRAMES if fused else None)

    def _choose_method(self, method: str) -> None:
        if method == _ASK:
            ask_file(self, "Choose a model", MODELS, lambda path: self._choose_method(str(path)))
        else:
            self._method = method
            self.unenhanced.setChecked(False)
        own = {} if self._method in _METHODS else {self._method: method_name(self._method)}
        self.method.set_choices(_METHODS | own | ({} if self._clinical else {_ASK: "A model file…"}))
        self.method.show_value(self._method)
        is_video = self._screen is not None and len(self._screen.player.clip) > 1
        self._tools.show_row(self.fusion, is_video and self._method not in (AS_SEEN, RAW))

    def _open(self, folder: Path | None) -> None:
        if self._job:
            self._job.abandon()
        self._screen = self._asked = self._shown = self._case = None
        self._close_form()
        self._fail("")
        self.view.viewport.fit()
        self.transport.load(None)
        self.patient.setText("No capture")
        self._choose_method(AS_SEEN)
        self._offer_tools()
        if folder:
            self.view.show_message("Opening…")
            self._job = self.context.jobs.run(partial(open_for_review, folder), self._begin, self._fail, _KEY)
        else:
            self.view.show_message("Nothing to show", "Choose a case that has captures. Live makes them.")

    def _begin(self, opened: tuple[Player, str, Case | None]) -> None:
        player, patient, self._case = opened
        self._screen = Screen(player)
        self.patient.setText(patient)
        self.transport.load(player.clip)
        self._choose_method(AS_SEEN)
        self._offer_tools()

    def _offer_tools(self) -> None:
        self._tools.setEnabled(self._screen is not None)
        for switch in (self.method, self.unenhanced):
            switch.setEnabled(not (self._screen and self._screen.player.clip.header.kind == "mosaic"))
        self._about.show_row(self._edit, self._case is not None)
        self._edit.setText("Details…" if self._case and self._case.patient.title else "Name this case…")

    def _show(self, request: _FrameRequest, shown: tuple[DisplayedPicture, bool]) -> None:
        assert self._screen
        self.picture, is_final = shown
        restored = self.picture.restored
        if self._shown is None or self._shown.index != request.index:
            self.instruments.frame_changed()
        self._shown, clip = request, self._screen.player.clip
        source = clip.header.source
        badges = [Badge("RECORDED" if source == "live" else f"RECORDED · {source}", Tone.NEUTRAL)]
        badges += warning_badges(restored.warnings)
        if not (is_final or request.playing):
            badges.append(Badge("Fusing earlier frames…", Tone.NEUTRAL))
            self._asked = None
        self.view.show_message()
        self.view.show_badges(badges)
        self.view.show_scale_bar(clip.entries[request.index].conditions.um_per_px)
        caption, field = self._screen.caption(restored), self._screen.field(request.index)
        self.view.show_pictures(
            Picture(restored.image, self.picture.window, caption, warnings=restored.warnings, field=field)
        )
        self.details.setText(self._screen.describe(request.index))

    def _fail(self, cause: str) -> None:
        self._shown = self.picture = None
        self.transport.pause()
        self.instruments.marker.clear()
        self.details.clear()
        self.view.show_pictures()
        self.view.show_badges(())
        self.view.show_message("This cannot be shown", cause)

    def _to_export(self) -> Shown | None:
        if self._screen and self._shown and self.picture:
            return self._screen.player.clip, self._shown.index, self._shown.treatment, self.picture
        return None
