"""Turns a clip's frames into pictures."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache

from uncomb.app.storage.clip.reader import Clip
from uncomb.app.storage.clip.records import ClipError, View, calibration_path, model_path
from uncomb.app.workflows.live.contrast import FieldBrightness, FieldSampler, measure_covered
from uncomb.app.workflows.live.recipes import FALLBACK, SMOOTHING, caption, read_recipe
from uncomb.app.workflows.live.restorers import Smoother
from uncomb.models import Bundle, FrameMismatchError, Restorer, load_restorer
from uncomb.models.arrays import Image
from uncomb.models.restoration.agreement import TOLERANCE, Agreement
from uncomb.models.restoration.fusion import Fuser
from uncomb.models.restoration.registry import METHODS, PAPER_NETWORKS

AS_SEEN, RAW = "as seen", "raw"


@dataclass(frozen=True)
class Treatment:
    method: str = AS_SEEN
    """AS_SEEN, RAW, a method's name or a model file's path."""
    fuse: int | None = None
    """None is as seen under AS_SEEN, and otherwise 1."""


@dataclass(frozen=True, eq=False)
class Rendered:
    image: Image
    view: View | None
    """None for the raw frame."""
    caption: str
    unfit: bool = False
    """A method was asked for, but no calibration fits this frame, so the picture is only smoothed."""


@dataclass(frozen=True)
class _Plan:
    source: str
    """What `load_restorer` takes."""
    view: View
    calibration: str | None


class Player:
    """For one thread at a time. Frames may be asked for in any order, though fusion is quickest in turn."""

    def __init__(self, clip: Clip, device: str = "auto") -> None:
        self.clip, self._device, self._smooth = clip, device, Smoother()
        self._fused: tuple[Fuser, int] | None = None
        self._bundle: Callable[[str | None], Bundle | None] = lru_cache(2)(self._load_bundle)
        self._restorer: Callable[[_Plan], Restorer | None] = lru_cache(4)(self._load_restorer)
        self._view_of = lru_cache(4)(lambda method: read_recipe(method).view)
        self._agreement = lru_cache(2)(self._make_agreement)
        self._sampler = lru_cache(2)(self._make_sampler)

    def view(self, index: int, treatment: Treatment) -> View | None:
        """How a frame is to be restored. None if it is to stay raw."""
        seen = self.clip.entries[index].conditions.view
        if self.clip.header.kind == "mosaic":
            return seen
        if treatment.method == RAW:
            return None
        view = seen if treatment.method == AS_SEEN else self._view_of(treatment.method)
        return replace(view, fuse=treatment.fuse or view.fuse)

    def render(self, index: int, treatment: Treatment, playing: bool = False) -> Rendered:
        """While `playing`, fusion does without the frames that were skipped, as it does in Live."""
        frame, view = self.clip.frame(index), self.view(index, treatment)
        if view is None:
            return Rendered(frame, None, "Raw")
        if self.clip.header.kind == "mosaic":
            return Rendered(frame, view, f"Mosaic, restored by {view.method}")
        if treatment == Treatment() and (seen := self.clip.seen()) is not None:
            fused = "\nFused" if view.fuse > 1 else ""
            return Rendered(seen, view, caption(replace(view, fuse=1)) + fused)
        calibration = self.clip.entries[index].conditions.calibration
        restorer = self._restorer(_Plan(self._source(view, treatment), view, calibration))
        try:
            if isinstance(restorer, Fuser):
                image = self._fuse(restorer, index, frame, view.fuse, playing)
                return Rendered(image, view, caption(view, restorer.frames_contributing))
            if restorer:
                return Rendered(restorer(frame), view, caption(view))
        except FrameMismatchError:
            pass
        return Rendered(
            self._smooth(frame), View(SMOOTHING), caption(View(SMOOTHING)), view.method != SMOOTHING
        )

    def brightness(self, index: int, image: Image) -> FieldBrightness:
        if self.clip.header.kind == "mosaic":
            return measure_covered(image, self.clip.header.white_level)
        sampler = self._sampler(self.clip.entries[index].conditions.calibration)
        return sampler.measure(image, self.clip.header.white_level)

    def disagrees(self, index: int, rendered: Rendered) -> bool:
        """Whether a picture shows what its frame's cores did not measure."""
        view, calibration = rendered.view, self.clip.entries[index].conditions.calibration
        if not (view and calibration and view.can_invent):
            return False
        linear = self.render(index, Treatment(FALLBACK)).image
        return (
            self._agreement(calibration).discrepancy(rendered.image, linear, self.clip.header.white_level)
            > TOLERANCE
        )

    def _source(self, view: View, treatment: Treatment) -> str:
        if treatment.method != AS_SEEN:
            return treatment.method
        if view.model:
            return str(model_path(self.clip.folder, view.model))
        if view.method not in (*METHODS, SMOOTHING):
            raise ClipError(f"This clip was seen through {view.method}, which is not here: choose a method.")
        return view.method

    def _fuse(self, fuser: Fuser, index: int, frame: Image, frames: int, playing: bool) -> Image:
        """After a jump, it first goes over the frames that would have come before."""
        last = self._fused[1] if self._fused and self._fused[0] is fuser else index
        if not (last == index - 1 or (playing and last < index)):
            fuser.reset()
            for earlier in range(max(0, index - frames + 1), index):
                try:
                    fuser(self.clip.frame(earlier))
                except FrameMismatchError:
                    continue
        self._fused = fuser, index
        return fuser(frame)

    def _load_bundle(self, fingerprint: str | None) -> Bundle | None:
        if fingerprint is None:
            return None
        path = calibration_path(self.clip.folder, fingerprint)
        if not path.is_file() or (bundle := Bundle.load(path)).fingerprint != fingerprint:
            raise ClipError(f"{path} is missing or is another calibration: copy the clip again.")
        return bundle

    def _load_restorer(self, plan: _Plan) -> Restorer | None:
        view, white_level = plan.view, self.clip.header.white_level
        bundle = self._bundle(plan.calibration)
        if view.method == SMOOTHING or not (bundle or view.method in PAPER_NETWORKS):
            return None
        path = model_path(self.clip.folder, view.model or "")
        if plan.source == str(path) and read_recipe(plan.source).view.model != view.model:
            raise ClipError(
                f"{path} is missing or is another model: copy the clip again, or choose a method."
            )
        restorer = load_restorer(plan.source, bundle, self._device, white_level)
        return Fuser(restorer, bundle, view.fuse, white_level) if bundle and view.fuse > 1 else restorer

    def _make_agreement(self, fingerprint: str) -> Agreement:
        bundle = self._bundle(fingerprint)
        assert bundle
        return Agreement(bundle.mask, bundle.pitch_px)

    def _make_sampler(self, fingerprint: str | None) -> FieldSampler:
        shape, bundle = self.clip.header.shape[:2], self._bundle(fingerprint)
        return FieldSampler(shape, bundle.mask if bundle and bundle.shape == shape else None)
