"""The toolbar's menu: recent datasets, and the jobs on a whole dataset."""

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path

from PySide6.QtWidgets import QMenu

from uncomb.app.ui.preferences import Preferences
from uncomb.app.ui.widgets.buttons import Button

_KEY = "collect/recent"
_MOST_RECENT = 8


class DatasetMenu(Button):
    def __init__(self, preferences: Preferences, open_dataset: Callable[[Path], object]) -> None:
        super().__init__("Dataset ▾", self._pop_up)
        self._preferences, self._open_dataset = preferences, open_dataset
        self.entries = QMenu(self)
        self.check, self.import_pairs, self.export = (
            self.entries.addAction(text) for text in ("Check every file", "Import pairs…", "Export…")
        )
        self.entries.addSeparator()
        self.recent = self.entries.addMenu("Recent")
        self._list_recent()

    def remember(self, folder: Path) -> None:
        folders = [str(folder), *(other for other in self._folders() if other != str(folder))]
        self._preferences.set(_KEY, json.dumps(folders[:_MOST_RECENT]))
        self._list_recent()

    def offer_jobs(self, offered: bool) -> None:
        for action in (self.check, self.import_pairs, self.export):
            action.setEnabled(offered)

    def _pop_up(self) -> None:
        self.entries.popup(self.mapToGlobal(self.rect().bottomLeft()))

    def _folders(self) -> list[str]:
        try:
            return [str(folder) for folder in json.loads(self._preferences.get(_KEY, "[]"))]
        except (ValueError, TypeError):
            return []

    def _list_recent(self) -> None:
        self.recent.clear()
        for folder in self._folders():
            # In a menu, one ampersand would mark a shortcut.
            action = self.recent.addAction(folder.replace("&", "&&"))
            action.triggered.connect(partial(self._open, Path(folder)))
        self.recent.setEnabled(not self.recent.isEmpty())

    def _open(self, folder: Path, *_: object) -> None:
        self._open_dataset(folder)
