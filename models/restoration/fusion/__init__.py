"""Multi-frame super-resolution: a moving probe samples the tissue between its cores."""

from uncomb.models.restoration.fusion.fuser import Fuser

__all__ = ["Fuser"]
