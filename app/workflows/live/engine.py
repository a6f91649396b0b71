"""The inference thread. It always takes the newest frame, and hands on a frozen snapshot."""

import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from uncomb.app.workflows.faults import explain
from uncomb.app.workflows.live.contrast import FieldBrightness, FieldSampler, SteadyLevels, find_saturation
from uncomb.app.workflows.live.loader import FUSED_FRAMES, Outcome, PipelineLoader, Selection
from uncomb.app.workflows.live.mapper import Mapper
from uncomb.app.workflows.live.pace import Pace
from uncomb.app.workflows.session import Session
from uncomb.drivers.camera import Frame
from uncomb.drivers.lights.status import LightStatus
from uncomb.models.arrays import Image
from uncomb.models.restoration.registry import SMOOTHING
from uncomb.models.restoration.restored import Restored, WarningKind

if TYPE_CHECKING:
    from uncomb.app.workflows.rig import Rig
    from uncomb.models import Bundle
    from uncomb.models.restoration.pinned import PinnedMethod

_POLL_S = 0.05
_STALE_S = 0.6
"""A picture that is this much older than two frame periods is no longer current. A stall is shorter."""
_JOIN_TIMEOUT_S = 30
"""Long enough for a kernel that is compiling, which cannot be interrupted."""
_RETRY_S = 1.0
"""The pause after a fault, so that one that recurs at every frame leaves the CPU to the window."""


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
    fusion_lags: bool
    """Whether fused pictures have of late taken longer than the camera's frames."""

    @property
    def is_smoothed(self) -> bool:
        return self.result.provenance.method == SMOOTHING

    @property
    def cause(self) -> str:
        """Why the picture is not what was selected, in a sentence, or empty."""
        if self.outcome is Outcome.UNCALIBRATED:
            return self.rig.calibration_note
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


class _SnapshotMaker:
    """Holds all that belongs to one rig, calibration and size of frame."""

    def __init__(self, rig: "Rig", bundle: "Bundle | None", frame: Frame) -> None:
        self._rig, self._bundle, info = rig, bundle, rig.fb.info
        self.loader = PipelineLoader(bundle, frame.white_level, bool(info and info.lossy))
        shape = frame.image.shape[:2]
        self._field = FieldSampler(shape, bundle.mask if bundle and bundle.shape == shape else None)
        self._raw_levels, self._restored_levels = SteadyLevels(), SteadyLevels()
        self._was_smoothed, self._fusion_pace = False, Pace()

    def forget_frames(self) -> None:
        self._raw_levels, self._restored_levels = SteadyLevels(), SteadyLevels()
        self.loader.forget_frames()

    def process(self, frame: Frame, light: LightStatus, selection: Selection, frozen: bool) -> LiveSnapshot:
        start_s = time.perf_counter()
        if self._bundle is None and (self._rig.is_calibrating or self._rig.bundle):
            made = self.loader.stand_in(frame.image)
        else:
            made = self.loader.restore(frame.image, selection, frozen)
        provenance = made.restored.provenance
        if provenance.fuse > 1:
            self._fusion_pace.add(frame, time.perf_counter() - start_s)
        else:
            self._fusion_pace = Pace()
        # Smoothing gives a darker picture than restoring does, so gliding between them would flash.
        if (provenance.method == SMOOTHING) != self._was_smoothed:
            self._restored_levels, self._was_smoothed = SteadyLevels(), not self._was_smoothed
        return LiveSnapshot(
            rig=self._rig,
            bundle=self._bundle,
            selection=selection,
            light=light,
            frame=frame,
            result=made.restored,
            outcome=made.outcome,
            method=made.method,
            fuse=made.fuse,
            raw=self._measure(frame.image, frame, self._raw_levels),
            restored=self._measure(made.restored.image, frame, self._restored_levels),
            saturated=find_saturation(frame.image, frame.white_level)[0],
            fusion_lags=self._fusion_pace.lags,
        )

    def _measure(self, image: Image, frame: Frame, levels: SteadyLevels) -> MeasuredImage:
        brightness = self._field.measure(image, frame.white_level)
        return MeasuredImage(image, brightness, levels.follow(brightness, time.perf_counter()))


def _saved_at(method: str) -> int:
    with suppress(OSError):
        return Path(method).stat().st_mtime_ns
    return 0


