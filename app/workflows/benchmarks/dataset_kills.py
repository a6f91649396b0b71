"""Kills a process at random while it writes a dataset, and looks for anything lost or half saved."""

import itertools
import multiprocessing
import random
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from uncomb.app.bench.harness import BenchOptions, Measurement
from uncomb.app.storage.dataset import DatasetWriter, Region, Sample, layout, open_dataset
from uncomb.app.storage.dataset.check import find_gaps, find_problems
from uncomb.app.storage.dataset.records import IN_PLACE
from uncomb.app.workflows.benchmarks.stand_ins import noise_pairs
from uncomb.models.errors import UncombError

_SIDE_PX = 256
_KILLS_A_DATASET = 10


def run(options: BenchOptions) -> Iterator[Measurement]:
    kills = 6 if options.quick else 100
    rng = random.Random(0)
    mid_write = confirmed = lost = broken = 0
    with tempfile.TemporaryDirectory() as scratch:
        for kill in range(kills):
            folder = Path(scratch) / str(kill // _KILLS_A_DATASET)
            if kill % _KILLS_A_DATASET == 0:
                shelves: dict[int, str | None] = {}
            # Most kills follow a confirmed change, however slow the machine; the rest fall during opening.
            changes = rng.randrange(5)
            shelves |= _write_until_killed(folder, changes, rng.uniform(0, 0.04 if changes else 0.01))
            mid_write += any((folder / layout.STAGING).glob("*"))
            try:
                lost += _count_lost(folder, shelves)
            except UncombError:
                broken += 1
            if (kill + 1) % _KILLS_A_DATASET == 0 or kill + 1 == kills:
                confirmed += len(shelves)
    yield Measurement("Kills", kills, "")
    yield Measurement("Kills that cut a region's write short", mid_write, "")
    yield Measurement("Regions confirmed", confirmed, "", at_least=1)
    yield Measurement("Confirmed regions lost or changed", lost, "", at_most=0)
    yield Measurement("Kills after which the dataset failed its check", broken, "", at_most=0)


def _write_until_killed(folder: Path, changes: int, delay_s: float) -> dict[int, str | None]:
    """Each confirmed region's shelf, or None if the kill fell during its undo or redo."""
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


def _count_lost(folder: Path, shelves: dict[int, str | None]) -> int:
    if not shelves and not folder.exists():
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
        number not in found or subfolder not in (None, found[number]) for number, subfolder in shelves.items()
    )
