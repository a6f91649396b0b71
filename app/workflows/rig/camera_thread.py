"""The one thread that touches a camera. It reconnects by itself, and no method here calls the SDK."""

import logging
import queue
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import numpy as np

from uncomb.app.storage.log import Public
from uncomb.app.workflows.rig.acquisition import Acquisition, Change, frame_time_s, silence_limit_s
from uncomb.app.workflows.rig.feed import Feed
from uncomb.app.workflows.rig.status import ROLE_NAMES, CameraState, CameraStatus, FrameCounts
from uncomb.app.workflows.rig.trigger import TriggerClock
from uncomb.drivers.camera import Camera, CameraInfo, CameraSettings, Frame, SensorRegion
from uncomb.drivers.errors import DeviceBusyError, DeviceError, DeviceMissingError
from uncomb.models.arrays import Floats
from uncomb.models.errors import UncombError

T = TypeVar("T")
CONNECT_S = 60.0
NO_PAIRS = (
    "The cameras' frames do not coincide: give both the same trigger and, if that is wired, "
    "blink the light on the Rig page or with `uncomb rig check --blink`."
)
_RETRY_S = 0.5
_TIMEOUT_S = 10.0
_WAKE_S = 0.02
_ADVICE_S = 30.0  # How long a passing fault stays in the status, so that someone can read it.
_CUT_SHORT_S = 1.0  # Incomplete frames within this time explain a silence.
_INCOMPLETE_ADVICE = (
    "Frames arrive incomplete: set bandwidth_mb_s lower or, on GigE, "
    "raise the packet size (jumbo frames) and the packet delay."
)
_log = logging.getLogger(__name__)


class _SilenceError(DeviceError):
    pass


_FAULTS: dict[type[Exception], CameraState] = {
    _SilenceError: CameraState.SILENT,
    DeviceMissingError: CameraState.MISSING,
    DeviceBusyError: CameraState.BUSY,
}


