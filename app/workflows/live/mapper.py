"""The mosaic that grows beside the live picture."""

import threading
import time
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from uncomb.app.workflows.faults import explain
from uncomb.app.workflows.live.contrast import SteadyLevels, measure_covered
from uncomb.app.workflows.live.recipes import Recipe
from uncomb.app.workflows.live.restorers import Restoration
from uncomb.drivers.camera import Frame
from uncomb.models.arrays import Image

if TYPE_CHECKING:
    from uncomb.models import Bundle
    from uncomb.models.registration.motion import Motion, MotionTracker
    from uncomb.models.restoration.mosaic import Mosaic, Preview

_PREVIEW_PX = 800
_PREVIEW_EVERY_S = 0.1
_LOSS_SHOWS_S = 2.0


@dataclass(frozen=True, eq=False)
class MosaicState:
    preview: "Preview"
    """Of the piece that is growing."""
    levels: tuple[float, float]
    """Its own, since the live picture may go dark."""
    pieces: int
    dropped: int
    """Old pieces that were let go, to bound memory."""
    lost: bool
    """Now or a moment ago."""


@dataclass(frozen=True, eq=False)
class MosaicPictures:
    images: list[Image]
    frame: Frame
    recipe: Recipe
    """Of the last frame that was added, like `frame`."""


class Mapper:
    """For one calibration. The live thread adds to it, and any other may read it."""

    def __init__(self, bundle: "Bundle") -> None:
        self.bundle, self.fault = bundle, ""
        self.state: MosaicState | None = None
        self._levels = SteadyLevels()
        self._lock = threading.Lock()
        self._parts: tuple[Mosaic, MotionTracker] | None = None
        self._last: tuple[Frame, Recipe] | None = None
        self._run, self._source_run = 0, (False, -1)
        self._preview_due_s = self._lost_until_s = 0.0

    def add(self, restoration: Restoration, frame: Frame) -> None:
        """It never waits for a reader and never raises, since the live picture comes first."""
        if self.fault or not self._lock.acquire(blocking=False):
            return
        try:
            self._add(restoration, frame)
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
            return MosaicPictures([piece.image() for piece in self._parts[0].pieces], *self._last)

    def _add(self, restoration: Restoration, frame: Frame) -> None:
        if self._parts is None:
            from uncomb.models.registration.motion import MotionTracker
            from uncomb.models.restoration.mosaic import Mosaic

            self._parts = Mosaic(self.bundle.mask), MotionTracker(self.bundle.mask, self.bundle.pitch_px)
        (mosaic, tracker), now_s = self._parts, time.perf_counter()
        # A smoothed picture is off the calibration's grid, and darker.
        if not restoration.is_smoothed:
            motion = restoration.motion or tracker.follow(restoration.image)
            mosaic.add(restoration.image, self._renumber(motion, restoration.motion is not None))
            self._last = frame, restoration.recipe
        if restoration.is_smoothed or (mosaic.lost and self.state):
            self._lost_until_s = now_s + _LOSS_SHOWS_S
        if now_s > self._preview_due_s and (preview := mosaic.preview(_PREVIEW_PX)):
            self._preview_due_s = now_s + _PREVIEW_EVERY_S
            low, high = self._levels.follow(measure_covered(preview.image, frame.white_level), now_s)
            levels = low * frame.white_level, high * frame.white_level
            self.state = MosaicState(
                preview, levels, len(mosaic.pieces), mosaic.dropped, now_s < self._lost_until_s
            )

    def _renumber(self, motion: "Motion", is_fusions: bool) -> "Motion":
        """Fusion's poses and the own tracker's do not compare, even where their runs have one number."""
        is_same_run = (is_fusions, motion.run) == self._source_run
        self._run, self._source_run = self._run + (not is_same_run), (is_fusions, motion.run)
        return replace(motion, run=self._run, tracked=motion.tracked and is_same_run)
