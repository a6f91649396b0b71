"""Restoring files: this feeds their frames to the pipeline, and keeps count of the warnings."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import numpy as np

from uncomb.app.storage.images import ImageFile, NotedFrame
from uncomb.app.workflows.batch import Batch, BatchResult, process_batch
from uncomb.app.workflows.scene_calibration import SceneClip, clip_name, scene_clips
from uncomb.models import Bundle, Pipeline, Restored, WarningKind
from uncomb.models.arrays import Image
from uncomb.models.bundle.pitch import find_pitch
from uncomb.models.errors import CalibrationError, FrameMismatchError
from uncomb.models.restoration.registry import DEFAULT_METHOD

_MOST_STACKS = 32
"""Each stack of a hyperstack that is being fused holds tens of megabytes. The oldest then starts afresh."""
_SURVEY_AFTER_UNFIT, _SURVEY_FRAMES = 8, 32
"""A failed search for the cores is slow, so a long file that starts unfit is judged by a sample of frames."""
_KEPT_CALIBRATIONS = 3
"""Images of this many probes may take turns in one folder before any is calibrated twice."""
_LIT = 0.1
"""As a share of the flat's peak. A darker frame fits any calibration, so it does not vouch for this one."""


@dataclass(frozen=True)
class WarningCount:
    """How many frames had one kind of warning, and where and why it first applied."""

    kind: WarningKind
    frames: int
    first: str
    detail: str


def count_warnings(restored: Restored, place: str) -> list[WarningCount]:
    """Returns a count of one for each of a picture's warnings. `place` names its file and page."""
    return [WarningCount(warning.kind, 1, place, warning.detail) for warning in restored.warnings]


def total_warnings(counts: Iterable[WarningCount]) -> list[WarningCount]:
    """Adds up counts that are in the order of their frames, and returns one for each kind."""
    totals: dict[WarningKind, WarningCount] = {}
    for count in counts:
        earlier = totals.get(count.kind)
        totals[count.kind] = replace(earlier, frames=earlier.frames + count.frames) if earlier else count
    return list(totals.values())


def _is_of_the_bundle(restored: Restored, frame: Image) -> bool:
    """Returns whether a frame fitted. A picture with no honeycomb at all can pass for a defocused one."""
    if restored.warning(WarningKind.UNFIT):
        return False
    return not restored.warning(WarningKind.DEFOCUSED) or find_pitch(frame) is not None


