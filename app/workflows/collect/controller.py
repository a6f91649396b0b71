"""The state behind the Collect page: the open dataset, and how far the operator has got."""

import threading
from enum import Enum, auto
from pathlib import Path

from uncomb.app.storage.dataset import DatasetWriter, Region, Sample
from uncomb.app.workflows.collect.collector import CapturedRegion, Collector
from uncomb.app.workflows.collect.start import ProposedSetup, with_levels
from uncomb.app.workflows.session import Session
from uncomb.models.errors import UncombError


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

    def open(self, folder: Path) -> None:
        """Opens or creates a dataset. If it fails, the dataset that was open stays so."""
        with self._turn:
            if self._closed or (self.writer and self.writer.folder.resolve() == folder.resolve()):
                return
            writer = DatasetWriter(folder)
            self._release()
            self.writer = writer

    def propose(self) -> None:
        with self._turn:
            if self.writer is None or (rig := self._session.rig) is None:
                raise UncombError("Setting up needs a rig and a dataset: open both.")
            self.proposal = self.pending = None
            self._collector = collector = self.collector or Collector(rig, self.writer)
            self.proposal = collector.propose()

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

    def close(self) -> None:
        """Closes the dataset, once a save that has begun is finished."""
        self._closed = True
        self.stop()
        with self._turn:
            self._release()

    def _release(self) -> None:
        writer = self.writer
        self.writer = self._collector = self.proposal = self.pending = None
        if writer:
            writer.close()

    def _require_collector(self) -> Collector:
        if (collector := self.collector) is None:
            raise UncombError("The rig has changed: set up again.")
        return collector
