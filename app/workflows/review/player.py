"""Seeking in a clip: gives the pipeline the frames that it needs for the picture at any index.

A fused picture depends on all the frames before it. So that a frame has one picture however it is reached,
its pipeline always starts at the same frame, and is given every frame from there on.
"""

from collections import deque
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from pathlib import Path

from uncomb.app.storage.clip.reader import Clip
from uncomb.app.storage.clip.records import ClipError, View, calibration_path, model_path
from uncomb.app.workflows.live.captions import RAW
from uncomb.app.workflows.still import STILL_REACH
from uncomb.models import Bundle
from uncomb.models.arrays import Image
from uncomb.models.levels import Levels
from uncomb.models.restoration.checks import check_raw_frame
from uncomb.models.restoration.pinned import PinnedMethod, pin_method
from uncomb.models.restoration.pipeline import Pipeline
from uncomb.models.restoration.registry import FALLBACK_METHOD, REGISTRY, SMOOTHING
from uncomb.models.restoration.restored import Provenance, Restored, WarningKind

AS_SEEN = "as seen"

_RESTART_FRAMES = 600
"""Fusion starts afresh this often, which bounds the time to seek. It is 10 s at 60 frames/s."""
_REMEMBERED_BYTES = 64 << 20
"""Recent fused pictures are kept, since a step back would otherwise fuse from the start again."""
_MOST_PIPELINES = 4
"""Enough to switch between two fused methods, each with its drafts, without loading either again."""


@dataclass(frozen=True)
class Treatment:
    """How the user has asked for a clip to be shown."""

    method: str = AS_SEEN
    """AS_SEEN, RAW, a method's name or a model file's path."""
    fuse: int | None = None
    """The most frames to fuse. None means as seen under AS_SEEN, and otherwise 1."""
    best_still: bool = False
    """Whether to fuse the frames both before and after, which takes about a second a picture."""


@dataclass(frozen=True)
class _Plan:
    """All that a frame's pipeline is made from."""

    view: View
    calibration: str | None
    source: str
    """AS_SEEN for the method that the clip stores, or else what the user chose."""


