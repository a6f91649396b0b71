"""What a run shows while it goes: its numbers, a before and after, and its curves."""

import numpy as np
from PySide6.QtWidgets import QProgressBar, QSizePolicy, QTabWidget, QVBoxLayout, QWidget

from uncomb.app.ui.widgets.controls import label, row
from uncomb.app.ui.widgets.image_view import ImageView, Viewport
from uncomb.app.ui.widgets.picture import Picture
from uncomb.app.ui.widgets.readout import Readout
from uncomb.app.ui.workspaces.train.charts import BrightnessLines, Curves
from uncomb.app.workflows.training.process import Status
from uncomb.models.training.monitor import TrainingPreview

_BAR_STEPS = 1000


class Board(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.title, self._bar = label(role="title", wrap=True), QProgressBar(maximum=_BAR_STEPS)
        self.left, self.spent = Readout("Time left", digits=8), Readout("Trained for", digits=8)
        self.score = Readout("Validation", "dB", digits=5)
        viewport = Viewport(self)
        self.views = [ImageView(viewport) for _ in range(3)]
        self.curves, self.lines = Curves(), BrightnessLines()
        self.tabs = QTabWidget()
        self.tabs.addTab(self.curves, "Curves")
        self.tabs.addTab(self.lines, "Brightness mapping")
        self._shown, self._score_title = Status(), ""
        header = row(self.title, self.score, self.spent, self.left, spacing=16)
        header.layout().setStretch(0, 1)  # type: ignore[union-attr]
        layout = QVBoxLayout(self)
        layout.setContentsMargins(16, 12, 16, 8)
        layout.setSpacing(10)
        layout.addWidget(header)
        layout.addWidget(self._bar)
        layout.addWidget(row(*self.views), 5)
        layout.addWidget(self.tabs, 4)
        self.tabs.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)

    def begin(self, score_title: str) -> None:
        if self._shown.history:
            self.curves.show_history((), score_title)
        self._shown, self._score_title = Status(), score_title
        self.tabs.setCurrentIndex(0)
        self.tabs.tabBar().hide()
        for view in self.views:
            view.show_pictures()
        self.views[1].show_message("Waiting for a preview…")

    def show_status(self, status: Status, title: str) -> None:
        shown, self._shown = self._shown, status
        self.title.setText(title)
        self._bar.setValue(round(_BAR_STEPS * status.done))
        self.left.setVisible(not status.ended)
        self.left.show_value(None if status.seconds_left is None else _clock(status.seconds_left))
        if status.ended:
            self.views[1].show_message()
        self.spent.show_value(_clock(status.seconds) if status.seconds else None)
        self.score.show_value(f"{status.history[-1].score:.2f}" if status.history else None)
        if status.history != shown.history:
            self.curves.show_history(status.history, self._score_title)
        if status.preview and status.preview is not shown.preview:
            self._show_preview(status.preview)
        if status.result and status.result is not shown.result and "whitening" in status.result.record:
            self.lines.show_whitening(status.result.record["whitening"])
            self.tabs.tabBar().show()

    def _show_preview(self, preview: TrainingPreview) -> None:
        """The result shares the truth's levels, so that a wrong brightness shows."""
        own, truths = (
            (0.0, 1.05 * float(np.percentile(image, 99.9))) for image in (preview.before, preview.truth)
        )
        pictures = (
            Picture(preview.before, own, "Before"),
            Picture(preview.after, truths, "After"),
            Picture(preview.truth, truths, "Ground truth"),
        )
        for view, picture in zip(self.views, pictures, strict=True):
            view.show_message()
            view.show_pictures(picture)


def _clock(seconds: float) -> str:
    minutes, seconds = divmod(round(seconds), 60)
    if minutes >= 60:
        return f"{minutes // 60} h {minutes % 60} min"
    return f"{minutes} min {seconds:02} s" if minutes else f"{seconds} s"
