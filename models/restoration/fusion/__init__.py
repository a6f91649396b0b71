"""Multi-frame super-resolution: a moving probe samples the tissue between its cores."""

from uncomb.models.restoration.fusion.fuser import FUSION_VERSION, MOST_FRAMES, Fuser, Fusion

__all__ = ["FUSION_VERSION", "MOST_FRAMES", "Fuser", "Fusion"]
