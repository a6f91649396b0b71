"""The one owner of a light: its thread, its read-back and its safety rules."""

import logging
import math
import queue
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import Any

from uncomb.drivers.errors import DeviceError
from uncomb.drivers.light import Light, LightReading, MultiChannelLight
from uncomb.drivers.lights import exits
from uncomb.drivers.lights.idle import IdleTimer, View
from uncomb.drivers.lights.manual import ManualLight, instruction
from uncomb.drivers.lights.status import LightState, LightStatus

logger = logging.getLogger(__name__)

_CLOSE_TIMEOUT_S = 10
_ROUNDING_PERCENT = 0.25
"""How far a controller's own rounding may move a level."""


@dataclass(frozen=True, eq=False)
class _Request:
    percent: float
    """The level asked for, where 0 switches off."""
    channel: str | None = None
    """The channel to go to, once the light is off."""
    done: Future[LightStatus] = field(default_factory=Future)


@contextmanager
def _not_the_lights_fault() -> Iterator[None]:
    """Names the true cause when a listener fails. The light still goes off, which is the safe state."""
    try:
        yield
    except Exception as error:
        logger.exception("The light's listener failed")
        raise DeviceError(
            f"Unexpected {type(error).__name__} in Uncomb, not in the light, which was switched off "
            "(Help > Save diagnostics has the details)."
        ) from error


