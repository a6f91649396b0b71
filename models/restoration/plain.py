"""Moved to `interpolation.plain`."""

from uncomb.models.interpolation.plain import smooth_honeycomb

__all__ = ["smooth_honeycomb"]
