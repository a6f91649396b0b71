"""The column of pages."""

from collections.abc import Callable, Sequence
from functools import partial

from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QAction, QActionGroup, QKeySequence
from PySide6.QtWidgets import QFrame, QToolButton, QVBoxLayout

from uncomb.app.ui import theme
from uncomb.app.ui.workspaces import Workspace


class Rail(QFrame):
    def __init__(self, workspaces: Sequence[Workspace], show_page: Callable[[str], object]) -> None:
        super().__init__()
        self.setProperty("role", "rail")
        self.pages: dict[str, QAction] = {}
        group = QActionGroup(self)
        column = QVBoxLayout(self)
        column.setContentsMargins(6, 8, 6, 8)
        column.setSpacing(4)
        for number, workspace in enumerate(workspaces, 1):
            action = QAction(theme.line_icon(workspace.icon), workspace.title, group, checkable=True)
            action.setShortcut(QKeySequence(f"Ctrl+{number}"))
            action.setToolTip(action.shortcut().toString(QKeySequence.SequenceFormat.NativeText))
            action.setIconVisibleInMenu(False)
            action.triggered.connect(partial(lambda name, *_: show_page(name), workspace.name))
            button = QToolButton()
            button.setDefaultAction(action)
            button.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextUnderIcon)
            button.setIconSize(QSize(24, 24))
            button.setFixedWidth(64)
            column.addWidget(button)
            self.pages[workspace.name] = action
        column.addStretch()
