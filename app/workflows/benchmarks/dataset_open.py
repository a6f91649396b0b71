"""How long a large dataset takes to open. Opening reads no pixels, so the frames here are small."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from uncomb.app.bench.harness import BenchOptions, Measurement, time_in_turns
from uncomb.app.storage.dataset import DatasetWriter, open_dataset
from uncomb.app.workflows.benchmarks.stand_ins import fill_dataset


def run(options: BenchOptions) -> Iterator[Measurement]:
    regions = 20 if options.quick else 1000
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch) / "dataset"
        fill_dataset(folder, regions, side_px=32)
        jobs = {
            "to read, with splits": lambda: open_dataset(folder).splits(),
            "to collect": lambda: DatasetWriter(folder).close(),
        }
        for purpose, times in time_in_turns(jobs, repeats=5).items():
            yield Measurement(
                f"Open {regions:,} regions {purpose}", float(np.median(times)), "ms", at_most=1000
            )
