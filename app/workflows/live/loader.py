"""Loads Live's pipelines in the background, and gives each frame to the best one that is ready."""

import logging
import threading
import time
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import partial
from typing import TYPE_CHECKING

from uncomb.app.storage.log import Public
from uncomb.app.workflows.faults import explain
from uncomb.app.workflows.live.pace import FUSED_FRAMES
from uncomb.models.arrays import Image
from uncomb.models.errors import UncombError
from uncomb.models.restoration.registry import (
    FALLBACK_METHOD,
    REGISTRY,
    SMOOTHING,
    UNENHANCED_METHOD,
    method_name,
)
from uncomb.models.restoration.restored import Restored, WarningKind

# The pipeline brings in scipy and numba, which the window does not wait for.
if TYPE_CHECKING:
    from uncomb.models import Bundle
    from uncomb.models.restoration.pinned import PinnedMethod
    from uncomb.models.restoration.pipeline import Pipeline

_UNFIT_FRAMES_TO_PAUSE = 3
"""A failed search for the cores is slow, so after this many in a row it is made only now and then."""
_SEARCH_EVERY_S = 0.5
"""How long a probe that is back in place may stay smoothed."""
_SLOWEST_S = 1.0
"""A method that takes longer for a frame is no use for video, and runs only on a frozen one."""
_log = logging.getLogger(__name__)


class Outcome(Enum):
    """Whether a live picture is what the user selected, and if not, why."""

    RESTORED = auto()
    PREPARING = auto()
    """The selected method, or the calibration, is still loading."""
    FELL_BACK = auto()
    MISMATCH = auto()
    UNCALIBRATED = auto()


@dataclass(frozen=True)
class Selection:
    """How the user has asked for frames to be restored."""

    method: str
    attempt: int = 0
    """A method that has failed is not loaded again until this changes."""
    fuse: int = 1
    unenhanced: bool = False
    """Shows one frame by a method that cannot overshoot for now, and keeps the rest loaded."""


@dataclass(frozen=True, eq=False)
class LiveResult:
    """A pipeline's picture, with the settings that would make it again from a clip."""

    restored: Restored
    outcome: Outcome
    method: "PinnedMethod"
    fuse: int


_FALLBACK = Selection(FALLBACK_METHOD, attempt=-1)
_UNENHANCED = Selection(UNENHANCED_METHOD, attempt=-1)


