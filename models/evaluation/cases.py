"""Moved to `evaluation.pairs`."""

from uncomb.models.evaluation.pairs import ImagePair, Splits

__all__ = ["ImagePair", "Splits"]
