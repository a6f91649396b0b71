"""Looking through what was captured, measuring it and exporting it."""

from uncomb.app.ui.workspaces import Workspace

WORKSPACE = Workspace(__name__, "Review", "ReviewPage", order=20)
