"""Playing, scrubbing through and trimming a clip."""

import time
from functools import partial

from PySide6.QtWidgets import QFrame, QVBoxLayout

from uncomb.app.storage.capture_notes import CaptureNotes
from uncomb.app.storage.clip.reader import Clip
from uncomb.app.ui.jobs import Jobs
from uncomb.app.ui.widgets.buttons import Button
from uncomb.app.ui.widgets.controls import label, pack, row
from uncomb.app.ui.workspaces.review.notes import NotesEditor
from uncomb.app.ui.workspaces.review.timeline import TimelineSlider
from uncomb.app.workflows.review.timeline import Timeline
from uncomb.models.restoration.restored import Restored

_FRAMES_IN_A_JOB = 20
"""Judging stops this soon after playing starts or the page is left: a few tenths of a second."""
_KEY = "timeline"


class Transport(QFrame):
    """The timeline and its buttons: play, step, the best frame, and the in and out points."""

    def __init__(self, jobs: Jobs, editor: NotesEditor) -> None:
        super().__init__()
        self.setProperty("role", "strip")
        self._jobs, self._editor = jobs, editor
        self._clip: Clip | None = None
        self._timeline: Timeline | None = None
        self._origin_s = 0.0
        """When the clip's first frame would have been played."""
        self.play, self.slider = Button("Play", key="Space", checkable=True), TimelineSlider()
        self._clock = label(role="muted")
        back = Button("\N{MINUS SIGN}1", partial(self._step, -1), "quiet", "Left")
        forward = Button("+1", partial(self._step, 1), "quiet", "Right")
        self._best = Button("Best frame", self._go_to_best, key="B")
        self._in = Button("In", self._mark_in, key="[", checkable=True)
        self._out = Button("Out", self._mark_out, key="]", checkable=True)
        self._in.setToolTip("Exports start at this frame. Press it again on that frame to undo it")
        self._out.setToolTip("Exports end at this frame. Press it again on that frame to undo it")
        buttons = row(self.play, back, forward, self._best, None, self._in, self._out, spacing=4)
        pack(QVBoxLayout(self), row(self.slider, self._clock), buttons, spacing=4).setContentsMargins(
            10, 2, 10, 6
        )
        for button, name in ((back, "Previous frame"), (forward, "Next frame")):
            button.key.setAutoRepeat(True)
            button.setAccessibleName(name)
            button.setToolTip(name)
        self.play.toggled.connect(self._start)
        self.slider.actionTriggered.connect(self.pause)
        self.slider.sliderPressed.connect(self.pause)
        self.slider.valueChanged.connect(self._show_time)
        editor.changed.connect(self._show_notes)

    def load(self, clip: Clip | None) -> None:
        """Shows a clip at its key frame, or else at its in point. The editor must have its notes already."""
        self.pause()
        is_video = clip is not None and len(clip) > 1
        self._clip, self._timeline = clip, Timeline(clip) if clip and is_video else None
        self.setVisible(is_video)
        notes = self._editor.notes
        self.slider.setRange(0, len(clip) - 1 if clip else 0)
        self.slider.setValue((notes.in_frame or 0) if notes.key_frame is None else notes.key_frame)
        self._show_time()
        self._show_verdicts()

    def judge_more(self) -> None:
        """Works on the timeline, unless the clip is playing."""
        timeline = self._timeline
        if timeline and not (timeline.is_complete or self.play.isChecked() or self._jobs.is_busy(_KEY)):
            work = partial(timeline.advance, _FRAMES_IN_A_JOB)
            self._jobs.run(work, lambda _: self._show_verdicts(), partial(self._give_up, timeline), _KEY)

    def note(self, index: int, restored: Restored) -> None:
        """Adds the warnings of a picture that was shown to the timeline."""
        if self._timeline and restored.warnings:
            self._timeline.note(index, restored.warnings)
            self._show_verdicts()

    def pause(self) -> None:
        self.play.setChecked(False)

    def advance(self) -> None:
        """Follows the clock, so that a slow method skips frames and the speed stays true."""
        if self._clip and self.play.isChecked():
            self.slider.setValue(self._clip.index_at(time.perf_counter() - self._origin_s))
            if self.slider.value() == self.slider.maximum():
                self.pause()

    def _start(self, playing: bool) -> None:
        self.play.setText("Pause" if playing else "Play")
        if playing and self._clip:
            if self.slider.value() == self.slider.maximum():
                self.slider.setValue(0)
            self._origin_s = time.perf_counter() - self._clip.entries[self.slider.value()].time_s

    def _step(self, frames: int) -> None:
        self.pause()
        self.slider.setValue(self.slider.value() + frames)

    def _give_up(self, timeline: Timeline, cause: str) -> None:
        if timeline is self._timeline:
            self._timeline = None
            self._best.setToolTip(cause)

    def _show_verdicts(self) -> None:
        timeline = self._timeline
        verdicts = timeline.verdicts() if timeline else None
        self.slider.show_verdicts(verdicts)
        is_judging = verdicts is not None and verdicts.judged < len(verdicts.good)
        self._best.setText("Best so far" if is_judging else "Best frame")
        self._best.setEnabled(verdicts is not None and verdicts.best is not None)
        self._best.setToolTip("The steadiest and sharpest frame without a warning")

    def _go_to_best(self) -> None:
        if self.slider.verdicts and self.slider.verdicts.best is not None:
            self.pause()
            self.slider.setValue(self.slider.verdicts.best)

    def _mark_in(self) -> None:
        self._editor.edit(partial(CaptureNotes.with_in_point, frame=self.slider.value()))

    def _mark_out(self) -> None:
        self._editor.edit(partial(CaptureNotes.with_out_point, frame=self.slider.value()))

    def _show_notes(self) -> None:
        notes = self._editor.notes
        self.slider.show_notes(notes)
        self._in.setChecked(notes.in_frame is not None)
        self._out.setChecked(notes.out_frame is not None)

    def _show_time(self) -> None:
        if clip := self._clip:
            index = self.slider.value()
            self._clock.setText(f"{clip.entries[index].time_s:.2f} s · {index + 1:,} of {len(clip):,}")
            widest = f"{clip.entries[-1].time_s:.2f} s · {len(clip):,} of {len(clip):,}"
            self._clock.setMinimumWidth(self._clock.fontMetrics().horizontalAdvance(widest) + 4)
