"""What a run shows while it goes: its numbers, a before and after, and its curves."""

import numpy as np
from PySide6.QtWidgets import QProgressBar, QSizePolicy, QTabWidget, QVBoxLayout, QWidget

from uncomb.app.ui.widgets.controls import label, row
from uncomb.app.ui.widgets.image_view import ImageView, Viewport
from uncomb.app.ui.widgets.picture import Picture
from uncomb.app.ui.widgets.readout import Readout
from uncomb.app.ui.workspaces.train.charts import BrightnessLines, Curves, OpticsCharts
from uncomb.app.workflows.training.process import Status
from uncomb.app.workflows.training.run import TrainingResult
from uncomb.models.training.monitor import TrainingPreview

_BAR_STEPS = 1000


class Board(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.title, self._bar = label(role="title", wrap=True), QProgressBar(maximum=_BAR_STEPS)
        self.left, self.spent = Readout("Time left", digits=8), Readout("Trained for", digits=8)
        self.score = Readout("Best validation", "dB", digits=5)
        viewport = Viewport(self)
        self.views = [ImageView(viewport) for _ in range(3)]
        self.curves, self.lines = Curves(), BrightnessLines()
        self.tabs = QTabWidget()
        self.tabs.addTab(self.curves, "Curves")
        self.tabs.addTab(self.lines, "Brightness mapping")
        self.optics, self.optics_figures, self._optics_tab = OpticsCharts(), label(wrap=True), QWidget()
        column = QVBoxLayout(self._optics_tab)
        column.setContentsMargins(4, 6, 4, 0)
        column.addWidget(self.optics_figures)
        column.addWidget(self.optics, 1)
        self.tabs.addTab(self._optics_tab, "Measured optics")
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
            self.curves.show_history((), score_title, None)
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
        kept = _kept_score(status)
        self.score.show_value(None if kept is None else f"{kept:.2f}")
        if (status.history, status.first_score) != (shown.history, shown.first_score):
            self.curves.show_history(status.history, self._score_title, status.first_score)
        if status.preview and status.preview is not shown.preview:
            self._show_preview(status.preview)
        if status.result and status.result is not shown.result:
            self._show_result(status.result)

    def _show_result(self, result: TrainingResult) -> None:
        """Offers a tab for what the model measured of the rig."""
        whitening, optics = result.record.get("whitening"), result.optics
        if whitening:
            self.lines.show_whitening(whitening)
        if optics:
            self.optics.show_optics(optics)
            self.optics_figures.setText(optics.describe())
        for tab, shown in ((self.lines, whitening), (self._optics_tab, optics)):
            self.tabs.setTabVisible(self.tabs.indexOf(tab), bool(shown))
        self.tabs.tabBar().setVisible(bool(whitening or optics))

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


def _kept_score(status: Status) -> float | None:
    """Returns the score of the weights that the run keeps, which may be the ones that it started with."""
    if status.result and "validation_db" in status.result.record.get("scores", {}):
        return float(status.result.record["scores"]["validation_db"])
    scores = [status.first_score, *(point.score for point in status.history)]
    return max((score for score in scores if score is not None), default=None)


def _clock(seconds: float) -> str:
    minutes, seconds = divmod(round(seconds), 60)
    if minutes >= 60:
        return f"{minutes // 60} h {minutes % 60} min"
    return f"{minutes} min {seconds:02} s" if minutes else f"{seconds} s"
