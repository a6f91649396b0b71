"""Measures the rig's newest frames on a thread of its own, and hands out frozen snapshots."""

import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from uncomb.app.workflows.align.focus import Focus, FocusMeters, MeterReading, measure_focus
from uncomb.app.workflows.align.focus_check import FocusFaults, meter_faults, view_faults
from uncomb.app.workflows.align.saved import nominal_scale
from uncomb.app.workflows.faults import explain
from uncomb.app.workflows.rig import FramePair, Rig
from uncomb.app.workflows.session import Session
from uncomb.drivers.camera import Frame
from uncomb.models.arrays import Doubles, Image, Mask
from uncomb.models.errors import FrameMismatchError
from uncomb.models.registration.geometry import Misalignment, Registration, centre_of, similarity
from uncomb.models.registration.overlay import stretch
from uncomb.models.registration.refusal import CannotMeasureError
from uncomb.models.registration.registrar import Registrar
from uncomb.models.registration.relative_blur import relative_blur_px2
from uncomb.models.registration.views import FbView

T = TypeVar("T")

TREND_S = 30
_YIELD_S = 0.3
_POLL_S = 0.1
_FOCUS_EVERY_S = 0.15  # Focus is slow to measure, and a hand is slower.
_COMPARE_EVERY_S = 1.0  # Between comparisons of the views' blur, the meters catch a turned screw.
_STALE_S = 2
_SCREW_TURNED_PX = 0.3  # Above a registration's noise.
_FOCUS_TURNED = 0.05  # The relative change in sharpness that is more than noise.
_TIMEOUT_S = 15


@dataclass(frozen=True, eq=False)
class AlignSnapshot:
    rig: Rig
    fb: Frame
    gt: Frame | None
    picture: Image
    """The FB view, stretched: without its honeycomb, or raw if that fails."""
    values: Image
    """The same view before it was stretched, in the FB camera's counts."""
    mask: Mask | None
    registration: Registration | None
    """The registration of these very frames, never an earlier one."""
    misalignment: Misalignment | None
    refusal: str
    """Why there is no registration."""
    nominal: Doubles | None
    """The 2 x 3 matrix that places the GT as the rig is built, with the last mirror and quarter turn seen."""
    focus: dict[str, MeterReading]
    trend: tuple[tuple[float, float | None], ...]
    """Each recent measurement's age in seconds, and its worst error in pixels."""
    best_px: float | None
    focus_faults: tuple[str, ...]
    """What is out of focus, in sentences. The list is complete once the misalignment passes."""

    @property
    def passes(self) -> bool:
        """Whether the rig is both aligned and in focus."""
        return self.misalignment is not None and self.misalignment.passes and not self.focus_faults

    @property
    def best_focus(self) -> Focus:
        """The best that each focus meter has seen."""
        return {meter: reading.best for meter, reading in self.focus.items()}

    def is_stale(self) -> bool:
        period_s = 1 / (self.fb.settings.frame_rate_hz or 1)
        return time.perf_counter() - self.fb.arrived_s > _STALE_S + period_s