class LightGuard:
    """Connects at once, on a thread of its own, and again after each fault. The light starts off.

    Any thread may call any method, and so may a signal handler: callers take no lock. `on_change`
    runs on the light's thread after each change of light, before the request's future resolves.
    """

    def __init__(
        self,
        light: Light,
        *,
        max_percent: float = 100,
        idle_limit_s: float = 0,
        on_change: Callable[[LightStatus], object] | None = None,
        poll_s: float = 0.5,
        channel: str | None = None,
    ) -> None:
        self._light = light
        self._on_change = on_change
        self._poll_s = poll_s
        self._idle = IdleTimer(idle_limit_s)
        self._status = LightStatus(
            light.name, max_percent, manual=isinstance(light, ManualLight), channel=channel
        )
        self._inbox: queue.SimpleQueue[_Request] = queue.SimpleQueue()
        self._pending: list[_Request] = []
        self._tried = threading.Event()
        self._announced = LightState.CONNECTING
        self._why_dark = ""
        self._closing = self._was_lit = False
        self.exit_warning = ""
        """Once it is closed, a sentence for people if the light may still be on."""
        self._thread = threading.Thread(target=self._run, name="light", daemon=True)
        exits.open_guards.add(self)
        exits.catch_signals()
        self._thread.start()

    @property
    def status(self) -> LightStatus:
        return self._status

    def set(self, percent: float) -> Future[LightStatus]:
        """Switches on at this level or at the cap, or off at 0. Of levels still waiting, the last wins."""
        if not 0 <= percent <= 100:
            raise DeviceError(f"A light level of {percent}% is not possible: choose from 0 to 100.")
        return self._submit(_Request(percent))

    def choose_channel(self, channel: str) -> Future[LightStatus]:
        """Switches off, as `off` does, and goes to one of `status.channels`. That stays dark, at level 0."""
        if channel not in (status := self._status).channels:
            remedy = f"choose from {', '.join(status.channels)}" if status.channels else "edit the rig"
            raise DeviceError(f"{status.name} cannot switch to channel {channel}: {remedy}.")
        return self._submit(_Request(0, channel))

    def off(self) -> Future[LightStatus]:
        """Goes ahead of every waiting level, and those fail."""
        return self.set(0)

    def wait_until_ready(self, timeout_s: float) -> LightStatus:
        """Waits for the first attempt to connect, and raises with the cause unless the light is ready."""
        self._tried.wait(timeout_s)
        status = self._status
        if status.state is not LightState.READY:
            raise DeviceError(status.message or f"{status.name} is still {status.state}: check its cable.")
        return status

    def keep_awake(self) -> None:
        """Restarts the idle limit. It is cheap enough for every key press."""
        self._idle.touch()

    def in_use(self) -> AbstractContextManager[None]:
        """Holds off the idle limit for a whole job."""
        return self._idle.hold()

    def watch(self, view: View) -> None:
        """Counts any movement in this view as use. The light's thread looks at each poll."""
        self._idle.view = view

    def close(self) -> None:
        """Switches off and frees the port."""
        self._closing = True
        self.off()
        self._thread.join(_CLOSE_TIMEOUT_S)

    def _submit(self, request: _Request) -> Future[LightStatus]:
        self._idle.touch()
        # Once running, a future cannot be cancelled, so no caller can take back an "off".
        request.done.set_running_or_notify_cancel()
        status = self._status
        if request.percent and status.state is LightState.FAULT:
            # It must not wait, or it would light up whenever the device came back.
            request.done.set_exception(DeviceError(status.message))
            return request.done
        self._inbox.put(request)
        if self._status.state is LightState.CLOSED:
            self._answer_inbox()
        return request.done

    def _run(self) -> None:
        self._attempt(self._connect)
        self._tried.set()
        # Python joins other threads before atexit, which may be long after the main thread failed.
        while not self._closing and threading.main_thread().is_alive():
            self._receive(0 if self._pending else self._poll_s)
            if self._status.state is LightState.FAULT:
                self._answer_pending()
                self._attempt(self._connect)
            else:
                self._attempt(self._serve if self._pending else self._poll)
        if self._status.state is LightState.FAULT:
            self._attempt(self._connect)
        self._shut(LightState.CLOSED, f"{self._light.name} is closed: open the rig again to use it.")
        self._answer_inbox()
        exits.open_guards.discard(self)

    def _attempt(self, step: Callable[[], None]) -> None:
        try:
            step()
        except DeviceError as error:
            self._shut(LightState.FAULT, str(error))
        except Exception as error:
            logger.exception("Unexpected fault in the light's thread")
            self._shut(LightState.FAULT, f"{self._light.name} failed ({error!r}): reconnect it.")

    def _connect(self) -> None:
        self._light.open()
        reading = self._light.read()
        # If it refuses to go off, the fault has to say that it is on.
        self._status = replace(self._status, on=reading.on or self._status.on)
        self._require_level(reading, 0)
        channels = self._light.channels if isinstance(self._light, MultiChannelLight) else ()
        self._publish(reading, state=LightState.READY, message=self._why_dark, channels=channels)
        self._why_dark = ""

    def _receive(self, timeout_s: float = 0) -> None:
        with suppress(queue.Empty):
            self._pending.append(self._inbox.get(timeout=timeout_s))
            while True:
                self._pending.append(self._inbox.get_nowait())

    def _serve(self) -> None:
        offs = [index for index, request in enumerate(self._pending) if request.percent == 0]
        served = self._pending[: offs[-1] + 1] if offs else list(self._pending)
        percent = self._allowed(served[-1].percent)
        if percent:
            # The level goes first, so the light never flashes at an old, higher one.
            self._light.set_percent(percent)
            self._was_lit = True
            self._receive()
            if any(request.percent == 0 for request in self._pending):
                return
        self._light.switch(percent > 0)
        reading = self._confirm(percent)
        self._publish(reading, message=instruction(reading) if self._status.manual else "")
        if channel := next((request.channel for request in reversed(served) if request.channel), None):
            self._change_channel(channel)
            # A level that came meanwhile was meant for the old channel.
            self._receive()
            served += [request for request in self._pending[len(served) :] if request.percent]
        self._pending = [request for request in self._pending if request not in served]
        for request in served:
            if offs and request.percent:
                request.done.set_exception(DeviceError("The light was switched off: switch it on to go on."))
            else:
                request.done.set_result(self._status)

    def _change_channel(self, channel: str) -> None:
        """Reconnects on another channel. If that fails, the next connection is on the old one."""
        light, earlier = self._light, self._status.channel or ""
        if channel == earlier:
            return
        assert isinstance(light, MultiChannelLight)
        light.close()
        light.choose_channel(channel)
        try:
            light.open()
            # The level that the controller remembers may be far too much for this wavelength.
            light.set_percent(0)
            reading = self._confirm(0)
        except Exception:
            light.choose_channel(earlier)
            raise
        self._publish(reading, channel=channel)

    def _allowed(self, percent: float) -> float:
        """Returns the nearest level that the device has and the cap permits.

        A dim request never rounds to off.
        """
        step = self._light.step_percent
        steps = max(round(percent / step), percent > 0)
        return round(step * min(steps, math.floor(self._status.max_percent / step + 1e-9)), 9)

    def _confirm(self, percent: float) -> LightReading:
        reading = self._light.read()
        self._require_level(reading, percent)
        return reading

    def _require_level(self, reading: LightReading, percent: float) -> None:
        slack = max(self._light.step_percent / 2, _ROUNDING_PERCENT)
        if reading.on != (percent > 0) or (reading.on and abs(reading.percent - percent) > slack):
            asked = f"{percent:g}%" if percent else "off"
            found = f"{reading.percent:g}%" if reading.on else "off"
            raise DeviceError(
                f"{self._light.name} was set to {asked} but reads {found}: "
                "check its limits, its interlock and that it accepts remote control."
            )

    def _poll(self) -> None:
        """Notices faults and the controller's own knob, and applies the cap and the idle limit."""
        reading, status = self._light.read(), self._status
        changes: dict[str, Any] = {"message": ""} if status.idle_off_in_s is not None else {}
        if (reading.on, reading.percent) != (status.on, status.percent):
            self._idle.touch()
            changes["message"] = ""
        with _not_the_lights_fault():
            left = self._idle.seconds_left() if reading.on else None
        if reading.on and reading.percent > status.max_percent + _ROUNDING_PERCENT:
            self._light.set_percent(self._allowed(100))
            reading = self._confirm(self._allowed(100))
            changes["message"] = f"The light was turned down to its cap of {status.max_percent:g}%."
        elif left == 0:
            self._light.switch(False)
            reading, left = self._confirm(0), None
            done = instruction(reading) if status.manual else "The light was switched off."
            changes["message"] = f"Nobody was using the view. {done}"
        elif left is not None:
            changes["message"] = f"The light goes off in {math.ceil(left)} s unless the view is used."
        self._publish(reading, idle_off_in_s=left, **changes)

    def _shut(self, state: LightState, message: str) -> None:
        """Tries to switch off, frees the port, and says so if the light may still be on."""
        before = self._status
        # An earlier program or the controller's own knob may have lit it since off was last confirmed.
        unknown = before.state is not LightState.FAULT
        reading = LightReading(before.on or unknown, before.percent, verified=False)
        if before.state is LightState.READY:
            if before.on or any(request.percent for request in self._pending):
                # A fault may clear within a poll, before anyone has read it.
                self._why_dark = f"The light works again, and is off after a fault. The fault was: {message}"
            if state is LightState.FAULT:
                self._status = replace(before, state=state, message=message, verified=False)
            # A faulty controller may take the command and still fail to answer.
            with suppress(Exception):
                self._light.switch(False)
            with suppress(Exception):
                reading = self._light.read()
        self._light.close()
        if reading.on:
            message += " The light may still be on: switch it off at the controller."
        if state is LightState.CLOSED:
            if reading.on:
                self.exit_warning = f"{before.name} may still be on: switch it off at the controller."
            elif self._was_lit and not (reading.verified or before.manual):
                self.exit_warning = (
                    f"{before.name} cannot confirm that it went off, and may still be on: check it."
                )
            if self.exit_warning:
                # Nobody reads the status after this, so it must reach standard error.
                logger.warning(self.exit_warning)
        elif message != before.message:
            logger.info(message)
        with suppress(DeviceError):  # A listener's fault, which is already logged.
            self._publish(reading, state=state, message=message)
        self._answer_pending()

    def _publish(self, reading: LightReading, idle_off_in_s: float | None = None, **changes: Any) -> None:
        before = self._status
        changed = reading.on != before.on or (reading.on and reading.percent != before.percent)
        # Nothing is known of the light during a fault, so each way in or out of one counts as a change.
        changed |= changes.get("state", before.state) is not self._announced
        changed |= changes.get("channel", before.channel) != before.channel
        if changed:
            changes["generation"] = before.generation + 1
        self._status = replace(
            before,
            on=reading.on,
            percent=reading.percent,
            verified=reading.verified,
            idle_off_in_s=idle_off_in_s,
            **changes,
        )
        self._announced = self._status.state
        if changed and self._on_change:
            with _not_the_lights_fault():
                self._on_change(self._status)

    def _answer(self, request: _Request) -> None:
        """Answers a request while the light takes no commands: only "off" can succeed, if that is known."""
        status = self._status
        if request.percent or status.on or status.state is LightState.FAULT:
            request.done.set_exception(DeviceError(status.message))
        else:
            request.done.set_result(status)

    def _answer_pending(self) -> None:
        while self._pending:
            self._answer(self._pending.pop(0))

    def _answer_inbox(self) -> None:
        with suppress(queue.Empty):
            while True:
                self._answer(self._inbox.get_nowait())