class LiveEngine:
    """Follows the session's rig, calibration, method and case. It starts paused."""

    def __init__(self, session: Session) -> None:
        self.fault = ""
        """Why the last frame gave no picture at all."""
        self.fuse = self.unenhanced = False
        """Whether to fuse, and whether to set both the method and fusion aside for now."""
        self.mapper: Mapper | None = None
        """The mosaic that each picture is added to, if any."""
        self._session = session
        self._newest: LiveSnapshot | None = None
        self._held: LiveSnapshot | None = None
        self._attempt, self._model_saved_at = 0, 0
        self._maker: _SnapshotMaker | None = None
        self._maker_key: tuple[object, ...] = ()
        self._cleared_s = session.cleared_s
        self._retired: list[PipelineLoader] = []
        self._wanted, self._stopping = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._run, name="live", daemon=True)
        self._thread.start()

    @property
    def selection(self) -> Selection:
        return Selection(
            self._session.method, self._attempt, FUSED_FRAMES if self.fuse else 1, self.unenhanced
        )

    def newest(self) -> LiveSnapshot | None:
        """Returns the newest snapshot of the present rig and case. It may be old: check `is_stale`."""
        snapshot, held = self._own(self._newest), self._own(self._held)
        return held if held and (snapshot is None or snapshot.frame is not held.frame) else snapshot

    def hold(self, snapshot: LiveSnapshot | None) -> None:
        """Freezes on a snapshot's frame, which a change of method restores afresh. None lets go."""
        self._held = snapshot

    def use_method(self, method: str) -> None:
        """Selects a method's name or a model file's path. One that has failed gets another try."""
        self._session.method = method
        self._attempt += 1

    def resume(self) -> None:
        """Starts restoring. A model file is loaded again if it has been trained further meanwhile."""
        if _saved_at(self._session.method) != self._model_saved_at:
            self._attempt += 1
        self._wanted.set()

    def pause(self) -> None:
        """Stops restoring, which leaves the CPU to other pages."""
        self._model_saved_at = _saved_at(self._session.method)
        self._wanted.clear()

    def close(self) -> None:
        self._stopping.set()
        self._wanted.set()
        self._thread.join(_JOIN_TIMEOUT_S)
        self._retire()
        for loader in self._retired:
            loader.join(_JOIN_TIMEOUT_S)

    def _own(self, snapshot: LiveSnapshot | None) -> LiveSnapshot | None:
        session = self._session
        return (
            snapshot if snapshot and snapshot.rig is session.rig and session.admits(snapshot.frame) else None
        )

    def _run(self) -> None:
        seen: Frame | None = None
        settled: tuple[object, ...] = ()
        while self._wanted.wait() and not self._stopping.is_set():
            rig, held, selection = self._session.rig, self._own(self._held), self.selection
            if rig is None:
                # A closed rig's frames and tables are large.
                self._retire()
                self._newest = seen = None
                self._stopping.wait(_POLL_S)
            elif held:
                if (job := (held, rig.bundle, selection)) != settled and self._settle(held, selection):
                    settled = job
                self._stopping.wait(_POLL_S)
            elif frame := rig.fb.wait_newer(seen, _POLL_S):
                seen, settled, mapper = frame, (), self.mapper
                if frame.generation >= rig.fb.generation:
                    snapshot = self._process(rig, frame, rig.light.status, selection, frozen=False)
                    if mapper and snapshot and snapshot.bundle is mapper.bundle and not selection.unenhanced:
                        mapper.add(snapshot.result, frame)

    def _settle(self, held: LiveSnapshot, selection: Selection) -> bool:
        """Returns whether the frozen frame is now shown as selected. A fused picture is never remade."""
        is_same = (held.bundle, held.selection) == (held.rig.bundle, selection)
        if is_same and held.outcome is Outcome.RESTORED:
            self._newest = held
            return True
        snapshot = self._process(held.rig, held.frame, held.light, selection, frozen=True)
        return snapshot is None or snapshot.outcome is not Outcome.PREPARING

    def _process(
        self, rig: "Rig", frame: Frame, light: LightStatus, selection: Selection, frozen: bool
    ) -> LiveSnapshot | None:
        bundle = rig.bundle
        key, cleared_s = (rig, bundle, frame.image.shape, frame.white_level), self._session.cleared_s
        if not self._session.admits(frame):
            return None
        try:
            if self._maker is None or self._maker_key != key:
                self._retire()
                self._maker, self._maker_key = _SnapshotMaker(rig, bundle, frame), key
            if cleared_s != self._cleared_s:
                self._maker.forget_frames()
                self._cleared_s = cleared_s
            snapshot = self._maker.process(frame, light, selection, frozen)
        except Exception as error:
            self.fault = explain(error)
            self._stopping.wait(_RETRY_S)
            return None
        self.fault = ""
        if (bundle, selection) == (rig.bundle, self.selection):
            self._newest = snapshot
        return snapshot

    def _retire(self) -> None:
        """Keeps hold of loaders that are still at work, so that `close` can wait for them."""
        if self._maker:
            self._retired.append(self._maker.loader)
        self._retired = [loader for loader in self._retired if loader.is_loading]
        self._maker = None
