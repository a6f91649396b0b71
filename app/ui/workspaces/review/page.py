"""The Review page: a capture as it was seen, or restored afresh."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

from PySide6.QtWidgets import QHBoxLayout, QVBoxLayout

from uncomb.app.ui.jobs import Job
from uncomb.app.ui.page import Context, Page
from uncomb.app.ui.theme import Tone
from uncomb.app.ui.widgets.annotations import Badge
from uncomb.app.ui.widgets.controls import Button, Choice, label, row
from uncomb.app.ui.widgets.files import MODELS, ask_file
from uncomb.app.ui.widgets.forms import Panel
from uncomb.app.ui.widgets.image_view import ImageView
from uncomb.app.ui.widgets.picture import Picture
from uncomb.app.ui.workspaces.review.browser import Browser
from uncomb.app.ui.workspaces.review.exports import Exports, Shown
from uncomb.app.ui.workspaces.review.ruler import Ruler
from uncomb.app.ui.workspaces.review.transport import Transport
from uncomb.app.workflows.live.recipes import DISAGREES, FALLBACK, FUSED_FRAMES, method_title
from uncomb.app.workflows.review.player import AS_SEEN, RAW, Player, Treatment
from uncomb.app.workflows.review.screen import Screen, Still
from uncomb.app.workflows.review.shelf import open_for_review
from uncomb.models.restoration.methods import METHODS

_ASK = "?"
_METHODS = {AS_SEEN: "As seen", RAW: "Raw"} | {name: name for name in METHODS}
_KEY = "review"


@dataclass(frozen=True)
class _Request:
    index: int
    treatment: Treatment
    playing: bool


class ReviewPage(Page):
    refresh_ms = 8

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._screen: Screen | None = None
        self._job: Job | None = None
        self._asked: _Request | None = None
        self._shown: _Request | None = None
        self._method, self._clinical = AS_SEEN, False
        self._followed_case = ""
        self.browser, self.view, self.transport = Browser(context), ImageView(), Transport()
        self.method, self.ruler = Choice(), Ruler(self.view)
        self.fusion = Button("Fusion", key="U", checkable=True)
        self.kriging = Button("Kriging", key="K", checkable=True)
        self.patient, self.details = label(role="title", wrap=True), label(role="muted", wrap=True)
        self.exports = Exports(context, self._to_export)
        self._lay_out()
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
        self._clinical, self.view.label_size = clinical, 1.4 if clinical else 1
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
        request = _Request(self.transport.slider.value(), self._treatment(), self.transport.play.isChecked())
        if self._screen and request != self._asked and not self.context.jobs.is_busy(_KEY):
            self._asked = request
            work = partial(self._screen.still, request.index, request.treatment, request.playing)
            self._job = self.context.jobs.run(work, partial(self._show, request), self._fail, _KEY)

    def _lay_out(self) -> None:
        panel = Panel()
        about = panel.section("")
        about.add(self.patient)
        about.add(self.details)
        picture = panel.section("")
        picture.add(self.method, "Method")
        self._switches = row(self.kriging, self.fusion)
        picture.add(self._switches)
        picture.add(self.ruler.button)
        picture.add(self.ruler.reading)
        panel.add(self.exports)
        middle = QVBoxLayout()
        middle.addWidget(self.view, 1)
        middle.addWidget(self.transport)
        layout = QHBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(0)
        layout.addWidget(self.browser)
        layout.addLayout(middle, 1)
        layout.addWidget(panel)

    def _treatment(self) -> Treatment:
        if self.kriging.isChecked():
            return Treatment(FALLBACK)
        fused = self.fusion.isEnabled() and self.fusion.isChecked()
        return Treatment(self._method, FUSED_FRAMES if fused else None)

    def _choose_method(self, method: str) -> None:
        if method == _ASK:
            ask_file(self, "Choose a model", MODELS, lambda path: self._choose_method(str(path)))
        else:
            self._method = method
            self.kriging.setChecked(False)
        own = {} if self._method in _METHODS else {self._method: method_title(self._method)}
        self.method.set_choices(_METHODS | own | ({} if self._clinical else {_ASK: "A model file…"}))
        self.method.show_value(self._method)
        is_video = self._screen is not None and len(self._screen.player.clip) > 1
        self.fusion.setEnabled(is_video and self._method not in (AS_SEEN, RAW))

    def _open(self, folder: Path | None) -> None:
        if self._job:
            self._job.abandon()
        self._screen = self._asked = self._shown = None
        self._fail("")
        self.view.viewport.fit()
        self.transport.load(None)
        self.patient.setText("No capture")
        self._choose_method(AS_SEEN)
        self._enable_switches(False)
        if folder:
            self.view.show_message("Opening…")
            self._job = self.context.jobs.run(partial(open_for_review, folder), self._begin, self._fail, _KEY)
        else:
            self.view.show_message("Nothing to show", "Choose a case. Captures made in Live appear here.")

    def _begin(self, opened: tuple[Player, str]) -> None:
        player, patient = opened
        self._screen = Screen(player)
        self.patient.setText(patient)
        self.transport.load(player.clip)
        self._choose_method(AS_SEEN)
        self._enable_switches(player.clip.header.kind != "mosaic")

    def _enable_switches(self, enabled: bool) -> None:
        self.method.setEnabled(enabled)
        self._switches.setEnabled(enabled)

    def _show(self, request: _Request, still: Still) -> None:
        assert self._screen
        if self._shown is None or self._shown.index != request.index:
            self.ruler.clear()
        self._shown, clip = request, self._screen.player.clip
        source = clip.header.source
        badges = [Badge("RECORDED" if source == "live" else f"RECORDED · {source}", Tone.NEUTRAL)]
        if still.rendered.unfit:
            badges.append(Badge("No calibration fits", Tone.WARNING))
        if still.disagrees:
            badges.append(Badge(DISAGREES, Tone.FAULT))
        self.view.show_message()
        self.view.show_badges(badges)
        self.view.show_scale_bar(clip.entries[request.index].conditions.um_per_px)
        self.view.show_pictures(Picture(still.rendered.image, still.levels, still.rendered.caption))
        self.details.setText(self._screen.describe(request.index))

    def _fail(self, cause: str) -> None:
        self._shown = None
        self.transport.pause()
        self.ruler.clear()
        self.details.clear()
        self.view.show_pictures()
        self.view.show_badges(())
        self.view.show_message("This cannot be shown", cause)

    def _to_export(self) -> Shown | None:
        if self._screen and self._shown:
            return self._screen.player.clip, self._shown.index, self._shown.treatment
        return None
