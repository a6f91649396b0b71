"""The rater's window. It knows no method's name, so it cannot give one away."""

import signal
from functools import partial

from PySide6.QtWidgets import QProgressBar, QVBoxLayout, QWidget

from uncomb.app.ui.launch import create_application
from uncomb.app.ui.theme import Tone
from uncomb.app.ui.widgets.buttons import Button
from uncomb.app.ui.widgets.controls import StateLabel, label, row
from uncomb.app.ui.widgets.image_view import ImageView, Viewport
from uncomb.app.ui.widgets.picture import Picture
from uncomb.app.workflows.faults import explain
from uncomb.app.workflows.study.rating import GRADES, Rating
from uncomb.models.errors import UncombError


class StudyWindow(QWidget):
    def __init__(self, rating: Rating) -> None:
        super().__init__()
        self._rating = rating
        self.setWindowTitle("Uncomb study")
        viewport = Viewport(self)
        # A frame shrunk to fit hides the sharpness that is being judged.
        viewport.zoom_by(2)
        self.reference, self.result = ImageView(viewport), ImageView(viewport)
        self.place, self.state = label(role="muted"), StateLabel()
        self._bar = QProgressBar(maximum=rating.total)
        self._back = Button("Back", self._go_back, key="Backspace")
        self.grades = {
            grade: Button(word, partial(self._grade, grade), key=str(grade), checkable=True)
            for grade, word in GRADES.items()
        }
        for button in self.grades.values():
            button.setMinimumSize(130, 44)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(16, 14, 16, 12)
        layout.setSpacing(10)
        layout.addWidget(
            row(label("How sharp and faithful is the picture on the right?", "title"), None, self.place)
        )
        layout.addWidget(self._bar)
        layout.addWidget(row(self.reference, self.result), 1)
        layout.addWidget(row(None, *self.grades.values(), None))
        hint = label("Wheel to zoom, drag to pan, double-click to fit", "hint")
        layout.addWidget(row(self._back, self.state, None, hint))
        # With the focus on the first button, a stray Space would grade a picture as bad.
        self.result.setFocus()
        self._show_current()

    def _grade(self, grade: int) -> None:
        try:
            self._rating.grade(grade)
        except (UncombError, OSError) as error:
            self._show_current()
            self.state.show_state(f"That grade was not saved. {explain(error)}", Tone.FAULT)
        else:
            self._show_current()

    def _go_back(self) -> None:
        self._rating.go_back()
        self._show_current()

    def _show_current(self) -> None:
        rating, shown = self._rating, self._show_pictures()
        self.reference.setVisible(shown)
        for grade, button in self.grades.items():
            button.setEnabled(shown)
            button.setChecked(grade == rating.current_grade)
        self._back.setEnabled(rating.position > 0)
        self._bar.setValue(rating.graded)
        self.place.setText(f"{rating.rater} · {min(rating.position + 1, rating.total)} of {rating.total}")
        self.state.show_state(f"{rating.graded} saved. You can close this window and resume later.")

    def _show_pictures(self) -> bool:
        message = ("Finished", "Every grade is saved. Thank you.")
        if not self._rating.finished:
            try:
                reference, result = self._rating.pictures()
            except (UncombError, OSError) as error:
                message = ("This picture cannot be shown", explain(error))
            else:
                self.reference.show_pictures(Picture(reference, caption="Ground truth"))
                self.result.show_pictures(Picture(result, caption="To grade"))
                self.result.show_message()
                return True
        self.result.show_pictures()
        self.result.show_message(*message)
        return False


def run(rating: Rating) -> None:
    """Returns when the window is closed."""
    application = create_application()
    # Every grade is already on disk, so Ctrl+C can end the process at once.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    window = StudyWindow(rating)
    window.resize(window.screen().availableSize())
    window.showMaximized()
    application.exec()
