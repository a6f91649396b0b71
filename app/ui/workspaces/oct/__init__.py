"""Denoising retinal OCT scans."""

from uncomb.app.ui.workspaces import Workspace

WORKSPACE = Workspace(__name__, "OCT", "OctPage", order=70)
