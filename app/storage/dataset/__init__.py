"""Datasets of FB and GT pairs. docs/datasets.md describes the folder."""

from uncomb.app.storage.dataset.reader import Dataset, RegisteredPair, open_dataset
from uncomb.app.storage.dataset.records import DatasetError, Placement, Region, Sample, Setup, Split
from uncomb.app.storage.dataset.writer import DatasetWriter, NewFrame, NewPair

__all__ = [
    "Dataset",
    "DatasetError",
    "DatasetWriter",
    "NewFrame",
    "NewPair",
    "Placement",
    "Region",
    "RegisteredPair",
    "Sample",
    "Setup",
    "Split",
    "open_dataset",
]
