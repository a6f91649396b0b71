"""The mosaic that grows beside the live picture."""

import threading
import time
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from uncomb.app.workflows.faults import explain
from uncomb.app.workflows.live.contrast import SteadyLevels, measure_covered
from uncomb.drivers.camera import Frame
from uncomb.models.restoration.registry import SMOOTHING
from uncomb.models.restoration.restored import Provenance, Restored

if TYPE_CHECKING:
    from uncomb.models import Bundle
    from uncomb.models.registration.motion import MotionTracker
    from uncomb.models.restoration.mosaic import Mosaic, MosaicPreview

_PREVIEW_PX = 800
"""The longest side of the preview, which is about the size of its pane."""
_PREVIEW_EVERY_S = 0.1
"""Often enough to follow the probe, and seldom enough not to slow the live picture."""
_LOSS_SHOWS_S = 2.0
"""How long a loss of tracking stays on the screen, so that it can be read."""


@dataclass(frozen=True, eq=False)
class MosaicState:
    """What the mosaic's pane shows."""

    preview: "MosaicPreview"
    """A small picture of the piece that is growing."""
    levels: tuple[float, float]
    """The preview's black and white in counts. It has its own, since the live picture may go dark."""
    pieces: int
    dropped: int
    """How many old pieces were let go, to bound memory."""
    lost: bool
    """Whether tracking is lost, or was just now."""
    method: str
    """The names of all the methods that have gone in."""


@dataclass(frozen=True, eq=False)
class MosaicPictures:
    """A mosaic's pieces at full size, oldest first, and the last frame that went into them."""

    pieces: list[Restored]
    frame: Frame


class Mapper:
    """Grows the mosaic of one calibration. The live thread adds to it, and any other may read it."""

    def __init__(self, bundle: "Bundle") -> None:
        self.bundle, self.fault = bundle, ""
        self.state: MosaicState | None = None
        self._levels = SteadyLevels()
        self._lock = threading.Lock()
        self._parts: tuple[Mosaic, MotionTracker] | None = None
        self._last: Frame | None = None
        self._made_by: dict[tuple[str, str | None, int], None] = {}
        self._preview_due_s = self._lost_until_s = 0.0

    def prepare(self) -> None:
        """Compiles the tracker's kernels, which blocks. Nothing is added until this is done."""
        from uncomb.models.registration.motion import MotionTracker
        from uncomb.models.restoration.mosaic import Mosaic

        tracker = MotionTracker(self.bundle.mask, self.bundle.pitch_px)
        picture = np.random.default_rng(0).integers(0, 255, self.bundle.shape, np.uint8)
        for _ in range(2):
            tracker.follow(picture)
        tracker.reset()
        self._parts = Mosaic(self.bundle.mask), tracker

    def add(self, restored: Restored, frame: Frame) -> None:
        """Adds a frame's picture. It never waits or raises, since the live picture comes first."""
        if self.fault or self._parts is None or not self._lock.acquire(blocking=False):
            return
        try:
            self._add(*self._parts, restored, frame)
        except Exception as error:
            self.fault = explain(error)
        finally:
            self._lock.release()

    def pictures(self) -> MosaicPictures | None:
        """Returns every piece, or None if nothing has been added."""
        with self._lock:
            if self._parts is None or self._last is None:
                return None
            self._parts[0].finish()
            provenance = self._provenance()
            pieces = [Restored(piece.image(), provenance, piece.warnings) for piece in self._parts[0].pieces]
            return MosaicPictures(pieces, self._last)

    def _add(self, mosaic: "Mosaic", tracker: "MotionTracker", restored: Restored, frame: Frame) -> None:
        now_s, made = time.perf_counter(), restored.provenance
        # A smoothed picture is off the calibration's grid, and darker.
        if made.method != SMOOTHING:
            mosaic.add(restored.image, restored.motion or tracker.follow(restored.image), restored.warnings)
            self._last, self._made_by[made.method, made.model, made.fuse] = frame, None
        if made.method == SMOOTHING or (mosaic.lost and self.state):
            self._lost_until_s = now_s + _LOSS_SHOWS_S
        if now_s > self._preview_due_s and (preview := mosaic.preview(_PREVIEW_PX)):
            self._preview_due_s = now_s + _PREVIEW_EVERY_S
            low, high = self._levels.follow(measure_covered(preview.image, frame.white_level), now_s)
            levels = low * frame.white_level, high * frame.white_level
            lost, method = now_s < self._lost_until_s, self._provenance().method
            self.state = MosaicState(preview, levels, len(mosaic.pieces), mosaic.dropped, lost, method)

    def _provenance(self) -> Provenance:
        """Names every method that has gone in, and a model only if that was the only one."""
        methods, models, fused = zip(*self._made_by, strict=True)
        model = models[0] if len(set(models)) == 1 else None
        return Provenance(" and ".join(dict.fromkeys(methods)), model, max(fused))
