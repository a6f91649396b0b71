"""The one owner of a stage: its thread, its travel limits and its Stop."""

import logging
import queue
import threading
import time
from collections import deque
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from dataclasses import dataclass, field, replace

from uncomb.drivers.errors import DeviceError
from uncomb.drivers.lights import exits
from uncomb.drivers.stage import Stage, StageCoordinates, StageReading
from uncomb.drivers.stages.settings import BaseStageSettings

logger = logging.getLogger(__name__)

_MOVING_POLL_S, _RESTING_POLL_S = 0.01, 0.25
_START_S = 1.0
"""How long a controller may stand short of its target before the move counts as failed."""
_LONGEST_MOVE_S = 180
_CLOSE_TIMEOUT_S = 10


class MoveRefusedError(DeviceError):
    """A move that was not carried out, though the stage is sound."""


class StageStoppedError(MoveRefusedError):
    """A move that Stop cut short or cancelled."""


@dataclass(frozen=True)
class StageStatus:
    name: str
    reading: StageReading | None = None
    """None while the stage is not connected."""
    message: str = "The stage is connecting."
    """Why there is no reading."""


@dataclass(eq=False)
class _StageRequest:
    target: StageCoordinates | None
    """None asks for homing."""
    stops: int
    """How often Stop had been pressed when the move was decided on."""
    done: Future[StageCoordinates] = field(default_factory=Future)


def _confirm_stop(done: Future[None]) -> None:
    # The guard's thread may take a Stop and end before the caller looks, and then both confirm it.
    with suppress(InvalidStateError):
        done.set_result(None)


