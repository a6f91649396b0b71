"""Shipped weights, icons and example rig files."""

from pathlib import Path

FOLDER = Path(__file__).parent
