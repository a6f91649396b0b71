"""The inference thread. It always takes the newest frame, and hands on a frozen snapshot."""

import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from uncomb.app.workflows.faults import explain
from uncomb.app.workflows.live.contrast import FieldBrightness, FieldSampler, SteadyLevels, find_saturation
from uncomb.app.workflows.live.mapper import Mapper
from uncomb.app.workflows.live.pace import Pace
from uncomb.app.workflows.live.recipes import FUSED_FRAMES, SMOOTHING
from uncomb.app.workflows.live.restorers import (
    SMOOTHED,
    Load,
    Outcome,
    Restoration,
    Restorers,
    Selection,
    Smoother,
    load_restorer,
)
from uncomb.app.workflows.session import Session
from uncomb.drivers.camera import Frame
from uncomb.drivers.lights.status import LightStatus
from uncomb.models.arrays import Image

if TYPE_CHECKING:
    from uncomb.app.workflows.rig import Rig
    from uncomb.models import Bundle

_POLL_S = 0.05
_STALE_S = 0.6
_PATIENCE_S = 30


@dataclass(frozen=True, eq=False)
class MeasuredImage:
    """The raw or the restored picture, measured."""

    image: Image
    brightness: FieldBrightness
    auto_levels: tuple[float, float]
    """As shares of the white level."""


@dataclass(frozen=True, eq=False)
class LiveSnapshot:
    rig: "Rig"
    bundle: "Bundle | None"
    selection: Selection
    light: LightStatus
    frame: Frame
    restoration: Restoration
    raw: MeasuredImage
    restored: MeasuredImage
    saturated: Image | None
    saturated_share: float
    fusion_lags: bool
    """Whether fused pictures have of late taken longer than the camera's frames."""

    def age_s(self) -> float:
        return time.perf_counter() - self.frame.arrived_s

    def is_stale(self) -> bool:
        return is_stale(self.frame)


def is_stale(frame: Frame) -> bool:
    """Older than the camera's own pace explains."""
    period_s = max((frame.settings.exposure_ms or 0) / 1000, 1 / (frame.settings.frame_rate_hz or 1000))
    return time.perf_counter() - frame.arrived_s > _STALE_S + 2 * period_s