class FileRestorer:
    """Restores the frames of files, with a pipeline for each channel and position that they hold."""

    def __init__(
        self,
        bundle: Bundle | None,
        method: str | Path = DEFAULT_METHOD,
        *,
        device: str = "auto",
        white_level: int | None = None,
        fuse: int = 1,
        motion: bool = False,
    ) -> None:
        """Loads the method at once, so that a wrong choice fails before any work.

        The arguments are those of `Pipeline`. `white_level` overrides what the files state. With no `bundle`,
        `run` calibrates each stack, video or run of single images from its own frames.
        """
        self._loaded = Pipeline(
            method, bundle, device=device, white_level=white_level, fuse=fuse, motion=motion
        )
        self._uncalibrated = self._loaded if self._loaded.lacks_calibration else None
        self.self_calibrated = bundle.self_calibrated if bundle else self._uncalibrated is not None
        """Whether the results rest on a calibration from a scene, and not from a flat."""
        self.method, self.device, self.white_level = self._loaded.method, self._loaded.device, white_level
        self.warnings: list[WarningCount] = []
        """The warnings of the results that the last `run` wrote."""
        self.replugged_frames = 0
        """How many frames so far showed the probe at another place or angle than its calibration did."""
        self._remembers_frames = fuse > 1 or motion
        self._pipelines: dict[object, Pipeline] = {}
        self._clip: Path | None = None
        self._scenes: dict[Path, SceneClip] = {}
        self._calibrated: list[Pipeline] = []
        """The pipelines for the present clip's own calibrations, the likeliest last."""

    @property
    def notes(self) -> dict[str, object]:
        """What was asked for, to store with each file beside its pages' own records."""
        bundle, fuse = self._loaded.bundle, self._loaded.fuse
        return {
            "method": self.method,
            "calibration": bundle.fingerprint if bundle and not self._uncalibrated else None,
            "self_calibrated": self.self_calibrated or None,
            "fused_frames": fuse if fuse > 1 else None,
        }

    def run(self, batch: Batch, on_frame: Callable[[], None] = lambda: None) -> BatchResult:
        """Writes each input's result, and calls `on_frame` for each frame.

        Each stack or video starts afresh, while single images that follow each other in one folder count as
        one clip. A file that the calibration does not fit at all gets no result.
        """
        counts: dict[Path, list[WarningCount]] = {}

        def process(file: ImageFile, frames: Iterator[Image]) -> Iterator[NotedFrame]:
            try:
                yield from results(file, frames)
            except (CalibrationError, FrameMismatchError) as error:
                if file.is_result:
                    raise FrameMismatchError("It is already restored: give the raw frames.") from error
                raise

        def results(file: ImageFile, frames: Iterator[Image]) -> Iterator[NotedFrame]:
            for index, restored in enumerate(self._restore_file(file, frames)):
                self.replugged_frames += restored.provenance.replugged_deg is not None
                found = count_warnings(restored, file.name_of(index))
                counts[file.path] = total_warnings([*counts.get(file.path, ()), *found])
                yield NotedFrame(restored.image, restored.to_record())

        self._clip = None
        if self._uncalibrated:
            self._scenes = scene_clips([job.source for job in batch.jobs], self.white_level)
        result = process_batch(batch, process, on_frame, white_level=self.white_level, notes=self.notes)
        written = set(result.written)
        sources = [job.source.path for job in batch.jobs if job.target in written]
        self.warnings = total_warnings(count for source in sources for count in counts[source])
        return result

    def restore(self, file: ImageFile, index: int, frame: Image) -> Restored:
        """Returns the picture of a file's frame, as the next of its channel and position."""
        white_level = self.white_level or file.white_level
        key = white_level, file.stack_of(index) if self._remembers_frames else None
        pipeline = self._pipelines.pop(key, None) or self._loaded.fork(white_level)
        self._pipelines[key] = pipeline
        if len(self._pipelines) > _MOST_STACKS:
            del self._pipelines[next(iter(self._pipelines))]
        restored = pipeline.process(frame, lossy=file.metadata.lossy)
        unfit = restored.warning(WarningKind.UNFIT)
        # The result would state a white level that its own pixels exceed.
        if unfit and white_level and frame.dtype.kind != "f" and frame.max() > white_level:
            raise FrameMismatchError(unfit.detail)
        # A colour stack stays colour through its blank frames.
        if restored.image.ndim < frame.ndim:
            return replace(restored, image=np.dstack([restored.image] * frame.shape[2]))
        return restored

    def _restore_file(self, file: ImageFile, frames: Iterator[Image]) -> Iterator[Restored]:
        """Yields each frame's picture, but raises FrameMismatchError if the file is of another probe."""
        if clip_name(file) != self._clip:
            self._clip, self._calibrated = clip_name(file), []
            for pipeline in self._pipelines.values():
                pipeline.reset()
        causes: list[str] = []
        fits = False
        for index, frame in enumerate(frames):
            if self._uncalibrated:
                restored = self._restore_by_own_calibration(file, index, frame, self._uncalibrated)
            else:
                restored = self.restore(file, index, frame)
            fits = fits or self._shows_the_calibrated_cores(restored)
            if not fits and (unfit := restored.warning(WarningKind.UNFIT)):
                causes.append(unfit.detail)
                if len(causes) == _SURVEY_AFTER_UNFIT and not (fits := self._fits_somewhere(file)):
                    raise FrameMismatchError(causes[0])
            yield restored
        if not fits and 2 * len(causes) >= len(file):
            raise FrameMismatchError(causes[0])

    def _restore_by_own_calibration(
        self, file: ImageFile, index: int, frame: Image, uncalibrated: Pipeline
    ) -> Restored:
        """Returns a frame's picture by a calibration of its clip, which is made when none so far fits."""
        restored = None
        for pipeline in reversed(self._calibrated):
            self._use(pipeline)
            restored = self.restore(file, index, frame)
            # A probe that was plugged in again is calibrated anew, so that its result overlays its frame.
            if _is_of_the_bundle(restored, frame) and restored.provenance.replugged_deg is None:
                self._calibrated.sort(key=lambda each: each is pipeline)
                return restored
        scene = self._scenes[file.path]
        if bundle := scene.calibrate_from(file, index):
            self._use(uncalibrated.with_bundle(bundle))
            self.device = self._loaded.device
            restored = self.restore(file, index, frame)
            # One that was made from later frames alone must not displace an earlier one of more frames.
            self._calibrated = self._calibrated[1 - _KEPT_CALIBRATIONS :]
            place = len(self._calibrated) if _is_of_the_bundle(restored, frame) else 0
            self._calibrated.insert(place, self._loaded)
        # A stack keeps its few unfit frames, smoothed and marked, as it does with a flat.
        if restored is None or (len(file) == 1 and not _is_of_the_bundle(restored, frame)):
            raise CalibrationError(scene.refusal)
        return restored

    def _use(self, pipeline: Pipeline) -> None:
        if pipeline is not self._loaded:
            self._loaded, self._pipelines = pipeline, {}

    def _fits_somewhere(self, file: ImageFile) -> bool:
        pipeline = self._loaded.fork(self.white_level or file.white_level)
        sample = islice(file, 0, None, max(1, len(file) // _SURVEY_FRAMES))
        results = [pipeline.process(frame, single=True) for frame in sample]
        unfit = sum(restored.warning(WarningKind.UNFIT) is not None for restored in results)
        return any(map(self._shows_the_calibrated_cores, results)) or 2 * unfit < len(results)

    def _shows_the_calibrated_cores(self, restored: Restored) -> bool:
        bundle = self._loaded.bundle
        is_lit = bundle is None or restored.image.max() > _LIT * bundle.peak.max()
        return bool(is_lit and not restored.warning(WarningKind.UNFIT))
