"""Capturing and reviewing pairs."""

from uncomb.app.ui.workspaces import Workspace

WORKSPACE = Workspace(__name__, "Collect", "CollectPage", order=40)
