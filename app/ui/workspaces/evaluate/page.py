"""The Evaluate workspace."""

import threading
from functools import partial
from pathlib import Path

from PySide6.QtWidgets import QHBoxLayout, QListWidget, QProgressBar, QStackedWidget

from uncomb.app.storage.evaluation_report import write_evaluation
from uncomb.app.ui.page import Context, Page
from uncomb.app.ui.theme import Tone
from uncomb.app.ui.widgets.buttons import Button, advise
from uncomb.app.ui.widgets.controls import label, pack, plain_tip, row
from uncomb.app.ui.widgets.files import MODELS, ask_file, ask_folder, open_outside
from uncomb.app.ui.widgets.forms import Panel
from uncomb.app.ui.widgets.image_view import ImageView
from uncomb.app.ui.workspaces.evaluate.results import ResultsPane
from uncomb.app.workflows.evaluate.compare import evaluate_dataset, require_report_folder
from uncomb.models.errors import UncombError
from uncomb.models.evaluation.scoring import Evaluation

_JOB = "evaluate"


class EvaluatePage(Page):
    """The workspace that scores models on a dataset."""

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.results: ResultsPane | None = None
        self._dataset: Path | None = None
        self._models: list[Path] = []
        self._shown: tuple[Evaluation, str] | None = None
        self._stop = threading.Event()
        self._progress = (0, 1)
        self.message = ImageView()
        self.message.show_message(
            "Compare methods on a dataset",
            "Choose a dataset, add any models that you trained, and press Evaluate.",
        )
        self._stack = QStackedWidget()
        self._stack.addWidget(self.message)
        pack(QHBoxLayout(self), self._stack, self._build_panel())
        self.refresh()

    def _build_panel(self) -> Panel:
        self._dataset_name, self._list = label("None chosen", "hint", wrap=True), QListWidget()
        self._list.setFixedHeight(110)
        self._bar = QProgressBar()
        self._choose = Button("Choose dataset…", partial(ask_folder, self, "Dataset", self._use_dataset))
        self._add = Button("Add model…", partial(ask_file, self, "Model", MODELS, self._add_model))
        self._remove = Button("Remove", self._remove_model)
        self._start = Button("Evaluate", self._evaluate)
        self._halt = Button("Stop", self._stop.set)
        self._save = Button("Save report…", partial(ask_folder, self, "Folder for the report", self._save_in))
        panel = Panel(260)
        hint = label(
            "Raw, the classical methods and the shipped corenet are always scored.", "hint", wrap=True
        )
        dataset, self._own, self._scores = map(panel.section, ("Dataset", "Your models", "Scores"))
        for section, widgets in (
            (dataset, (self._choose, self._dataset_name)),
            (self._own, (self._list, row(self._add, self._remove), hint)),
            (self._scores, (self._start, self._halt, self._bar, self._save)),
        ):
            for widget in widgets:
                section.add(widget)
        return panel

    def entered(self) -> None:
        """Takes over the dataset and the new model that the Train workspace left in the preferences."""
        preferences = self.context.preferences
        if dataset := preferences.get("evaluate/dataset", "") or preferences.get("collect/dataset", ""):
            self._use_dataset(Path(dataset))
        if model := preferences.get("evaluate/model", ""):
            self._add_model(Path(model))
            preferences.set("evaluate/model", "")

    def refresh(self) -> None:
        busy = self.context.jobs.is_busy(_JOB)
        self._choose.setEnabled(not busy)
        self._add.setEnabled(not busy)
        self._remove.setEnabled(not busy and self._list.currentRow() >= 0)
        self._start.setEnabled(not busy and self._dataset is not None)
        self._halt.setEnabled(busy and not self._stop.is_set())
        self._save.setEnabled(self._shown is not None)
        self._own.show_row(self._list, bool(self._models))
        for widget in (self._start, self._halt, self._bar):
            self._scores.show_row(widget, busy != (widget is self._start))
        next_step = self._save if self._shown else self._start if self._dataset else self._choose
        advise(next_step, self._choose, self._start, self._save)
        done, total = self._progress
        self._bar.setMaximum(total)
        self._bar.setValue(done)

    def shut_down(self) -> None:
        self._stop.set()

    def _use_dataset(self, folder: Path) -> None:
        self._dataset = folder
        self._dataset_name.setText(folder.name)
        self._dataset_name.setToolTip(plain_tip(str(folder)))
        self.context.preferences.set("evaluate/dataset", str(folder))

    def _add_model(self, path: Path) -> None:
        if path not in self._models:
            self._models.append(path)
            self._list.addItem(path.stem)
            self._list.setCurrentRow(len(self._models) - 1)

    def _remove_model(self) -> None:
        del self._models[self._list.currentRow()]
        self._list.takeItem(self._list.currentRow())

    def _evaluate(self) -> None:
        if self._dataset is None:
            return
        self._stop.clear()
        self._progress = (0, 1)
        self._show_message("Scoring…", f"The test regions of {self._dataset.name}")
        self.context.jobs.run(
            partial(evaluate_dataset, self._dataset, models=tuple(self._models), report=self._report),
            partial(self._show, self._dataset.name),
            partial(self._show_message, "No scores"),
            key=_JOB,
        )
        self.refresh()

    def _report(self, done: int, total: int) -> None:
        """On the job's thread."""
        self._progress = (done, total)
        if self._stop.is_set():
            raise UncombError("The evaluation was stopped.")

    def _show_message(self, title: str, detail: str) -> None:
        if self.results:
            self._stack.removeWidget(self.results)
            self.results.deleteLater()
        self.results = self._shown = None
        self.message.show_message(title, detail)

    def _show(self, dataset: str, evaluation: Evaluation) -> None:
        self._shown, self.results = (evaluation, dataset), ResultsPane(evaluation, dataset)
        self._stack.setCurrentIndex(self._stack.addWidget(self.results))

    def _save_in(self, folder: Path) -> None:
        if (shown := self._shown) is None:
            return

        def save() -> Path:
            require_report_folder(folder, "choose another folder")
            return write_evaluation(folder, *shown)[0]

        self.context.jobs.run(save, self._announce)

    def _announce(self, report: Path) -> None:
        show = partial(open_outside, report)
        self.context.notices.post(
            f"Saved the report and CSV files in {report.parent}.", Tone.GOOD, action=("Open the report", show)
        )
