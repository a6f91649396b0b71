"""The clinician's controls. In clinical mode they are all that stands beside the picture."""

from collections.abc import Callable
from functools import partial

from PySide6.QtGui import QKeySequence
from PySide6.QtWidgets import QBoxLayout, QVBoxLayout, QWidget

from uncomb.app.ui import theme
from uncomb.app.ui.page import Context
from uncomb.app.ui.widgets.buttons import Button, Toggle
from uncomb.app.ui.widgets.controls import row
from uncomb.app.ui.widgets.forms import Panel
from uncomb.app.ui.widgets.rig_state import (
    UNENHANCED,
)
from uncomb.app.workflows.record.controller import RECENT_S

_WIDTHS = {False: 204, True: 340}
PEDAL_TITLES = {"snapshot": "Snapshot", "record": "Record", "recent": f"Keep last {RECENT_S} s"}


class ActionColumn(Panel):
    """The column of large buttons. The page connects those that have no action here."""

    def __init__(self, context: Context, act: Callable[[str], object]) -> None:
        super().__init__()
        self._context = context
        self.pedals = {action: Button(text, partial(act, action)) for action, text in PEDAL_TITLES.items()}
        self.freeze = Toggle("Freeze", "Space")
        self.unenhanced = Toggle(UNENHANCED, "K")
        self.unenhanced.setToolTip("Only what this frame's cores measured: no network and no fusion")
        self.fusion = Toggle("Fusion", "U")
        self.fusion.setToolTip("Finer detail from several frames, while the probe moves")
        self.mosaic = Toggle("Mosaic", "M")
        self.darker, self.brighter = Button("Darker"), Button("Brighter")
        self.pedal_keys = Button("Pedal keys…", role="quiet")
        self.clinical = Button("Clinical mode", partial(context.set_clinical, True))
        review = Button("Review", partial(context.show_page, "review"))
        leave = Button("Leave clinical", partial(context.set_clinical, False), "quiet")

        self._pair = row(self.fusion, self.mosaic)
        self._only_clinical = [row(self.darker, self.brighter), review, leave]
        groups: list[list[QWidget]] = [
            [*self.pedals.values()],
            [self.freeze, self.unenhanced, self._pair, self._only_clinical[0]],
            [self.clinical, review, row(self.pedal_keys, leave)],
        ]
        for group in groups:
            section = self.section("")
            section.form.setContentsMargins(12, 10, 12, 10)
            stack = QVBoxLayout()
            stack.setSpacing(8)
            section.form.addRow(stack)
            for widget in group:
                stack.addWidget(widget)
        for button in self.pedals.values():
            # The key is only shown here: the pedals catch it first.
            button.key.setEnabled(False)
        context.pedals.changed.connect(self._show_keys)
        self._show_keys()
        self.set_clinical(False)

    def set_clinical(self, clinical: bool) -> None:
        self.setFixedWidth(_WIDTHS[clinical])
        layout = self._pair.layout()
        assert isinstance(layout, QBoxLayout)
        layout.setDirection(
            QBoxLayout.Direction.LeftToRight if clinical else QBoxLayout.Direction.TopToBottom
        )
        for widget in self._only_clinical:
            widget.setVisible(clinical)
        self.clinical.setVisible(not clinical)

    def refresh(self) -> None:
        session = self._context.session
        record = self.pedals["record"]
        for button in self.pedals.values():
            button.setEnabled(session.rig is not None)
        record.setText("Stop recording" if session.recording else PEDAL_TITLES["record"])
        theme.set_variant(record, "role", "danger" if session.recording else "")

    def _show_keys(self) -> None:
        for action, button in self.pedals.items():
            button.key.setKey(QKeySequence(self._context.pedals.keys[action]))
            button.update()
