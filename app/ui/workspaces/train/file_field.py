"""A file that may be chosen, and dropped again."""

from collections.abc import Callable
from pathlib import Path

from PySide6.QtWidgets import QHBoxLayout, QSizePolicy, QWidget

from uncomb.app.ui.widgets.buttons import Button
from uncomb.app.ui.widgets.controls import plain_tip

_LONGEST_NAME = 12


class FileField(QWidget):
    def __init__(self, unset: str, ask: Callable[[Callable[[Path], object]], object], tip: str) -> None:
        """`ask` opens a dialog and passes on its answer. `unset` and `tip` show while there is no file."""
        super().__init__()
        self.path: Path | None = None
        self._unset, self._tip = unset, tip
        self.choose = Button("", lambda: ask(self.set_path))
        self.choose.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self._clear = Button("Clear", lambda: self.set_path(None), role="quiet")
        layout = QHBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(2)
        layout.addWidget(self.choose, 1)
        layout.addWidget(self._clear)
        self.set_path(None)

    def set_path(self, path: Path | None) -> None:
        self.path = path
        self.choose.setText(_short(path.name) if path else self._unset)
        self.choose.setToolTip(plain_tip(str(path or self._tip)))
        self._clear.setVisible(path is not None)


def _short(name: str) -> str:
    """For a button, which would clip a long text and read & as a shortcut."""
    return (name if len(name) <= _LONGEST_NAME else f"{name[: _LONGEST_NAME - 1]}…").replace("&", "&&")
