"""The column beside the pictures: the next step, the sample's details and the progress."""

from PySide6.QtWidgets import QLineEdit, QProgressBar

from uncomb.app.storage.dataset import Dataset, Sample
from uncomb.app.ui.theme import Tone
from uncomb.app.ui.widgets.controls import label, row
from uncomb.app.ui.widgets.forms import NumberField, Panel
from uncomb.app.ui.widgets.readout import Readout
from uncomb.app.ui.workspaces.collect.steps import Steps

_FIELDS = {
    "sample_type": ("Type", "such as kidney"),
    "slide": ("Slide", "its name or number"),
    "label": ("Label", "a class, if any"),
    "operator": ("Operator", ""),
    "notes": ("Notes", "for the next region"),
}


class CollectPanel(Panel):
    def __init__(self) -> None:
        super().__init__()
        self.steps = Steps()
        self.add(self.steps)
        self.count, self.bar = Readout("Regions saved", pixels=30, digits=7), QProgressBar(textVisible=False)
        self.goal = NumberField("", 0, 100_000)
        self.goal.box.setSpecialValueText("None")
        self.goal.setAccessibleName("Goal")
        self.progress = self.section("")
        self.progress.add(row(self.count, None, label("Goal", "muted"), self.goal))
        self.progress.add(self.bar)
        self.details = self.section("Sample")
        self.details.form.setVerticalSpacing(6)
        self.fields: dict[str, QLineEdit] = {}
        for name, (caption, hint) in _FIELDS.items():
            field = self.fields[name] = QLineEdit(placeholderText=hint, maxLength=2000)
            # Gives the page its one-key capture back.
            field.returnPressed.connect(field.clearFocus)
            self.details.add(field, caption)

    def sample(self) -> Sample:
        typed = {name: field.text().strip() for name, field in self.fields.items()}
        return Sample.model_validate(typed | {"label": typed["label"] or None})

    def resume_from(self, dataset: Dataset) -> None:
        """Fills in the last region's details, since a forgotten slide name would start a new slide."""
        if dataset.regions and not (last := dataset.regions[-1]).simulated:
            for name in ("sample_type", "slide", "label"):
                self.fields[name].setText(getattr(last.sample, name) or "")

    def show_progress(self, dataset: Dataset | None) -> None:
        self.progress.setVisible(dataset is not None)
        self.details.setVisible(dataset is not None)
        if dataset is None:
            return
        count, goal = len(dataset.regions), dataset.header.goal
        reached = bool(goal and count >= goal)
        self.count.show_value(f"{count} of {goal}" if goal else str(count), Tone.GOOD if reached else None)
        self.progress.show_row(self.bar, goal is not None)
        self.bar.setMaximum(goal or 1)
        self.bar.setValue(min(count, goal or 1))
