"""The matrix's rows for the two main methods in Python, at every size."""

from collections.abc import Iterator
from dataclasses import replace

from uncomb.app.workflows.benchmarks import matrix
from uncomb.models.benchmark.measurement import BenchOptions


def run(options: BenchOptions) -> Iterator[matrix.Cell]:
    return matrix.run(replace(options, routes=("python",), features=("corenet", "kriging")))
