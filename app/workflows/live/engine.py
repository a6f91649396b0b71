"""The inference thread. It always takes the newest frame, and hands on a frozen snapshot."""

import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from uncomb.app.workflows.faults import explain
from uncomb.app.workflows.live.learner import SceneLearner
from uncomb.app.workflows.live.loader import Outcome, PipelineLoader, Selection
from uncomb.app.workflows.live.mapper import Mapper
from uncomb.app.workflows.live.pace import FUSED_FRAMES
from uncomb.app.workflows.live.snapshot import LiveSnapshot, MeasuredImage, SnapshotMaker, is_stale
from uncomb.app.workflows.session import Session
from uncomb.drivers.camera import Frame
from uncomb.drivers.lights.status import LightStatus

if TYPE_CHECKING:
    from uncomb.app.workflows.rig import Rig
    from uncomb.models import Bundle

__all__ = ["LiveEngine", "LiveSnapshot", "MeasuredImage", "is_stale"]

_POLL_S = 0.05
_JOIN_TIMEOUT_S = 30
"""Long enough for a kernel that is compiling, which cannot be interrupted."""
_RETRY_S = 1.0
"""The pause after a fault, so that one that recurs at every frame leaves the CPU to the window."""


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
        self.fused_frames = FUSED_FRAMES
        """The most frames in a fused picture, which a slow computer lowers."""
        self.mapper: Mapper | None = None
        """The mosaic that each picture is added to, if any."""
        self.on_snapshot: Callable[[], object] | None = None
        """Called on the inference thread once `newest` has another snapshot. It must return at once."""
        self._session = session
        self._newest: LiveSnapshot | None = None
        self._held: LiveSnapshot | None = None
        self._attempt, self._model_saved_at = 0, 0
        self._maker: SnapshotMaker | None = None
        self._maker_key: tuple[object, ...] = ()
        self._learner: SceneLearner | None = None
        self._upcoming: SnapshotMaker | None = None
        """Loads the pipelines for a better self-calibration, while the present one is still shown."""
        self._in_use: tuple[Rig, Bundle | None, Bundle | None] | None = None
        """A rig, its own calibration at the time, and the one that its pictures were made with."""
        self._cleared_s = session.cleared_s
        self._retired: list[PipelineLoader | SceneLearner] = []
        self._wanted, self._stopping = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._run, name="live", daemon=True)
        self._thread.start()

    @property
    def selection(self) -> Selection:
        return Selection(
            self._session.method, self._attempt, self.fused_frames if self.fuse else 1, self.unenhanced
        )

    def newest(self) -> LiveSnapshot | None:
        """Returns the newest snapshot of the present rig and case. It may be old: check `is_stale`."""
        snapshot, held = self._own(self._newest), self._own(self._held)
        return held if held and (snapshot is None or snapshot.frame is not held.frame) else snapshot

    def bundle_of(self, rig: "Rig") -> "Bundle | None":
        """Returns the calibration that the rig's frames are shown with: its own, or one from the frames."""
        in_use, own = self._in_use, rig.bundle
        return in_use[2] if in_use and in_use[0] is rig and in_use[1] is own else own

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
        self.on_snapshot = None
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
                if (job := (held, self.bundle_of(rig), selection)) != settled and self._settle(
                    held, selection
                ):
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
        is_same = (held.bundle, held.selection) == (self.bundle_of(held.rig), selection)
        if is_same and held.outcome is Outcome.RESTORED:
            self._newest = held
            return True
        snapshot = self._process(held.rig, held.frame, held.light, selection, frozen=True)
        return snapshot is None or snapshot.outcome is not Outcome.PREPARING

    def _process(
        self, rig: "Rig", frame: Frame, light: LightStatus, selection: Selection, frozen: bool
    ) -> LiveSnapshot | None:
        own = rig.bundle
        key, cleared_s = (rig, own, frame.image.shape, frame.white_level), self._session.cleared_s
        if not self._session.admits(frame):
            return None
        try:
            is_new_case, self._cleared_s = cleared_s != self._cleared_s, cleared_s
            same = self._maker_key[:1] + self._maker_key[2:] == key[:1] + key[2:]
            if same and own is None and self._learner and self._learner.bundle:
                # The rig may give up its calibration after the frames' own has taken over, which goes on.
                self._learner.forget_given()
                self._maker_key = key
            if self._maker is None or self._learner is None or self._maker_key != key or is_new_case:
                # A self-calibration was learned from the last case's frames, so it goes with them.
                kept = self._maker if self._maker and same and self._maker.bundle is own else None
                self._retire()
                self._maker, self._maker_key = kept or SnapshotMaker(rig, own, frame), key
                self._learner = SceneLearner(own, frame.stated_white_level)
                if is_new_case:
                    self._maker.forget_frames()
            if not frozen:
                self._maker = self._maker_for(self._learner.bundle or own, self._maker, rig, frame, selection)
            self._in_use = rig, own, self._maker.bundle
            snapshot = self._maker.process(frame, light, selection, frozen, self._learner.refusal)
        except Exception as error:
            self.fault = explain(error)
            self._stopping.wait(_RETRY_S)
            return None
        self.fault = ""
        is_fitted = own and snapshot.bundle is own and snapshot.outcome is not Outcome.MISMATCH
        if is_fitted:
            self._learner.rest()
        elif not (frozen or rig.is_calibrating):
            self._learner.offer(frame.image)
        if (own, selection) == (rig.bundle, self.selection):
            self._newest = snapshot
            if announce := self.on_snapshot:
                announce()
        return snapshot

    def _maker_for(
        self, bundle: "Bundle | None", maker: SnapshotMaker, rig: "Rig", frame: Frame, selection: Selection
    ) -> SnapshotMaker:
        """Moves on to another calibration once it is loaded, or at once from a smoothed picture."""
        if bundle is maker.bundle:
            return maker
        newest = self._newest
        is_restoring = newest is not None and newest.bundle is maker.bundle and not newest.is_smoothed
        # A mosaic ends with its calibration, which a better one is not worth.
        if is_restoring and self.mapper and self.mapper.bundle is maker.bundle:
            return maker
        if self._upcoming and self._upcoming.bundle is not bundle:
            self._retired.append(self._upcoming.loader)
            self._upcoming = None
        upcoming = self._upcoming = self._upcoming or SnapshotMaker(rig, bundle, frame)
        if is_restoring and not upcoming.loader.prepare(frame.image, selection):
            return maker
        upcoming.continue_from(maker)
        self._retired = [each for each in (*self._retired, maker.loader) if each.is_loading]
        self._upcoming = None
        return upcoming

    def _retire(self) -> None:
        """Keeps hold of loaders that are still at work, so that `close` can wait for them."""
        self._retired += [maker.loader for maker in (self._maker, self._upcoming) if maker]
        self._retired += [self._learner] if self._learner else []
        self._retired = [loader for loader in self._retired if loader.is_loading]
        self._maker = self._upcoming = self._learner = self._in_use = None
