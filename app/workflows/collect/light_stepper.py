"""Bringing the light to a level and taking a pair there, by its controller or by asking a person."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass

from uncomb.app.workflows.rig import FramePair, Rig
from uncomb.drivers.errors import DeviceError
from uncomb.models.errors import UncombError
from uncomb.models.registration.measures import brightness

_REPLY_TIMEOUT_S = 10
_SETTLE_S = 2.0
_KNOB_PATIENCE_S = 60
_KNOB_HOLD_S = 0.4
"""How long a knob must rest on its mark, so that passing through a level does not capture it."""
KNOB_TOLERANCE = 0.05
"""How near its mark a knob must rest, as a share of the brightest level."""
_STEADY_SHARE = 0.01  # Frames this close in brightness show a settled light.
_STEADY_FLOOR = 0.0005  # Of the white level, so that noise in the dark does not count as change.


class StoppedError(UncombError):
    """The operator stopped the work, or switched the light off."""


@dataclass(frozen=True)
class ManualLightPrompt:
    """What a person is asked to do with a manual light, in shares of the brightest level."""

    wanted: float
    measured: float

    @property
    def instruction(self) -> str:
        return (
            f"Turn the light to {self.wanted:.0%} of its brightest level"
            if self.wanted
            else "Switch the light off"
        )


@dataclass(frozen=True, eq=False)
class LevelCapture:
    pair: FramePair
    percent: float | None
    """The controller's read-back or, for a manual light, the measured share of its brightest level."""
    steady: bool


class LightStepper:
    """Steps the light through one job's levels. Once anyone else switches it off, it refuses to go on."""

    def __init__(
        self, rig: Rig, stop: threading.Event, on_knob: Callable[[ManualLightPrompt | None], None]
    ) -> None:
        self._rig, self._stop, self._on_knob = rig, stop, on_knob
        self._generation = rig.light.status.generation
        self.manual = rig.light.status.manual
        self.max_percent = rig.light.status.max_percent

    def set(self, percent: float) -> float:
        """Returns the level read back."""
        self.require_not_stopped()
        try:
            status = self._rig.light.set(percent).result(_REPLY_TIMEOUT_S)
        except TimeoutError:
            raise DeviceError("The light's controller does not answer: check its cable.") from None
        self._generation = status.generation
        if self.manual and (simulator := self._rig.simulator):
            # The simulated operator's hand.
            simulator.light.set_percent(status.percent / 2)
            simulator.light.switch(status.on)
        return status.percent if status.on else 0

    def settled(self, percent: float | None = None) -> LevelCapture:
        """Returns the first pair that is as bright as the one before it."""
        deadline_s = time.perf_counter() + _SETTLE_S
        last = self._rig.fresh_pair()
        while True:
            pair = self._rig.fresh_pair()
            self.require_not_stopped()
            steady = _is_as_bright(pair, last)
            if steady or time.perf_counter() > deadline_s:
                return LevelCapture(pair, percent, steady)
            last = pair

    def by_hand(self, wanted: float, share_of: Callable[[FramePair], float]) -> LevelCapture:
        """Waits until the images show that the knob rests at a share of the brightest level."""
        self.set(wanted * self.max_percent)
        deadline_s = time.perf_counter() + _KNOB_PATIENCE_S
        resting: FramePair | None = None
        try:
            while time.perf_counter() < deadline_s:
                pair = self._rig.fresh_pair()
                self.require_not_stopped()
                knob = ManualLightPrompt(wanted, share_of(pair))
                self._on_knob(knob)
                if abs(knob.measured - wanted) > KNOB_TOLERANCE:
                    resting = None
                elif resting is None or not _is_as_bright(pair, resting):
                    resting = pair
                elif pair.gt.time_s - resting.gt.time_s >= _KNOB_HOLD_S:
                    return LevelCapture(pair, round(100 * knob.measured, 1), steady=True)
        finally:
            self._on_knob(None)
        raise UncombError(
            f"The images never showed the light steady at {wanted:.0%} of its brightest level: "
            "set its knob when asked, and shield the sample from the room."
        )

    def require_not_stopped(self) -> None:
        status = self._rig.light.status
        if self._stop.is_set():
            raise StoppedError("Stopped. Nothing was saved.")
        if status.state != "ready":
            raise DeviceError(status.message or "The light is not connected: check its cable.")
        if status.generation != self._generation:
            cause = "changed" if status.on else "switched off"
            raise StoppedError(f"The light was {cause} part way through: try again.")


def _is_as_bright(pair: FramePair, other: FramePair) -> bool:
    for frame, earlier in ((pair.fb, other.fb), (pair.gt, other.gt)):
        level = brightness(frame.image)
        if abs(level - brightness(earlier.image)) > _STEADY_SHARE * level + _STEADY_FLOOR * frame.white_level:
            return False
    return True
