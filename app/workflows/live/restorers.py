"""The best restoration to hand for each frame: the chosen one, else kriging, else plain smoothing."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import TYPE_CHECKING

from uncomb.app.storage.clip.records import View
from uncomb.app.storage.log import Public
from uncomb.app.workflows.faults import explain
from uncomb.app.workflows.live.recipes import FALLBACK, SMOOTHING, PinnedMethod, method_title, read_recipe
from uncomb.models.arrays import Image
from uncomb.models.errors import FrameMismatchError
from uncomb.models.restoration.agreement import TOLERANCE, Agreement
from uncomb.models.restoration.plain import smooth_honeycomb
from uncomb.models.restoration.registry import PAPER_NETWORKS

if TYPE_CHECKING:
    from uncomb.models import Bundle, Restorer
    from uncomb.models.registration.motion import Motion
    from uncomb.models.restoration.fusion import Fuser

Load = Callable[[str, "Bundle", str, float], "Restorer"]
"""As `load_restorer`."""

SMOOTHED = PinnedMethod(View(SMOOTHING))
_USUAL_PITCH_PX = 5.0
_PITCH_LASTS_S = 2.0
_MISSES_TO_LOSE = 3
_SEARCH_EVERY_S = 0.5
_CHECK_EVERY_S = 0.25
_DOUBT_LASTS_S = 1.5
_SLOWEST_S = 1.0
_log = logging.getLogger(__name__)


class Outcome(Enum):
    RESTORED = auto()
    PREPARING = auto()
    """The chosen method is still loading."""
    FELL_BACK = auto()
    MISMATCH = auto()
    UNCALIBRATED = auto()


@dataclass(frozen=True)
class Selection:
    method: str
    attempt: int = 0
    """A method that has failed is not tried again until this changes."""
    fuse: int = 1
    kriging: bool = False
    """Shows plain kriging for now, and keeps the rest loaded."""


@dataclass(frozen=True, eq=False)
class Restoration:
    image: Image
    outcome: Outcome
    recipe: PinnedMethod
    """What made the image. It is what was selected only if the outcome is RESTORED."""
    device: str = "CPU"
    cause: str = ""
    """Why it fell back, or why the calibration does not fit."""
    frames_contributing: int = 1
    motion: "Motion | None" = None
    """As fusion measured it."""
    disagrees: bool = False
    """With what the cores measured."""

    @property
    def method(self) -> str:
        return self.recipe.view.method

    @property
    def is_smoothed(self) -> bool:
        return self.method == SMOOTHING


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
class _Loaded:
    restorer: "Restorer"
    fuser: "Fuser | None"
    recipe: PinnedMethod
    frame_s: float

    def restore(self, image: Image) -> Restoration:
        result = Restoration(self.restorer(image), Outcome.RESTORED, self.recipe, self.restorer.device)
        if fuser := self.fuser:
            return replace(result, frames_contributing=fuser.frames_contributing, motion=fuser.motion)
        return result


class Restorers:
    """For one calibration. Methods load on a thread of their own, so that the picture keeps moving."""

    def __init__(self, bundle: "Bundle", white_level: int, smooth: Smoother, load: Load) -> None:
        self.bundle, self._white_level, self._smooth, self._load = bundle, white_level, smooth, load
        self._ready: dict[Selection, _Loaded] = {}
        self._failures: dict[Selection, str] = {}
        self._loader: threading.Thread | None = None
        self._fallback = Selection(FALLBACK, -1)
        self._misses, self._miss, self._search_due_s = 0, "", 0.0
        self._agreement = Agreement(bundle.mask, bundle.pitch_px)
        self._check_due_s, self._doubted_until_s = 0.0, 0.0

    @property
    def is_loading(self) -> bool:
        return self._loader is not None and self._loader.is_alive()

    def restore(self, image: Image, selection: Selection, frozen: bool = False) -> Restoration:
        """A frozen frame is not fused, and may take as long as its method needs."""
        single = Selection(selection.method, selection.attempt)
        fused = replace(single, fuse=selection.fuse)
        self._prepare(image, self._fallback, single, fused)
        # A failed search for the cores is slow, so once they are lost it is made only now and then.
        if self._misses >= _MISSES_TO_LOSE and time.perf_counter() < self._search_due_s:
            return self._mismatch(image)
        chosen = () if selection.kriging else (single,) if frozen else (fused, single)
        for request in (*chosen, self._fallback):
            if (loaded := self._ready.get(request)) is None:
                continue
            if loaded.frame_s > _SLOWEST_S and not frozen and request is not self._fallback:
                continue
            try:
                result = loaded.restore(image)
                result = replace(result, disagrees=self._disagrees(image, result, frozen))
            except FrameMismatchError as error:
                self._misses, self._miss = self._misses + 1, str(error)
                self._search_due_s = time.perf_counter() + _SEARCH_EVERY_S
                return self._mismatch(image)
            except Exception as error:
                self._fail(request, error)
                continue
            self._misses = 0
            if request is self._fallback and chosen:
                return self._stand_in(result, single)
            if fused in chosen and (cause := self._failures.get(fused)):
                return replace(result, outcome=Outcome.FELL_BACK, cause=cause)
            return result
        return self._stand_in(Restoration(self._smooth(image), Outcome.PREPARING, SMOOTHED), single)

    def forget_frames(self) -> None:
        """For a new case, since fusion remembers the last one's frames."""
        for loaded in list(self._ready.values()):
            if loaded.fuser:
                loaded.fuser.reset()

    def join(self, timeout_s: float) -> None:
        if self._loader:
            self._loader.join(timeout_s)

    def _mismatch(self, image: Image) -> Restoration:
        return Restoration(self._smooth(image), Outcome.MISMATCH, SMOOTHED, cause=self._miss)

    def _stand_in(self, result: Restoration, chosen: Selection) -> Restoration:
        cause = self._failures.get(chosen, "")
        if (loaded := self._ready.get(chosen)) and loaded.frame_s > _SLOWEST_S:
            cause = (
                f"{method_title(chosen.method)} takes {loaded.frame_s:.0f} s a frame on this computer: "
                "freeze the picture to see it."
            )
        return replace(result, outcome=Outcome.FELL_BACK if cause else Outcome.PREPARING, cause=cause)

    def _disagrees(self, image: Image, result: Restoration, frozen: bool) -> bool:
        linear, now_s = self._ready.get(self._fallback), time.perf_counter()
        if linear is None or not result.recipe.view.can_invent:
            return False
        if not frozen and now_s < self._check_due_s:
            return now_s < self._doubted_until_s
        self._check_due_s = now_s + _CHECK_EVERY_S
        if self._agreement.discrepancy(result.image, linear.restorer(image), self._white_level) > TOLERANCE:
            self._doubted_until_s = now_s + _DOUBT_LASTS_S
            return True
        return not frozen and now_s < self._doubted_until_s

    def _prepare(self, image: Image, *wanted: Selection) -> None:
        """Loads them in turn. The fall-back comes first: it has to be ready before anything fails."""
        if self.is_loading:
            return
        self._ready = {request: self._ready[request] for request in wanted if request in self._ready}
        for request in wanted:
            single = self._ready.get(replace(request, fuse=1))
            if request.fuse > 1 and (single is None or single.frame_s > _SLOWEST_S):
                continue
            if request not in self._ready and request not in self._failures:
                self._loader = threading.Thread(
                    target=self._load_and_try, args=(request, image), name="live-loader", daemon=True
                )
                self._loader.start()
                return

    def _load_and_try(self, request: Selection, image: Image) -> None:
        # The fall-back has to outlive the GPU.
        device = "cpu" if request is self._fallback else "auto"
        try:
            (restorer, recipe), fuser = self._load_with_recipe(request, device), None
            if request.fuse > 1:
                from uncomb.models.restoration.fusion import Fuser

                restorer = fuser = Fuser(restorer, self.bundle, request.fuse, self._white_level)
            # The first call may compile kernels, and so may fusion's second. The paper's networks have none.
            frame_s = _time(restorer, image)
            is_warm = restorer.method in PAPER_NETWORKS and restorer.device.startswith("CPU")
            if (frame_s > _SLOWEST_S and not is_warm) or fuser:
                frame_s = _time(restorer, image)
            if fuser:
                frame_s = 0
                fuser.reset()
        except Exception as error:
            self._fail(request, error)
        else:
            self._ready[request] = _Loaded(restorer, fuser, recipe, frame_s)
            _log.info("Loaded %s on %s", Public(restorer.method), Public(restorer.device))

    def _load_with_recipe(self, request: Selection, device: str) -> tuple["Restorer", PinnedMethod]:
        """Again, if training replaced the model's file meanwhile."""
        while True:
            recipe = read_recipe(request.method, request.fuse)
            restorer = self._load(request.method, self.bundle, device, self._white_level)
            if recipe == read_recipe(request.method, request.fuse):
                return restorer, recipe

    def _fail(self, request: Selection, error: Exception) -> None:
        cause = explain(error)
        self._failures[request] = (
            f"{'Fusion' if request.fuse > 1 else method_title(request.method)} failed. {cause}"
        )
        self._ready.pop(request, None)
        _log.warning("A method failed: %s", cause)


def _time(restorer: "Restorer", image: Image) -> float:
    start_s = time.perf_counter()
    with suppress(FrameMismatchError):
        restorer(image)
    return time.perf_counter() - start_s