class _Pipeline:
    """All that belongs to one rig, calibration and size of frame."""

    def __init__(self, rig: "Rig", bundle: "Bundle | None", frame: Frame, load: Load) -> None:
        self._rig, self._bundle, self._smooth = rig, bundle, Smoother()
        self.restorers = Restorers(bundle, frame.white_level, self._smooth, load) if bundle else None
        shape = frame.image.shape[:2]
        self._field = FieldSampler(shape, bundle.mask if bundle and bundle.shape == shape else None)
        self._raw_levels, self._restored_levels = SteadyLevels(), SteadyLevels()
        self._method, self._fusion_pace = "", Pace()

    def forget_frames(self) -> None:
        self._raw_levels, self._restored_levels = SteadyLevels(), SteadyLevels()
        if self.restorers:
            self.restorers.forget_frames()

    def process(self, frame: Frame, light: LightStatus, selection: Selection, frozen: bool) -> LiveSnapshot:
        start_s = time.perf_counter()
        if self.restorers:
            result = self.restorers.restore(frame.image, selection, frozen)
        elif self._rig.is_calibrating or self._rig.bundle:
            result = Restoration(self._smooth(frame.image), Outcome.PREPARING, SMOOTHED)
        else:
            note = self._rig.calibration_note
            result = Restoration(self._smooth(frame.image), Outcome.UNCALIBRATED, SMOOTHED, cause=note)
        if result.recipe.view.fuse > 1:
            self._fusion_pace.add(frame, time.perf_counter() - start_s)
        else:
            self._fusion_pace = Pace()
        # Smoothing gives a darker picture than restoring does, so gliding between them would flash.
        if result.method != self._method and SMOOTHING in (result.method, self._method):
            self._restored_levels = SteadyLevels()
        self._method = result.method
        saturated, count = find_saturation(frame.image, frame.white_level)
        return LiveSnapshot(
            self._rig,
            self._bundle,
            selection,
            light,
            frame,
            result,
            self._measure(frame.image, frame, self._raw_levels),
            self._measure(result.image, frame, self._restored_levels),
            saturated,
            min(1.0, count / self._field.pixels),
            self._fusion_pace.lags,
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

    def __init__(self, session: Session, load: Load = load_restorer) -> None:
        self.fault = ""
        """Why the last frame gave no picture at all."""
        self.fuse = self.kriging = False
        """Kriging overrides both the method and fusion."""
        self.mapper: Mapper | None = None
        """Set one to grow its mosaic."""
        self._session, self._load = session, load
        self._newest: LiveSnapshot | None = None
        self._held: LiveSnapshot | None = None
        self._attempt, self._model_saved_at = 0, 0
        self._pipeline: _Pipeline | None = None
        self._pipeline_key: tuple[object, ...] = ()
        self._cleared_s = session.cleared_s
        self._retired: list[Restorers] = []
        self._wanted, self._stopping = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._run, name="live", daemon=True)
        self._thread.start()

    @property
    def selection(self) -> Selection:
        return Selection(self._session.method, self._attempt, FUSED_FRAMES if self.fuse else 1, self.kriging)

    def newest(self) -> LiveSnapshot | None:
        """Never one from an earlier rig or case. It may be old: check `is_stale`."""
        snapshot, held = self._own(self._newest), self._own(self._held)
        return held if held and (snapshot is None or snapshot.frame is not held.frame) else snapshot

    def hold(self, snapshot: LiveSnapshot | None) -> None:
        """Freezes on a snapshot's frame, which a change of method restores afresh. None lets go."""
        self._held = snapshot

    def use_method(self, method: str) -> None:
        """Also gives a method that has failed another try."""
        self._session.method = method
        self._attempt += 1

    def resume(self) -> None:
        """Loads a model file again if it has been trained further meanwhile."""
        if _saved_at(self._session.method) != self._model_saved_at:
            self._attempt += 1
        self._wanted.set()

    def pause(self) -> None:
        """Leaves the processor to other pages."""
        self._model_saved_at = _saved_at(self._session.method)
        self._wanted.clear()

    def close(self) -> None:
        self._stopping.set()
        self._wanted.set()
        self._thread.join(_PATIENCE_S)
        self._retire()
        for restorers in self._retired:
            restorers.join(_PATIENCE_S)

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
                    if mapper and snapshot and snapshot.bundle is mapper.bundle and not selection.kriging:
                        mapper.add(snapshot.restoration, frame)

    def _settle(self, held: LiveSnapshot, selection: Selection) -> bool:
        """Whether the frozen frame is now shown as selected. A fused picture cannot be made again."""
        is_same = (held.bundle, held.selection) == (held.rig.bundle, selection)
        if is_same and held.restoration.outcome is Outcome.RESTORED:
            self._newest = held
            return True
        snapshot = self._process(held.rig, held.frame, held.light, selection, frozen=True)
        return snapshot is None or snapshot.restoration.outcome is not Outcome.PREPARING

    def _process(
        self, rig: "Rig", frame: Frame, light: LightStatus, selection: Selection, frozen: bool
    ) -> LiveSnapshot | None:
        bundle = rig.bundle
        key, cleared_s = (rig, bundle, frame.image.shape, frame.white_level), self._session.cleared_s
        if not self._session.admits(frame):
            return None
        try:
            if self._pipeline is None or self._pipeline_key != key:
                self._retire()
                self._pipeline, self._pipeline_key = _Pipeline(rig, bundle, frame, self._load), key
            if cleared_s != self._cleared_s:
                self._pipeline.forget_frames()
                self._cleared_s = cleared_s
            snapshot = self._pipeline.process(frame, light, selection, frozen)
        except Exception as error:
            self.fault = explain(error)
            self._stopping.wait(1)
            return None
        self.fault = ""
        if (bundle, selection) == (rig.bundle, self.selection):
            self._newest = snapshot
        return snapshot

    def _retire(self) -> None:
        """Keeps hold of loaders that are still at work, so that `close` can wait for them."""
        if self._pipeline and self._pipeline.restorers:
            self._retired.append(self._pipeline.restorers)
        self._retired = [restorers for restorers in self._retired if restorers.is_loading]
        self._pipeline = None
