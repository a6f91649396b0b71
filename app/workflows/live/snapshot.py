"""What Live hands on for each frame: the frame, its picture, and all that is shown or stored with them."""

import time
from dataclasses import dataclass
from typing import TYPE_CHECKING

from uncomb.app.workflows.live.contrast import FieldBrightness, FieldSampler, SteadyLevels, find_saturation
from uncomb.app.workflows.live.loader import Outcome, PipelineLoader, Selection
from uncomb.app.workflows.live.pace import FusionLoad, Pace
from uncomb.drivers.camera import Frame
from uncomb.drivers.lights.status import LightStatus
from uncomb.models.arrays import Image
from uncomb.models.restoration.registry import SMOOTHING
from uncomb.models.restoration.restored import Restored, WarningKind

if TYPE_CHECKING:
    from uncomb.app.workflows.rig import Rig
    from uncomb.models import Bundle
    from uncomb.models.restoration.pinned import PinnedMethod

_STALE_S = 0.6
"""A picture that is this much older than two frame periods is no longer current. A stall is shorter."""


@dataclass(frozen=True, eq=False)
class MeasuredImage:
    """A raw or restored image, with its brightness and its automatic contrast."""

    image: Image
    brightness: FieldBrightness
    auto_levels: tuple[float, float]
    """The black and the white to show it at, as shares of the white level."""


@dataclass(frozen=True, eq=False)
class LiveSnapshot:
    """One frame and its picture, with all that the page shows and that a capture stores."""

    rig: "Rig"
    bundle: "Bundle | None"
    selection: Selection
    light: LightStatus
    frame: Frame
    result: Restored
    outcome: Outcome
    method: "PinnedMethod"
    """The method that the frame was given to, which a clip stores in order to make the picture again."""
    fuse: int
    raw: MeasuredImage
    restored: MeasuredImage
    saturated: Image | None
    """A mask that is 255 where the raw frame has clipped, or None if it has nowhere."""
    fusion_load: FusionLoad | None
    """How long pictures that fuse as many frames have taken of late, once enough have been timed."""
    scene_refusal: str = ""
    """Why the frames could not be calibrated from themselves, if that was tried."""

    @property
    def can_keep_calibration(self) -> bool:
        """Whether the picture rests on a self-calibration that the rig has not been given yet."""
        return self.bundle is not None and self.bundle is not self.rig.bundle and self.bundle.self_calibrated

    @property
    def is_smoothed(self) -> bool:
        return self.result.provenance.method == SMOOTHING

    @property
    def cause(self) -> str:
        """Why the picture is not what was selected, in a sentence, or empty."""
        if self.outcome is Outcome.UNCALIBRATED:
            return f"{self.rig.calibration_note} {self.scene_refusal}".strip()
        unfit = self.result.warning(WarningKind.UNFIT)
        return unfit.detail if unfit else self.result.provenance.fallback_cause

    def age_s(self) -> float:
        return time.perf_counter() - self.frame.arrived_s

    def is_stale(self) -> bool:
        return is_stale(self.frame)


def is_stale(frame: Frame) -> bool:
    """Returns whether a frame is older than the camera's own pace explains."""
    period_s = max((frame.settings.exposure_ms or 0) / 1000, 1 / (frame.settings.frame_rate_hz or 1000))
    return time.perf_counter() - frame.arrived_s > _STALE_S + 2 * period_s


class SnapshotMaker:
    """Holds all that belongs to one rig, calibration and size of frame."""

    def __init__(self, rig: "Rig", bundle: "Bundle | None", frame: Frame) -> None:
        self._rig, self.bundle, info = rig, bundle, rig.fb.info
        self.loader = PipelineLoader(bundle, frame.stated_white_level, bool(info and info.lossy))
        shape = frame.image.shape[:2]
        self._field = FieldSampler(shape, bundle.mask if bundle and bundle.shape == shape else None)
        self._raw_levels, self._restored_levels = SteadyLevels(), SteadyLevels()
        self._was_smoothed, self._fusion_pace = False, Pace(1)

    def continue_from(self, earlier: "SnapshotMaker") -> None:
        """Keeps the contrast steady when a better calibration takes over."""
        self._raw_levels, self._restored_levels = earlier._raw_levels, earlier._restored_levels
        self._was_smoothed = earlier._was_smoothed

    def forget_frames(self) -> None:
        self._raw_levels, self._restored_levels = SteadyLevels(), SteadyLevels()
        self.loader.forget_frames()

    def process(
        self, frame: Frame, light: LightStatus, selection: Selection, frozen: bool, scene_refusal: str
    ) -> LiveSnapshot:
        start_s = time.perf_counter()
        is_coming = self._rig.is_calibrating or self._rig.bundle or not (scene_refusal or frozen)
        if self.bundle is None and is_coming:
            made = self.loader.stand_in(frame.image)
        else:
            made = self.loader.restore(frame.image, selection, frozen)
        provenance = made.restored.provenance
        # Loading another method takes a core for a while, which says nothing of the computer's pace.
        if provenance.fuse != self._fusion_pace.frames or self.loader.is_loading:
            self._fusion_pace = Pace(provenance.fuse)
        elif provenance.fuse > 1:
            self._fusion_pace.add(frame, time.perf_counter() - start_s)
        # Smoothing gives a darker picture than restoring does, so gliding between them would flash.
        if (provenance.method == SMOOTHING) != self._was_smoothed:
            self._restored_levels, self._was_smoothed = SteadyLevels(), not self._was_smoothed
        raw, saturated = frame.image, find_saturation(frame.image, frame.white_level)[0]
        # The two halves of a split view must show the same place.
        if provenance.replugged_deg is not None and (pose := made.restored.pose):
            raw, saturated = (
                pose.to_calibration(raw),
                None if saturated is None else pose.to_calibration(saturated),
            )
        return LiveSnapshot(
            rig=self._rig,
            bundle=self.bundle,
            selection=selection,
            light=light,
            frame=frame,
            result=made.restored,
            outcome=made.outcome,
            method=made.method,
            fuse=made.fuse,
            raw=self._measure(raw, frame, self._raw_levels),
            restored=self._measure(made.restored.image, frame, self._restored_levels),
            saturated=saturated,
            fusion_load=self._fusion_pace.load,
            scene_refusal=scene_refusal,
        )

    def _measure(self, image: Image, frame: Frame, levels: SteadyLevels) -> MeasuredImage:
        brightness = self._field.measure(image, frame.white_level)
        return MeasuredImage(image, brightness, levels.follow(brightness, time.perf_counter()))