class AlignmentTracker:
    """Follows one rig with one calibration, frame by frame."""

    def __init__(self, rig: Rig) -> None:
        self.rig, self.bundle = rig, rig.bundle
        self._scale = nominal_scale(rig)
        self._registrar = Registrar(self.bundle, self._scale)
        self._last: Registration | None = None
        self._refusal, self._retry_at_s = "", 0.0
        self._meters, self._focus_due_s = FocusMeters(), 0.0
        self._focus: dict[str, MeterReading] = {}
        self._compare_due_s = 0.0
        self._meter_faults: FocusFaults = {}
        self._view_faults: FocusFaults = {}
        self._trend: deque[tuple[float, float | None]] = deque()
        self._best_px: float | None = None
        self._at_last_turn: tuple[Registration | None, Focus] = (None, {})

    def follow(self, fb: Frame, gt: Frame | None) -> AlignSnapshot:
        view, registration = self._measure(fb, gt)
        misalignment = registration.misalignment(self._scale) if registration else None
        now_s = time.perf_counter()
        if now_s >= self._focus_due_s:
            focus = measure_focus(fb.image, view, gt.image if gt else None)
            self._focus = self._meters.follow(focus)
            self._meter_faults = meter_faults(focus, {name: each.best for name, each in self._focus.items()})
            self._keep_light_awake(registration, focus)
            self._focus_due_s = now_s + _FOCUS_EVERY_S
        if not (view and gt and registration and misalignment and misalignment.passes):
            self._view_faults, self._compare_due_s = {}, 0.0
        elif now_s >= self._compare_due_s:
            self._view_faults = view_faults(view, relative_blur_px2(view, gt.image, registration))
            self._compare_due_s = now_s + _COMPARE_EVERY_S
        self._trend.append((now_s, misalignment.worst_px if misalignment else None))
        while self._trend[0][0] < now_s - TREND_S:
            self._trend.popleft()
        if misalignment and (self._best_px is None or misalignment.worst_px < self._best_px):
            self._best_px = misalignment.worst_px
        return AlignSnapshot(
            rig=self.rig,
            fb=fb,
            gt=gt,
            picture=stretch(view.image, view.field.mask) if view and not view.dark else stretch(fb.image),
            values=view.image if view and not view.dark else fb.image,
            mask=view.field.mask if view else None,
            registration=registration,
            misalignment=misalignment,
            refusal="" if registration else self._refusal,
            nominal=self._nominal(fb.image, gt.image) if gt else None,
            focus=self._focus,
            trend=tuple((now_s - then_s, error_px) for then_s, error_px in self._trend),
            best_px=self._best_px,
            focus_faults=tuple((self._view_faults | self._meter_faults).values()),
        )

    def _measure(self, fb: Frame, gt: Frame | None) -> tuple[FbView | None, Registration | None]:
        view, began_s = None, time.perf_counter()
        try:
            view = self._registrar.decomb(fb.image)
            if gt is None:
                self._refusal = "This rig has no GT camera to align. Focus and resolution still work."
            elif began_s >= self._retry_at_s:
                self._last = self._registrar.register(view, gt.image, self._last)
                return view, self._last
        except (CannotMeasureError, FrameMismatchError) as error:
            text = error.advice if isinstance(error, CannotMeasureError) else str(error)
            self._refusal = text[0].upper() + text[1:]
            # A search that fails is slow. Resting as long keeps the picture and the focus meters moving.
            self._retry_at_s = 2 * time.perf_counter() - began_s
        return view, None

    def _keep_light_awake(self, registration: Registration | None, focus: Focus) -> None:
        """Keeps the light awake during adjustment.

        Its idle timer sees neither the GT camera nor a slow turn.
        """
        earlier, earlier_focus = self._at_last_turn
        moved = registration and (earlier is None or registration.distance_px(earlier) > _SCREW_TURNED_PX)
        refocused = any(
            now and abs(now - (earlier_focus.get(meter) or 0)) > _FOCUS_TURNED * now
            for meter, now in focus.items()
        )
        if moved or refocused:
            self._at_last_turn = registration or earlier, focus
            self.rig.light.keep_awake()

    def _nominal(self, fb: Image, gt: Image) -> Doubles:
        last = self._last
        if last and (last.fb_shape, last.gt_shape) == (fb.shape[:2], gt.shape[:2]):
            return last.nominal(self._scale)
        return similarity(centre_of(gt.shape), centre_of(fb.shape), scale=self._scale)[:2]


class AlignEngine:
    """Follows the session's rig and calibration. It starts paused."""

    def __init__(self, session: Session) -> None:
        self.fault = ""
        """Why the last frames gave no snapshot at all."""
        self._session = session
        self._newest: AlignSnapshot | None = None
        self._wanted, self._stopping, self._restart = (threading.Event() for _ in range(3))
        self._yielding = threading.Lock()
        self._thread = threading.Thread(target=self._run, name="align", daemon=True)
        self._thread.start()

    def newest(self) -> AlignSnapshot | None:
        """Returns the present rig's newest snapshot. It may be old: check `is_stale`."""
        snapshot = self._newest
        return snapshot if snapshot and snapshot.rig is self._session.rig else None

    def restart(self) -> None:
        """Forgets the trend and every best so far, and reads the rig's nominal scale again."""
        if rig := self._session.rig:
            # Frames from before a change would set the new bests.
            rig.mark_change()
        self._restart.set()

    def run_with_priority(self, work: Callable[[], T]) -> T:
        """Runs `work` on the caller's thread, and meanwhile updates seldom so that it ends soon."""
        with self._yielding:
            return work()

    def resume(self) -> None:
        self._newest = None
        self._wanted.set()

    def pause(self) -> None:
        self._wanted.clear()

    def close(self) -> None:
        self._stopping.set()
        self._wanted.set()
        self._thread.join(_TIMEOUT_S)

    def _run(self) -> None:
        tracker: AlignmentTracker | None = None
        seen: Frame | None = None
        while self._wanted.wait() and not self._stopping.is_set():
            if (rig := self._session.rig) is None:
                self._stopping.wait(_POLL_S)
                continue
            if self._yielding.locked():
                self._stopping.wait(_YIELD_S)
            fb, gt = _next_frames(rig, seen)
            if fb is None:
                continue
            seen = fb
            if fb.generation < rig.fb.generation or (gt and rig.gt and gt.generation < rig.gt.generation):
                continue
            try:
                if self._restart.is_set() or not (
                    tracker and tracker.rig is rig and tracker.bundle is rig.bundle
                ):
                    self._restart.clear()
                    tracker = None
                    tracker = AlignmentTracker(rig)
                snapshot = tracker.follow(fb, gt)
            except Exception as error:
                self.fault, self._newest = explain(error), None
                self._stopping.wait(1)
                continue
            self.fault, self._newest = "", snapshot


def _next_frames(rig: Rig, seen: Frame | None) -> tuple[Frame | None, Frame | None]:
    if rig.gt is None:
        return rig.fb.wait_newer(seen, _POLL_S), None
    pair: FramePair | None = rig.pairs.wait_for(lambda pair: pair.fb is not seen, _POLL_S)
    return (pair.fb, pair.gt) if pair else (None, None)
