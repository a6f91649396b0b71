"""The state behind the Collect page: the open dataset, and how far the operator has got."""

import threading
from collections.abc import Callable
from contextlib import suppress
from enum import Enum, auto
from pathlib import Path

from uncomb.app.storage.dataset import DatasetWriter, Region, Sample
from uncomb.app.storage.dataset.corrections import Correction
from uncomb.app.storage.dataset.reader import read_header
from uncomb.app.storage.dataset.records import DatasetError, SlideScan
from uncomb.app.workflows.align.saved import signed_off
from uncomb.app.workflows.collect import scanning
from uncomb.app.workflows.collect.collector import CapturedRegion, Collector
from uncomb.app.workflows.collect.dataset_jobs import DatasetJob, JobReport
from uncomb.app.workflows.collect.headless import CollectionCounts
from uncomb.app.workflows.collect.light_stepper import StoppedError
from uncomb.app.workflows.collect.orientation import Orientation
from uncomb.app.workflows.collect.start import ProposedSetup, with_levels
from uncomb.app.workflows.session import Session
from uncomb.drivers.stages.guard import StageStoppedError
from uncomb.models.errors import UncombError

_JOG_WITHOUT_SCALE_UM = 100


class Phase(Enum):
    NO_DATASET = auto()
    NO_CAMERAS = auto()
    NEEDS_SETUP = auto()
    PROPOSED = auto()
    READY = auto()
    FAILED_CHECKS = auto()
    UNSAVED = auto()
    """A region that should have been saved, as on a full disk, waits in memory."""


