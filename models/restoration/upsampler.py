"""Moved to `interpolation.upsampler`."""

from uncomb.models.interpolation.upsampler import mask_runs

__all__ = ["mask_runs"]