class StageGuard:
    """Connects at once, on a thread of its own, and again after each fault. Nothing moves until asked.

    Any thread may call any method, and so may a signal handler: callers take no lock.
    """

    def __init__(self, stage: Stage, settings: BaseStageSettings) -> None:
        self.settings = settings
        self.status = StageStatus(stage.name)
        self.stops = 0
        """How often Stop has been pressed."""
        self._stage = stage
        self._inbox: queue.SimpleQueue[_StageRequest | Future[None]] = queue.SimpleQueue()
        self._waiting: deque[_StageRequest] = deque()
        self._tried = threading.Event()
        self._closing = self._owes_stop = self._has_lost_origin = False
        self._last_reading: StageReading | None = None
        self._thread = threading.Thread(target=self._run, name="stage", daemon=True)
        exits.open_guards.add(self)
        exits.catch_signals()
        self._thread.start()

    def position(self, timeout_s: float = 10) -> StageCoordinates:
        """Waits for the first attempt to connect, and raises with the cause unless the place is known."""
        self._tried.wait(timeout_s)
        status = self.status
        if status.reading is None:
            raise DeviceError(status.message)
        self._require_homed(status.reading)
        return status.reading.position

    def move_to(self, target: StageCoordinates, stops: int | None = None) -> Future[StageCoordinates]:
        """Queues a move, or raises if it would end outside the limits.

        Args:
            target: Where to go.
            stops: The value of `stops` when a job of many moves began. A Stop since then refuses the move.

        Returns:
            The position as read back, once the stage has arrived and settled.
        """
        self.settings.require_within(target)
        return self._submit(_StageRequest(target, self.stops if stops is None else stops))

    def move_by(self, x_um: float, y_um: float, z_um: float = 0) -> Future[StageCoordinates]:
        """Queues a step from where the stage stands, or raises if it would end outside the limits.

        An axis that homing or a joystick has left outside its limits may stay there, or step toward them.
        """
        stops, start = self.stops, self.position()
        height_um = (start.z_um or 0) + z_um if z_um else None
        target = StageCoordinates(start.x_um + x_um, start.y_um + y_um, height_um)
        self.settings.require_within(target, start)
        return self._submit(_StageRequest(target, stops))

    def home(self) -> Future[StageCoordinates]:
        """Sends a controller that has lost its origin to its switches, wherever the limits lie."""
        return self._submit(_StageRequest(None, self.stops))

    def stop(self) -> Future[None]:
        """Ends the move under way, ahead of all waiting moves, and those fail."""
        self.stops += 1
        done: Future[None] = Future()
        self._inbox.put(done)
        if not self._thread.is_alive():
            _confirm_stop(done)
        return done

    off = stop
    """The name by which a signal that ends the program reaches every guard."""

    def close(self) -> None:
        """Stops the stage and frees the port."""
        self._closing = True
        self.stop()
        self._thread.join(_CLOSE_TIMEOUT_S)

    def _submit(self, request: _StageRequest) -> Future[StageCoordinates]:
        if self._closing:
            raise DeviceError("The stage was closed: open the rig again.")
        if self._tried.is_set() and self.status.reading is None:
            # It must not wait, or the stage would move whenever it came back.
            raise DeviceError(self.status.message)
        self._inbox.put(request)
        return request.done

    def _run(self) -> None:
        while not self._closing and threading.main_thread().is_alive():
            try:
                self._work()
            except Exception as error:
                self._fail(error)
                self._tried.set()
                self._receive(_RESTING_POLL_S)
                self._refuse_waiting(DeviceError(self.status.message))
        with suppress(DeviceError):
            self._receive(0)
        self._stage.close()
        self.status = replace(self.status, reading=None, message="The stage was closed: open the rig again.")
        self._refuse_waiting(StageStoppedError("The stage was stopped."))
        exits.open_guards.discard(self)

    def _work(self) -> None:
        self._require_origin()
        if self.status.reading is None:
            self._stage.open()
            if self._owes_stop:
                self._stage.stop()
                self._owes_stop = False
        reading = self._read()
        self._tried.set()
        self._receive(0 if self._waiting else _MOVING_POLL_S if reading.moving else _RESTING_POLL_S)
        if self._waiting:
            request = self._waiting[0]
            try:
                request.done.set_result(self._carry_out(request))
            except MoveRefusedError as refusal:
                request.done.set_exception(refusal)
            self._waiting.popleft()

    def _carry_out(self, request: _StageRequest) -> StageCoordinates:
        reading = self._read()
        self._require_not_stopped(request)
        if request.target:
            self._require_homed(reading)
            self._stage.start_move(request.target)
        elif reading.needs_homing:
            self._stage.start_homing()
        began_s = moved_s = time.perf_counter()
        while True:
            asked_s, reading = time.perf_counter(), self._read()
            if not reading.moving and self._has_arrived(reading, request.target):
                break
            if reading.moving:
                moved_s = time.perf_counter()
            if asked_s - moved_s > _START_S or asked_s - began_s > _LONGEST_MOVE_S:
                raise DeviceError(
                    f"{self._stage.name} did not reach its target: check for a limit switch or an obstacle."
                )
            self._receive(_MOVING_POLL_S)
            self._require_not_stopped(request)
        settled_s = time.perf_counter() + self.settings.settle_s
        while (left_s := settled_s - time.perf_counter()) > 0:
            self._receive(left_s)
            self._require_not_stopped(request)
        return reading.position

    def _has_arrived(self, reading: StageReading, target: StageCoordinates | None) -> bool:
        near_um = max(self.settings.tolerance_um, self._stage.resolution_um)
        return not reading.needs_homing and all(
            wanted is None or (place is not None and abs(place - wanted) <= near_um)
            for place, wanted in zip(reading.position, target or (), strict=False)
        )

    def _receive(self, timeout_s: float) -> None:
        """Takes in what has been asked. A Stop is carried out here and now."""
        with suppress(queue.Empty):
            while True:
                item = self._inbox.get(timeout=timeout_s)
                timeout_s = 0
                if isinstance(item, _StageRequest):
                    self._waiting.append(item)
                    continue
                try:
                    if self.status.reading:
                        self._stage.stop()
                finally:
                    _confirm_stop(item)

    def _read(self) -> StageReading:
        reading = self._stage.read()
        if self.status.reading is None and self._last_reading and not self._last_reading.needs_homing:
            # A controller that restarts calls its present place zero, which moves the limits with it.
            origin = StageCoordinates(0, 0, None if reading.position.z_um is None else 0)
            was_away = not self._has_arrived(self._last_reading, origin)
            self._has_lost_origin = was_away and self._has_arrived(reading, origin)
            self._require_origin()
        self._last_reading = reading
        self.status = replace(self.status, reading=reading, message="")
        return reading

    def _require_origin(self) -> None:
        if self._has_lost_origin:
            raise DeviceError(
                f"{self._stage.name} restarted away from its origin, so the limits no longer hold: "
                "put it back there, zero or restart the controller, and open the rig again."
            )

    def _require_not_stopped(self, request: _StageRequest) -> None:
        if request.stops != self.stops:
            raise StageStoppedError("The stage was stopped.")

    def _require_homed(self, reading: StageReading) -> None:
        if reading.needs_homing:
            raise MoveRefusedError(
                f"{self._stage.name} does not know where it is: press Home on Collect, or add --home."
            )

    def _fail(self, error: Exception) -> None:
        if not isinstance(error, DeviceError):
            logger.exception("The stage's driver failed")
            error = DeviceError(f"Unexpected {type(error).__name__} in the stage's driver: reopen the rig.")
        if self.status.reading:
            self._owes_stop = True
            with suppress(DeviceError):
                self._stage.stop()
        self._stage.close()
        self.status = replace(self.status, reading=None, message=str(error))
        self._refuse_waiting(error)

    def _refuse_waiting(self, error: Exception) -> None:
        while self._waiting:
            self._waiting.popleft().done.set_exception(error)
