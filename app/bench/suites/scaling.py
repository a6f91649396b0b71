"""Time and memory at a job's usual size and at ten times that, through the real commands."""

import shutil
from collections.abc import Iterator
from dataclasses import dataclass, replace

from uncomb.app.bench.child import PEAK, run_child
from uncomb.app.bench.harness import BenchOptions, Measurement, choose
from uncomb.app.bench.inputs import InputFiles
from uncomb.app.bench.scenes import SMALL, TINY, USUAL, FrameSize
from uncomb.app.bench.stopwatch import ChildJob
from uncomb.app.bench.suites import features
from uncomb.app.bench.suites.features import RESTORE

_FACTOR = 10
_MOST_TIME = 1.25 * _FACTOR
"""How far time may grow, with room for noise and for data that leaves the CPU's cache."""
_STREAMED = 1.25
"""How far memory may grow in a job that holds a few frames at a time."""
_OPENED = "uncomb.app.storage.images:Sequence.__init__"
_PREPARED = "uncomb.models.evaluation.runner:Runner.__init__"
_DENOISED = "uncomb.models.oct.volume:VolumeScan.of"
"""The first result waits for its neighbours, which would leave too little of a short volume as work."""


@dataclass(frozen=True)
class _ScaledJob:
    job: str
    count: int
    unit: str
    """What there are `count` of. Regions and views all differ, where frames and scans repeat."""
    size: FrameSize
    step: str = features.PROGRESS
    most_memory: float = _STREAMED
    is_endless: bool = False
    """Whether it has no end, so that its mean step stands for its work."""


_JOBS = {
    "restore-stack": _ScaledJob(f"{RESTORE} @stack.tif", 150, "frames", USUAL),
    "restore-video": _ScaledJob(f"{RESTORE} @video.mp4", 100, "frames", SMALL),
    "restore-files": _ScaledJob(f"{RESTORE} @stills", 200, "files", TINY),
    "restore-fused": _ScaledJob(f"{RESTORE} @stack.tif --fuse 8", 60, "frames", SMALL),
    "restore-no-flat": _ScaledJob(features.NO_FLAT, 100, "frames", SMALL),
    "restore-replugged": _ScaledJob(f"{RESTORE} @turned.tif", 100, "frames", SMALL),
    "still-stack": _ScaledJob(features.STILL, 60, "frames", SMALL, _OPENED),
    "record-clip": _ScaledJob(
        "record @loop.tif @bundle.npz {count}", 100, "frames", USUAL, features.SAVED_FRAME
    ),
    "deidentify-case": _ScaledJob(features.DEIDENTIFY, 100, "frames", SMALL),
    "calibrate-stack": _ScaledJob("uncomb calibrate @flats.tif -o bundle.npz", 100, "frames", USUAL, _OPENED),
    "export-clip": _ScaledJob("uncomb export @clip --format dicom --device cpu -o out", 100, "frames", USUAL),
    "calibrate-cores": _ScaledJob("calibrate @flat.tif", 10_000, "cores", SMALL, "", _FACTOR, True),
    "restore-cores": _ScaledJob(
        "restore corenet @loop.tif @bundle.npz", 10_000, "cores", SMALL, "", _FACTOR, True
    ),
    "import-regions": _ScaledJob(features.IMPORT, 20, "regions", TINY, features.SAVED_REGION),
    "check-regions": _ScaledJob("uncomb dataset check @dataset", 20, "regions", TINY),
    "train-regions": _ScaledJob("train @dataset", 20, "regions", TINY, features.TRAINING_STEP, _FACTOR, True),
    "evaluate-regions": _ScaledJob("uncomb evaluate @dataset --device cpu", 20, "regions", TINY, _PREPARED),
    "mosaic-length": _ScaledJob(features.MOSAIC, 60, "views", SMALL, most_memory=_FACTOR),
    "oct-neighbours": _ScaledJob(features.DENOISE, 20, "scans", SMALL, _DENOISED),
}


def run(options: BenchOptions) -> Iterator[Measurement]:
    """Gives each job's start, work and peak memory at its usual size, and how each grows at ten times it.

    The start lasts until the first result, or for a job with one result until its inputs are open.
    """
    for name in choose("job", options.features, _JOBS):
        job = _JOBS[name]
        if options.quick:
            job = replace(job, size=TINY, count=TINY.cores if job.unit == "cores" else 3)
        row = f"{name}, {job.count:,} to {_FACTOR * job.count:,} {job.unit}"
        usual, large = (_measure(job, factor * job.count, options) for factor in (1, _FACTOR))
        for key, limit in (("Start", _MOST_TIME), ("Work", _MOST_TIME), (PEAK, job.most_memory)):
            yield replace(usual[key], row=row)
            yield Measurement(f"{key} ratio", large[key].value / usual[key].value, at_most=limit, row=row)


def _measure(job: _ScaledJob, count: int, options: BenchOptions) -> dict[str, Measurement]:
    folder = options.scratch / "inputs"
    shutil.rmtree(folder, ignore_errors=True)
    if job.unit == "cores":
        side = round(job.size.width * (count / job.size.cores) ** 0.5)
        inputs = InputFiles(folder, FrameSize(side, side, count))
    else:
        views = count if job.unit in ("regions", "views") else InputFiles.views
        inputs = InputFiles(folder, job.size, count, views)
    function, *arguments = inputs.words(job.job)
    seconds = options.seconds if job.is_endless else None
    figures = run_child(ChildJob(f"jobs:{function}", arguments, seconds, step=job.step))
    if job.is_endless:
        figures["Work"] = Measurement("Work", 1 / figures["Rate"].value, "s")
    return figures