class _Pass:
    """A pipeline on its way through a clip, with its most recent pictures."""

    def __init__(self, clip: Clip, pipeline: Pipeline) -> None:
        self.pipeline, self._clip = pipeline, clip
        self.start = self.next = -1
        """The first frame that the pipeline was given since its reset, and the one that is due."""
        most = max(1, _REMEMBERED_BYTES // clip.header.frame_bytes) if pipeline.fuse > 1 else 1
        self._pictures: deque[Restored | None] = deque(maxlen=most)

    def frames_to(self, index: int, start: int) -> int:
        """Counts the frames that `picture` would have to restore."""
        if start == self.start and index >= self.next - len(self._pictures):
            return max(0, index + 1 - self.next)
        return index + 1 - start

    def picture(self, index: int, start: int) -> Restored:
        """Returns the picture at `index` of a pipeline that has seen every frame from `start` on."""
        if self.frames_to(index, start) == index + 1 - start:
            self.pipeline.reset()
            self._pictures.clear()
            self.start = self.next = start
        while self.next <= index:
            restored = None
            # A damaged frame costs only its own picture.
            with suppress(ClipError):
                restored = self._process(self.next)
            self._pictures.append(restored)
            self.next += 1
        return self._pictures[index - self.next] or self._process(index)

    def skip_to(self, index: int) -> Restored:
        """Returns the picture at `index` without the frames in between, as Live does when it lags."""
        self._pictures.clear()
        self.start, self.next = -1, index + 1
        return self._process(index)

    def _process(self, index: int) -> Restored:
        return self.pipeline.process(self._clip.frame(index), lossy=self._clip.header.lossy)


class Player:
    """Makes the pictures of one clip, in any order, for one thread at a time."""

    def __init__(self, clip: Clip, device: str = "auto") -> None:
        """`device` is where networks run: "auto", "cpu" or "cuda"."""
        self.clip, self._device = clip, device
        # Neither cache may refer to the player, or only the cycle collector could free it.
        self.bundle = lru_cache(2)(partial(_load_bundle, clip.folder))
        """Returns the clip's calibration that has a given fingerprint."""
        self._pin = lru_cache(4)(_pin_chosen)
        self._passes: dict[tuple[_Plan, bool], _Pass] = {}

    def view(self, index: int, treatment: Treatment) -> View | None:
        """Returns how a frame is to be restored, or None if it is to stay raw."""
        view = self.clip.entries[index].conditions.view
        if self.clip.header.kind == "mosaic":
            return view
        if treatment.method == RAW:
            return None
        if treatment.method != AS_SEEN:
            view = self._pin(treatment.method)[1]
        return replace(view, fuse=treatment.fuse or view.fuse)

    def render(self, index: int, treatment: Treatment) -> Restored:
        """Returns the picture of the frame at `index`, which is the same whatever was asked for before."""
        header, plan = self.clip.header, self._plan(index, treatment)
        if plan is None:
            frame = self.clip.frame(index)
            warnings = check_raw_frame(frame, Levels.of(frame, header.stated_white_level), lossy=header.lossy)
            return Restored(frame, Provenance(RAW), warnings)
        if treatment.best_still and len(self.clip) > 1:
            return self._best_still(index, plan)
        seen = self.clip.seen() if treatment == Treatment() or header.kind == "mosaic" else None
        if seen and (header.seen or header.kind == "mosaic"):
            return seen
        if plan.view.method == SMOOTHING:
            # A clip does not say whether Live smoothed for want of a method or of a calibration that fits.
            tried = self.render(index, Treatment(FALLBACK_METHOD))
            if tried.warning(WarningKind.UNFIT):
                return replace(tried, image=seen.image) if seen else tried
        elif seen:
            # Version 1 kept a snapshot's picture without its warnings.
            pipeline = self._pass(plan).pipeline
            return pipeline.check(pipeline.restore(self.clip.frame(0), single=True)[0], seen)
        return self._pass(plan).picture(index, self._start(index, treatment))

    def made_anew(self, index: int, provenance: Provenance) -> str:
        """Returns a sentence if a video's frame was fused by a later method than on its day, or else ""."""
        conditions = self.clip.entries[index].conditions
        # Clips of the first method do not name it.
        then, now = conditions.fusion_version or 1, provenance.fusion_version or 0
        if len(self.clip) == 1 or conditions.view.fuse == 1 or now <= then:
            return ""
        return (
            f"Fused anew by a later method (version {now}) than when it was recorded (version {then}), "
            "so it differs from what was seen."
        )

    def catch_up(self, index: int, treatment: Treatment, frames: int) -> bool:
        """Restores up to `frames` frames toward `index`, and returns whether `render` is then quick."""
        plan = self._plan(index, treatment)
        if plan is None or plan.view.fuse == 1 or len(self.clip) == 1 or treatment.best_still:
            return True
        exact, start = self._pass(plan), self._start(index, treatment)
        left = exact.frames_to(index, start) - frames
        if left > 1 and frames:
            with suppress(ClipError):
                exact.picture(index - left, start)
        return left <= 1

    def draft(self, index: int, treatment: Treatment, playing: bool) -> Restored:
        """Returns at once a fused picture from fewer frames than `render` draws on, to show meanwhile."""
        plan = self._plan(index, treatment)
        assert plan
        quick = self._pass(plan, is_draft=True)
        if playing and 0 < quick.next <= index:
            return quick.skip_to(index)
        return quick.picture(index, max(0, index + 1 - plan.view.fuse))

    def _best_still(self, index: int, plan: _Plan) -> Restored:
        from uncomb.models.restoration.still import best_still

        if plan.view.method == SMOOTHING:
            plan = replace(plan, view=View(FALLBACK_METHOD), source=FALLBACK_METHOD)
        pipeline = self._pass(replace(plan, view=replace(plan.view, fuse=1))).pipeline
        before, after = self._neighbours(index, -1), self._neighbours(index, 1)
        frames = [*reversed(before), self.clip.frame(index), *after]
        return best_still(pipeline, frames, len(before), STILL_REACH, lossy=self.clip.header.lossy)

    def _neighbours(self, index: int, step: int) -> list[Image]:
        """Reads the frames on one side, nearest first, up to a damaged one or a change of calibration."""
        entries, frames = self.clip.entries, []
        with suppress(ClipError):
            for other in range(index + step, index + step * STILL_REACH, step):
                if not 0 <= other < len(entries):
                    break
                if entries[other].conditions.calibration != entries[index].conditions.calibration:
                    break
                frames.append(self.clip.frame(other))
        return frames

    def _plan(self, index: int, treatment: Treatment) -> _Plan | None:
        view = self.view(index, treatment)
        calibration = self.clip.entries[index].conditions.calibration
        return _Plan(view, calibration, treatment.method) if view else None

    def _start(self, index: int, treatment: Treatment) -> int:
        """Returns the first frame that the picture at `index` draws on."""
        plan, entries = self._plan(index, treatment), self.clip.entries
        if plan is None or plan.view.fuse == 1:
            return index
        # A few frames lead in to each restart, so that it does not show.
        earliest = max(0, index - index % _RESTART_FRAMES - plan.view.fuse)
        for start in range(index, earliest, -1):
            has_changed = entries[start - 1].conditions is not entries[start].conditions
            if has_changed and self._plan(start - 1, treatment) != plan:
                return start
        return earliest

    def _pass(self, plan: _Plan, is_draft: bool = False) -> _Pass:
        key = plan, is_draft
        found = self._passes.pop(key, None) or _Pass(self.clip, self._load(plan))
        self._passes = dict(list(self._passes.items())[1 - _MOST_PIPELINES :]) | {key: found}
        return found

    def _load(self, plan: _Plan) -> Pipeline:
        method = self._stored_method(plan.view) if plan.source == AS_SEEN else self._pin(plan.source)[0]
        return Pipeline(
            method,
            self.bundle(plan.calibration),
            device=self._device,
            white_level=self.clip.header.stated_white_level,
            fuse=plan.view.fuse,
        )

    def _stored_method(self, view: View) -> PinnedMethod:
        if not view.model:
            if view.method not in (*REGISTRY, SMOOTHING):
                raise ClipError(
                    f"This clip was seen through {view.method}, which is not here: choose a method."
                )
            return PinnedMethod(view.method)
        path = model_path(self.clip.folder, view.model)
        method = PinnedMethod(view.method, path.read_bytes() if path.is_file() else None)
        if method.digest != view.model:
            raise ClipError(
                f"{path} is missing or is another model: copy the clip again, or choose a method."
            )
        return method


def _pin_chosen(method: str) -> tuple[PinnedMethod, View]:
    pinned = pin_method(method)
    return pinned, View(pinned.name, pinned.digest)


def _load_bundle(folder: Path, fingerprint: str | None) -> Bundle | None:
    if fingerprint is None:
        return None
    path = calibration_path(folder, fingerprint)
    if not path.is_file() or (bundle := Bundle.load(path)).fingerprint != fingerprint:
        raise ClipError(f"{path} is missing or is another calibration: copy the clip again.")
    return bundle
