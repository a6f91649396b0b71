"""What the window lends to its pages and their widgets."""

from collections.abc import Callable
from dataclasses import dataclass

from uncomb.app.storage.cases import Case
from uncomb.app.ui.jobs import Jobs
from uncomb.app.ui.preferences import Preferences
from uncomb.app.ui.widgets.notices import Notices
from uncomb.app.ui.widgets.pedals import Pedals
from uncomb.app.workflows.session import Session


@dataclass(frozen=True)
class Context:
    session: Session
    jobs: Jobs
    notices: Notices
    preferences: Preferences
    show_page: Callable[[str], object]
    """Takes the name of a workspace's folder."""
    change_rig: Callable[[Callable[[], object]], object]
    """Runs one of the session's ways to open a rig as a job, after asking if that would cut work short."""
    calibrate: Callable[[], object]
    """Opens the guided calibration of the current rig."""
    toggle_full_screen: Callable[[], object]
    set_clinical: Callable[[bool], object]
    pedals: Pedals
    change_case: Callable[[Case | None], object]
    """Starts a case, or with None closes the open one. Every page has let go of the last when it returns."""
    captured: Callable[[], object]
    """Tells the pages that the open case has a new capture, or new details."""
