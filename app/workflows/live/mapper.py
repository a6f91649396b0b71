"""The mosaic that grows beside the live picture."""

import threading
import time
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from uncomb.app.storage.clip.records import View
from uncomb.app.workflows.faults import explain
from uncomb.app.workflows.live.contrast import SteadyLevels, measure_covered
from uncomb.app.workflows.live.restorers import Restoration
from uncomb.drivers.camera import Frame
from uncomb.models.arrays import Image

if TYPE_CHECKING:
    from uncomb.models import Bundle
    from uncomb.models.registration.motion import MotionTracker
    from uncomb.models.restoration.mosaic import Mosaic, MosaicPreview

_PREVIEW_PX = 800
_PREVIEW_EVERY_S = 0.1
_LOSS_SHOWS_S = 2.0


@dataclass(frozen=True, eq=False)
class MosaicState:
    preview: "MosaicPreview"
    """Of the piece that is growing."""
    levels: tuple[float, float]
    """Its own, since the live picture may go dark."""
    pieces: int
    dropped: int
    """Old pieces that were let go, to bound memory."""
    lost: bool
    """Now or a moment ago."""
    view: View


@dataclass(frozen=True, eq=False)
class MosaicPictures:
    images: list[Image]
    frame: Frame
    """The last that was added."""
    view: View


class Mapper:
    """For one calibration. The live thread adds to it, and any other may read it."""

    def __init__(self, bundle: "Bundle") -> None:
        self.bundle, self.fault = bundle, ""
        self.state: MosaicState | None = None
        self._levels = SteadyLevels()
        self._lock = threading.Lock()
        self._parts: tuple[Mosaic, MotionTracker] | None = None
        self._last: Frame | None = None
        self._views: dict[View, None] = {}
        self._preview_due_s = self._lost_until_s = 0.0

    def prepare(self) -> None:
        """Nothing is added until this is done. It blocks: the tracker's first match may compile a kernel."""
        from uncomb.models.registration.motion import MotionTracker
        from uncomb.models.restoration.mosaic import Mosaic

        tracker = MotionTracker(self.bundle.mask, self.bundle.pitch_px)
        picture = np.random.default_rng(0).integers(0, 255, self.bundle.shape, np.uint8)
        for _ in range(2):
            tracker.follow(picture)
        tracker.reset()
        self._parts = Mosaic(self.bundle.mask), tracker

    def add(self, restoration: Restoration, frame: Frame) -> None:
        """It never waits for a reader and never raises, since the live picture comes first."""
        if self.fault or self._parts is None or not self._lock.acquire(blocking=False):
            return
        try:
            self._add(*self._parts, restoration, frame)
        except Exception as error:
            self.fault = explain(error)
        finally:
            self._lock.release()

    def pictures(self) -> MosaicPictures | None:
        """Every piece, oldest first."""
        with self._lock:
            if self._parts is None or self._last is None:
                return None
            self._parts[0].finish()
            return MosaicPictures(
                [piece.image() for piece in self._parts[0].pieces], self._last, self._view()
            )

    def _add(
        self, mosaic: "Mosaic", tracker: "MotionTracker", restoration: Restoration, frame: Frame
    ) -> None:
        now_s = time.perf_counter()
        # A smoothed picture is off the calibration's grid, and darker.
        if not restoration.is_smoothed:
            mosaic.add(restoration.image, restoration.motion or tracker.follow(restoration.image))
            self._last, self._views[restoration.recipe.view] = frame, None
        if restoration.is_smoothed or (mosaic.lost and self.state):
            self._lost_until_s = now_s + _LOSS_SHOWS_S
        if now_s > self._preview_due_s and (preview := mosaic.preview(_PREVIEW_PX)):
            self._preview_due_s = now_s + _PREVIEW_EVERY_S
            low, high = self._levels.follow(measure_covered(preview.image, frame.white_level), now_s)
            levels = low * frame.white_level, high * frame.white_level
            self.state = MosaicState(
                preview, levels, len(mosaic.pieces), mosaic.dropped, now_s < self._lost_until_s, self._view()
            )

    def _view(self) -> View:
        """It names every method that has gone in, and a model only if that was the only one."""
        methods, models = (
            dict.fromkeys(view.method for view in self._views),
            {view.model for view in self._views},
        )
        fuse = max(view.fuse for view in self._views)
        return View(" and ".join(methods), models.pop() if len(models) == 1 else None, fuse)
