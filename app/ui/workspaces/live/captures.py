"""Joins the buttons and the pedals to the capture controller, and tells how each capture ended."""

import time
from collections.abc import Callable
from functools import partial

from PySide6.QtCore import QObject, QTimer

from uncomb.app.storage.clip.progress import RecordingProgress
from uncomb.app.ui.page import Context
from uncomb.app.ui.theme import Tone
from uncomb.app.workflows.live.engine import LiveEngine, LiveSnapshot
from uncomb.app.workflows.live.mapper import Mapper
from uncomb.app.workflows.record.controller import CaptureController, Work
from uncomb.drivers.camera import Frame
from uncomb.models.errors import UncombError

_NEWS_S = 2.5
"""How long a confirmation stays on the picture: enough to look up from the patient."""
_BOUNCE_S = 0.3
"""A pedal that bounces would otherwise stop the recording that it has just started."""


class Captures(QObject):
    """Captures from any page. `on_screen` gives Live's picture, if in view, and whether it is frozen."""

    def __init__(
        self,
        context: Context,
        engine: LiveEngine,
        on_screen: Callable[[], tuple[LiveSnapshot | None, bool]],
        parent: QObject,
    ) -> None:
        super().__init__(parent)
        self.controller = CaptureController(context.session, engine)
        self._context, self._on_screen = context, on_screen
        self._saving = 0
        self._saved_frame: Frame | None = None
        self._news, self._news_until_s, self._toggled_s = "", 0.0, 0.0
        self._timer = QTimer(self, interval=100)
        self._timer.timeout.connect(self._tell_of_recordings)
        self._timer.start()
        context.pedals.pressed.connect(self.act)

    @property
    def news(self) -> str:
        """Good news goes on the picture's corner, since a notice would cover the field."""
        return self._news if time.perf_counter() < self._news_until_s else ""

    def act(self, action: str) -> None:
        """Carries out a pedal's action: "snapshot", "recent" or "record"."""
        if action == "snapshot":
            self._snapshot(*self._on_screen())
        elif action == "recent":
            keep = partial(self.controller.keep_recent, frozen=self._on_screen()[1])
            self._save("The video", keep, lambda done: f"Last {done.length} saved")
        elif time.perf_counter() - self._toggled_s > _BOUNCE_S:
            self._toggled_s = time.perf_counter()
            self._toggle_recording()

    def save_frozen(self, shown: LiveSnapshot) -> None:
        """Saves a frozen picture, unless a snapshot has kept its frame already."""
        if shown.frame is not self._saved_frame:
            self._snapshot(shown, True)

    def forget_news(self) -> None:
        self._news, self._saved_frame = "", None

    def save_mosaic(self, mapper: Mapper, um_per_px: float | None, saved: Callable[[], object]) -> None:
        def describe(done: RecordingProgress) -> str:
            saved()
            return f"Mosaic saved as {done.frames} pieces" if done.frames > 1 else "Mosaic saved"

        self._save("The mosaic", partial(self.controller.keep_mosaic, mapper, um_per_px), describe)

    def unfinished_work(self) -> str:
        if self._context.session.recording:
            return "A recording is running."
        return "A capture is being saved." if self._saving or self.controller.is_writing else ""

    def close(self) -> None:
        self._timer.stop()
        self.controller.close()

    def _snapshot(self, shown: LiveSnapshot | None, frozen: bool) -> None:
        self._saved_frame = shown.frame if shown and frozen else None
        self._save(
            "The snapshot", partial(self.controller.snapshot, shown, frozen), lambda _: "Snapshot saved"
        )

    def _toggle_recording(self) -> None:
        if self._context.session.recording:
            self.controller.stop_recording()
            return
        self._context.notices.withdraw("recording")
        try:
            self.controller.start_recording()
        except UncombError as error:
            self._context.notices.post(f"Not recording. {error}", Tone.FAULT, key="recording")

    def _save(
        self, what: str, prepare: Callable[[], Work], describe: Callable[[RecordingProgress], str]
    ) -> None:
        def fail(cause: str) -> None:
            self._saving -= 1
            self._saved_frame = None
            self._context.notices.post(f"{what} was not saved. {cause}", Tone.FAULT, key=what)

        def finish(done: RecordingProgress) -> None:
            self._saving -= 1
            self._context.notices.withdraw(what)
            self._announce(describe(done), done)

        self._saving += 1
        try:
            self._context.jobs.run(prepare(), finish, fail)
        except UncombError as error:
            fail(str(error))

    def _tell_of_recordings(self) -> None:
        for done, is_closed in self.controller.take_ended():
            if done.fault:
                kept = f"The first {done.length} are kept." if done.frames else "Nothing was saved."
                text = f"Recording stopped. {done.fault} {kept if is_closed else ''}".strip()
                self._context.notices.post(text, Tone.FAULT, key="recording")
                self._context.captured()
            elif is_closed and done.frames:
                self._announce(f"Recording of {done.length} saved", done)

    def _announce(self, text: str, done: RecordingProgress) -> None:
        case = self._context.session.case
        if done.folder and not (case and case.folder == done.folder.parent):
            text += " in the last case"
        self._news, self._news_until_s = text, time.perf_counter() + _NEWS_S
        self._context.captured()
        if done.lost:
            self._context.notices.post(
                f"{text}, but the camera lost {done.lost:,} of its frames.", Tone.WARNING
            )
        elif self._on_screen()[0] is None:
            self._context.notices.post(f"{text}.", Tone.GOOD, key="captured")
