"""Holds the pages, and builds each when it is first shown."""

import time
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

from PySide6.QtCore import Qt
from PySide6.QtGui import QHideEvent, QShowEvent
from PySide6.QtWidgets import QStackedWidget

from uncomb.app.ui.page import Context, Page
from uncomb.app.ui.widgets.controls import label
from uncomb.app.ui.workspaces import Workspace
from uncomb.app.workflows.faults import explain

if TYPE_CHECKING:
    from uncomb.app.workflows.rig import Rig

_PAINT_PAUSE_S = 0.01


class Pages(QStackedWidget):
    def __init__(self, workspaces: Sequence[Workspace], context: Context) -> None:
        super().__init__()
        self.built: dict[str, Page] = {}
        self.name = ""
        self.current: Page | None = None
        self._workspaces = {workspace.name: workspace for workspace in workspaces}
        self._context = context
        self._rig: Rig | None = None
        self._full_screen = self._clinical = self._minimised = False
        self._told_clinical: dict[Page, bool] = {}
        self._placeholder = label(role="muted", wrap=True)
        self._placeholder.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.addWidget(self._placeholder)

    def show_page(self, name: str, at_once: bool = False) -> None:
        """Switches to a page. A new page's module is imported in a job, unless `at_once`."""
        if name == self.name and self.current:
            return
        self._leave()
        self.name = name
        workspace = self._workspaces[name]
        if at_once and name not in self.built:
            self._build(name, workspace.load())
        if name in self.built:
            self._enter()
            return
        self._placeholder.setText(f"Opening {workspace.title}…")
        self.setCurrentWidget(self._placeholder)
        self._context.jobs.run(workspace.load, partial(self._open, name), partial(self._fail, name), "page")

    def follow_rig(self) -> None:
        if (rig := self._context.session.rig) is not self._rig:
            self._rig = rig
            for page in self.built.values():
                page.rig_changed(rig)

    def set_full_screen(self, full: bool) -> None:
        self._full_screen = full
        for page in self.built.values():
            page.set_full_screen(full)

    def set_clinical(self, clinical: bool) -> None:
        """Switches clinical mode. Restyling is slow, so a hidden page is told when it is next shown."""
        self._clinical = clinical
        if self.current:
            self._tell_clinical(self.current)

    def unfinished_work(self) -> str:
        return " ".join(filter(None, (page.unfinished_work() for page in self.built.values())))

    def shut_down(self) -> None:
        self._leave()
        for page in self.built.values():
            # One page's fault must not leave another's writer or process running.
            try:
                page.shut_down()
            except Exception as error:
                explain(error)

    def hideEvent(self, event: QHideEvent) -> None:
        """Pauses the page while the window is minimised, to free the CPU. A recording runs on."""
        if event.spontaneous() and not self._minimised:
            self._pause()
            self._minimised = True

    def showEvent(self, _: QShowEvent) -> None:
        if self._minimised:
            self._minimised = False
            self._resume()

    def _open(self, name: str, page_class: type[Page]) -> None:
        """Builds and shows a page in separate turns of the event loop, to halve the stall."""

        def enter(_: None) -> None:
            if name == self.name and name in self.built and not self.current:
                self._enter()

        if name == self.name and name not in self.built:
            self._build(name, page_class)
            self._context.jobs.run(partial(time.sleep, _PAINT_PAUSE_S), enter, key="page")

    def _build(self, name: str, page_class: type[Page]) -> None:
        try:
            page = page_class(self._context)
        except Exception as error:
            self._fail(name, explain(error))
            return
        self.follow_rig()
        self.built[name] = page
        self.addWidget(page)
        page.rig_changed(self._rig)
        page.set_full_screen(self._full_screen)

    def _fail(self, name: str, cause: str) -> None:
        if name == self.name:
            self._placeholder.setText(f"{self._workspaces[name].title} could not be opened.\n{cause}")

    def _enter(self) -> None:
        self.current = self.built[self.name]
        self._tell_clinical(self.current)
        self.setCurrentWidget(self.current)
        self.current.setFocus()
        self._resume()

    def _leave(self) -> None:
        self._pause()
        self.current = None

    def _resume(self) -> None:
        if (page := self.current) and not self._minimised:
            page.entered()
            page.timer.start()
            page.refresh()

    def _pause(self) -> None:
        if (page := self.current) and not self._minimised:
            page.timer.stop()
            page.left()

    def _tell_clinical(self, page: Page) -> None:
        if self._told_clinical.get(page) != self._clinical:
            self._told_clinical[page] = self._clinical
            page.set_clinical(self._clinical)
