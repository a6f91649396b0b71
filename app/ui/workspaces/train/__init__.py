"""Training a model, and putting it to use."""

from uncomb.app.ui.workspaces import Workspace

WORKSPACE = Workspace(__name__, "Train", "TrainPage", order=50)
