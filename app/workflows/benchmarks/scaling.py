"""Time and memory at a job's usual size and at ten times that, through the real commands."""

import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from uncomb.app.bench.harness import BenchOptions
from uncomb.app.workflows.benchmarks.features import PROGRESS, SAVED_REGION, TINY, TRAINING_STEP, USUAL
from uncomb.app.workflows.benchmarks.inputs import Case, Inputs
from uncomb.app.workflows.benchmarks.stopwatch import Order, Timing
from uncomb.app.workflows.benchmarks.tables import choose, figure
from uncomb.app.workflows.benchmarks.watched import JOBS, run_timed

_FACTOR = 10
_MOST_TIME = 1.25 * _FACTOR
"""With room for noise, and for data that leaves the processor's cache."""
_STREAMED = 1.25
"""The most that memory may grow by, in a job that holds a few frames at a time."""
_OPENED = "uncomb.app.storage.images:Sequence.__init__"
_PREPARED = "uncomb.models.evaluation.runner:Runner.__init__"
_SMALL = Case(512, 512, 10_000)
_COLUMNS = "{:<22}{:>19}" + "{:>18}{:>7}" * 3 + "  {}"


@dataclass(frozen=True)
class _Job:
    job: str
    count: int
    unit: str
    case: Case = USUAL[0]
    step: str = PROGRESS
    most_memory: float = _STREAMED
    is_sampled: bool = False
    """It has no end, so its mean step stands for its work."""
    repeats_frames: bool = True


def _restore(source: str) -> str:
    return f"uncomb restore @{source} --bundle @bundle.npz --device cpu -o out"


def _on_cores(job: str) -> _Job:
    return _Job(job, _SMALL.cores, "cores", _SMALL, "", _FACTOR, is_sampled=True)


def _on_regions(job: str, step: str, most_memory: float = _STREAMED, is_sampled: bool = False) -> _Job:
    return _Job(job, 20, "regions", TINY, step, most_memory, is_sampled, repeats_frames=False)


_JOBS = {
    "restore-stack": _Job(_restore("stack.tif"), 150, "frames"),
    "restore-video": _Job(_restore("video.mp4"), 100, "frames", _SMALL),
    "restore-files": _Job(_restore("stills"), 200, "files", TINY),
    "restore-fused": _Job(f"{_restore('stack.tif')} --fuse 8", 60, "frames", _SMALL),
    "calibrate-stack": _Job("uncomb calibrate @flats.tif -o bundle.npz", 100, "frames", step=_OPENED),
    "export-clip": _Job("uncomb export @clip --format dicom --device cpu -o out", 100, "frames"),
    "calibrate-cores": _on_cores("calibrate @flat.tif"),
    "restore-cores": _on_cores("restore corenet @loop.tif @bundle.npz"),
    "import-regions": _on_regions(
        "uncomb dataset import @fb @gt --bundle @bundle.npz --dataset dataset", SAVED_REGION
    ),
    "check-regions": _on_regions("uncomb dataset check @dataset", PROGRESS),
    "train-regions": _on_regions("train @dataset corenet", TRAINING_STEP, _FACTOR, is_sampled=True),
    "evaluate-regions": _on_regions("uncomb evaluate @dataset --device cpu", _PREPARED),
    "mosaic-length": _Job(
        "uncomb mosaic @stack.tif --bundle @bundle.npz --device cpu -o out",
        60,
        "frames",
        _SMALL,
        most_memory=_FACTOR,
        repeats_frames=False,
    ),
    "oct-scans": _Job("uncomb oct denoise @scans.tif --device cpu -o out", 20, "scans", _SMALL),
}


@dataclass(frozen=True)
class Growth:
    """Each pair is at the usual size, then at ten times it."""

    name: str
    unit: str
    counts: tuple[int, int]
    start_s: tuple[float, float]
    """From the launch to the first result, or for a job with one result until its inputs are open."""
    work_s: tuple[float, float]
    """From there to the end, or the mean step of a job that has no end."""
    peak_mb: tuple[float, float]
    most_memory: float

    @property
    def heading(self) -> str:
        return _COLUMNS.format("", "", "Start s", "Ratio", "Work s", "Ratio", "Peak MB", "Ratio", "")

    @property
    def line(self) -> str:
        texts = []
        for pair in (self.start_s, self.work_s, self.peak_mb):
            texts += [" to ".join(map(figure, pair)), figure(pair[1] / pair[0])]
        verdict = f"{'met' if self.met else 'MISSED'}: time {_MOST_TIME:g}, memory {self.most_memory:g}"
        return _COLUMNS.format(self.name, f"{self.counts[0]:,} {self.unit}", *texts, verdict)

    @property
    def met(self) -> bool:
        limits = (self.start_s, _MOST_TIME), (self.work_s, _MOST_TIME), (self.peak_mb, self.most_memory)
        return all(pair[1] <= limit * pair[0] for pair, limit in limits)


def run(options: BenchOptions) -> Iterator[Growth]:
    for name in choose("job", options.features, {name: name for name in _JOBS}):
        job = _JOBS[name]
        if options.quick:
            job = replace(job, case=TINY, count=TINY.cores if job.unit == "cores" else 3)
        counts = job.count, _FACTOR * job.count
        usual, large = (_time(job, count, options) for count in counts)
        starts = usual.start_s, large.start_s
        works, peaks = (_work_s(job, usual), _work_s(job, large)), (usual.peak_mb, large.peak_mb)
        yield Growth(name, job.unit, counts, starts, works, peaks, job.most_memory)


def _time(job: _Job, count: int, options: BenchOptions) -> Timing:
    with tempfile.TemporaryDirectory() as folder:
        if job.unit == "cores":
            side = round(job.case.width * (count / job.case.cores) ** 0.5)
            inputs = Inputs(Path(folder), Case(side, side, count))
        else:
            inputs = Inputs(Path(folder), job.case, count, Inputs.views if job.repeats_frames else count)
        seconds = options.seconds if job.is_sampled else None
        return run_timed(JOBS, Order(inputs.words(job.job), seconds, step=job.step))


def _work_s(job: _Job, timing: Timing) -> float:
    return timing.elapsed_s / len(timing.steps_ms) if job.is_sampled else timing.end_s - timing.start_s
