"""Training a model from data on disk, for the command and the window alike."""
