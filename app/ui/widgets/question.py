"""A question that stands in a panel, in place of a dialog."""

from PySide6.QtWidgets import QVBoxLayout, QWidget

from uncomb.app.ui.theme import Tone
from uncomb.app.ui.widgets.buttons import Button
from uncomb.app.ui.widgets.controls import label, pack
from uncomb.app.ui.widgets.notices import Action

_MOST_ANSWERS = 3


class Question(QWidget):
    """Shows a question with a button for each answer. No key answers it, so a stray Enter cannot."""

    def __init__(self) -> None:
        super().__init__()
        self.text = label(wrap=True)
        self._answers: tuple[Action, ...] = ()
        self._buttons = [Button("") for _ in range(_MOST_ANSWERS)]
        for number, button in enumerate(self._buttons):
            button.clicked.connect(lambda _, number=number: self._answer(number))
        pack(QVBoxLayout(self), self.text, *self._buttons, spacing=8)
        self.hide()

    def ask(self, text: str, *answers: Action) -> None:
        self._answers = answers
        self.text.tell(text, Tone.WARNING)
        for number, button in enumerate(self._buttons):
            button.setVisible(number < len(answers))
            button.setText(answers[number][0] if number < len(answers) else "")
        self.show()

    def withdraw(self) -> None:
        self._answers = ()
        self.text.clear()
        self.hide()

    def _answer(self, number: int) -> None:
        act = self._answers[number][1]
        self.withdraw()
        act()
