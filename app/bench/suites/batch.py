"""Whether a batch reads, computes and writes at once: each stage alone, then all of them together."""

import time
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from uncomb.app.bench.harness import BenchOptions, Measurement, time_in_turns
from uncomb.app.bench.inputs import InputFiles
from uncomb.app.bench.scenes import TINY, USUAL
from uncomb.app.storage.images import ImageFile, write_tiff
from uncomb.app.storage.images.file import Frames
from uncomb.app.workflows.batch import Batch, plan_batch
from uncomb.app.workflows.restore import FileRestorer

_SLOW_S = 0.003
"""The wait for each frame read or written on simulated slow storage, such as a network drive."""
_SOURCES = [
    ("a TIFF stack", "stack.tif", 0),
    ("PNG files", "stills", 0),
    ("an MP4", "video.mp4", 0),
    ("slow storage (simulated)", "stack.tif", _SLOW_S),
]


def run(options: BenchOptions) -> Iterator[Measurement]:
    """Restores each kind of source with CoreNet."""
    inputs = InputFiles(options.scratch, *((TINY, 10) if options.quick else (USUAL, 200)))
    restorer = FileRestorer(inputs.bundle, device="cpu")
    for kind, name, wait_s in _SOURCES:
        batch = plan_batch([inputs.path(name)], options.scratch / "out", overwrite=True)
        yield from _measure(kind, batch, restorer, wait_s, 1 if options.quick else 3)


def _measure(
    kind: str, batch: Batch, restorer: FileRestorer, wait_s: float, turns: int
) -> Iterator[Measurement]:
    def wait() -> None:
        if wait_s:
            time.sleep(wait_s)

    def slowly(frames: Callable[[], Iterator[np.ndarray]]) -> Frames:
        for frame in frames():
            wait()
            yield frame

    def slowed(file: ImageFile) -> ImageFile:
        return replace(file, decode=lambda: slowly(file.decode))

    batch = replace(batch, jobs=[replace(job, source=slowed(job.source)) for job in batch.jobs])
    held = [(job, list(job.source)) for job in batch.jobs]

    def compute() -> None:
        for job, frames in held:
            for index, frame in enumerate(frames):
                restorer.restore(job.source, index, frame)

    def write() -> None:
        for job, frames in held:
            write_tiff(job.target, slowly(frames.__iter__))

    alone = {"read": lambda: [deque(job.source, 0) for job in batch.jobs], "compute": compute, "write": write}
    times = time_in_turns({**alone, "together": lambda: restorer.run(batch, wait)}, turns, turns)
    ms = {name: each.median / batch.frames for name, each in times.items()}
    yield from (Measurement(f"corenet on {kind}: {name}", value, "ms/frame") for name, value in ms.items())
    together = ms.pop("together")
    name = f"corenet on {kind}: together, over"
    yield Measurement(f"{name} one after another", together / sum(ms.values()), "x", at_most=1)
    # With fast storage the stages compete for the processor, and no pipeline can hide that.
    limit = 1.2 if wait_s else None
    yield Measurement(f"{name} the slowest stage", together / max(ms.values()), "x", at_most=limit)
