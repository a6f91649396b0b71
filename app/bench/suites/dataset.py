"""Datasets: how long a region takes to capture, how long many take to open, and what a kill costs."""

import itertools
import multiprocessing
import random
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from uncomb.app.bench.harness import BenchOptions, Durations, Measurement, time_in_turns
from uncomb.app.bench.stand_ins import fill_dataset, noise_pairs
from uncomb.app.storage.dataset import DatasetWriter, Region, Sample, layout, open_dataset
from uncomb.app.storage.dataset.check import find_gaps, find_problems
from uncomb.app.storage.dataset.records import IN_PLACE
from uncomb.models.errors import UncombError

_SIDE_PX = 256
_KILLS_A_DATASET = 10
_Places = dict[int, str | None]
"""The subfolder of each confirmed region, or None if the kill fell during its undo or redo."""


def run_capture(options: BenchOptions) -> Iterator[Measurement]:
    """Times regions from the press until they are checked and saved, on the simulated rig at 30 frames/s."""
    # Each writer that is to be killed imports this module, and should start quickly.
    from uncomb.app.workflows.collect.collector import Collector
    from uncomb.app.workflows.rig import SIMULATED, Rig

    regions, still_s, saved, failed = 2 if options.quick else 20, [], Durations(), 0
    with (
        Rig(SIMULATED, options.scratch / "rig.toml", calibrated=False) as rig,
        DatasetWriter(options.scratch / "dataset") as writer,
    ):
        collector = Collector(rig, writer)
        collector.lock(collector.propose())
        for _ in range(regions):
            collector.move_on()
            pressed_s = time.perf_counter()
            with saved.timing():
                collector.save(take := collector.capture(Sample()), "Benchmark")
            last = take.shots[-1].pair
            still_s.append(max(last.fb.arrived_s, last.gt.arrived_s) - pressed_s)
            failed += bool(take.findings)
    name = "Press to checked and saved"
    yield Measurement("FB exposure (simulated rig)", last.fb.settings.exposure_ms or 0, "ms")
    yield Measurement("Press to last frame, slowest region", max(still_s), "s", at_most=1)
    yield Measurement(f"{name}, median", saved.median / 1e3, "s", at_most=1)
    yield Measurement(f"{name}, slowest after the first", max(saved[1:]) / 1e3, "s", at_most=1)
    yield Measurement(f"{name}, first region, registered from cold", saved[0] / 1e3, "s")
    yield Measurement(f"Good regions that failed a check, of {regions}", failed, at_most=0)


def run_open(options: BenchOptions) -> Iterator[Measurement]:
    """Times the opening of a large dataset. Opening reads no pixels, so its frames are small."""
    regions, folder = 20 if options.quick else 1000, options.scratch
    fill_dataset(folder, regions, side_px=32)
    jobs = {
        "to read, with splits": lambda: open_dataset(folder).splits(),
        "to collect": lambda: DatasetWriter(folder).close(),
    }
    for purpose, times in time_in_turns(jobs, repeats=5).items():
        yield Measurement(f"Open {regions:,} regions {purpose}", times.median, "ms", at_most=1000)


def run_kills(options: BenchOptions) -> Iterator[Measurement]:
    """Kills a process at random while it writes a dataset, and looks for anything lost or half saved."""
    kills, rng = 6 if options.quick else 100, random.Random(0)
    datasets: dict[Path, _Places] = {}
    mid_write = lost = broken = 0
    for kill in range(kills):
        folder = options.scratch / str(kill // _KILLS_A_DATASET)
        places = datasets.setdefault(folder, {})
        # Most kills follow a confirmed change, however slow the machine; the rest fall during opening.
        changes = rng.randrange(5)
        places |= _write_until_killed(folder, changes, rng.uniform(0, 0.04 if changes else 0.01))
        mid_write += any((folder / layout.STAGING).glob("*"))
        try:
            lost += _count_lost(folder, places)
        except UncombError:
            broken += 1
    yield Measurement("Kills", kills)
    yield Measurement("Kills that cut a region's write short", mid_write)
    yield Measurement("Regions confirmed", sum(map(len, datasets.values())), at_least=1)
    yield Measurement("Confirmed regions lost or changed", lost, at_most=0)
    yield Measurement("Kills after which the dataset failed its check", broken, at_most=0)


def _write_until_killed(folder: Path, changes: int, delay_s: float) -> _Places:
    context = multiprocessing.get_context("spawn")
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=_write_forever, args=(folder, sender))
    child.start()
    sender.close()
    with receiver:
        try:
            receiver.recv()
            messages = [receiver.recv() for _ in range(changes)]
            time.sleep(delay_s)
        finally:
            child.kill()
            child.join()
        with suppress(EOFError):
            while True:
                messages.append(receiver.recv())
    return dict(messages)


def _write_forever(folder: Path, pipe: Any) -> None:
    pipe.send("imported")
    writer = DatasetWriter(folder)
    setup = writer.add_setup(None, simulated=True)
    for number in itertools.count(1 + max(layout.used_numbers(folder), default=0)):
        region = writer.add_region(noise_pairs(number, _SIDE_PX), setup, IN_PLACE, Sample())
        pipe.send((region.number, layout.REGIONS))
        writer.set_goal(number)
        if number % 3 == 0:
            pipe.send((number, None))
            writer.undo(region)
            pipe.send((number, layout.UNDONE))
        if number % 6 == 0:
            pipe.send((number, None))
            writer.redo(region)
            pipe.send((number, layout.REGIONS))


def _count_lost(folder: Path, places: _Places) -> int:
    if not places and not folder.exists():
        return 0
    dataset = open_dataset(folder)
    if problems := find_problems(dataset) or find_gaps(dataset):
        raise UncombError(str(problems))

    def is_exact(region: Region) -> bool:
        pairs = noise_pairs(region.number, _SIDE_PX)
        return all(np.array_equal(dataset.raw(region, pair.level, "gt"), pair.gt.image) for pair in pairs)

    found = dict.fromkeys(layout.region_numbers(folder, layout.UNDONE), layout.UNDONE)
    found |= {region.number: layout.REGIONS for region in dataset.regions if is_exact(region)}
    return sum(
        number not in found or subfolder not in (None, found[number]) for number, subfolder in places.items()
    )
