"""Correcting a saved region's slide or type. A change of split is shown before it is made."""

from collections.abc import Callable

from PySide6.QtWidgets import QLineEdit, QVBoxLayout, QWidget

from uncomb.app.storage.dataset import Dataset, Region
from uncomb.app.storage.dataset.corrections import Correction, plan_correction
from uncomb.app.ui.theme import Tone
from uncomb.app.ui.widgets.buttons import Button
from uncomb.app.ui.widgets.controls import Choice, label, pack, row
from uncomb.models.evaluation.names import name_key


class CorrectionForm(QWidget):
    def __init__(self, apply: Callable[[Correction], object]) -> None:
        super().__init__()
        self._apply = apply
        self._subject: tuple[Dataset, Region] | None = None
        self._shown: Correction | None = None
        self.slide, self.sample_type = QLineEdit(maxLength=2000), QLineEdit(maxLength=2000)
        self.scope = Choice({"region": "This region", "slide": "Its whole slide"})
        self.button, self.warning = Button("Correct", self._correct), label(wrap=True)
        for widget, name in (
            (self.slide, "Slide"),
            (self.sample_type, "Type"),
            (self.scope, "Regions to correct"),
        ):
            widget.setAccessibleName(name)
        self.scope.setFixedWidth(140)
        fields = (label("Slide", "muted"), self.slide, label("Type", "muted"), self.sample_type)
        pack(QVBoxLayout(self), row(*fields, self.scope, self.button), self.warning, spacing=6)
        for signal in (self.slide.textChanged, self.sample_type.textChanged, self.scope.chosen):
            signal.connect(self._withdraw)

    def show_region(self, subject: tuple[Dataset, Region] | None) -> None:
        self._subject = subject
        self.setVisible(subject is not None)
        if subject:
            self.slide.setText(subject[1].sample.slide)
            self.sample_type.setText(subject[1].sample.sample_type)
        self._withdraw()

    def _withdraw(self) -> None:
        self._shown = None
        self.button.setText("Correct")
        self.warning.hide()

    def _correct(self) -> None:
        if self._subject is None:
            return
        dataset, region = self._subject
        numbers = {region.number}
        if self.scope.value() == "slide":
            slide = name_key(region.sample.slide)
            numbers = {other.number for other in dataset.regions if name_key(other.sample.slide) == slide}
        correction = plan_correction(dataset.regions, numbers, self.slide.text(), self.sample_type.text())
        if correction.consequences and correction != self._shown:
            self._shown = correction
            self.warning.tell(" ".join(correction.consequences), Tone.WARNING)
            self.warning.show()
            self.button.setText("Confirm")
        elif correction.changed:
            self._withdraw()
            self._apply(correction)
