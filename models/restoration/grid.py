"""Moved to `interpolation.grid`."""

from uncomb.models.interpolation.grid import POINTS_PER_PITCH, SHORTEST_RUN, Grid

__all__ = ["POINTS_PER_PITCH", "SHORTEST_RUN", "Grid"]
