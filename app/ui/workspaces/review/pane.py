"""One view of the clip under review, with the work of making its pictures."""

import time
from dataclasses import dataclass
from functools import partial

from PySide6.QtCore import QObject, Signal

from uncomb.app.storage.clip.reader import Clip
from uncomb.app.storage.exports.content import DisplayedPicture
from uncomb.app.ui.jobs import Job, Jobs
from uncomb.app.ui.theme import Tone
from uncomb.app.ui.widgets.annotations import Badge, warning_badges
from uncomb.app.ui.widgets.buttons import Button
from uncomb.app.ui.widgets.image_view import ImageView, Viewport
from uncomb.app.ui.widgets.picture import Picture
from uncomb.app.workflows.plain_names import in_plain_words
from uncomb.app.workflows.review.player import Player, Treatment
from uncomb.app.workflows.review.screen import ContrastSetting, Screen

_BUSY_AFTER_S = 0.6
"""A picture that takes longer is said to be on its way, and is given up if another method is asked for."""


@dataclass(frozen=True)
class FrameRequest:
    """A picture that the user has asked for."""

    index: int
    treatment: Treatment
    playing: bool


class PicturePane(QObject):
    """Shows a clip's frames. Each clip has a player of its own, so a slow method holds up no other."""

    shown = Signal()
    failed = Signal()
    cancelled = Signal()

    def __init__(self, jobs: Jobs, parent: QObject, viewport: Viewport | None = None) -> None:
        super().__init__(parent)
        self._jobs, self.view = jobs, ImageView(viewport)
        self.screen: Screen | None = None
        self.request: FrameRequest | None = None
        """What the picture on the screen was made for."""
        self._automatic: DisplayedPicture | None = None
        self._contrast = ContrastSetting()
        self._asked: FrameRequest | None = None
        self._job: Job | None = None
        self._began_s, self._clinical = 0.0, False
        self._cancel = Button("Cancel", self.cancelled.emit)
        self.view.add_remedy(self._cancel)
        self._cancel.hide()

    @property
    def picture(self) -> DisplayedPicture | None:
        """The picture on the screen, with its contrast."""
        return self._automatic and self._contrast.apply(self._automatic)

    def load(self, clip: Clip | None) -> None:
        if self._job:
            self._job.abandon()
        self.screen = Screen(Player(clip)) if clip else None
        self._job = self._asked = None
        self.show_nothing()

    def show_nothing(self, title: str = "", detail: str = "") -> None:
        self.request = self._automatic = None
        self._cancel.hide()
        self.view.show_pictures()
        self.view.show_badges(())
        self.view.show_message(title, detail)

    def set_clinical(self, clinical: bool) -> None:
        self._clinical = clinical
        self.view.set_clinical(clinical)
        self._paint()

    def set_contrast(self, contrast: ContrastSetting) -> None:
        self._contrast = contrast
        self._paint()

    def ask_for(self, request: FrameRequest) -> None:
        """Starts on a picture unless it is shown or under way. Call it often, since it tells of delay too."""
        if self.screen is None:
            return
        if self._job and self._asked:
            if time.perf_counter() - self._began_s < _BUSY_AFTER_S:
                return
            if request.treatment == self._asked.treatment:
                # A draft of this very picture already says that more is to come.
                if self.request != self._asked:
                    self.view.show_message("Working…", "This picture takes a while on this computer.")
                    self._cancel.show()
                return
            # A frame cannot be interrupted, so it is left to finish unseen, with its player.
            self.load(self.screen.player.clip)
        if request != self._asked:
            self._asked, self._began_s = request, time.perf_counter()
            work = partial(self.screen.show, request.index, request.treatment, request.playing)
            self._job = self._jobs.run(work, partial(self._show, request), self._fail)

    def _show(self, request: FrameRequest, shown: tuple[DisplayedPicture, bool]) -> None:
        assert self.screen
        self._job, self.request, (self._automatic, is_final) = None, request, shown
        restored, clip = self._automatic.restored, self.screen.player.clip
        source = clip.header.source
        badges = [Badge("RECORDED" if source == "live" else f"RECORDED · {source}", Tone.NEUTRAL)]
        badges += warning_badges(restored.warnings)
        if request.treatment.best_still:
            is_fused = restored.provenance.fuse > 1
            badges.append(Badge("Best still" if is_fused else "No neighbouring frame matches", Tone.NEUTRAL))
        elif self.screen.player.made_anew(request.index, restored.provenance):
            badges.append(Badge("Fused anew, by a later method", Tone.NEUTRAL))
        if not (is_final or request.playing):
            badges.append(Badge("Fusing earlier frames…", Tone.NEUTRAL))
            self._asked = None
        self._cancel.hide()
        self.view.show_message()
        self.view.show_badges(badges)
        self.view.show_scale_bar(clip.entries[request.index].conditions.um_per_px)
        self._paint()
        self.shown.emit()

    def _paint(self) -> None:
        if self.screen and self.request and (picture := self.picture):
            restored = picture.restored
            caption, field = self.screen.caption(restored), self.screen.field(self.request.index)
            caption = in_plain_words(caption) if self._clinical else caption
            self.view.show_pictures(
                Picture(restored.image, picture.window, caption, warnings=restored.warnings, field=field)
            )

    def _fail(self, cause: str) -> None:
        self._job = None
        self.show_nothing("This cannot be shown", cause)
        self.failed.emit()