class CameraThread(Feed[Frame]):
    """One camera's feed. `on_configured` runs on its thread after each read-back, before any new frame."""

    def __init__(
        self,
        role: str,
        camera: Camera,
        settings: CameraSettings,
        clock: TriggerClock | None = None,
        on_configured: Callable[[CameraInfo], None] | None = None,
    ) -> None:
        super().__init__(lambda frame: frame.image.nbytes)
        self.role, self.name = role, ROLE_NAMES.get(role, role)
        self.requested = settings
        """What a reconnection restores and a rig file keeps. `info.settings` is the read-back."""
        self.info: CameraInfo | None = None
        self.is_wanted: Callable[[], bool] = lambda: True
        """Tells whether anyone wants frames. While nobody does, the camera is idle."""
        self._camera, self._clock, self._on_configured = camera, clock or TriggerClock(), on_configured
        self._counts = FrameCounts()
        self._unbinned_region = SensorRegion(0, 0, 1, 1)
        self._state = CameraState.CONNECTING, ""
        self._change = Change(0, time.perf_counter())
        self._change_lock = threading.Lock()
        self._requests: queue.SimpleQueue[tuple[dict[str, Any], Future[CameraInfo]]] = queue.SimpleQueue()
        self._alive_s = time.perf_counter()
        self._has_delivered = False
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name=role, daemon=True)
        if settings.trigger == "software":
            self._clock.join(role, wait_limit_s=1.0)

    @property
    def generation(self) -> int:
        """A frame with a lower number may have been exposed before the last change."""
        return self._change.generation

    @property
    def is_idle(self) -> bool:
        return self._state[0] is CameraState.IDLE

    def mark_change(self) -> int:
        """Raises and returns the generation. Call it once something that the camera sees has changed."""
        with self._change_lock:
            self._change = Change(self._change.generation + 1, time.perf_counter())
            return self._change.generation

    def change(self, **settings: Any) -> Future[CameraInfo]:
        """Asks for new values of CameraSettings' fields, without waiting.

        The future gives the read-back, or a DeviceError with the old settings still in force.
        """
        replace(self.requested, **settings)
        future: Future[CameraInfo] = Future()
        future.set_running_or_notify_cancel()
        self._requests.put((settings, future))
        if self._stopping.is_set():
            self._refuse_requests(f"The {self.name} is closed: open the rig again.")
        return future

    def status(self) -> CameraStatus:
        (state, message), info, counts = self._state, self.info, self._counts
        # Judged here as well as on the thread, which a driver's call may be holding up.
        if info and state is CameraState.STREAMING and self._overdue(info):
            state, message = self._silence(info)
        elif state is CameraState.STREAMING and not self._has_delivered:
            state = CameraState.CONNECTING
        if not message and counts.had_incomplete(_ADVICE_S):
            message = _INCOMPLETE_ADVICE
        message = message or self.listener_fault() or " ".join(info.problems if info else ())
        fps = counts.fps() if state is CameraState.STREAMING else 0.0
        return CameraStatus(state, message, info, counts.frames, counts.dropped, counts.incomplete, fps)

    def wait_ready(self, timeout_s: float = CONNECT_S) -> CameraInfo:
        """Waits for the connection. Raises DeviceError with the cause if there is a fault."""
        deadline_s = time.perf_counter() + timeout_s
        while self._state[0] is CameraState.CONNECTING and time.perf_counter() < deadline_s:
            time.sleep(0.005)
        self.require_no_fault()
        if self.info is None or self._state[0] is CameraState.CONNECTING:
            raise DeviceError(f"The {self.name} did not connect in {timeout_s:g} s: plug it in again.")
        return self.info

    def fresh_frame(self) -> Frame:
        """Returns a frame exposed wholly after this call. Raises DeviceError if the camera gives none."""
        self.wait_ready()
        generation = self.mark_change()
        return await_item(partial(self.wait_for, lambda frame: frame.generation >= generation), self)

    def average(self, count: int = 16) -> Floats:
        """Returns the mean of `count` frames exposed after this call, for a flat or a dark."""
        self.fresh_frame()
        with self.subscribe() as frames:
            first = await_item(frames.get, self)
            total = first.image.astype(np.float32)
            for _ in range(count - 1):
                frame = await_item(frames.get, self)
                if (frame.settings, frame.image.shape) != (first.settings, first.image.shape):
                    raise DeviceError(
                        f"The {self.name}'s settings changed meanwhile: take the capture again."
                    )
                total += frame.image
        total /= count
        return total

    def require_no_fault(self) -> None:
        # The thread's own verdict: unlike a lapse of time, it cannot come from a stalled computer.
        state, message = self._state
        if state.is_fault:
            raise DeviceError(f"{self.name}: {message}")

    def start(self) -> None:
        self._thread.start()

    def close(self) -> None:
        self._stopping.set()
        if self._thread.is_alive():
            self._thread.join(_TIMEOUT_S)
        self._state = CameraState.CLOSED, "It is closed: open the rig again."
        self._refuse_requests(f"The {self.name} is closed: open the rig again.")

    def _run(self) -> None:
        while not self._stopping.is_set():
            try:
                self._has_delivered = False
                self._camera.open()
                info = self._configure(self.requested)
                while not self._stopping.is_set():
                    if self.is_wanted():
                        self._stream(info)
                    else:
                        self._idle()
                    info = self._serve_requests(info)
            except Exception as error:
                self._report(error)
            finally:
                self._clock.leave(self.role)
                self._camera.close()
            self._stopping.wait(_RETRY_S)

    def _stream(self, info: CameraInfo) -> None:
        acquisition = Acquisition(
            self.role, self._camera, info, self._clock, self._counts, lambda: self._change, self._deliver
        )
        self._alive_s = time.perf_counter()
        # A camera that reopens but still sends nothing stays silent.
        if self._state[0] is not CameraState.SILENT:
            self._state = CameraState.STREAMING, ""
        while not self._stopping.is_set() and self._requests.empty() and self.is_wanted():
            unanswered_s = acquisition.step()
            if acquisition.awaits_turn:
                self._alive_s = time.perf_counter()
            if unanswered_s > silence_limit_s(info):
                state, message = self._silence(info)
                if state.is_fault:
                    raise _SilenceError(message)
                self._state = state, message
        self._camera.stop()

    def _idle(self) -> None:
        if not self.is_idle:
            self._state = CameraState.IDLE, ""
            self._clock.leave(self.role)
            # The next reader must not take the last frame for a current one.
            self.mark_change()
        # It fails if the camera has gone.
        self._camera.start()
        self._camera.stop()
        self._stopping.wait(_WAKE_S)

    def _deliver(self, frame: Frame) -> None:
        self._alive_s, self._state = time.perf_counter(), (CameraState.STREAMING, "")
        self._has_delivered = True
        self.publish(frame)

    def _serve_requests(self, info: CameraInfo) -> CameraInfo:
        """Applies all waiting requests at once, so that a dragged slider leaves no backlog."""
        futures, settings = [], self.requested
        for fields, future in self._take_requests():
            if (binning := fields.get("binning", settings.binning)) != settings.binning:
                settings = replace(settings, region=self._rebinned_region(settings, binning))
            settings = replace(settings, **fields)
            futures.append(future)
        if not futures:
            return info
        try:
            info = self._configure(settings)
        except Exception as refusal:
            for future in futures:
                future.set_exception(refusal)
            return self._configure(self.requested)
        for future in futures:
            future.set_result(info)
        return info

    def _rebinned_region(self, settings: CameraSettings, binning: int) -> SensorRegion | None:
        """Returns the same part of the sensor at another binning. Binning and back loses no odd pixel."""
        if settings.region is None:
            return None
        if _binned(self._unbinned_region, settings.binning) != settings.region:
            self._unbinned_region = SensorRegion(*(number * settings.binning for number in settings.region))
        return _binned(self._unbinned_region, binning)

    def _configure(self, settings: CameraSettings) -> CameraInfo:
        info = self._camera.configure(settings)
        actual = info.settings
        # What was left to the camera is now pinned, since a power cycle would reset it.
        self.requested = replace(
            settings, exposure_ms=actual.exposure_ms, gain=actual.gain, pixel_format=actual.pixel_format
        )
        self.mark_change()
        if self._on_configured:
            self._on_configured(info)
        self.info, self._alive_s = info, time.perf_counter()
        return info

    def _overdue(self, info: CameraInfo) -> bool:
        return time.perf_counter() - self._alive_s > silence_limit_s(info)

    def _silence(self, info: CameraInfo) -> tuple[CameraState, str]:
        if info.settings.trigger == "hardware":
            line = info.settings.trigger_line
            return CameraState.WAITING, f"No pulse has come on {line}: check the trigger's source and wiring."
        # Only while they keep coming: a pulled cable, too, cuts a frame short.
        if self._counts.had_incomplete(frame_time_s(info) + _CUT_SHORT_S):
            return CameraState.SILENT, _INCOMPLETE_ADVICE
        return CameraState.SILENT, "The camera has stopped sending frames: check its cable and power."

    def _report(self, error: Exception) -> None:
        message = str(error)
        if not isinstance(error, UncombError | OSError):
            message = f"The driver failed ({error!r}): plug the camera in again."
        state = _FAULTS.get(type(error), CameraState.FAILED), message
        if state != self._state:
            _log.info("%s: %s", Public(ROLE_NAMES.get(self.role, "Camera")), message, exc_info=error)
        self._state = state
        self._refuse_requests(f"{self.name}: {message}")

    def _take_requests(self) -> list[tuple[dict[str, Any], Future[CameraInfo]]]:
        with self._change_lock:
            return [self._requests.get() for _ in range(self._requests.qsize())]

    def _refuse_requests(self, message: str) -> None:
        for _, future in self._take_requests():
            future.set_exception(DeviceError(message))


def _binned(region: SensorRegion, binning: int) -> SensorRegion:
    x, y, width, height = (number // max(binning, 1) for number in region)
    return SensorRegion(x, y, max(width, 1), max(height, 1))


def await_item(poll: Callable[[float], T | None], *cameras: CameraThread) -> T:
    """Polls until there is an item, for a time that suits the exposure. A camera's fault ends it at once."""
    slowest_s = max((frame_time_s(camera.info) for camera in cameras if camera.info), default=0)
    deadline_s = time.perf_counter() + _TIMEOUT_S + 8 * slowest_s
    while (item := poll(0.05)) is None:
        for camera in cameras:
            camera.require_no_fault()
        if time.perf_counter() > deadline_s:
            causes = [f"{camera.name}: {cause}" for camera in cameras if (cause := camera.status().message)]
            raise DeviceError(causes[0] if causes else NO_PAIRS)
    return item
