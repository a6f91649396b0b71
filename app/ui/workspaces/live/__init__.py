"""Restored video."""

from uncomb.app.ui.workspaces import Workspace

WORKSPACE = Workspace(__name__, "Live", "LivePage", order=10)
