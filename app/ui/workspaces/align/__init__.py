"""Aligning the two cameras."""

from uncomb.app.ui.workspaces import Workspace

WORKSPACE = Workspace(__name__, "Align", "AlignPage", order=30)