class CollectController:
    """The Collect page's state. Its methods block and take turns, and any thread may read it."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._turn = threading.RLock()
        self._collector: Collector | None = None
        self._closed = False
        self.writer: DatasetWriter | None = None
        self.proposal: ProposedSetup | None = None
        self.pending: CapturedRegion | None = None
        self.scanner: scanning.Scanner | None = None
        """The scanner, while a scan is under way."""
        self.unfinished_scan: SlideScan | None = None
        self.job: DatasetJob | None = None
        """The check, import or export that is under way."""
        self._signed_orientation: Orientation | None = None

    @property
    def collector(self) -> Collector | None:
        """A set-up holds only for the rig that it was made on."""
        collector = self._collector
        return collector if collector and collector.rig is self._session.rig else None

    @property
    def phase(self) -> Phase:
        rig, collector, captured = self._session.rig, self.collector, self.pending
        if self.writer is None:
            return Phase.NO_DATASET
        if rig is None or rig.gt is None:
            return Phase.NO_CAMERAS
        if collector is None or collector.lighting is None:
            return Phase.PROPOSED if collector and self.proposal else Phase.NEEDS_SETUP
        if captured is None:
            return Phase.READY
        return Phase.FAILED_CHECKS if captured.findings else Phase.UNSAVED

    @property
    def gt_orientation(self) -> Orientation:
        """How to turn the GT so that it looks like the FB, by the registration in force or the sign-off."""
        if (collector := self.collector) and collector.reference:
            return Orientation.of(collector.reference.gt_to_fb)
        return self._signed_orientation or Orientation()

    def read_sign_off(self) -> None:
        """Catches up with a sign-off made on another page. It takes no turn."""
        rig = self._session.rig
        sign_off = None
        # A rig that is not ready, or a damaged record, is reported where it matters.
        with suppress(UncombError):
            sign_off = signed_off(rig.wait_ready()) if rig else None
        self._signed_orientation = Orientation.of(sign_off.registration.gt_to_fb) if sign_off else None

    def open(self, folder: Path, *, create: bool = True) -> None:
        """Opens a dataset. If it fails, the dataset that was open stays so."""
        with self._turn:
            if self._closed or (self.writer and self.writer.folder.resolve() == folder.resolve()):
                return
            if not create:
                read_header(folder)
            writer = DatasetWriter(folder)
            self._release()
            self.writer = writer
            self._read_scan()

    def propose(self, dark_field: bool | None = None) -> None:
        with self._turn:
            self.proposal = self.pending = None
            self.proposal = self._start_collector().propose(dark_field)

    def lock(self, percents: tuple[float, ...]) -> None:
        with self._turn:
            collector = self._require_collector()
            assert self.proposal
            cap = 100 if self.proposal.lighting.manual else collector.rig.light.status.max_percent
            collector.lock(with_levels(self.proposal, percents, cap))
            collector.move_on()

    def start_over(self) -> None:
        with self._turn:
            self.proposal = self.pending = None
            self._require_collector().unlock()

    def light_up(self) -> None:
        with self._turn:
            self._require_collector().light_up()

    def capture(self, sample: Sample) -> Region | None:
        """Captures a region, and returns it if it passed and is saved. Otherwise `pending` holds it."""
        with self._turn:
            self.park_stage()
            self.pending = self._require_collector().capture(sample)
            return None if self.pending.findings else self.save()

    def save(self, reason: str = "") -> Region:
        with self._turn:
            assert self.pending
            region = self._require_collector().save(self.pending, reason)
            self.pending = None
            return region

    def move_on(self) -> None:
        """Drops any region that waits."""
        with self._turn:
            self.pending = None
            self._require_collector().move_on()

    def toggle_aside(self, region: Region) -> None:
        """Sets a region aside, or puts it back."""
        with self._turn:
            assert self.writer
            (self.writer.redo if region in self.writer.undone else self.writer.undo)(region)

    def correct(self, correction: Correction) -> None:
        with self._turn:
            assert self.writer
            self.writer.correct(correction)

    def run_job(self, work: Callable[[DatasetJob], JobReport]) -> JobReport:
        with self._turn:
            assert self.writer
            self.job = DatasetJob(self.writer)
            try:
                return work(self.job)
            finally:
                self.job = None
                self._read_scan()

    def scan(self, request: scanning.SlideScanRequest | None) -> JobReport:
        """Scans a new grid until the dataset's goal, or with None goes on with the unfinished scan."""
        with self._turn:
            collector, counts = self._start_collector(), CollectionCounts()
            self.scanner = scanner = scanning.Scanner(collector, lambda _: None, counts)
            try:
                shortfall = scanner.run(self._plan_scan(scanner, request))
            except (StoppedError, StageStoppedError):
                shortfall = "The scan was stopped. It can be resumed."
            finally:
                self.scanner = None
                self._read_scan()
        summary = f"{len(counts.saved):,} saved, {counts.empty:,} empty and {len(counts.skipped):,} failed."
        last_failure = [f"The last to fail: {' '.join(counts.skipped[-1])}"] if counts.skipped else []
        return JobReport(
            [summary, *filter(None, [shortfall]), *last_failure], sound=not (shortfall or last_failure)
        )

    def jog(self, way: tuple[int, int, int], step_um: float | None) -> None:
        """Moves the stage by a step in x or y, by default a field, or by a focus step in z."""
        with self._turn:
            if (rig := self._session.rig) is None or rig.stage is None:
                raise UncombError("The rig has changed, and has no stage now.")
            if not step_um and (collector := self.collector) and collector.lighting:
                step_um = scanning.default_step_um(collector)
            step_um = step_um or _JOG_WITHOUT_SCALE_UM
            across, down, up = way
            height_um = up * rig.stage.settings.focus_step_um
            rig.stage.move_by(across * step_um, down * step_um, height_um).result()

    def set_goal(self, goal: int) -> None:
        with self._turn:
            assert self.writer
            self.writer.set_goal(goal or None)

    def let_go_of_stage(self) -> None:
        """Leaves the simulated stage to other pages, unless it is at work. It does not block."""
        if (collector := self.collector) and collector.hands and self._turn.acquire(blocking=False):
            collector.hands.let_go()
            self._turn.release()

    def park_stage(self) -> None:
        with self._turn:
            if (collector := self.collector) and collector.hands and collector.lighting:
                collector.hands.park()

    def stop(self) -> None:
        if self._collector:
            self._collector.stop()
        if (scanner := self.scanner) and (stage := scanner.collector.rig.stage):
            stage.stop()
        if job := self.job:
            job.stop()

    def close(self) -> None:
        """Closes the dataset, once a save that has begun is finished."""
        self._closed = True
        self.stop()
        with self._turn:
            self._release()

    def _release(self) -> None:
        writer = self.writer
        self.writer = self._collector = self.proposal = self.pending = self.unfinished_scan = None
        if writer:
            writer.close()

    def _start_collector(self) -> Collector:
        if self.writer is None or (rig := self._session.rig) is None:
            raise UncombError("Setting up needs a rig and a dataset: open both.")
        self._collector = self.collector or Collector(rig, self.writer)
        return self._collector

    def _plan_scan(self, scanner: scanning.Scanner, request: scanning.SlideScanRequest | None) -> SlideScan:
        collector = scanner.collector
        if request:
            dataset = collector.writer.dataset
            to_go = (dataset.header.goal or 0) - len(dataset.regions)
            return scanner.plan(request, to_go if to_go > 0 else None)
        if (scan := scanning.unfinished_scan(collector.writer.dataset)) is None:
            raise UncombError("The last scan is finished: begin another.")
        if not (collector.lighting or collector.lock_stored(scan.setup)):
            raise UncombError("The light or a camera has changed since the scan: set up first, then resume.")
        return scan

    def _read_scan(self) -> None:
        self.unfinished_scan = None
        # A damaged record of a scan must not keep the regions from opening.
        with suppress(DatasetError):
            self.unfinished_scan = scanning.unfinished_scan(self.writer.dataset) if self.writer else None

    def _require_collector(self) -> Collector:
        if (collector := self.collector) is None:
            raise UncombError("The rig has changed: set up again.")
        return collector