class PipelineLoader:
    """Holds the pipelines for one calibration. They load on a thread, so that the picture keeps moving."""

    def __init__(self, bundle: "Bundle | None", white_level: int | None, lossy: bool) -> None:
        """`white_level` is the camera's, if known. `lossy` says whether a lossy codec made its frames."""
        from uncomb.models.restoration.pipeline import Pipeline

        self._bundle, self._lossy = bundle, lossy
        self._make = partial(Pipeline, bundle=bundle, white_level=white_level, on_failure=explain)
        self._smoothing = self._make(SMOOTHING)
        self._ready: dict[Selection, Pipeline] = {}
        self._frame_s: dict[Selection, float] = {}
        self._failure = ""
        self._thread: threading.Thread | None = None
        self._unfit_frames, self._unfit_cause, self._search_due_s = 0, "", 0.0

    @property
    def is_loading(self) -> bool:
        return self._thread is not None and self._thread.is_alive()

    def prepare(self, image: Image, selection: Selection) -> bool:
        """Goes on loading for frames like this one, and returns whether what is selected is ready."""
        single, fused = self._single_and_fused(selection)
        wanted = [_UNENHANCED] if selection.unenhanced else [_FALLBACK, single, fused]
        self._load_next(image, [*wanted, _FALLBACK, single, fused, _UNENHANCED])
        return all(each in self._ready for each in wanted)

    def restore(self, image: Image, selection: Selection, frozen: bool = False) -> LiveResult:
        """Restores a raw frame. A frozen one is not fused, and may take as long as its method needs."""
        single, fused = self._single_and_fused(selection)
        self.prepare(image, selection)
        if selection.unenhanced:
            wanted = [_UNENHANCED]
        elif frozen:
            wanted = [single]
        else:
            wanted = [] if self._is_slow(single) else [fused, single]
        # The fall-back sharpens, so it cannot stand in for an unenhanced picture.
        stand_ins = [] if selection.unenhanced else [_FALLBACK]
        request = next((each for each in (*wanted, *stand_ins) if each in self._ready), None)
        if request is None:
            return self.stand_in(image)
        pipeline = self._ready[request]
        if request.fuse > 1:
            pipeline.change_fuse(selection.fuse)
        restored = self._process(pipeline, image, frozen)
        if not wanted:
            cause = (
                f"{method_name(single.method)} takes {self._frame_s[single]:.0f} s a frame on this computer: "
                "freeze the picture to see it."
            )
            restored = replace(restored, provenance=replace(restored.provenance, fallback_cause=cause))
        provenance, is_unfit = restored.provenance, restored.warning(WarningKind.UNFIT) is not None
        if is_unfit:
            outcome = Outcome.MISMATCH if self._bundle else Outcome.UNCALIBRATED
        elif provenance.fallback_cause:
            outcome = Outcome.FELL_BACK
        else:
            outcome = Outcome.RESTORED if request in wanted else Outcome.PREPARING
        # The next frame may fit again, so a recording keeps the settings and leaves the verdict to Review.
        return LiveResult(restored, outcome, pipeline.pinned, pipeline.fuse if is_unfit else provenance.fuse)

    def stand_in(self, image: Image) -> LiveResult:
        """Smooths a raw frame, for the time before any method is ready."""
        restored = self._smoothing.process(image, lossy=self._lossy)
        return LiveResult(restored, Outcome.PREPARING, self._smoothing.pinned, 1)

    def forget_frames(self) -> None:
        """Keeps the frames seen so far out of all later pictures, as a new case requires."""
        for pipeline in list(self._ready.values()):
            pipeline.reset()

    def join(self, timeout_s: float) -> None:
        if self._thread:
            self._thread.join(timeout_s)

    def _single_and_fused(self, selection: Selection) -> tuple[Selection, Selection]:
        single = Selection(selection.method, selection.attempt)
        if selection.fuse == 1 or self._is_slow(single):
            return single, single
        # One pipeline serves any number of frames, so that a change of pace never interrupts fusion.
        return single, replace(single, fuse=FUSED_FRAMES)

    def _is_slow(self, request: Selection) -> bool:
        return request in self._ready and self._frame_s[request] > _SLOWEST_S

    def _process(self, pipeline: "Pipeline", image: Image, frozen: bool) -> Restored:
        is_paused = self._unfit_frames >= _UNFIT_FRAMES_TO_PAUSE and time.perf_counter() < self._search_due_s
        if is_paused and not frozen:
            return pipeline.unfit(image, self._unfit_cause, lossy=self._lossy)
        restored = pipeline.process(image, lossy=self._lossy)
        if self._bundle and (unfit := restored.warning(WarningKind.UNFIT)):
            self._unfit_frames, self._unfit_cause = self._unfit_frames + 1, unfit.detail
            self._search_due_s = time.perf_counter() + _SEARCH_EVERY_S
        else:
            self._unfit_frames = 0
        return restored

    def _load_next(self, image: Image, requests: list[Selection]) -> None:
        """Starts loading the first of `requests` that is missing, and lets go of all other pipelines."""
        if self.is_loading:
            return
        if failure := self._failure:
            self._failure = ""
            raise UncombError(failure)
        self._ready = {request: self._ready[request] for request in requests if request in self._ready}
        if request := next((each for each in requests if each not in self._ready), None):
            self._thread = threading.Thread(
                target=self._load, args=(request, image), name="live-loader", daemon=True
            )
            self._thread.start()

    def _load(self, request: Selection, image: Image) -> None:
        try:
            # The stand-in has to outlive the GPU.
            device = "cpu" if request in (_FALLBACK, _UNENHANCED) else "auto"
            pipeline = self._make(request.method, device=device, fuse=request.fuse)
            frame_s = _time_warm_up(pipeline, image)
            # The first run may have compiled kernels, which a network of raw frames on the CPU has none of.
            has_kernels = REGISTRY[pipeline.method].needs_calibration or not pipeline.device.startswith("CPU")
            if frame_s > _SLOWEST_S and has_kernels and request.fuse == 1:
                frame_s = _time_warm_up(pipeline, image)
        except Exception as error:
            # The pipeline falls back by itself, so this is a failure of the fall-back too.
            self._failure = explain(error)
        else:
            self._frame_s[request], self._ready[request] = frame_s, pipeline
            _log.info("Loaded %s on %s", Public(pipeline.method), Public(pipeline.device))


def _time_warm_up(pipeline: "Pipeline", image: Image) -> float:
    start_s = time.perf_counter()
    pipeline.warm_up(image)
    return time.perf_counter() - start_s
