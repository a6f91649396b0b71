"""Moved to `evaluation.intervals`."""

from uncomb.models.evaluation.intervals import Interval, bootstrap_interval

__all__ = ["Interval", "bootstrap_interval"]
