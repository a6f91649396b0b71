"""The window's pages. Each folder here is one, so adding a page edits no other file.

A folder holds `__init__.py`, which sets `WORKSPACE` and imports nothing heavy; `icon.svg`, drawn in
`currentColor`; and `page.py`, which is imported off the GUI thread when the page is first shown.
"""

import importlib
import pkgutil
from dataclasses import dataclass
from pathlib import Path

from uncomb.app.ui.page import Page


@dataclass(frozen=True)
class Workspace:
    package: str
    """The folder's `__name__`."""
    title: str
    page_class: str
    """The name of the Page in its `page.py`."""
    order: int
    """The page's place on the rail, lowest first."""

    @property
    def name(self) -> str:
        return self.package.rpartition(".")[2]

    @property
    def icon(self) -> Path:
        return Path(importlib.import_module(self.package).__path__[0]) / "icon.svg"

    def load(self) -> type[Page]:
        page: type[Page] = getattr(importlib.import_module(f"{self.package}.page"), self.page_class)
        return page


def discover() -> list[Workspace]:
    folders = [module.name for module in pkgutil.iter_modules(__path__) if module.ispkg]
    found = [importlib.import_module(f"{__name__}.{folder}").WORKSPACE for folder in folders]
    return sorted(found, key=lambda workspace: workspace.order)
