"""The best restoration to hand for each frame: the chosen method, else kriging, else plain smoothing."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path
from typing import TYPE_CHECKING

from uncomb.app.workflows.faults import explain
from uncomb.models.arrays import Image
from uncomb.models.errors import FrameMismatchError
from uncomb.models.restoration.methods import METHODS
from uncomb.models.restoration.plain import smooth_honeycomb

if TYPE_CHECKING:
    from uncomb.models import Bundle, Restorer

Load = Callable[[str, "Bundle", str, float], "Restorer"]
"""As `load_restorer`."""

FALLBACK = "kriging"
SMOOTHING = "plain smoothing"
_USUAL_PITCH_PX = 5.0
_PITCH_LASTS_S = 2.0
_MISSES_TO_LOSE = 3
_SEARCH_EVERY_S = 0.5
_log = logging.getLogger(__name__)


class Outcome(Enum):
    RESTORED = auto()
    PREPARING = auto()
    """The chosen method is still loading."""
    FELL_BACK = auto()
    MISMATCH = auto()
    UNCALIBRATED = auto()


@dataclass(frozen=True, eq=False)
class Restoration:
    image: Image
    outcome: Outcome
    method: str
    """What made the image, for people. It is the chosen method only if the outcome is RESTORED."""
    device: str = "CPU"
    cause: str = ""
    """Why it fell back, or why the calibration does not fit."""

    @property
    def is_smoothed(self) -> bool:
        return self.method == SMOOTHING


def method_title(method: str) -> str:
    return method if method in METHODS else Path(method).name


def load_restorer(method: str, bundle: "Bundle", device: str, white_level: float) -> "Restorer":
    from uncomb.models import load_restorer

    return load_restorer(method, bundle, device, white_level)


class Smoother:
    """Needs no calibration: it measures the pitch in the frames."""

    def __init__(self) -> None:
        self._pitch_px = _USUAL_PITCH_PX
        self._measured_s = -_PITCH_LASTS_S

    def __call__(self, image: Image) -> Image:
        from uncomb.models.bundle.pitch import find_pitch

        if time.perf_counter() - self._measured_s > _PITCH_LASTS_S:
            self._pitch_px = find_pitch(image) or self._pitch_px
            self._measured_s = time.perf_counter()
        return smooth_honeycomb(image, self._pitch_px)


@dataclass(frozen=True)
class _Request:
    method: str
    attempt: int


class Restorers:
    """For one calibration. Methods load on a thread of their own, so that the picture keeps moving."""

    def __init__(self, bundle: "Bundle", white_level: int, smooth: Smoother, load: Load) -> None:
        self.bundle, self._white_level, self._smooth, self._load = bundle, white_level, smooth, load
        self._ready: dict[_Request, Restorer] = {}
        self._failures: dict[_Request, str] = {}
        self._loader: threading.Thread | None = None
        self._fallback = _Request(FALLBACK, -1)
        self._misses, self._miss, self._search_due_s = 0, "", 0.0

    @property
    def is_loading(self) -> bool:
        return self._loader is not None and self._loader.is_alive()

    def restore(self, image: Image, method: str, attempt: int) -> Restoration:
        """A method that has failed is not tried again until `attempt` changes."""
        chosen = _Request(method, attempt)
        self._prepare(chosen, image)
        # A failed search for the cores is slow, so once they are lost it is made only now and then.
        if self._misses >= _MISSES_TO_LOSE and time.perf_counter() < self._search_due_s:
            return self._mismatch(image)
        for request in (chosen, self._fallback):
            if (restorer := self._ready.get(request)) is None:
                continue
            try:
                restored = restorer(image)
            except FrameMismatchError as error:
                self._misses, self._miss = self._misses + 1, str(error)
                self._search_due_s = time.perf_counter() + _SEARCH_EVERY_S
                return self._mismatch(image)
            except Exception as error:
                self._fail(request, error)
                continue
            self._misses = 0
            if request is chosen:
                return Restoration(restored, Outcome.RESTORED, method_title(method), restorer.device)
            return self._stand_in(restored, FALLBACK, chosen)
        return self._stand_in(self._smooth(image), SMOOTHING, chosen)

    def join(self, timeout_s: float) -> None:
        if self._loader:
            self._loader.join(timeout_s)

    def _mismatch(self, image: Image) -> Restoration:
        return Restoration(self._smooth(image), Outcome.MISMATCH, SMOOTHING, cause=self._miss)

    def _stand_in(self, image: Image, method: str, chosen: _Request) -> Restoration:
        cause = self._failures.get(chosen, "")
        return Restoration(image, Outcome.FELL_BACK if cause else Outcome.PREPARING, method, cause=cause)

    def _prepare(self, chosen: _Request, image: Image) -> None:
        if self.is_loading:
            return
        # The fall-back comes first: it is quick, and has to be ready before anything fails.
        wanted = (self._fallback, chosen)
        self._ready = {request: self._ready[request] for request in wanted if request in self._ready}
        for request in wanted:
            if request not in self._ready and request not in self._failures:
                self._loader = threading.Thread(
                    target=self._load_and_try, args=(request, image), name="live-loader", daemon=True
                )
                self._loader.start()
                return

    def _load_and_try(self, request: _Request, image: Image) -> None:
        # The fall-back has to outlive the GPU.
        device = "cpu" if request is self._fallback else "auto"
        try:
            restorer = self._load(request.method, self.bundle, device, self._white_level)
            # The first call may compile kernels.
            with suppress(FrameMismatchError):
                restorer(image)
        except Exception as error:
            self._fail(request, error)
        else:
            self._ready[request] = restorer
            _log.info("Loaded %s on %s", restorer.method, restorer.device)

    def _fail(self, request: _Request, error: Exception) -> None:
        self._failures[request] = explain(error)
        self._ready.pop(request, None)
        _log.warning("A method failed: %s", self._failures[request])
