"""How long a region takes, from the press until it is checked and on the disk."""

import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from uncomb.app.bench.harness import BenchOptions, Measurement
from uncomb.app.storage.dataset import DatasetWriter, Sample
from uncomb.app.workflows.collect.collector import Collector
from uncomb.app.workflows.rig import SIMULATED, Rig


def run(options: BenchOptions) -> Iterator[Measurement]:
    """On the simulated rig: 800 x 800 at 30 frames/s, which draws its frames on the same cores."""
    regions = 2 if options.quick else 20
    still_s, saved_s, failed = [], [], 0
    with (
        tempfile.TemporaryDirectory() as scratch,
        Rig(SIMULATED, Path(scratch) / "rig.toml", calibrated=False) as rig,
        DatasetWriter(Path(scratch) / "dataset") as writer,
    ):
        collector = Collector(rig, writer)
        collector.lock(collector.propose())
        for _ in range(regions):
            collector.move_on()
            pressed_s = time.perf_counter()
            take = collector.capture(Sample())
            collector.save(take, "Benchmark")
            saved_s.append(time.perf_counter() - pressed_s)
            last = take.shots[-1].pair
            still_s.append(max(last.fb.arrived_s, last.gt.arrived_s) - pressed_s)
            failed += bool(take.findings)
    yield Measurement("FB exposure (simulated rig)", last.fb.settings.exposure_ms or 0, "ms")
    yield Measurement("Press to last frame, slowest region", max(still_s), "s", at_most=1)
    yield Measurement("Press to checked and saved, median", float(np.median(saved_s)), "s", at_most=1)
    yield Measurement("Press to checked and saved, slowest after the first", max(saved_s[1:]), "s", at_most=1)
    yield Measurement("Press to checked and saved, first region, registered from cold", saved_s[0], "s")
    yield Measurement(f"Good regions that failed a check, of {regions}", failed, "", at_most=0)
