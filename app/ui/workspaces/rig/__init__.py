"""Finding, previewing and setting the devices."""

from uncomb.app.ui.workspaces import Workspace

WORKSPACE = Workspace(__name__, "Rig", "RigPage", order=90)
