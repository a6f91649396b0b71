"""Holds the pages, and builds each when it is first shown."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QStackedWidget

from uncomb.app.ui.page import Context, Page
from uncomb.app.ui.widgets.controls import label
from uncomb.app.ui.workspaces import Workspace
from uncomb.app.workflows.faults import explain

if TYPE_CHECKING:
    from uncomb.app.workflows.rig import Rig


class Pages(QStackedWidget):
    def __init__(self, workspaces: Sequence[Workspace], context: Context) -> None:
        super().__init__()
        self.built: dict[str, Page] = {}
        self.name = ""
        self.current: Page | None = None
        self._workspaces = {workspace.name: workspace for workspace in workspaces}
        self._context = context
        self._rig: Rig | None = None
        self._full_screen = self._clinical = False
        self._stand_in = label(role="muted", wrap=True)
        self._stand_in.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.addWidget(self._stand_in)

    def show_page(self, name: str, at_once: bool = False) -> None:
        """A new page's module is imported in a job, unless `at_once`."""
        if name == self.name and self.current:
            return
        self._leave()
        self.name = name
        if name in self.built:
            self._enter()
            return
        workspace = self._workspaces[name]
        if at_once:
            self._build(name, workspace.load())
            return
        self._stand_in.setText(f"Opening {workspace.title}…")
        self.setCurrentWidget(self._stand_in)
        self._context.jobs.run(workspace.load, partial(self._build, name), partial(self._fail, name), "page")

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
        self._clinical = clinical
        for page in self.built.values():
            page.set_clinical(clinical)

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

    def _build(self, name: str, page_class: type[Page]) -> None:
        if name != self.name or name in self.built:
            return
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
        page.set_clinical(self._clinical)
        self._enter()

    def _fail(self, name: str, cause: str) -> None:
        if name == self.name:
            self._stand_in.setText(f"{self._workspaces[name].title} could not be opened.\n{cause}")

    def _enter(self) -> None:
        self.current = self.built[self.name]
        self.setCurrentWidget(self.current)
        self.current.setFocus()
        self.current.entered()
        self.current.timer.start()
        self.current.refresh()

    def _leave(self) -> None:
        page, self.current = self.current, None
        if page:
            page.timer.stop()
            page.left()
