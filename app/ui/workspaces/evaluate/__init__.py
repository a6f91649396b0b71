"""Scores of models beside the classical methods."""

from uncomb.app.ui.workspaces import Workspace

WORKSPACE = Workspace(__name__, "Evaluate", "EvaluatePage", order=55)
