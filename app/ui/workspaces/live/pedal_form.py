"""Giving each pedal its action."""

import re
from functools import partial

from PySide6.QtCore import Signal
from PySide6.QtGui import QHideEvent

from uncomb.app.ui.theme import Tone
from uncomb.app.ui.widgets.buttons import Button
from uncomb.app.ui.widgets.controls import label
from uncomb.app.ui.widgets.forms import Panel
from uncomb.app.ui.widgets.pedals import Pedals
from uncomb.app.ui.workspaces.live.column import PEDAL_TITLES

_PRINTABLE = re.compile(r"(Shift\+)?(Num\+)?(.|Space)")


class PedalForm(Panel):
    finished = Signal()

    def __init__(self, pedals: Pedals) -> None:
        super().__init__()
        self._pedals = pedals
        self.buttons = {
            action: Button("", partial(self._toggle, action), checkable=True) for action in PEDAL_TITLES
        }
        section = self.section("")
        section.add(label("Pedal keys", "title"))
        section.add(label("Click an action's key, then press its pedal.", "muted", wrap=True))
        for action, button in self.buttons.items():
            section.add(button, PEDAL_TITLES[action])
        advice = "These keys then lose any other use as shortcuts. F12 and Esc cannot be used."
        section.add(label(advice, "muted", wrap=True))
        self.warning = label(wrap=True)
        section.add(self.warning)
        section.add(Button("Done", self.finished.emit, "primary"))
        pedals.changed.connect(self._show_keys)
        self._show_keys()

    def hideEvent(self, _: QHideEvent) -> None:
        self._pedals.learn("")

    def _toggle(self, action: str) -> None:
        self._pedals.learn("" if self._pedals.learning == action else action)

    def _show_keys(self) -> None:
        typed = ", ".join(filter(_PRINTABLE.fullmatch, self._pedals.keys.values()))
        warning = (
            f"In a text field, such as a patient's name, {typed} will type and not capture. "
            "Set the pedal itself to send a function key, if it can."
        )
        self.warning.tell(typed and warning, Tone.WARNING)
        for action, button in self.buttons.items():
            button.setChecked(action == self._pedals.learning)
            button.setText(
                "Press it…" if button.isChecked() else self._pedals.keys[action].replace("&", "&&")
            )
