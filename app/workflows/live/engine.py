"""The inference thread. It always takes the newest frame, and hands on a frozen snapshot."""

import threading
import time
from dataclasses import dataclass
from typing import TYPE_CHECKING

from uncomb.app.workflows.faults import explain
from uncomb.app.workflows.live.contrast import Brightness, FieldSampler, SteadyLevels, find_saturation
from uncomb.app.workflows.live.restorers import (
    SMOOTHING,
    Load,
    Outcome,
    Restoration,
    Restorers,
    Smoother,
    load_restorer,
)
from uncomb.app.workflows.session import Session
from uncomb.drivers.camera import Frame
from uncomb.models.arrays import Image

if TYPE_CHECKING:
    from uncomb.app.workflows.rig import Rig
    from uncomb.models import Bundle

_POLL_S = 0.05
_STALE_S = 0.6
_PATIENCE_S = 30


@dataclass(frozen=True, eq=False)
class Layer:
    """The raw or the restored picture, measured."""

    image: Image
    brightness: Brightness
    auto_levels: tuple[float, float]
    """As shares of the white level."""


@dataclass(frozen=True, eq=False)
class Snapshot:
    rig: "Rig"
    frame: Frame
    restoration: Restoration
    raw: Layer
    restored: Layer
    saturated: Image | None
    saturated_share: float

    def age_s(self) -> float:
        return time.perf_counter() - self.frame.arrived_s

    def is_stale(self) -> bool:
        """Older than the camera's own pace explains."""
        settings = self.frame.settings
        period_s = max((settings.exposure_ms or 0) / 1000, 1 / (settings.frame_rate_hz or 1000))
        return self.age_s() > _STALE_S + 2 * period_s


class _Pipeline:
    """All that belongs to one rig, calibration and size of frame."""

    def __init__(self, rig: "Rig", bundle: "Bundle | None", frame: Frame, load: Load) -> None:
        self.key = _key(rig, bundle, frame)
        self._rig, self._smooth = rig, Smoother()
        self.restorers = Restorers(bundle, frame.white_level, self._smooth, load) if bundle else None
        shape = frame.image.shape[:2]
        self._field = FieldSampler(shape, bundle.mask if bundle and bundle.shape == shape else None)
        self._raw_levels, self._restored_levels = SteadyLevels(), SteadyLevels()
        self._method = ""

    def process(self, frame: Frame, method: str, attempt: int) -> Snapshot:
        if self.restorers:
            result = self.restorers.restore(frame.image, method, attempt)
        else:
            note = self._rig.calibration_note
            result = Restoration(self._smooth(frame.image), Outcome.UNCALIBRATED, SMOOTHING, cause=note)
        # Smoothing gives a darker picture than restoring does, so gliding between them would flash.
        if result.method != self._method and SMOOTHING in (result.method, self._method):
            self._restored_levels = SteadyLevels()
        self._method = result.method
        saturated, count = find_saturation(frame.image, frame.white_level)
        return Snapshot(
            self._rig,
            frame,
            result,
            self._measure(frame.image, frame, self._raw_levels),
            self._measure(result.image, frame, self._restored_levels),
            saturated,
            min(1.0, count / self._field.pixels),
        )

    def _measure(self, image: Image, frame: Frame, levels: SteadyLevels) -> Layer:
        brightness = self._field.measure(image, frame.white_level)
        return Layer(image, brightness, levels.follow(brightness, time.perf_counter()))


def _key(rig: "Rig", bundle: "Bundle | None", frame: Frame) -> tuple[object, ...]:
    return rig, bundle, frame.image.shape, frame.white_level


class LiveEngine:
    """Follows the session's rig, calibration and method. It starts paused."""

    def __init__(self, session: Session, load: Load = load_restorer) -> None:
        self.fault = ""
        """Why the last frame gave no picture at all."""
        self._session, self._load = session, load
        self._newest: Snapshot | None = None
        self._held: Snapshot | None = None
        self._attempt = 0
        self._pipeline: _Pipeline | None = None
        self._retired: list[Restorers] = []
        self._wanted, self._stopping = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._run, name="live", daemon=True)
        self._thread.start()

    def newest(self) -> Snapshot | None:
        """Never one from an earlier rig. It may be old: check `is_stale`."""
        snapshot, held = self._newest, self._held
        if held and held.rig is self._session.rig and (snapshot is None or snapshot.frame is not held.frame):
            return held
        return snapshot if snapshot and snapshot.rig is self._session.rig else None

    def hold(self, snapshot: Snapshot | None) -> None:
        """Freezes on a snapshot's frame, which a change of method restores afresh. None lets go."""
        self._held = snapshot

    def use_method(self, method: str) -> None:
        """Also gives a method that has failed another try."""
        self._session.method = method
        self._attempt += 1

    def resume(self) -> None:
        self._wanted.set()

    def pause(self) -> None:
        """Leaves the processor to other pages."""
        self._wanted.clear()

    def close(self) -> None:
        self._stopping.set()
        self._wanted.set()
        self._thread.join(_PATIENCE_S)
        self._retire()
        for restorers in self._retired:
            restorers.join(_PATIENCE_S)

    def _run(self) -> None:
        seen: Frame | None = None
        settled: tuple[object, ...] = ()
        while self._wanted.wait() and not self._stopping.is_set():
            rig, held, choice = self._session.rig, self._held, (self._session.method, self._attempt)
            if rig is None:
                self._stopping.wait(_POLL_S)
            elif held and held.rig is rig:
                if (job := (held, rig.bundle, choice)) != settled:
                    snapshot = self._process(rig, held.frame, *choice)
                    if snapshot is None or snapshot.restoration.outcome is not Outcome.PREPARING:
                        settled = job
                self._stopping.wait(_POLL_S)
            elif frame := rig.fb.wait_newer(seen, _POLL_S):
                seen = frame
                if frame.generation >= rig.fb.generation:
                    self._process(rig, frame, *choice)

    def _process(self, rig: "Rig", frame: Frame, method: str, attempt: int) -> Snapshot | None:
        bundle = rig.bundle
        try:
            if self._pipeline is None or self._pipeline.key != _key(rig, bundle, frame):
                self._retire()
                self._pipeline = _Pipeline(rig, bundle, frame, self._load)
            snapshot = self._pipeline.process(frame, method, attempt)
        except Exception as error:
            self.fault = explain(error)
            self._stopping.wait(1)
            return None
        self.fault = ""
        if (bundle, method) == (rig.bundle, self._session.method):
            self._newest = snapshot
        return snapshot

    def _retire(self) -> None:
        """Keeps hold of loaders that are still at work, so that `close` can wait for them."""
        if self._pipeline and self._pipeline.restorers:
            self._retired.append(self._pipeline.restorers)
        self._retired = [restorers for restorers in self._retired if restorers.is_loading]
        self._pipeline = None
